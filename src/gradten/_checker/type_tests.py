"""`isinstance`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._checker import (
    classes,
    comparisons,
    contracts,
)
from gradten._checker.run import Run
from gradten._checker.values import (
    Condition,
    OneOf,
    Opaque,
    Value,
)
from gradten._spec.sizes import Poly, type_of

if TYPE_CHECKING:
    pass


def is_instance(run: Run, value: object, kinds: object) -> bool | Condition:
    """`isinstance(value, kinds)`."""
    if isinstance(value, OneOf):
        answers: list[object] = [is_instance(run, option, kinds) for option in value.options]
        result = comparisons.split_options(value, answers)
        if isinstance(result, Condition):
            result.hushes = any(isinstance(answer, Condition) for answer in answers)
        return result
    verdicts = [_is_one(run, value, kind) for kind in contracts.hints.alternatives(kinds)]
    return True if True in verdicts else Condition(hushes=True) if None in verdicts else False


def _is_one(run: Run, value: object, kind: object) -> bool | None:
    name = contracts.hints.origin_of(run, kind)
    if name == "builtins.object":
        return True
    if isinstance(value, classes.Instance):
        if kind in value.cls.mro or (name and value.cls.derives_from(name)):
            return True
        if name == "builtins.tuple" and value.cls.derives_from("typing.NamedTuple"):
            return True
        is_unsure = value.cls.is_open or value.may_be_subclass
    else:
        names = type_names(value)
        if name in names and isinstance(kind, contracts.hints.Hint):
            return kind.narrow_test(run, value)
        if name in names:
            return None if isinstance(value, Opaque) and name == "builtins.float" else True
        is_unsure = not names or (
            isinstance(value, Opaque) and name.startswith(("numpy", "builtins.int"))
        )
    is_abstract = name.startswith(("typing", "collections.abc", "numbers", "os.", "types."))
    is_protocol = isinstance(kind, classes.Class) and (kind.is_open or kind.is_protocol)
    is_known = isinstance(kind, classes.Class) or (name and not is_abstract)
    return False if is_known and not is_unsure and not is_protocol else None


def type_names(value: object) -> tuple[str, ...]:
    if isinstance(value, Opaque) and not value.type_names:
        return (f"builtins.{value.kind.__name__}",) if value.kind else ()
    if isinstance(value, Value):
        return value.type_names
    if isinstance(value, tuple | str):
        own = "builtins.tuple" if isinstance(value, tuple) else "builtins.str"
        return own, "collections.abc.Sequence", "collections.abc.Iterable"
    if isinstance(value, int | Poly):
        truth = ("builtins.bool",) * isinstance(value, bool)
        return (*truth, "builtins.int", "numbers.Integral", "numbers.Real", "numbers.Number")
    numeric = ("numbers.Real", "numbers.Number") * isinstance(value, float)
    return (f"builtins.{type_of(value).__name__}", *numeric)
