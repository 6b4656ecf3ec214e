"""Cross entropy. The logits are read as they are stored, and no softmax is kept."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import (
    MAX_THREADS,
    PACK_BYTES,
    THREADS,
    WARP,
    Launch,
    power_of_two,
)
from gradten._backend.cuda.pointwise import align, contiguous
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, wrap_template
from gradten._backend.protocol import Array, ArrayType, Kernel

_HEADERS = "softmax indexing losses"
_PACKS = 2
"""How many loads a thread has in flight."""


@cache
def rows_source(dtype: str, backward: bool) -> KernelSource:
    stored, compute = ctype(dtype), ctype(ELEMENTS[dtype].compute)
    rows = f"const {stored}* x, const i64* labels, i64 rows, i64 length, i64 ignored"
    if backward:
        name, parameters = "logit_gradients", f"{stored}* out, const {compute}* share, {rows}"
    else:
        name, parameters = "row_losses", f"{compute}* losses, {rows}, i64* fault, i64 operation"
    call = f"{name}<{PACK_BYTES // ELEMENTS[dtype].itemsize}, {_PACKS}>"
    return wrap_template(name, _HEADERS, call, parameters, MAX_THREADS)


@cache
def per_label_source(dtype: str, out: str) -> KernelSource:
    parameters = (
        f"{ctype(out)}* out, const {ctype(dtype)}* terms, const i64* labels, i64 count, i64 rows,"
        " i64 ignored, bool mean"
    )
    return wrap_template("per label", _HEADERS, "per_label", parameters, MAX_THREADS)


def rows_launch(rows: int, length: int, itemsize: int) -> Launch:
    """A warp for each short row, and a block for each long one."""
    team = min(MAX_THREADS, power_of_two(ceil_div(length * itemsize, 2 * _PACKS * PACK_BYTES)))
    if team > WARP:
        return Launch(rows, (team, 1))
    return Launch(ceil_div(rows, THREADS // WARP), (WARP, THREADS // WARP))


def _per_label(
    device: Gpu, dtype: str, out: str, rows: int, ignored: int, mean: bool
) -> Callable[[Array, Array], Array]:
    threads = min(MAX_THREADS, max(WARP, power_of_two(rows // 4)))
    launch = device.bind(per_label_source(dtype, out), Launch(1, (threads, 1)))

    def kernel(terms: Array, labels: Array) -> Array:
        result = device.empty((), out)
        launch((result, terms, labels, terms.size, rows, ignored, np.bool_(mean)))
        return result

    return kernel


def cross_entropy(device: Gpu, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    rows, length, element = math.prod(x.shape[:-1]), x.shape[-1], ELEMENTS[x.dtype]
    code, launch = rows_source(x.dtype, False), rows_launch(rows, length, element.itemsize)
    total = _per_label(device, element.compute, x.dtype, rows, ignore_index, mean)

    def kernel(logits: Array, labels: Array) -> Array:
        losses, labels = device.empty((rows,), element.compute), contiguous(device, labels)
        arguments = losses, align(device, logits), labels, rows, length, ignore_index
        device.launch_checked("cross_entropy", code, launch, *arguments)
        return total(losses, labels)

    return kernel


def cross_entropy_backward(device: Gpu, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    rows, length, element = math.prod(x.shape[:-1]), x.shape[-1], ELEMENTS[x.dtype]
    launch = device.bind(rows_source(x.dtype, True), rows_launch(rows, length, element.itemsize))
    share = _per_label(device, x.dtype, element.compute, rows, ignore_index, mean)

    def kernel(gradient: Array, logits: Array, labels: Array) -> Array:
        out, labels = device.empty(*x), contiguous(device, labels)
        operands = share(gradient, labels), align(device, logits), labels
        launch((out, *operands, rows, length, ignore_index))
        return out

    return kernel
