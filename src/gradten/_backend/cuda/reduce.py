"""Sums and means over any axes of any strides, without a copy and in a fixed order."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from gradten._backend.cuda import geometry
from gradten._backend.cuda.device import Gpu, as_struct, strides_of
from gradten._backend.cuda.geometry import REDUCE_RUN, THREADS, Ints, Walk
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, wrap_template
from gradten._backend.protocol import Array, ArrayType, Kernel, Reduction


@cache
def source(dtype: str, out: str, kept_rank: int, summed_rank: int) -> KernelSource:
    parameters = (
        f"{ctype(out)}* out, const {ctype(dtype)}* x, const Walk<{kept_rank}, 1> kept,"
        f" const Walk<{summed_rank}, 1> summed, i64 outputs, i64 terms, i64 lanes, bool along,"
        " i64 divisor"
    )
    call = f"reduce<{ctype(ELEMENTS[out].total)}, {THREADS}, {REDUCE_RUN}>"
    return wrap_template("reduce", "reduce", call, parameters, THREADS)


def reduce(device: Gpu, how: Reduction, x: ArrayType, axes: Ints, result: ArrayType) -> Kernel:
    outputs, all_terms = math.prod(result.shape), math.prod(x.shape[axis] for axis in axes)

    def passes(dtype: str, kept: Walk, summed: Walk, terms: int) -> Callable[[Array], Array]:
        """The first pass, followed by as many more as its partial sums need."""
        along = outputs == 1 or abs(summed.strides[0][-1]) < abs(kept.strides[0][-1])
        lanes, chunks, launch = geometry.reduce_pass(outputs, terms, along)
        last = chunks == 1
        made = result if last else ArrayType((chunks, outputs), ELEMENTS[result.dtype].total)
        divisor = all_terms if last and how == "mean" else 1
        run = device.bind(source(dtype, made.dtype, len(kept.sizes), len(summed.sizes)), launch)
        rest = as_struct(kept), as_struct(summed), outputs, terms, lanes, np.bool_(along), divisor

        def one_pass(array: Array) -> Array:
            out = device.empty(*made)
            run((out, array, *rest))
            return out

        if last:
            return one_pass
        later = passes(
            made.dtype, Walk((outputs,), ((1,),)), Walk((chunks,), ((outputs,),)), chunks
        )
        return lambda array: later(one_pass(array))

    @lru_cache(maxsize=64)
    def plan(strides: Ints) -> Callable[[Array], Array]:
        def walk(dims: list[int]) -> Walk:
            sizes = tuple(x.shape[dim] for dim in dims)
            return geometry.collapse(sizes, [tuple(strides[dim] for dim in dims)])

        kept = [dim for dim in range(len(x.shape)) if dim not in axes]
        # Terms may be visited in any order, and the order of memory is the fastest.
        summed = sorted(axes, key=lambda dim: -abs(strides[dim]))
        return passes(x.dtype, walk(kept), walk(summed), all_terms)

    return lambda array: plan(strides_of(array))(array)
