"""Running a rule alone, for the calls whose arguments do not have the form that `check` takes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from gradten._core.arguments import foreign
from gradten._core.dispatch import require_tensor, run_rule
from gradten._core.storage import Handle, Meta, is_tensor, meta_of
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


class SizedByValues(Rule[None]):
    """Runs a rule only for its refusals, where the rule leaves its result's type open."""

    def __init__(self, entry: Rule[Any]) -> None:
        super().__init__(entry.name, entry.function)
        self._entry = entry

    def __call__(self, *arguments: object, **keywords: object) -> None:
        self._entry(*arguments, **keywords)


class SeveralResults(Rule[tuple[Meta, ...]]):
    """Gives the results of a rule as `Meta`s, so that a cache of checks keeps those."""

    def __init__(self, entry: Rule[Any]) -> None:
        super().__init__(entry.name, entry.function)
        self._entry = entry

    def __call__(self, *arguments: object, **keywords: object) -> tuple[Meta, ...]:
        return tuple(map(meta_of, self._entry(*arguments, **keywords)))


def members_of(tensors: object) -> tuple[list[Tensor], object]:
    """The items of what should be a sequence of tensors, and its key for `check_mixed`."""
    if type(tensors) is not list and type(tensors) is not tuple:
        if is_tensor(tensors):
            return [], tensors
        if not isinstance(tensors, Iterable):
            return [], foreign(tensors)
    items = list(tensors)
    return items, tuple([x._meta if isinstance(x, Handle) else foreign(x) for x in items])


def check_mixed(rule: Rule[Any], *arguments: object) -> Any:
    """Like `dispatch.check`, but tensors may stand anywhere among the options."""
    for index, name in _tensor_parameters(rule):
        try:
            require_tensor(arguments[index], name)
        except ArgumentError as error:
            raise error.during(rule.name) from None
    keys = [x._meta if isinstance(x, Handle) else x for x in arguments]
    try:
        return run_rule(rule, *keys)
    except TypeError:
        # The rule refuses an option that cannot be hashed, with a better message.
        return run_rule.__wrapped__(rule, *keys)


@lru_cache
def _tensor_parameters(rule: Rule[Any]) -> list[tuple[int, str]]:
    hints = rule.function.__annotations__
    return [(i, name) for i, name in enumerate(rule.parameters) if hints[name] in (Spec, "Spec")]
