"""The result's type for operands of new sizes, without running the rule again.

Many rules only compare sizes with each other, and with 0 and 1. To such a rule `[7, 3] @ [3, 5]` is
like `[9, 4] @ [4, 2]`: the two calls have the same *pattern* of equal sizes. So the rule runs once
for each pattern, and later results take their sizes from the same places among the operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from gradten._core.storage import Form, Meta, meta_of
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

_MOST_PATTERNS = 4096

# For each pattern, the result's form, and the place of each of its sizes among the operands' sizes.
_results: dict[tuple[object, ...], tuple[Form, tuple[int, ...]]] = {}


def map_metas(function: Callable[[Meta], object], argument: object) -> Any:
    if type(argument) is tuple:
        return tuple([map_metas(function, item) for item in argument])
    return function(argument) if isinstance(argument, Meta) else argument


spec_or_self = partial(map_metas, attrgetter("spec"))
"""An argument as a rule takes it: with a `Spec` in place of each `Meta`, within tuples too."""


def infer(rule: Rule[Any], arguments: Sequence[object]) -> Any:
    """What `rule` gives for arguments with `Meta`s. A `Spec` is returned as its `Meta`."""
    if not rule.only_compares_sizes:
        result = rule(*map(spec_or_self, arguments))
        return meta_of(result) if isinstance(result, Spec) else result
    sizes: tuple[int, ...] = (0, 1)
    parts: list[object] = [rule]
    for argument in arguments:
        if type(argument) is Meta:
            sizes += argument.shape
            parts.append(argument.form)
        else:
            parts += type(argument), argument
    pattern = (*parts, *map(sizes.index, sizes))
    try:
        known = _results.get(pattern)
    except TypeError:
        # The rule refuses an option that cannot be hashed, with a better message.
        return meta_of(rule(*map(spec_or_self, arguments)))
    if known:
        return known[0].with_shape(tuple(map(sizes.__getitem__, known[1])))
    meta = meta_of(rule(*map(spec_or_self, arguments)))
    if len(_results) >= _MOST_PATTERNS:
        forget_patterns()
    _results[pattern] = meta.form, tuple(map(sizes.index, meta.shape))
    return meta


def forget_patterns() -> None:
    _results.clear()
