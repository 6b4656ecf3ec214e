"""Softmax and log-softmax along any axis, forward and backward."""

from __future__ import annotations

from functools import cache

from gradten._backend.common import split_shape
from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import MAX_THREADS, PACK_BYTES, SoftmaxVariant, softmax_launch
from gradten._backend.cuda.pointwise import contiguous, copy
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, entry_point
from gradten._backend.protocol import Array, ArrayType, Kernel


@cache
def source(dtype: str, log: bool, backward: bool, variant: SoftmaxVariant) -> KernelSource:
    stored, compute = ctype(dtype), ctype(ELEMENTS[dtype].compute)
    inputs = ["gradient", "y"] if backward else ["x"]
    operation = f"{'Backward' if backward else 'Forward'}<{compute}, {str(log).lower()}>"
    parameters = [f"{stored}* out", *(f"const {stored}* {name}" for name in inputs)]
    call = f"{variant.traversal}<{operation}, {variant.width}, {variant.packs}>"
    return entry_point(
        f"{'log ' * log}softmax {'backward ' * backward}{variant.traversal}",
        "softmax",
        [*parameters, "i64 count", "i64 length", "i64 inner"],
        [
            f"const {stored}* const inputs[] = {{{', '.join(inputs)}}};",
            f"{call}(out, inputs, count, length, inner);",
        ],
        MAX_THREADS,
    )


def softmax(device: Gpu, x: ArrayType, axis: int, log: bool, backward: bool = False) -> Kernel:
    """`kernel(x, out=None)`, or `kernel(gradient, y)` if `backward`."""
    outer, length, inner = split_shape(x.shape, axis, axis + 1)
    if 0 in x.shape:
        return lambda *inputs, out=None: device.empty(*x) if out is None else out

    launches = {}
    for aligned in (False, True):
        variant, launch = softmax_launch(outer, length, inner, ELEMENTS[x.dtype].itemsize, aligned)
        launches[aligned] = device.bind(source(x.dtype, log, backward, variant), launch)

    def kernel(*inputs: Array, out: Array | None = None) -> Array:
        direct = out is not None and out.flags.c_contiguous
        result: Array = out if direct else device.empty(*x)
        arrays = [result, *(contiguous(device, array) for array in inputs)]
        aligned = all(array.data.ptr % PACK_BYTES == 0 for array in arrays)
        launches[aligned]((*arrays, outer * inner, length, inner))
        return result if direct or out is None else copy(device, result, out=out)

    return kernel


def softmax_backward(device: Gpu, y: ArrayType, axis: int, log: bool) -> Kernel:
    return softmax(device, y, axis, log, backward=True)
