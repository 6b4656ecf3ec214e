"""Complex arrays on a GPU, for which our own kernels have no element type.

A kernel that only moves or adds elements runs once on the real parts and once on the imaginary
ones. Formulas and matrix products are left to CuPy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gradten._backend.complex_numbers import PARTS
from gradten._backend.cuda.device import DTYPES, Gpu, NotCapturable
from gradten._backend.cuda.pointwise import convert, copy
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.expr import Call, Constant, Expr, Input, is_truth, walk
from gradten._formulas.formula import Formula


def part_of(x: ArrayType) -> ArrayType:
    """The type of the parts of a complex array. Any other type stays."""
    return ArrayType(x.shape, PARTS.get(x.dtype, x.dtype))


def by_parts(make: Callable[..., Kernel]) -> Callable[..., Kernel]:
    """`make(device, ...)`, for a kernel that is linear in its first array, which may be complex."""

    def make_for_any(device: Gpu, *arguments: object) -> Kernel:
        whole = next(x for x in arguments if isinstance(x, ArrayType)).dtype
        if whole not in PARTS:
            return make(device, *arguments)
        real = make(device, *(part_of(x) if isinstance(x, ArrayType) else x for x in arguments))

        def kernel(z: Array, *others: Array) -> Array:
            first, second = real(z.real, *others), real(z.imag, *others)
            out = device.empty(first.shape, whole)
            copy(device, first, out=out.real)
            copy(device, second, out=out.imag)
            return out

        return kernel

    return make_for_any


def pointwise(
    device: Gpu,
    formula: Formula,
    operands: Sequence[ArrayType | None],
    compute: str,
    result: ArrayType,
) -> Kernel:
    """`Backend.pointwise` in a complex dtype, with one of CuPy's functions for each primitive."""
    cupy, nodes = device.cupy, list(walk(formula.body))

    def scalar(number: complex) -> Array:
        with np.errstate(over="ignore"):
            return DTYPES[compute].type(number)

    def kernel(*given: Array, out: Array = None) -> Array:
        values: dict[Expr, Array] = {
            Input(name): scalar(x) if operand is None else convert(device, x, compute)
            for name, operand, x in zip(formula.inputs, operands, given, strict=True)
        }
        for node in nodes:
            if isinstance(node, Constant):
                values[node] = scalar(node.value)
            elif isinstance(node, Call):
                found = getattr(cupy, node.function)(*[values[x] for x in node.arguments])
                # A magnitude comes back real.
                values[node] = found if is_truth(node) else convert(device, found, compute)
        value = values[formula.body]
        if isinstance(value, np.generic):
            value = cupy.positive(value)
        is_new = isinstance(formula.body, Call) and out is None
        if is_new and (value.shape, value.dtype.name) == result:
            return value
        return copy(device, cupy.broadcast_to(value, result.shape), result.dtype, out)

    return kernel


def matmul(device: Gpu) -> Kernel:
    """`Backend.matmul` of complex arrays."""

    def kernel(a: Array, b: Array) -> Array:
        if device.capture.key is not None:
            raise NotCapturable("CuPy does not call cuBLAS during a capture")
        return device.cupy.matmul(a, b)

    return kernel
