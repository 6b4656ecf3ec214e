"""`tensordot`, as one matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.dispatch import check
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import permute_axes, to_shape
from gradten._rules.linalg import tensordot as rules

__all__ = ["tensordot"]


def _as_rows(x: Tensor, summed: Sequence[int]) -> Tensor:
    """A matrix whose rows run along the `summed` axes."""
    kept = [axis for axis in range(x.ndim) if axis not in summed]
    shape = tuple(math.prod(x.shape[axis] for axis in axes) for axes in (kept, summed))
    return to_shape(permute_axes(x, (*kept, *summed)), shape)


@pure
def tensordot(
    a: Tensor, b: Tensor, dims: int | Sequence[DimLike | Sequence[DimLike]] = 2
) -> Tensor:
    """Sum the products along pairs of dims. The result has the others of `a`, then those of `b`.

    `dims` is a list of dims for each operand, or a count of the last of `a` and the first of `b`.
    The dims of a pair must agree in size and name.

    >>> a, b = gt.ones(head=2, seq=3, width=4), gt.ones(width=4, head=2, out=5)
    >>> gt.tensordot(a, b, (["head", "width"], ["head", "width"])).names
    ('seq', 'out')
    """
    chosen = freeze(dims)
    result = check(rules.tensordot, (a, b), chosen)
    if isinstance(chosen, int):
        chosen = tuple(range(a.ndim - chosen, a.ndim)), tuple(range(chosen))
    left, right = rules.summed_places(a._meta.spec.shape, b._meta.spec.shape, chosen)
    return finish(_as_rows(a, left) @ _as_rows(b, right).mT, result)
