"""Random arrays, made on the device from one 64-bit key that the host's generator draws."""

from __future__ import annotations

import math
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from gradten._backend.cuda.device import Gpu
from gradten._backend.cuda.geometry import THREADS, flat_launch
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, wrap_template
from gradten._backend.protocol import Array, ArrayType

Distribution: TypeAlias = Literal["uniform", "normal", "integers"]

_DIGITS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}


@cache
def source(distribution: Distribution, dtype: str) -> KernelSource:
    parameters = f"{ctype(dtype)}* out, i64 count, u64 key, const void* stored"
    compute = ctype(ELEMENTS[dtype].compute)
    if distribution == "uniform":
        call = f"uniform<{compute}, {_DIGITS[dtype]}>"
    elif distribution == "normal":
        call = f"normal<{compute}>"
    else:
        call, parameters = "integers", parameters + ", i64 low, u64 span"
    return wrap_template(distribution, "random", call, parameters, THREADS)


def sample(
    device: Gpu,
    distribution: Distribution,
    result: ArrayType,
    rng: np.random.Generator,
    *parameters: np.integer,
) -> Array:
    out, count = device.empty(*result), math.prod(result.shape)
    if place := device.capture.key:
        key, stored = np.uint64(0), place(rng)
    else:
        key, stored = rng.integers(2**64, dtype=np.uint64), None
    launch = device.bind(source(distribution, result.dtype), flat_launch(count))
    launch((out, count, key, stored, *parameters))
    return out
