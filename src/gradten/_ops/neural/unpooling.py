"""Putting maxima back where max pooling found them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import ensure_shape, finish
from gradten._ops.create.primitives import repeat_number
from gradten._ops.index.primitives import Lookup
from gradten._ops.neural.windows import Ints
from gradten._ops.recipes import pure
from gradten._rules.common.table import Rule
from gradten._rules.neural import unpooling as rules
from gradten._spec.spec import Spec

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]

_UNPOOL = Lookup("max_unpool")


def _unpool(rule: Rule[Spec], rank: int, x: Tensor, indices: Tensor, *options: object) -> Tensor:
    result = check(rule, (x, indices), *map(freeze, options))
    planes = math.prod(x.shape[:-rank])
    source, index = (ensure_shape(y, (planes, math.prod(x.shape[-rank:]))) for y in (x, indices))
    zeros = repeat_number(x, (planes, math.prod(result.shape[-rank:])), 0)
    return finish(_UNPOOL.placement_along(source, index, 1, add=False).applied_to(zeros), result)


@pure
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """`max_unpool2d` for the results of `max_pool1d`.

    >>> gt.max_unpool1d(gt.tensor([[5.0, 7.0]]), gt.tensor([[1, 2]]), 2).tolist()
    [[0.0, 5.0, 7.0, 0.0]]
    """
    return _unpool(rules.max_unpool1d, 1, input, indices, kernel_size, stride, padding, output_size)


@pure
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Zeros, with the maxima of `max_pool2d` at the `indices` that it gave.

    Several sizes pool to the input's. `output_size` picks one, and may be a whole shape.

    >>> x = gt.tensor([[[1.0, 4.0], [3.0, 2.0]]])
    >>> maxima, indices = gt.max_pool2d(x, 2, return_indices=True)
    >>> gt.max_unpool2d(maxima, indices, 2).tolist()
    [[[0.0, 4.0], [0.0, 0.0]]]
    """
    return _unpool(rules.max_unpool2d, 2, input, indices, kernel_size, stride, padding, output_size)


@pure
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """`max_unpool2d` for the results of `max_pool3d`.

    >>> gt.max_unpool3d(*gt.max_pool3d(gt.ones(3, 4, 4, 4), 2, return_indices=True), 2).shape
    (3, 4, 4, 4)
    """
    return _unpool(rules.max_unpool3d, 3, input, indices, kernel_size, stride, padding, output_size)
