"""Launching the kernels for norms, cross entropy and attention. See `FusedBackend`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool, striding
from gradten._backend.cpu.numba_matmul import block_functions
from gradten._backend.cpu.numpy_fused import count_labels
from gradten._backend.cpu.numpy_reduce import accurate_sum
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.fused import Attention, Normalization
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import constant

MOST_FEATURES = 1024
"""The widest heads whose blocks fit the workspace."""

FEW_QUERIES = 3
"""Up to this many queries are taken one by one."""

# Up to this size, a mask of bools is quickest to convert by a look-up.
_SMALL_MASK = 1024
# The fewest rows whose terms of a norm's weight gradient are summed by one item.
_FEWEST_RUN_ROWS = 32


def _norm_launcher(name: str, sizes: Normalization, **fixed: int) -> Callable[..., None]:
    kernel = getattr(compiler.load_module("norms", compiler.stored_dtype(sizes.x.dtype)), name)
    return pool.launcher(kernel, size=sizes.size, centred=sizes.centred, eps=sizes.eps, **fixed)


def _row_or(fill: float, size: int, dtype: str) -> Callable[[Array | None], Array]:
    """A function that packs a weight or a bias, or gives a row of `fill` if there is none."""
    absent = constant(lambda: np.full(size, fill, dtype), size * numpy_dtype(dtype).itemsize)
    return lambda given: absent() if given is None else buffers.row_major(given, dtype)


def normalize(sizes: Normalization) -> Kernel:
    (shape, dtype), rows, size = sizes.x, sizes.rows, sizes.size
    compute, stored = compute_dtype(dtype), compiler.stored_dtype(dtype)
    run = _norm_launcher("normalize", sizes, items=rows, grain=pool.grain(size))
    allocate = _allocator(shape, stored)
    # Adding -0.0 changes nothing, not even the sign of a zero.
    gains, shifts = _row_or(1.0, size, compute), _row_or(-0.0, size, compute)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        y, x, weight, bias = allocate(), buffers.row_major(x, stored), gains(weight), shifts(bias)
        run(result=y, x=x, weight=weight, bias=bias)
        return buffers.row_major(y, dtype)

    return kernel


def normalize_backward(sizes: Normalization, affine: bool) -> Kernel:
    (shape, dtype), rows, size = sizes.x, sizes.rows, sizes.size
    compute, stored = compute_dtype(dtype), compiler.stored_dtype(dtype)
    length = min(rows, max(_FEWEST_RUN_ROWS, min(256, pool.TASK_ELEMENTS // size)))
    runs, grain = ceil_div(rows, length), pool.grain(length * size)
    run = _norm_launcher(
        "normalize_backward", sizes, items=runs, grain=grain, rows=rows, run_length=length
    )
    allocate, allocate_sums = _allocator(shape, stored), _allocator((runs, 2 * size), compute)
    gains = _row_or(1.0, size, compute)

    def kernel(gradient: Array, x: Array, weight: Array) -> Array:
        gradient, x = buffers.row_major(gradient, stored), buffers.row_major(x, stored)
        result, sums, weight = allocate(), allocate_sums(), gains(weight)
        run(result=result, x=x, weight=weight, gradient=gradient, sums=sums)
        result = buffers.row_major(result, dtype)
        if not affine:
            return result
        totals = buffers.row_major(silence().run(accurate_sum, sums, 0), dtype)
        return result, *totals.reshape(2, *shape[-sizes.rank :])

    return kernel


def normalize_channels(x: ArrayType) -> Kernel:
    (batch, channels, size), dtype = x
    norms, allocate = compiler.load_module("norms", dtype), _allocator(x.shape, dtype)
    rows, grain = batch * channels, pool.grain(size)
    run = pool.launcher(norms.normalize_channels, items=rows, grain=grain, size=size)

    def kernel(x: Array, *entries: Array) -> Array:
        y, x, table = allocate(), buffers.row_major(x, dtype), np.empty((5, channels), dtype)
        for row, entry in zip(table[..., None], entries, strict=True):
            row[...] = entry
        run(result=y, x=x, table=table)
        return y

    return kernel


def _loss_launcher(name: str, x: ArrayType, ignore_index: int) -> Callable[..., None]:
    kernel = getattr(compiler.load_module("cross_entropy", compiler.stored_dtype(x.dtype)), name)
    rows, size = math.prod(x.shape[:-1]), x.shape[-1]
    grain = pool.grain(size)
    return pool.launcher(kernel, items=rows, grain=grain, size=size, ignore_index=ignore_index)


def cross_entropy(x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    run, (shape, dtype) = _loss_launcher("forward", x, ignore_index), x
    compute, stored = compute_dtype(dtype), compiler.stored_dtype(dtype)
    allocate = _allocator((math.prod(shape[:-1]),), compute)

    def kernel(x: Array, labels: Array) -> Array:
        losses, x, labels = (
            allocate(),
            buffers.row_major(x, stored),
            buffers.row_major(labels, "int64"),
        )
        count = count_labels(labels, shape[-1], ignore_index)
        run(result=losses, logits=x, labels=labels)
        return np.asarray(losses.sum() / (count if mean else 1), numpy_dtype(dtype))

    return quiet(kernel)


def cross_entropy_backward(x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    run, (shape, dtype) = _loss_launcher("backward", x, ignore_index), x
    stored = compiler.stored_dtype(dtype)
    allocate = _allocator(shape, stored)

    def kernel(gradient: Array, x: Array, labels: Array) -> Array:
        result, x, labels = (
            allocate(),
            buffers.row_major(x, stored),
            buffers.row_major(labels, "int64"),
        )
        count = max(1, count_labels(labels, shape[-1], ignore_index)) if mean else 1
        run(result=result, logits=x, labels=labels, gradient=float(gradient) / count)
        return buffers.row_major(result, dtype)

    return kernel


def _allocator(shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
    return buffers.allocator(shape, numpy_dtype(dtype))


def _heads_allocator(shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
    """The heads of a position lie side by side in memory, so that joining them needs no copy."""
    batch, heads, positions, features = shape
    allocate = _allocator((batch, positions, heads, features), dtype)
    return lambda: allocate().swapaxes(1, 2)


def _in_dtype(dtype: str, *arrays: Array) -> tuple[Array, ...]:
    wanted = numpy_dtype(dtype)
    return tuple([x if x.dtype == wanted else buffers.copy(x, dtype) for x in arrays])


def _additive_mask(mask: Array, sizes: Attention) -> Array:
    """The mask as floats to add to the scores. Its broadcast dims take no memory."""
    if mask is None:
        return None
    compute = compute_dtype(sizes.dtype)
    if mask.dtype == bool and mask.size <= _SMALL_MASK:
        mask = np.asarray(np.array([-math.inf, 0], compute).take(mask))
    elif mask.dtype != compute:
        mask = mask[tuple([slice(None if stride else 1) for stride in mask.strides])]
        is_bool, mask = mask.dtype == bool, buffers.copy(mask, compute)
        if is_bool:
            # `1 - 1 / mask` is 0 for true and -inf for false.
            np.subtract(1, silence().run(np.reciprocal, mask, mask), mask)
    return striding.broadcast(mask, sizes.scores)


def _attention_launcher(
    name: str, sizes: Attention, items: int, stored: str | None = None
) -> Callable[..., None]:
    compute = compute_dtype(sizes.dtype)
    # A score costs about as much as an element of a pointwise kernel, for every eight features.
    work = math.prod(sizes.scores) * (sizes.features + sizes.value_features) // (8 * items)
    return pool.launcher(
        getattr(compiler.load_module("attention", stored or compute), name),
        items=items,
        grain=pool.grain(work),
        causal=sizes.causal,
        scale=sizes.scale,
        gain=1 / (1 - sizes.dropout) if sizes.dropout < 1 else 0.0,
        **block_functions(compute),
    )


def attention(sizes: Attention) -> Kernel:
    compute, stored = compute_dtype(sizes.dtype), compiler.stored_dtype(sizes.dtype)
    itemsize, heads = numpy_dtype(compute).itemsize, sizes.batch * sizes.heads
    allocators = {dtype: _heads_allocator(sizes.result, dtype) for dtype in {compute, stored}}
    allocate_statistics = _allocator(sizes.statistics, compute)
    whole_registers = sizes.value_features * itemsize % compiler.processor().register_bytes == 0
    few = sizes.queries <= FEW_QUERIES and whole_registers and not sizes.dropout

    launchers: dict[bool, Callable[..., None]] = {}

    def launcher(singly: bool) -> Callable[..., None]:
        if singly:
            return _attention_launcher("attend_singly", sizes, heads * sizes.queries, stored)
        lanes = compiler.load_module("lanes", compute).LANES
        return _attention_launcher("attend", sizes, heads * ceil_div(sizes.queries, lanes))

    def kernel(q: Array, k: Array, v: Array, mask: Array, kept: Array = None) -> Array:
        singly = few and q.strides[3] == k.strides[3] == v.strides[3] == q.itemsize
        if mask is not None:
            mask = _additive_mask(mask, sizes)
            singly = singly and mask.strides[3] == itemsize
        dtype = stored if singly else compute
        if dtype != sizes.dtype:
            q, k, v = _in_dtype(dtype, q, k, v)
        result, statistics = allocators[dtype](), allocate_statistics()
        (launchers.get(singly) or launchers.setdefault(singly, launcher(singly)))(
            query=q, key=k, value=v, mask=mask, result=result, statistics=statistics,
            kept=None if kept is None else buffers.row_major(kept, "bool"),
        )  # fmt: skip
        return result if dtype == sizes.dtype else buffers.copy(result, sizes.dtype), statistics

    return kernel


def attention_backward(sizes: Attention) -> Kernel:
    compute = compute_dtype(sizes.dtype)
    run = _attention_launcher("attend_backward", sizes, sizes.batch * sizes.groups)
    shapes = sizes.query, sizes.key, sizes.value
    allocators = [_heads_allocator(shape, compute) for shape in shapes]

    def kernel(gradient: Array, *saved: Array) -> Array:
        *operands, mask, result, statistics = saved[:6]
        kept = buffers.row_major(saved[6], "bool") if sizes.dropout else None
        q, k, v, result, gradient = _in_dtype(compute, *operands, result, gradient)
        mask, statistics = _additive_mask(mask, sizes), buffers.row_major(statistics, compute)
        dq, dk, dv = (allocate() for allocate in allocators)
        run(
            query=q, key=k, value=v, mask=mask, result=result, statistics=statistics, kept=kept,
            gradient=gradient, query_gradient=dq, key_gradient=dk, value_gradient=dv,
        )  # fmt: skip
        return _in_dtype(sizes.dtype, dq, dk, dv)

    return kernel
