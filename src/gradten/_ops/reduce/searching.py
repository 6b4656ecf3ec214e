"""Looking for values among others: `searchsorted`, `bucketize` and `isin`."""

from __future__ import annotations

from typing import Literal

from gradten._core.arguments import number
from gradten._core.checks import check_mixed
from gradten._core.dispatch import Plan, apply, check, operation
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops import batch_rules
from gradten._ops.compose import conform, drop_names
from gradten._ops.create.constants import full
from gradten._ops.recipes import pure
from gradten._ops.reduce.sorting import sorted_elements
from gradten._ops.shape.primitives import to_shape
from gradten._rules.reduce import searching as rules
from gradten._spec import dtypes

__all__ = ["bucketize", "isin", "searchsorted"]


# Up to this many, comparing all pairs beats sorting.
_ALL_PAIRS = 4096


@operation(rules.searchsorted)
def _SEARCH(result: Meta, rows: Meta, values: Meta, right: bool, side: str | None) -> Plan:
    after = right or side == "right"
    return Plan(
        rows.backend.ordering.searchsorted(rows.array_type, values.array_type, after),
        batch=batch_rules.searchsorted,
    )


@pure
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
) -> Tensor:
    """Where each value of `input` would go in the ascending last dim of `sorted_sequence`.

    That is before its equals, or with `right` after them. If there are several rows to search,
    `input` has a row of values for each.

    >>> gt.searchsorted(gt.tensor([1, 3, 5]), gt.tensor([3, 6])).tolist()
    [1, 3]
    """
    if not is_tensor(input):
        check(rules.searchsorted, (sorted_sequence,), number(input), right, side)
        input = full((), input, dtype=sorted_sequence.dtype, device=sorted_sequence.device)
    return apply(_SEARCH, (sorted_sequence, input), (right, side))


@pure
def isin(
    elements: Tensor,
    test_elements: Tensor | float,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each of `elements` is among `test_elements`. `assume_unique` has no effect.

    >>> gt.isin(gt.tensor([5, 0, 2]), gt.tensor([2, 1, 0])).tolist()
    [False, True, True]
    """
    if not is_tensor(test_elements):
        check(rules.isin, (elements,), number(test_elements), assume_unique, invert)
        return elements.ne(test_elements) if invert else elements.eq(test_elements)
    result: Meta = check(rules.isin, (elements, test_elements), assume_unique, invert)
    count, x = test_elements._meta.size, drop_names(elements.detach())
    if not count:
        return conform(full(x.shape, invert, dtype=dtypes.bool, device=x.device), result)
    if count * x._meta.size <= _ALL_PAIRS:
        among = to_shape(test_elements.detach(), (count,))
        found = to_shape(x, (*x.shape, 1)).eq(among).any(-1)
        return conform(~found if invert else found, result)
    ascending = sorted_elements(test_elements)
    nearest = ascending[searchsorted(ascending[:-1], x)]
    return conform(nearest.ne(x) if invert else nearest.eq(x), result)


@pure
def bucketize(input: Tensor | float, boundaries: Tensor, *, right: bool = False) -> Tensor:
    """The bucket of each value, among those that the ascending vector `boundaries` separates.

    A value on a boundary belongs to the bucket before it, or with `right` to the one after it.

    >>> gt.bucketize(gt.tensor([0.5, 1.0, 7.0]), gt.tensor([1.0, 2.0])).tolist()
    [0, 0, 2]
    """
    check_mixed(rules.bucketize, input if is_tensor(input) else number(input), boundaries, right)
    return searchsorted(boundaries, input, right=right)
