"""Pointwise formulas, and the copies, conversions and fills that are cases of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.complex_numbers import PARTS, pairs
from gradten._backend.cuda import geometry
from gradten._backend.cuda.device import DTYPES, Gpu, as_struct, strides_of, type_of
from gradten._backend.cuda.geometry import PACK_BYTES, THREADS, Ints
from gradten._backend.cuda.render import render
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, entry_point
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.formula import Formula, formula
from gradten._formulas.pointwise.logic import OR

COPY = formula("copy", lambda x: x)

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class OperandReader(NamedTuple):
    """An operand's dtype, and the reader in pointwise.cuh that suits its last dim."""

    reader: Literal["Adjacent", "Repeated", "Number"]
    dtype: str


@lru_cache(maxsize=4096)
def source(
    formula: Formula,
    operands: tuple[OperandReader, ...],
    compute: str,
    out: str,
    rank: int,
    width: int,
) -> KernelSource:
    """The kernel for a walk of `rank` dims whose threads each take `width` neighbours."""
    parameters, readers, slots = [f"{ctype(out)}* out"], [], []
    arrays = 1
    for position, (reader, dtype) in enumerate(operands):
        readers.append(f"{reader}<{ctype(dtype)}>{{in{position}}}")
        if reader == "Number":
            parameters.append(f"{ctype(dtype)} in{position}")
            slots.append(0)
        else:
            parameters.append(f"const {ctype(dtype)}* in{position}")
            slots.append(arrays)
            arrays += 1
    template = ", ".join(map(str, ["T", width, *slots]))
    body = [
        f"typedef {ctype(compute)} T;",
        *render(formula),
        f"pointwise<{template}>({', '.join(['formula, out, walk, count', *readers])});",
    ]
    parameters += [f"const Walk<{rank}, {arrays}> walk", "i64 count"]
    return entry_point(formula.name, "pointwise", parameters, body, THREADS)


def pointwise(
    device: Gpu,
    formula: Formula,
    operands: Sequence[ArrayType | None],
    compute: str,
    result: ArrayType,
) -> Kernel:
    """`Backend.pointwise`, for the current device. All operands may be numbers."""
    compute = ELEMENTS[compute].compute
    as_number = number_converter(compute)
    is_array = [True, *(operand is not None for operand in operands)]
    types = [result, *filter(None, operands)]
    itemsizes = tuple(ELEMENTS[each.dtype].itemsize for each in types)
    count = math.prod(result.shape)

    # The variant depends on strides and alignment, which are known only at the call.
    @lru_cache(maxsize=64)
    def plan(*memory: tuple[Ints, int]) -> tuple[Callable[[tuple[object, ...]], None], object]:
        strides = [
            geometry.broadcast_strides(
                each.shape, tuple(step // itemsize for step in steps), len(result.shape)
            )
            for each, itemsize, (steps, _) in zip(types, itemsizes, memory, strict=True)
        ]
        walk = geometry.collapse(result.shape, strides)
        width = geometry.pack_width(walk, itemsizes, tuple(address for _, address in memory))
        repeats = (width > 1 and steps[-1] == 0 for steps in walk.strides[1:])
        readers = tuple(
            OperandReader("Number", compute)
            if operand is None
            else OperandReader("Repeated" if next(repeats) else "Adjacent", operand.dtype)
            for operand in operands
        )
        code = source(formula, readers, compute, result.dtype, len(walk.sizes), width)
        launch = geometry.flat_launch(ceil_div(count, width))
        return device.bind(code, launch), as_struct(walk)

    def kernel(*values: Array, out: Array | None = None) -> Array:
        if out is None:
            out = device.empty(*result)
        arguments, memory = [], []
        for value, array in zip((out, *values), is_array, strict=True):
            if array:
                memory.append((value.strides, value.data.ptr % PACK_BYTES))
            arguments.append(value if array else as_number(value))
        launch, walk = plan(*memory)
        launch((*arguments, walk, count))
        return out

    return kernel


def number_converter(dtype: str) -> Callable[[float], object]:
    return _as_float32 if dtype == "float32" else DTYPES[dtype].type


def _as_float32(number: float) -> np.float32:
    if abs(number) <= _FLOAT32_MAX:
        return np.float32(number)
    with np.errstate(over="ignore"):
        return np.float32(float(number))


@lru_cache(maxsize=1024)
def _copier(device: Gpu, array: ArrayType, dtype: str) -> Kernel:
    return pointwise(device, COPY, [array], array.dtype, ArrayType(array.shape, dtype))


@lru_cache(maxsize=1024)
def filler(device: Gpu, result: ArrayType) -> Kernel:
    """`kernel(value)` is a new array filled with a number."""
    if result.dtype not in PARTS:
        return pointwise(device, COPY, [None], result.dtype, result)
    fill = filler(device, ArrayType(result.shape, PARTS[result.dtype]))

    def kernel(value: complex) -> Array:
        out = device.empty(*result)
        fill(value.real, out=out.real)
        fill(value.imag, out=out.imag)
        return out

    return kernel


def copy(device: Gpu, array: Array, dtype: str | None = None, out: Array | None = None) -> Array:
    """A contiguous copy, perhaps in another dtype, or a copy into `out`."""
    given = type_of(array)
    dtype = dtype or given.dtype
    if given.dtype in PARTS or dtype in PARTS:
        return _copy_parts(device, array, dtype, out)
    return _copier(device, given, dtype)(array, out=out)


def _copy_parts(device: Gpu, array: Array, dtype: str, out: Array | None) -> Array:
    """`copy` from or to a complex dtype. Of the real dtypes, complex numbers become only bool."""
    out = device.empty(array.shape, dtype) if out is None else out
    if dtype == "bool":
        part = type_of(array.real)
        either = pointwise(device, OR, [part, part], part.dtype, type_of(out))
        return either(array.real, array.imag, out=out)
    part = ArrayType(array.shape, PARTS[dtype])
    if array.dtype.name in PARTS:
        copy(device, pairs(array), part.dtype, pairs(out))
    else:
        copy(device, array, part.dtype, out.real)
        filler(device, part)(0, out=out.imag)
    return out


def contiguous(device: Gpu, array: Array) -> Array:
    return array if array.flags.c_contiguous else copy(device, array)


def align(device: Gpu, array: Array) -> Array:
    """The array, contiguous and at an address where packs can be loaded."""
    fit = array.flags.c_contiguous and array.data.ptr % PACK_BYTES == 0
    return array if fit else copy(device, array)


_is_viewable = lru_cache(maxsize=4096)(geometry.is_viewable)


def reshape(device: Gpu, array: Array, shape: Ints) -> Array:
    """A view if there is one. CuPy's own copy would move one element at a time."""
    if array.shape == shape:
        return array
    if array.flags.c_contiguous or _is_viewable(array.shape, strides_of(array), shape):
        return array.reshape(shape)
    return copy(device, array).reshape(shape)


def convert(device: Gpu, array: Array, dtype: str) -> Array:
    """The array in `dtype`, which is the array itself if it has that already."""
    return array if array.dtype == DTYPES[dtype] else copy(device, array, dtype)
