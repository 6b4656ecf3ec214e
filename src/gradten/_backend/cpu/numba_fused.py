"""Compiled norms, cross entropy and attention. See `FusedBackend`."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numba_products import block_functions
from gradten._backend.cpu.numpy_fused import count_labels
from gradten._backend.cpu.numpy_reduce import accurate_sum
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.fused import Attention, Normalization
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import constant

MOST_FEATURES = 1024
"""The widest heads whose blocks fit the workspace."""

# As in `kernels/lanes.py`.
_VECTOR_BYTES = 128
# Up to this many queries are taken one by one.
_FEW_QUERIES = 3
_FEWEST_RUN_ROWS = 32


def _norm_words(sizes: Normalization) -> tuple[int, int, bytes]:
    """The number of rows, their size, and the first arguments of the kernels."""
    shape, rank = sizes.x.shape, sizes.rank
    size = math.prod(shape[-rank:])
    return math.prod(shape[:-rank]), size, struct.pack("2q2d", size, sizes.centred, size, sizes.eps)


def _row_or(fill: float, size: int, dtype: str) -> Callable[[Array | None], Array]:
    """Packs a weight or a bias, and stands in for one that is absent."""
    absent = constant(lambda: np.full(size, fill, dtype), size * numpy_dtype(dtype).itemsize)
    return lambda given: absent() if given is None else buffers.packed(given, dtype)


def normalize(sizes: Normalization) -> Kernel:
    (shape, dtype), (rows, size, words) = sizes.x, _norm_words(sizes)
    compute = compute_dtype(dtype)
    address = compiler.address(compiler.part("norms"), "normalize", compute)
    head, allocate = pool.header(address, rows, size) + words, _allocator(shape, compute)
    # Adding -0.0 changes nothing, not even the sign of a zero.
    gains, shifts = _row_or(1.0, size, compute), _row_or(-0.0, size, compute)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        y, x, weight, bias = allocate(), buffers.packed(x, compute), gains(weight), shifts(bias)
        pool.run(head + pool.words(id(y), id(x), id(weight), id(bias)))
        return buffers.packed(y, dtype)

    return kernel


def normalize_backward(sizes: Normalization, affine: bool) -> Kernel:
    (shape, dtype), (rows, size, words) = sizes.x, _norm_words(sizes)
    compute = compute_dtype(dtype)
    run = min(rows, max(_FEWEST_RUN_ROWS, min(256, pool.TASK_ELEMENTS // size)))
    runs = -(-rows // run)
    address = compiler.address(compiler.part("norms"), "normalize_backward", compute)
    head = pool.header(address, runs, run * size) + words + pool.words(rows, run)
    allocate, allocate_sums = _allocator(shape, compute), _allocator((runs, 2 * size), compute)
    gains = _row_or(1.0, size, compute)

    def kernel(gradient: Array, x: Array, weight: Array) -> Array:
        gradient, x = buffers.packed(gradient, compute), buffers.packed(x, compute)
        result, sums, weight = allocate(), allocate_sums(), gains(weight)
        pool.run(head + pool.words(id(result), id(x), id(weight), id(gradient), id(sums)))
        result = buffers.packed(result, dtype)
        if not affine:
            return result
        totals = buffers.packed(silence().run(accurate_sum, sums, 0), dtype)
        return result, *totals.reshape(2, *shape[-sizes.rank :])

    return kernel


def normalize_channels(x: ArrayType) -> Kernel:
    (batch, channels, size), dtype = x
    address = compiler.address(compiler.part("norms"), "normalize_planes", dtype)
    head, allocate = pool.header(address, batch * channels, size), _allocator(x.shape, dtype)

    def kernel(x: Array, *entries: Array) -> Array:
        y, x, table = allocate(), buffers.packed(x, dtype), np.empty((5, channels), dtype)
        for row, entry in zip(table[..., None], entries, strict=True):
            row[...] = entry
        pool.run(head + pool.words(size, id(y), id(x), id(table)))
        return y

    return kernel


def _entropy_head(name: str, x: ArrayType, ignore_index: int) -> bytes:
    address = compiler.address(compiler.part("entropy"), name, compute_dtype(x.dtype))
    *rows, size = x.shape
    return pool.header(address, math.prod(rows), size) + pool.words(size, ignore_index)


def cross_entropy(x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    head, (shape, dtype) = _entropy_head("losses", x, ignore_index), x
    compute = compute_dtype(dtype)
    allocate = _allocator((math.prod(shape[:-1]),), compute)

    def kernel(x: Array, labels: Array) -> Array:
        losses, x, labels = allocate(), buffers.packed(x, compute), buffers.packed(labels, "int64")
        count = count_labels(labels, shape[-1], ignore_index)
        pool.run(head + pool.words(id(losses), id(x), id(labels)))
        return np.asarray(losses.sum() / (count if mean else 1), numpy_dtype(dtype))

    return quiet(kernel)


def cross_entropy_backward(x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    head, (shape, dtype) = _entropy_head("logit_gradients", x, ignore_index), x
    compute = compute_dtype(dtype)
    allocate = _allocator(shape, compute)

    def kernel(gradient: Array, x: Array, labels: Array) -> Array:
        result, x, labels = allocate(), buffers.packed(x, compute), buffers.packed(labels, "int64")
        count = max(1, count_labels(labels, shape[-1], ignore_index)) if mean else 1
        pool.run(head + struct.pack("3qd", id(result), id(x), id(labels), float(gradient) / count))
        return buffers.packed(result, dtype)

    return kernel


def _allocator(shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
    return buffers.allocator(shape, numpy_dtype(dtype))


def _heads_inside(shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
    """Allocates heads side by side, so that joining them again needs no copy."""
    batch, heads, positions, features = shape
    allocate = _allocator((batch, positions, heads, features), dtype)
    return lambda: allocate().swapaxes(1, 2)


def _in_dtype(dtype: str, *arrays: Array) -> tuple[Array, ...]:
    wanted = numpy_dtype(dtype)
    return tuple([x if x.dtype == wanted else buffers.converted(x, dtype) for x in arrays])


def _additive(mask: Array, sizes: Attention) -> Array:
    """The mask as floats to add to the scores. It takes no more memory for being stretched."""
    if mask is None:
        return None
    compute = compute_dtype(sizes.dtype)
    if mask.dtype != compute:
        mask = mask[tuple([slice(None if stride else 1) for stride in mask.strides])]
        is_bool, mask = mask.dtype == bool, buffers.converted(mask, compute)
        if is_bool:
            np.subtract(1, silence().run(np.reciprocal, mask, mask), mask)
    return np.broadcast_to(mask, sizes.scores)


def _attention_head(name: str, sizes: Attention, items: int) -> bytes:
    compute = compute_dtype(sizes.dtype)
    address = compiler.address(compiler.part("attention"), name, compute)
    # A score costs about as much as an element of a pointwise kernel, for every eight features.
    work = math.prod(sizes.scores) * (sizes.features + sizes.value_features) // (8 * items)
    options = struct.pack("3qd", *block_functions(compute), sizes.causal, sizes.scale)
    return pool.header(address, items, max(work, 1)) + options


def _ids(*arrays: Array) -> bytes:
    return pool.words(*[0 if array is None else id(array) for array in arrays])


def attention(sizes: Attention) -> Kernel:
    compute = compute_dtype(sizes.dtype)
    item, heads = numpy_dtype(compute).itemsize, sizes.batch * sizes.heads
    allocate = _heads_inside(sizes.result, compute)
    allocate_statistics = _allocator(sizes.statistics, compute)
    whole_registers = sizes.value_features * item % compiler.processor().register_bytes == 0
    few = sizes.queries <= _FEW_QUERIES and whole_registers

    @cache
    def head(singly: bool) -> bytes:
        if singly:
            return _attention_head("attend_singly", sizes, heads * sizes.queries)
        return _attention_head("attend", sizes, heads * -(-sizes.queries * item // _VECTOR_BYTES))

    def kernel(query: Array, key: Array, value: Array, mask: Array) -> Array:
        given = *_in_dtype(compute, query, key, value), _additive(mask, sizes)
        singly = few and all(x is None or x.strides[-1] == item for x in given)
        result, statistics = allocate(), allocate_statistics()
        pool.run(head(singly) + _ids(*given, result, statistics))
        return *_in_dtype(sizes.dtype, result), statistics

    return kernel


def attention_backward(sizes: Attention) -> Kernel:
    compute = compute_dtype(sizes.dtype)
    head = _attention_head("attend_backward", sizes, sizes.batch * sizes.groups)
    allocators = [_heads_inside(shape, compute) for shape in (sizes.query, sizes.key, sizes.value)]

    def kernel(gradient: Array, *saved: Array) -> Array:
        *operands, mask, result, statistics = saved
        *operands, result, gradient = _in_dtype(compute, *operands, result, gradient)
        mask, statistics = _additive(mask, sizes), buffers.packed(statistics, compute)
        gradients = [allocate() for allocate in allocators]
        pool.run(head + _ids(*operands, mask, result, statistics, gradient, *gradients))
        return _in_dtype(sizes.dtype, *gradients)

    return kernel
