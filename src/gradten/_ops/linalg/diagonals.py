"""Diagonals and triangles of matrices: `diagonal`, `diag`, `trace`, `tril` and `triu`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradten._backend.protocol import Array, ArrayType
from gradten._backend.retention import retain
from gradten._core.aliases import view
from gradten._core.arguments import freeze
from gradten._core.batching import composed, leading
from gradten._core.dispatch import Derivative, Op, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor, TensorT
from gradten._core.view_shortcuts import public_view
from gradten._formulas.formula import Formula
from gradten._formulas.index.masks import MASKED_FILL
from gradten._formulas.pointwise.comparison import GT, LT
from gradten._ops.compose import finish
from gradten._ops.convert.dtype_device import copier
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import (
    permute_axes,
    place_in_window,
    stretch,
    to_shape,
    window_along,
)
from gradten._rules.common.selection import positions
from gradten._rules.common.table import Rule
from gradten._rules.linalg import diagonals as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = ["diag", "diag_embed", "diagonal", "trace", "tril", "triu"]


def _embedder(
    shape: tuple[int, ...], length: int, offset: int, first: int, second: int
) -> Callable[[Tensor], Tensor]:
    """A function that puts vectors of `length` on a diagonal of two axes, in zeros of `shape`."""
    others = [axis for axis in range(len(shape)) if axis not in (first, second)]
    order = tuple(map([*others, first, second].index, range(len(shape))))
    batch, height, width = [shape[axis] for axis in others], shape[first], shape[second]
    start = offset if offset >= 0 else -offset * width
    flat, matrices = (*batch, height * width), (*batch, height, width)
    window = window_along(flat, len(batch), range(start, start + length * (width + 1), width + 1))
    return lambda x: permute_axes(to_shape(place_in_window(x, flat, window), matrices), order)


@operation(rules.diagonal)
def _DIAGONAL(result: Meta, x: Meta, offset: int, dim1: object, dim2: object) -> Plan:
    first, second = positions(x.spec.shape, (dim1, dim2))
    derivative = Derivative(_embedder(x.shape, result.shape[-1], offset, first, second))
    diagonal_of = x.backend.diagonal

    def kernel(data: Array) -> Array:
        return diagonal_of(data, offset, first, second)

    return Plan(kernel, derivative, view=True, batch=leading(offset, first + 1, second + 1))


@public_view
def diagonal(input: Tensor, offset: int = 0, dim1: DimLike = 0, dim2: DimLike = 1) -> Tensor:
    """Replace two dims by their diagonal, as the last dim. A positive `offset` lies above it.

    >>> gt.diagonal(gt.tensor([[1, 2], [3, 4]])).tolist()
    [1, 4]
    """
    return view(_DIAGONAL, (input,), (freeze(offset), freeze(dim1), freeze(dim2)))


@pure
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices on the unnamed dims `dim1` and `dim2`, with the last dim as a diagonal.

    >>> gt.diag_embed(gt.ones(batch=5, feature=3)).shape
    (5, 3, 3)
    """
    dims = freeze(dim1), freeze(dim2)
    result = check(rules.diag_embed, (input,), freeze(offset), *dims)
    axes = positions(result.spec.shape, dims)
    return finish(_embedder(result.shape, input.shape[-1], int(offset), *axes)(input), result)


@pure
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on that diagonal, or that diagonal of a matrix.

    >>> gt.diag(gt.tensor([1, 2])).tolist()
    [[1, 0], [0, 2]]
    """
    result = check(rules.diag, (input,), freeze(diagonal))
    if input.ndim == 1:
        return finish(_embedder(result.shape, len(input), int(diagonal), 0, 1)(input), result)
    return finish(apply(_DIAGONAL, (input,), (int(diagonal), 0, 1)).clone(), result)


@operation(rules.trace)
def _TRACE(result: Meta, x: Meta) -> Plan:
    line = ArrayType((min(x.shape),), x.array_type.dtype)
    add, diagonal = x.backend.reduce("sum", line, (0,), result.array_type), x.backend.diagonal
    embed = _embedder(x.shape, line.shape[0], 0, 0, 1)
    return Plan(
        lambda data: add(diagonal(data, offset=0, first=0, second=1)),
        Derivative(lambda gradient: embed(stretch(gradient, line.shape))),
        batch=composed(lambda input: input.diagonal().sum()),
    )


@pure
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal.

    >>> gt.trace(gt.tensor([[1, 2], [3, 4]])).item()
    5
    """
    return apply(_TRACE, (input,))


def _triangle(rule: Rule[Spec], outside: Formula) -> Op:
    """Zero the elements where `outside(column, row + diagonal)` holds."""

    @operation(rule)
    def op(result: Meta, x: Meta, diagonal: int) -> Plan:
        derivative = Derivative(lambda gradient: apply(op, (gradient,), (diagonal,)))
        if not x.size:
            return Plan(copier(x, result), derivative, packed=True, batch=leading())
        backend, (height, width) = x.backend, x.shape[-2:]
        shift = max(-height, min(diagonal, width))
        indices = np.arange(width), np.arange(shift, shift + height)[:, None]
        mask = ArrayType((height, width), "bool")
        compare = backend.pointwise(
            outside, [ArrayType(each.shape, "int64") for each in indices], "int64", mask
        )
        # The plan keeps the two vectors, and not the mask, which may be large.
        columns, rows = (backend.from_host(retain(each)) for each in indices)
        compute = "uint8" if x.dtype is dtypes.bool else x.array_type.dtype
        fill = backend.pointwise(MASKED_FILL, [x.array_type, mask, None], compute, x.array_type)
        return Plan(
            lambda data: fill(data, compare(columns, rows), 0),
            derivative,
            packed=True,
            batch=leading(),
        )

    return op


_TRIL = _triangle(rules.tril, GT)
_TRIU = _triangle(rules.triu, LT)


@pure
def tril(input: TensorT, diagonal: int = 0) -> TensorT:
    """Each matrix in the last two dims, with zeros above `diagonal`; 1 is above the main one.

    >>> gt.tril(gt.ones(2, 2)).tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """
    no_out: TensorT | None = None
    return apply(_TRIL, (input,), (freeze(diagonal),), no_out)


@pure
def triu(input: TensorT, diagonal: int = 0) -> TensorT:
    """Each matrix in the last two dims, with zeros below `diagonal`; 1 is above the main one.

    >>> gt.triu(gt.ones(2, 2), 1).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    no_out: TensorT | None = None
    return apply(_TRIU, (input,), (freeze(diagonal),), no_out)


class Methods:
    __slots__ = ()

    diag = diag
    diag_embed = diag_embed
    diagonal = diagonal
    trace = trace
    tril = tril
    triu = triu
