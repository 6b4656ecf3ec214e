"""Resolving annotations, and applying beartype to those that are not about tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, cast, get_type_hints

from gradten._annotations.checked.stand_ins import with_stand_ins
from gradten.errors import ArgumentError


def resolve_hint(annotation: object, function: Any, namespace: dict[str, object]) -> Any:
    """One annotation of `function` as an object, even if it is a string or holds one."""
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    generic = {variable.__name__: variable for variable in getattr(function, "__type_params__", ())}
    hints = get_type_hints(holder, function.__globals__, namespace | generic, include_extras=True)
    return hints["hint"]


def resolve_hints(function: Any, namespace: dict[str, object]) -> dict[str, Any]:
    """The annotations as objects. One that names a type imported only for checkers is skipped."""
    hints: dict[str, Any] = {}
    for name, annotation in function.__annotations__.items():
        try:
            hints[name] = resolve_hint(annotation, function, namespace)
        except NameError as error:
            if "Tensor" in str(annotation):
                raise ArgumentError(
                    f"the annotation of {name} cannot be read: {error}",
                    remedy="import what it names outside `if TYPE_CHECKING:`",
                ) from None
    return hints


def through_beartype(function: Any, hints: dict[str, object]) -> Callable[..., Any]:
    """`function`, with beartype checking `hints` in place of its annotations."""
    hints = {name: with_stand_ins(hint) for name, hint in hints.items() if not _is_skipped(hint)}
    if not hints:
        return cast("Callable[..., Any]", function)
    from beartype import BeartypeConf, beartype

    inner = inspect.unwrap(function)
    clone = type(inner)(
        inner.__code__, inner.__globals__, None, inner.__defaults__, inner.__closure__
    )
    clone.__kwdefaults__, clone.__qualname__ = inner.__kwdefaults__, inner.__qualname__
    clone.__annotations__ = hints
    if inner is not function:
        # `function` is another decorator's wrapper. beartype reads `__wrapped__` for parameters.
        clone = wraps(clone)(lambda *arguments, **keywords: function(*arguments, **keywords))
    checker: Callable[..., Any] = beartype(conf=BeartypeConf(is_pep484_tower=True))(clone)
    return checker


def _is_skipped(hint: object) -> bool:
    """Whether to leave `hint` unchecked. beartype checks `Self` only if it decorates the class."""
    return hint in (Any, object) or "typing.Self" in repr(hint)
