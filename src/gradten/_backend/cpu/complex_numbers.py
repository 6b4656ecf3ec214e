"""`ComplexBackend` on the CPU. A large complex64 array is treated as integers of 64 bits."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.complex_numbers import ComplexBackend
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import call
from gradten._formulas.formula import formula

_JOIN = formula("complex", lambda real, imag: real + imag * 2**32)
_CONJUGATE = formula("conj", lambda z: call("bitwise_xor", z, -(2**63)))


def _is_compiled(result: ArrayType) -> bool:
    return result.dtype == "complex64" and is_large(result.shape) and sys.byteorder == "little"


def _join_few(shape: tuple[int, ...], dtype: np.dtype[Any], real: Array, imag: Array) -> Array:
    out = np.empty(shape, dtype)
    out.real = 0 if real is None else real
    out.imag = 0 if imag is None else imag
    return out


class CpuComplex(ComplexBackend):
    def join(self, result: ArrayType) -> Kernel:
        if not is_large(result.shape):
            return partial(_join_few, result.shape, numpy_dtype(result.dtype))
        if not _is_compiled(result):
            return super().join(result)
        part, whole = result._replace(dtype="uint32"), result._replace(dtype="int64")
        join = self._backend.pointwise(_JOIN, [part, part], "int64", whole)
        zeros = self._backend.broadcast(self._xp.zeros((), "uint32"), result.shape)

        def bits(x: Array) -> Array:
            if x is None:
                return zeros
            x = x if x.shape == result.shape else self._backend.broadcast(x, result.shape)
            return x.view("uint32")

        return lambda real, imag: join(bits(real), bits(imag)).view("complex64")

    def unary(self, function: str, result: ArrayType) -> Kernel:
        if function == "conjugate" and result.shape and not is_large(result.shape):
            return np.conjugate
        if function != "conjugate" or not _is_compiled(result):
            return super().unary(function, result)
        whole = result._replace(dtype="int64")
        flip = self._backend.pointwise(_CONJUGATE, [whole], "int64", whole)

        def kernel(z: Array, out: Array = None) -> Array:
            flipped = flip(z.view("int64"), out=None if out is None else out.view("int64"))
            return flipped.view("complex64") if out is None else out

        return kernel
