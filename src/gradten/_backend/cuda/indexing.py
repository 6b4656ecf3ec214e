"""Embedding, gather and their adjoints. The kernels check each index, and defer the error."""

from __future__ import annotations

import math
from functools import cache

from gradten._backend.cuda import geometry
from gradten._backend.cuda.device import Gpu, as_struct, strides_of
from gradten._backend.cuda.geometry import ROW_BATCH, THREADS, Ints, Walk
from gradten._backend.cuda.pointwise import contiguous, convert, pointwise, reshape
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, wrap_template
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import maximum
from gradten._formulas.formula import formula

AVERAGE = formula("average", lambda total, count: total / maximum(1, count))

_ROWS = "i64 lookups, i64 rows, i64 width, i64 row_stride, i64 column_stride"
_FAULT = "i64* fault, i64 operation"


@cache
def embedding_source(word: int, index: str) -> KernelSource:
    parameters = f"void* out, const void* weight, const {ctype(index)}* indices, {_ROWS}, {_FAULT}"
    call = f"embedding<{word}, {ROW_BATCH}>"
    return wrap_template("embedding", "indexing", call, parameters, THREADS)


@cache
def embedding_backward_source(dtype: str, index: str) -> KernelSource:
    parameters = (
        f"{ctype(ELEMENTS[dtype].total)}* totals, i64* counts, const {ctype(dtype)}* gradient,"
        f" const {ctype(index)}* indices, {_ROWS}, i64 padding_row, {_FAULT}"
    )
    call = f"embedding_backward<{ROW_BATCH}>"
    return wrap_template("embedding backward", "indexing", call, parameters, THREADS)


@cache
def gather_source(dtype: str, index: str, rank: int) -> KernelSource:
    arrays = f"{ctype(dtype)}* out, const {ctype(index)}* index, const {ctype(dtype)}* x"
    return _along_axis_source("gather", arrays, rank)


@cache
def scatter_add_source(dtype: str, index: str, rank: int) -> KernelSource:
    total = ctype(ELEMENTS[dtype].total)
    arrays = f"const {ctype(dtype)}* source, const {ctype(index)}* index, {total}* totals"
    return _along_axis_source("scatter_add", arrays, rank)


def _along_axis_source(name: str, arrays: str, rank: int) -> KernelSource:
    parameters = f"{arrays}, const Walk<{rank}, 3> walk, i64 count, i64 size, i64 stride, {_FAULT}"
    return wrap_template(name, "indexing", name, parameters, THREADS)


def embedding(device: Gpu, weight: ArrayType, indices: ArrayType) -> Kernel:
    rows, width = weight.shape
    lookups, itemsize = math.prod(indices.shape), ELEMENTS[weight.dtype].itemsize

    def kernel(table: Array, chosen: Array) -> Array:
        out = device.empty((*indices.shape, width), weight.dtype)
        # The table is read where it lies, since a copy would cost more than most lookups.
        row_stride, column_stride = strides = strides_of(table)
        word = geometry.row_word(width, strides, itemsize, table.data.ptr)
        words = width * itemsize // word
        device.launch_checked(
            "embedding",
            embedding_source(word, indices.dtype),
            geometry.row_launch(lookups, words),
            *(out, table, contiguous(device, chosen)),
            *(lookups, rows, words, row_stride * itemsize // word, column_stride),
        )
        return out

    return kernel


def embedding_backward(
    device: Gpu,
    weight: ArrayType,
    indices: ArrayType,
    padding_idx: int | None,
    scale_by_freq: bool,
) -> Kernel:
    rows, width = weight.shape
    lookups, total = math.prod(indices.shape), ELEMENTS[weight.dtype].total
    code = embedding_backward_source(weight.dtype, indices.dtype)
    launch = geometry.row_launch(lookups, width)
    padding_row = -1 if padding_idx is None else padding_idx
    sums, tallies = ArrayType(weight.shape, total), ArrayType((rows, 1), "int64")
    average = pointwise(device, AVERAGE, [sums, tallies], total, weight)

    def kernel(gradient: Array, chosen: Array) -> Array:
        totals = device.zeros(*sums)
        counts = device.zeros(*tallies) if scale_by_freq else None
        gradient = reshape(device, gradient, (lookups, width))
        device.launch_checked(
            "embedding",
            code,
            launch,
            *(totals, counts, gradient, contiguous(device, chosen)),
            *(lookups, rows, width, *strides_of(gradient), padding_row),
        )
        if scale_by_freq:
            return average(totals, counts, out=totals if total == weight.dtype else None)
        return convert(device, totals, weight.dtype)

    return kernel


def gather(
    device: Gpu, x: ArrayType, index: ArrayType, axis: int, operation: str = "gather"
) -> Kernel:
    count = math.prod(index.shape)
    launch = geometry.flat_launch(count)

    def kernel(values: Array, chosen: Array) -> Array:
        out = device.empty(index.shape, x.dtype)
        walk, size, stride = _along_axis(out, chosen, values, axis)
        code = gather_source(x.dtype, index.dtype, len(walk.sizes))
        arguments = out, chosen, values, as_struct(walk), count, size, stride
        device.launch_checked(operation, code, launch, *arguments)
        return out

    return kernel


def scatter_add(device: Gpu, result: ArrayType, index: ArrayType, axis: int) -> Kernel:
    count = math.prod(index.shape)
    launch = geometry.flat_launch(count)

    def kernel(values: Array, chosen: Array) -> Array:
        totals = device.zeros(result.shape, ELEMENTS[result.dtype].total)
        walk, size, stride = _along_axis(values, chosen, totals, axis)
        code = scatter_add_source(result.dtype, index.dtype, len(walk.sizes))
        arguments = values, chosen, totals, as_struct(walk), count, size, stride
        device.launch_checked("scatter_add", code, launch, *arguments)
        return convert(device, totals, result.dtype)

    return kernel


def _along_axis(walked: Array, index: Array, indexed: Array, axis: int) -> tuple[Walk, int, int]:
    """A walk that stays at the start of `indexed`'s axis, and that axis's size and stride."""
    strides = strides_of(indexed)
    fixed: Ints = tuple(0 if dim == axis else stride for dim, stride in enumerate(strides))
    walk = geometry.collapse(index.shape, [strides_of(walked), strides_of(index), fixed])
    return (walk, indexed.shape[axis], strides[axis]) if strides else (walk, 1, 0)
