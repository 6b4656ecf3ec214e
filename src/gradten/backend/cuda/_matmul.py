"""Matrix products: cuBLAS through CuPy, in the forms that CuPy gets right and does not copy."""

from __future__ import annotations

import math

from gradten.backend.common import HALF_FLOATS
from gradten.backend.cuda._device import Device
from gradten.backend.cuda._pointwise import converted
from gradten.backend.protocol import Array, ArrayType, Kernel

_FIRST_WITH_BFLOAT16 = 80
"""The compute capability from which cuBLAS multiplies bfloat16."""


def matmul(device: Device, a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
    if 0 in a.shape or 0 in b.shape:
        return lambda left, right: device.zeros(*result)

    # A batch times one matrix is a single product, which is much faster than a batch of them.
    single = len(b.shape) <= 2
    left_shape = (math.prod(a.shape[:-1]), a.shape[-1]) if single else a.shape
    # cuBLAS accumulates 16-bit floats in float32, but CuPy goes around it for a dot product,
    # which it rounds term by term, and for a bfloat16 batch, which it takes for integers.
    native = single and math.prod(result.shape) > 1
    if result.dtype == "bfloat16":
        native = native and int(device.entered.compute_capability) >= _FIRST_WITH_BFLOAT16
    dtype = "float32" if result.dtype in HALF_FLOATS and not native else result.dtype

    def kernel(left: Array, right: Array) -> Array:
        left, right = converted(device, left, dtype), converted(device, right, dtype)
        product = device.cupy.matmul(left.reshape(left_shape), right)
        return converted(device, product, result.dtype).reshape(result.shape)

    return kernel
