"""Diagonals, coordinate grids, sliding windows and blocks of pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gradten._core.aliases import mark_as_copy, view
from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.checks import check_mixed, members_of
from gradten._core.dispatch import Derivative, Plan, apply, check, operation
from gradten._core.storage import Meta, meta_of
from gradten._ops.movement import view_as
from gradten._ops.structure.primitives import (
    Lookup,
    along,
    labelled,
    permuted,
    placed,
    stretched,
    uploaded,
)
from gradten._rules.selection import position, positions
from gradten._rules.structure import grids as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor

_LOOKUP = Lookup("indexing")


@operation(rules.diagonal)
def _DIAGONAL(result: Meta, x: Meta, offset: int, dim1: object, dim2: object) -> Plan:
    first, second = positions(x.spec.shape, (dim1, dim2))
    others = [axis for axis in range(len(x.shape)) if axis not in (first, second)]
    order = tuple([*others, first, second].index(axis) for axis in range(len(x.shape)))
    height, width, length = x.shape[first], x.shape[second], result.shape[-1]
    start = offset if offset >= 0 else -offset * width
    flat = (*result.shape[:-1], height * width)
    window = along(flat, len(others), range(start, start + length * (width + 1), width + 1))

    def derivative(gradient: Tensor) -> Tensor:
        matrices = view_as(placed(gradient, flat, window), (*flat[:-1], height, width))
        return permuted(matrices, order)

    kernel = partial(x.backend.diagonal, offset=offset, first=first, second=second)
    return Plan(kernel, Derivative(derivative), view=True)


@public
def diagonal(input: Tensor, offset: int = 0, dim1: DimLike = 0, dim2: DimLike = 1) -> Tensor:
    """Replace two dims by their diagonal, as the last dim. A positive `offset` lies above it.

    >>> gt.diagonal(gt.tensor([[1, 2], [3, 4]])).tolist()
    [1, 4]
    """
    return view(_DIAGONAL, (input,), (frozen(offset), frozen(dim1), frozen(dim2)))


def _embedded(x: Tensor, result: Meta, offset: int, first: int, second: int) -> Tensor:
    *batch, length = x._meta.shape
    size = result.shape[first]
    start = offset if offset >= 0 else -offset * size
    flat = (*batch, size * size)
    window = along(flat, len(batch), range(start, start + length * (size + 1), size + 1))
    matrices = view_as(placed(x, flat, window), (*batch, size, size))
    sources = iter(range(len(batch)))
    new = {first: len(batch), second: len(batch) + 1}
    order = tuple(new[i] if i in new else next(sources) for i in range(len(result.shape)))
    return labelled(permuted(matrices, order), result)


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices on the unnamed dims `dim1` and `dim2`, with the last dim as a diagonal.

    >>> gt.diag_embed(gt.ones(batch=5, feature=3)).shape
    (5, 3, 3)
    """
    dims = frozen(dim1), frozen(dim2)
    result = check(rules.diag_embed, (input,), frozen(offset), *dims)
    return _embedded(input, result, int(offset), *positions(result.spec.shape, dims))


@public
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on that diagonal, or that diagonal of a matrix.

    >>> gt.diag(gt.tensor([1, 2])).tolist()
    [[1, 0], [0, 2]]
    """
    result = check(rules.diag, (input,), frozen(diagonal))
    if input.ndim == 1:
        return _embedded(input, result, int(diagonal), 0, 1)
    return labelled(apply(_DIAGONAL, (input,), (int(diagonal), 0, 1)).clone(), result)


@public
def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector, stretched over the grid that all span. "xy" swaps the first two dims.

    >>> rows, columns = gt.meshgrid(gt.arange(2, name="row"), gt.arange(3, name="column"))
    >>> rows.names, columns.tolist()
    (('row', 'column'), [[0, 1, 2], [0, 1, 2]])
    """
    listed = len(tensors) == 1 and isinstance(tensors[0], list | tuple)
    items, key = members_of(tensors[0] if listed else tensors)
    results = map(meta_of, check_mixed(rules.meshgrid, key, frozen(indexing)))
    axes = list(range(len(items)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = []
    for x, axis, result in zip(items, axes, results, strict=True):
        line = view_as(x, (x._meta.size, *(1,) * (len(items) - 1 - axis)))
        grids.append(labelled(stretched(line, result.shape), result))
    return tuple(grids)


@public
def unfold(x: Tensor, /, dimension: DimLike, size: int, step: int) -> Tensor:
    """Windows of `size` along a dim, one every `step`. Their elements form a new last dim.

    >>> gt.arange(5).unfold(0, 3, 2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    selector = frozen(dimension)
    result = check(rules.unfold, (x,), selector, frozen(size), frozen(step))
    again = partial(_windows, result, position(x._meta.spec.shape, selector), size, step)
    return mark_as_copy(again(x), x, "unfold", again)


def _windows(result: Meta, axis: int, size: int, step: int, x: Tensor) -> Tensor:
    starts = np.array(range(0, result.shape[axis] * step, step))
    windows = _LOOKUP.take(x, [uploaded(x._meta, starts[:, None] + np.arange(size))], axis)
    order = (*range(axis + 1), *range(axis + 2, windows.ndim), axis + 1)
    return labelled(permuted(windows, order), result)


@public
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Move channels into blocks of pixels: `[..., c*r*r, h, w]` becomes `[..., c, h*r, w*r]`.

    >>> gt.pixel_shuffle(gt.zeros(channel=12, row=5, column=5), 2).shape
    (3, 10, 10)
    """
    result = check(rules.pixel_shuffle, (input,), frozen(upscale_factor))
    factor, planes = int(upscale_factor), math.prod(result.shape[:-2])
    blocks = view_as(input, (planes, factor, factor, *input._meta.shape[-2:]))
    return labelled(view_as(permuted(blocks, (0, 3, 1, 4, 2)), result.shape), result)


@public
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`.

    >>> gt.pixel_unshuffle(gt.zeros(channel=3, row=10, column=10), 2).shape
    (12, 5, 5)
    """
    result = check(rules.pixel_unshuffle, (input,), frozen(downscale_factor))
    factor, planes = int(downscale_factor), math.prod(input._meta.shape[:-2])
    blocks = view_as(input, (planes, result.shape[-2], factor, result.shape[-1], factor))
    return labelled(view_as(permuted(blocks, (0, 2, 4, 1, 3)), result.shape), result)
