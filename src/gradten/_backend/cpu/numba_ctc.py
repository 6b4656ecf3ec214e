"""Launching `kernels/ctc.py`."""

from __future__ import annotations

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, compiler, copying, pool
from gradten._backend.protocol import Array, ArrayType, Kernel


def sum_paths(emitted: ArrayType) -> Kernel:
    """See `FusedBackend.sum_paths`."""
    (times, batch, states), name = emitted
    dtype, kernels = numpy_dtype(name), compiler.load_module("ctc", name)
    run = pool.launcher(kernels.sum_paths, items=batch, grain=pool.grain(8 * times * states))

    def kernel(x: Array, skips: Array, frames: Array, lengths: Array, g: Array = None) -> Array:
        totals = buffers.empty((batch,), dtype)
        result = None if g is None else copying.fill(buffers.empty(x.shape, dtype), 0)
        run(
            emitted=buffers.row_major(x, name),
            skips=buffers.row_major(skips, name),
            frames=buffers.row_major(frames, "int64"),
            lengths=buffers.row_major(lengths, "int64"),
            alpha=buffers.empty((batch, times + 1, states + 2), dtype),
            totals=totals,
            gradient=None if g is None else buffers.row_major(g, name),
            result=result,
        )
        return totals if result is None else result

    return kernel
