"""Launching the kernel of `kernels/fourier.py`, once for each axis of a transform."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.complex_numbers import PARTS, WHOLES
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.quiet import quiet
from gradten._backend.cpu.threads import get_num_threads
from gradten._backend.fourier import FourierTransform
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain

# These repeat what the kernel's module has, so that declining a transform does not load Numba.
_VECTOR_BYTES, _POINT_BYTES = 128, 256
# The work for each point grows with the radix. Beyond this one, SciPy's method is faster.
_LARGEST_RADIX = 173
# With fewer lines side by side, the kernel would copy almost one element at a time.
_FEWEST_COLUMNS = 8
_CACHED_BYTES = 1 << 19

_Pass: TypeAlias = Callable[[Array, Array], None]
"""`run(x, out)` transforms along one axis. Both arrays are as `_lines` gives them."""


@lru_cache(256)
def _radices(size: int) -> list[int] | None:
    """The factors of `size` for which the kernel has code, if it has no others."""
    found: list[int] = []
    fours: list[int] = []
    while size % 4 == 0:
        size, fours = size // 4, [*fours, 4]
    for radix in range(2, _LARGEST_RADIX + 1):
        while size % radix == 0:
            size, found = size // radix, [radix, *found]
    return found + fours if size == 1 else None


@lru_cache(64)
def _tables(size: int, period: int, part: str) -> tuple[Array, Array, Array]:
    """The `radices`, `places` and `roots` of a `FourierJob`."""
    radices = _radices(size) or []
    places = np.arange(size).reshape(radices).transpose().reshape(-1) * _POINT_BYTES
    roots = np.exp(-2j * np.pi / period * np.arange(period))
    # The quarter turns are exact, so that a bin which must be real is.
    roots.real[np.abs(roots.real) < 1e-15] = roots.imag[np.abs(roots.imag) < 1e-15] = 0
    return np.array(radices, np.int64), places.astype(np.int64), roots.astype(WHOLES[part])


def _fits(kind: str, length: int, shape: tuple[int, ...], axis: int, part: str) -> bool:
    """Whether the kernel can take this axis, and has enough lines to fill half of its lanes."""
    is_real = kind in ("rfft", "irfft")
    size, inner = length // 2 if is_real else length, math.prod(shape[axis:][1:])
    radices = _radices(size) if size > 1 else None
    spare = max([radix for radix in radices or () if radix % 2], default=0)
    return (
        radices is not None
        and not (is_real and length % 2)
        and (size + (kind == "irfft") + spare) * _POINT_BYTES <= pool.WORKSPACE_BYTES
        and math.prod(shape) // shape[axis] * numpy_dtype(part).itemsize * 2 >= _VECTOR_BYTES
        and not 1 < inner < _FEWEST_COLUMNS
    )


def _lines(array: Array, axis: int) -> Array:
    """`array` as the kernel takes it: as `[outer, lines, elements]`, for lines along `axis`."""
    if axis == -1 and array.ndim > 1 and not array.flags.c_contiguous:
        # Frames that overlap, and transposed matrices, are read where they lie.
        lines = array.reshape(-1, *array.shape[-2:])
        if lines.shape[1] >= _FEWEST_COLUMNS and array.itemsize in lines.strides[1:]:
            return lines
    array = array if array.flags.c_contiguous else buffers.copy(array, array.dtype.name)
    inner = math.prod(array.shape[axis:][1:])
    if inner == 1:
        return array.reshape(1, -1, array.shape[axis])
    return array.reshape(-1, array.shape[axis], inner).transpose(0, 2, 1)


def _pass(kind: str, length: int, part: str, scale: float = 1, mirrored: float = 1) -> _Pass:
    size = length // 2 if kind in ("rfft", "irfft") else length
    radices, places, roots = map(retain, _tables(size, length, part))
    kernels = compiler.load_module("fourier", part)
    run = pool.launcher(
        kernels.transform,
        grain=pool.grain(4 * size * kernels.LANES),
        size=size,
        from_real=kind == "rfft",
        to_real=kind == "irfft",
        inverse=kind.startswith("i"),
        scale=scale,
        mirrored=mirrored,
        radices=radices,
        places=places,
        roots=roots,
    )
    lanes = kernels.LANES

    def launch(x: Array, out: Array) -> None:
        widens = kind != "rfft" and x.dtype.kind == "f"
        run(items=ceil_div(x.shape[0] * x.shape[1], lanes), widens=widens, result=out, x=x)

    return launch


def _axis_by_axis(how: FourierTransform, spectrum: ArrayType, result: ArrayType) -> Kernel | None:
    part, last, is_to_real = PARTS[spectrum.dtype], len(how.axes) - 1, how.kind == "irfft"
    # The axis of the real numbers comes first on the way from them, and last on the way to them.
    steps = [(how.kind.replace("r", ""), index) for index in reversed(range(last))]
    steps.insert(last if is_to_real else 0, (how.kind, last))
    if not all(_fits(kind, how.sizes[i], spectrum.shape, how.axes[i], part) for kind, i in steps):
        return None
    passes = [
        (_pass(kind, how.sizes[i], part, how.scale if i == last else 1, how.mirrored), how.axes[i])
        for kind, i in steps
    ]
    allocate = buffers.allocator(result.shape, numpy_dtype(result.dtype))

    def fill(x: Array, out: Array) -> None:
        between = buffers.empty(x.shape, x.dtype) if is_to_real and last else out
        for number, (run, axis) in enumerate(passes):
            target = out if number == last else between
            run(_lines(x, axis), _lines(target, axis))
            x = target

    first = min(how.axes)
    entry_bytes = math.prod(spectrum.shape[first:]) * numpy_dtype(spectrum.dtype).itemsize

    def kernel(x: Array) -> Array:
        out = allocate()
        if not last:
            fill(x, out)
            return out
        # A run of batch entries takes all its passes while it is still in the cache.
        sources, targets = (each.reshape(-1, *each.shape[first:]) for each in (x, out))
        runs = max(1, len(targets) * entry_bytes // (_CACHED_BYTES * get_num_threads()))
        step = ceil_div(len(targets), runs) if entry_bytes <= _CACHED_BYTES else len(targets)
        for start in range(0, len(targets), step):
            fill(sources[start : start + step], targets[start : start + step])
        return out

    return kernel


def _in_two_factors(how: FourierTransform, result: ArrayType) -> Kernel | None:
    """A long complex transform along the last axis, which is folded into a matrix.

    The columns are transformed, each element is turned, and then the rows are transformed.
    """
    (length, *others), part = how.sizes, PARTS.get(result.dtype, "")
    if others or how.axes != (-1,) or how.kind not in ("fft", "ifft"):
        return None
    rows = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
    shape = rows, length // rows
    if not all(_fits(how.kind, shape[axis], shape, axis, part) for axis in (-2, -1)):
        return None
    down, across = _pass(how.kind, rows, part), _pass(how.kind, shape[1], part, how.scale)
    # The turn of an element is a product of two, so that no table is as large as the operand.
    split = next(n for n in range(math.isqrt(rows), 0, -1) if rows % n == 0)
    angle = (2j if how.kind == "ifft" else -2j) * np.pi / length * np.arange(shape[1])
    coarse, fine = (
        retain(np.exp(np.outer(steps, angle)).astype(result.dtype))
        for steps in (np.arange(0, rows, split), np.arange(split))
    )
    allocate = buffers.allocator(result.shape, numpy_dtype(result.dtype))

    def kernel(x: Array) -> Array:
        between, out = allocate().reshape(-1, *shape), allocate()
        down(_lines(x.reshape(between.shape), -2), _lines(between, -2))
        for block, turn in zip(np.split(between, len(coarse), 1), coarse, strict=True):
            block *= fine * turn
        across(between, _lines(out.reshape(-1, *shape[::-1]), -2))
        return out

    return quiet(kernel)


def transform(how: FourierTransform, x: ArrayType, result: ArrayType) -> Kernel | None:
    """See `FourierBackend.transform`. It is `None` for sizes that the kernel does not take."""
    spectrum = x if how.kind == "irfft" else result
    return _axis_by_axis(how, spectrum, result) or _in_two_factors(how, result)
