"""Layer and RMS norm, for rows that fit in a block's registers."""

from __future__ import annotations

from functools import cache

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import MAX_THREADS, Launch, SoftmaxVariant, softmax_launch
from gradten._backend.cuda.pointwise import align, number_converter
from gradten._backend.cuda.reduce import reduce
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, wrap_template
from gradten._backend.fused import Normalization
from gradten._backend.protocol import Array, ArrayType, Kernel

_MOST_THREADS = MAX_THREADS // 2
"""Half as many as for a softmax, since the backward kernel needs twice the registers."""

_TEAMS, _LONGEST_RUN = 1024, 32
"""Enough teams to fill a GPU. Each writes its own partial sums, so a team takes a run of rows."""


@cache
def source(dtype: str, backward: bool, variant: SoftmaxVariant) -> KernelSource:
    stored, compute = ctype(dtype), ctype(ELEMENTS[dtype].compute)
    inputs = ["gradient", "x", "weight"] if backward else ["x", "weight", "bias"]
    parameters = [
        f"{stored}* out",
        *[f"{compute}* sums"] * backward,
        *(f"const {stored}* {name}" for name in inputs),
        f"i64 rows, i64 length, bool centred, {compute} eps",
        *["i64 teams, i64 run"] * backward,
    ]
    name = "normalize_backward" if backward else "normalize"
    call = f"{name}<{variant.width}, {variant.packs}>"
    return wrap_template(name, "softmax norms", call, ", ".join(parameters), _MOST_THREADS)


def row_variant(teams: int, length: int, dtype: str) -> tuple[SoftmaxVariant, Launch] | None:
    """The variant in which each of `teams` holds a row in registers, unless rows are too long."""
    variant, launch = softmax_launch(teams, length, 1, ELEMENTS[dtype].itemsize, aligned=True)
    fits = variant.traversal == "in_registers" and launch.threads[0] <= _MOST_THREADS
    return (variant, launch) if fits else None


def _arguments(sizes: Normalization) -> tuple[int, int, np.bool_, object]:
    eps = number_converter(ELEMENTS[sizes.x.dtype].compute)(sizes.eps)
    return sizes.rows, sizes.size, np.bool_(sizes.centred), eps


def _operands(device: Gpu, *arrays: Array | None) -> list[Array | None]:
    return [None if array is None else align(device, array) for array in arrays]


def normalize(device: Gpu, sizes: Normalization) -> Kernel | None:
    rows, length, _, _ = arguments = _arguments(sizes)
    chosen = row_variant(rows, length, sizes.x.dtype)
    if chosen is None:
        return None
    launch = device.bind(source(sizes.x.dtype, False, chosen[0]), chosen[1])

    def kernel(x: Array, weight: Array | None, bias: Array | None) -> Array:
        out = device.empty(*sizes.x)
        launch((out, *_operands(device, x, weight, bias), *arguments))
        return out

    return kernel


def normalize_backward(device: Gpu, sizes: Normalization, affine: bool) -> Kernel:
    rows, length, _, _ = arguments = _arguments(sizes)
    dtype, row_shape = sizes.x.dtype, sizes.x.shape[-sizes.rank :]
    run = min(_LONGEST_RUN, ceil_div(rows, _TEAMS)) if affine else 1
    teams = ceil_div(rows, run)
    chosen = row_variant(teams, length, dtype)
    assert chosen is not None
    launch = device.bind(source(dtype, True, chosen[0]), chosen[1])
    parts = ArrayType((2, teams, length), ELEMENTS[dtype].compute)
    total = reduce(device, "sum", parts, (1,), ArrayType((2, *row_shape), dtype))

    def kernel(gradient: Array, x: Array, weight: Array | None) -> Array:
        out, sums = device.empty(*sizes.x), device.empty(*parts) if affine else None
        launch((out, sums, *_operands(device, gradient, x, weight), *arguments, teams, run))
        if not affine:
            return out
        both = total(sums)
        return out, both[0], both[1]

    return kernel
