"""Choosing the tiles in which `kernels/tiles.py` visits arrays, and copying arrays that way."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cpu import compiler, pool
from gradten._backend.cpu.copying import STREAMED_BYTES
from gradten._backend.protocol import Array

MOST_ARRAYS = 256
"""So many arrays have room for their buffers in a thread's workspace."""

# The elements in a tile that passes through buffers, and the rows of one that is transposed.
_BUFFERED_ELEMENTS, _TRANSPOSED_ROWS = 4096, 64
# Rows that are shorter than this would leave most of a vector empty.
_SHORT_ROW = 24
# Finding a tile takes about as long as copying this many elements.
_SMALL_TILE = 64

_COPIER = """\
from .tile_copies import tile_copier

emit = tile_copier({itemsize})

def copy_tile(target, target_row, target_step, source, row, step, rows, columns, streams) -> None:
    emit(target, target_row, target_step, source, row, step, rows, columns, streams)
"""


class ArrayLayout(NamedTuple):
    """How an array lies in memory, and which of a job's added fields holds it."""

    field: int
    itemsize: int
    strides: tuple[int, ...]


class _Dim(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """One for each array."""


Tiling = tuple[int, int, Array]
"""The `items`, `grain` and `walk` of a `TileJob`."""


def launcher(fields: Sequence[object], loop: int) -> Callable[..., None]:
    """`run(*tiling, result, *operands)`, where the operands have the types `fields`."""
    kernel = compiler.address(compiler.load_module("tiles").visit_tiles)
    return pool.launcher_at(kernel, _job_class((Array, *fields)), loop=loop)


@cache
def _job_class(fields: tuple[object, ...]) -> type:
    annotations = {f"field{i}": kind for i, kind in enumerate(fields)}
    return type("Job", (compiler.load_module("tiles").TileJob,), {"__annotations__": annotations})


@cache
def _tile_copier(itemsize: int) -> int:
    return compiler.address(compiler.load_source(_COPIER.format(itemsize=itemsize)).copy_tile)


def has_distinct_elements(shape: Sequence[int], layout: ArrayLayout) -> bool:
    """Whether the strides show that no two elements share memory."""
    span = layout.itemsize
    for stride, size in sorted(zip(map(abs, layout.strides), shape, strict=True)):
        if size > 1 and stride < span:
            return False
        span += (size - 1) * stride
    return True


def _merged_dims(shape: Sequence[int], layouts: Sequence[ArrayLayout]) -> list[_Dim]:
    """At least two dims, from the innermost of the first array to its outermost."""
    dims = [_Dim(n, tuple([x.strides[i] for x in layouts])) for i, n in enumerate(shape) if n > 1]
    merged: list[_Dim] = []
    for dim in sorted(dims, key=lambda dim: abs(dim.strides[0])):
        if merged and dim.strides == tuple([merged[-1].size * s for s in merged[-1].strides]):
            merged[-1] = merged[-1]._replace(size=merged[-1].size * dim.size)
        else:
            merged.append(dim)
    return merged + [_Dim(1, tuple([x.itemsize for x in layouts]))] * (2 - len(merged))


def _choose_rows(dims: Sequence[_Dim], layouts: Sequence[ArrayLayout]) -> tuple[int, bool]:
    """The dim of a tile's rows, and whether that dim is the dense one of a transposed array."""
    others = [i for i in range(1, len(dims)) if dims[0].size * dims[i].size >= _SMALL_TILE]
    for array, layout in enumerate(layouts):
        if abs(dims[0].strides[array]) > layout.itemsize:
            for i in others:
                if abs(dims[i].strides[array]) == layout.itemsize and dims[i].size > 1:
                    return i, True
    return (others[0] if others else max(range(1, len(dims)), key=lambda i: dims[i].size)), False


def _streams(shape: Sequence[int], layouts: Sequence[ArrayLayout]) -> bool:
    """Whether the result would leave the caches before it is read."""
    written = math.prod(shape) * layouts[0].itemsize
    if written < STREAMED_BYTES:
        return False
    read = sum(math.prod(compress(shape, x.strides)) * x.itemsize for x in layouts[1:])
    return read >= STREAMED_BYTES or written >= 4 * STREAMED_BYTES


def plan_tiles(
    shape: Sequence[int], layouts: Sequence[ArrayLayout], *, copies: bool = False
) -> Tiling:
    """The tiles of a formula or of a copy. The first array is the result, and is not empty."""
    tiles, dims = compiler.load_module("tiles"), _merged_dims(shape, layouts)
    second, transposes = _choose_rows(dims, layouts)
    dims.insert(1, dims.pop(second))
    (width, steps), (height, row_strides) = dims[:2]
    joins_rows = width < _SHORT_ROW and height > 1
    buffered = [
        step != x.itemsize or (joins_rows and row != width * step)
        for x, step, row in zip(layouts, steps, row_strides, strict=True)
    ]
    room = (pool.WORKSPACE_BYTES // len(layouts) - 64) // 64 * 64
    buffer_bytes = min(8 * _BUFFERED_ELEMENTS + 64, room)
    gathers = any(b and (step or joins_rows) for b, step in zip(buffered, steps, strict=True))
    is_bounded = transposes or (gathers and not copies)
    elements = min(_BUFFERED_ELEMENTS, buffer_bytes // 8) if is_bounded else pool.TASK_ELEMENTS
    columns = min(width, elements // min(height, _TRANSPOSED_ROWS) if transposes else elements)
    rows = min(height, elements // columns)
    if not (copies or joins_rows) and 0 in steps:
        rows = min(rows, buffer_bytes // tiles.VECTOR_ROOM)
    walk = [
        len(dims),
        len(layouts),
        columns,
        rows,
        joins_rows,
        buffer_bytes,
        _streams(shape, layouts),
    ]
    walk += [dim.size for dim in dims]
    for array, x in enumerate(layouts):
        is_copied = array > 0 if copies else buffered[array]
        walk += [x.field, x.itemsize, _tile_copier(x.itemsize) if is_copied else 0]
        walk += [dim.strides[array] for dim in dims]
    items = ceil_div(width, columns) * ceil_div(height, rows) * math.prod(d.size for d in dims[2:])
    return items, pool.grain(math.prod(shape) // items), np.array(walk, np.int64)


def plan_run(size: int, itemsizes: tuple[int, ...]) -> Tiling:
    """A quick `plan_tiles`, for row-major arrays that all have one shape and fit in the cache.

    `itemsizes` has an entry for each field, which is 0 for a number.
    """
    walk = _run_walk(itemsizes).copy()
    walk[compiler.load_module("tiles").WALK_BYTES // 8] = size
    items = ceil_div(size, pool.TASK_ELEMENTS)
    return items, pool.grain(size // items), walk


@lru_cache(maxsize=256)
def _run_walk(itemsizes: tuple[int, ...]) -> Array:
    layouts = [ArrayLayout(field, size, (size,)) for field, size in enumerate(itemsizes) if size]
    return plan_tiles((pool.TASK_ELEMENTS,), layouts)[2]


def copier(
    shape: tuple[int, ...], itemsize: int, target: tuple[int, ...], source: tuple[int, ...]
) -> Callable[[Array, Array], None] | None:
    """`copy(target, source)` for arrays of these strides, unless the target overlaps itself."""
    layouts = ArrayLayout(0, itemsize, target), ArrayLayout(1, itemsize, source)
    if not has_distinct_elements(shape, layouts[0]):
        return None
    run, (items, grain, walk) = launcher([Array], 0), plan_tiles(shape, layouts, copies=True)
    return lambda target, source: run(items, grain, walk, target, source)
