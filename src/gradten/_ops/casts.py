"""Names, the escape hatch and the way back. These give the same tensor, and copy nothing."""

from __future__ import annotations

from typing import Any

from gradten._ops.dispatch import check, handle
from gradten._rules.table import Rule
from gradten._rules.values import UncheckedDim
from gradten._tensor import Tensor


def retype(rule: Rule[Any], x: Tensor, *options: object) -> Tensor:
    """`x` under the spec that `rule` gives. Both handles share one value, and so one `.grad`."""
    meta = check(rule, (x,), *options)
    return x if meta is x._meta else handle(meta, x._value)


def unchecked(dim: int | str) -> UncheckedDim:
    """A name or index that the checker does not follow, so that the result's shape is unchecked.

    >>> gt.softmax(gt.zeros(batch=1, feature=2), gt.unchecked("feature")).tolist()
    [[0.5, 0.5]]
    """
    return UncheckedDim(dim)
