"""`multi_dot` and `vecdot`, and the forms of `cross` and `diagonal` that take the last dims."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.checks import check_mixed, members_of
from gradten._core.dispatch import check
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish, widen
from gradten._ops.linalg.matrices import as_column, as_row
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._rules.linalg import contractions as rules


@lru_cache(128)
def _best_splits(sizes: tuple[int, ...]) -> dict[tuple[int, int], int]:
    """Where to split each run `start:stop` of a chain, whose matrix `i` is `sizes[i : i + 2]`."""
    count = len(sizes) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            stop = start + length
            costs[start, stop], splits[start, stop] = min(
                (costs[start, i] + costs[i, stop] + sizes[start] * sizes[i] * sizes[stop], i)
                for i in range(start + 1, stop)
            )
    return splits


@pure
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of matrices, in the order that costs least. The two ends may be vectors.

    >>> gt.linalg.multi_dot([gt.ones(2, 3), gt.ones(3, 4), gt.ones(4)]).tolist()
    [12.0, 12.0]
    """
    items, key = members_of(tensors)
    result = check_mixed(rules.multi_dot, key)
    first, *middle, last = items
    first, last = (
        as_row(first) if first.ndim == 1 else first,
        as_column(last) if last.ndim == 1 else last,
    )
    chain = [x.unnamed() for x in (first, *middle, last)]
    splits = _best_splits((len(first), *(x.shape[1] for x in chain)))

    def product(start: int, stop: int) -> Tensor:
        split = splits.get((start, stop))
        return chain[start] if split is None else product(start, split) @ product(split, stop)

    return finish(product(0, len(chain)), result)


@pure
def vecdot(x: Tensor, y: Tensor, *, dim: DimLike = -1) -> Tensor:
    """The inner products along `dim`, with `x` conjugated. The operands broadcast.

    >>> gt.linalg.vecdot(gt.ones(2, 3), gt.tensor([1.0, 2.0, 3.0])).tolist()
    [6.0, 6.0]
    """
    result = check(rules.vecdot, (x, y), freeze(dim))
    return finish((conjugate(widen(x)) * widen(y)).sum(dim), result)


@pure
def cross(input: Tensor, other: Tensor, *, dim: DimLike = -1) -> Tensor:
    """`gt.cross`, by default along the last dim.

    >>> gt.linalg.cross(gt.tensor([1, 0, 0]), gt.tensor([0, 1, 0])).tolist()
    [0, 0, 1]
    """
    check(rules.cross, (input, other), freeze(dim))
    return input.cross(other, dim)


@public
def diagonal(A: Tensor, *, offset: int = 0, dim1: DimLike = -2, dim2: DimLike = -1) -> Tensor:
    """`gt.diagonal`, by default of the last two dims.

    >>> gt.linalg.diagonal(gt.ones(5, 3, 3)).shape
    (5, 3)
    """
    check(rules.diagonal, (A,), freeze(offset), freeze(dim1), freeze(dim2))
    return A.diagonal(offset, dim1, dim2)
