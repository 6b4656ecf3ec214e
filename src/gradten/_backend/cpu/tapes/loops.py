"""Putting a ufunc's call on a tape, as calls of the inner loop that NumPy itself would run."""

from __future__ import annotations

import ctypes
import platform
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from gradten._backend.cpu.tapes.tape import NativeTape, Untapeable
from gradten._backend.protocol import Array

# The most calls of an inner loop for one call of a ufunc.
_MOST_ROWS = 1024
# Other loops on integers can raise errors, as for a negative power.
_ON_INTEGERS = ("add", "subtract", "multiply", "positive", "less", "less_equal", "equal")
# C's flags for all floating-point errors, without the flag for an inexact result.
_ERROR_FLAGS = {"x86_64": 0x1D, "aarch64": 0x0F, "arm64": 0x0F}


class _UfuncObject(ctypes.Structure):
    """The start of NumPy's `PyUFuncObject`, which is part of its public interface for C."""

    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    )


def _find_loop(ufunc: np.ufunc, arrays: Sequence[Array]) -> tuple[int, int]:
    """The address of the loop for exactly these dtypes, and the last argument that it takes."""
    letters = "".join(x.dtype.char for x in arrays)
    signature = f"{letters[:-1]}->{letters[-1]}"
    is_safe = set(letters) <= set("fd?") or ufunc.__name__ in _ON_INTEGERS
    found = _UfuncObject.from_address(id(ufunc))
    if not (is_safe and signature in ufunc.types and found.functions):
        raise Untapeable
    index = ufunc.types.index(signature)
    if not found.functions[index]:
        raise Untapeable
    return found.functions[index], found.data[index] if found.data else 0


@cache
def _error_functions() -> tuple[int, int, int]:
    """The addresses of C's functions that clear and test the flags, and the flags of errors."""
    if sys.platform == "win32" or platform.machine() not in _ERROR_FLAGS:
        raise Untapeable
    library = ctypes.CDLL(None)
    clear, test = (
        ctypes.cast(each, ctypes.c_void_p).value or 0
        for each in (library.feclearexcept, library.fetestexcept)
    )
    return clear, test, _ERROR_FLAGS[platform.machine()]


def clear_errors(tape: NativeTape) -> None:
    clear, _, flags = _error_functions()
    tape.add(tape.kinds.CALL, clear, flags)


def stop_at_errors(tape: NativeTape) -> None:
    """Stop the tape where NumPy would raise a `FloatingPointError`, if it raised all of them."""
    _, test, flags = _error_functions()
    tape.add(tape.kinds.CHECKED_CALL, test, flags)


def add_loops(
    tape: NativeTape,
    ufunc: np.ufunc,
    arrays: Sequence[Array],
    leader: int = -1,
    core: Sequence[int] = (),
) -> None:
    """Run `ufunc` from `arrays` into the last of them, in the order of the memory of `leader`.

    For a ufunc such as `matmul`, the arrays end with dims of its own, whose sizes are `core`.
    """
    function, data = _find_loop(ufunc, arrays)
    ranks = (
        {"matmul": (2, 2, 2), "vecdot": (1, 1, 0)}[ufunc.__name__] if core else [0] * len(arrays)
    )
    outer = [x.ndim - rank for x, rank in zip(arrays, ranks, strict=True)]
    shape = np.broadcast_shapes(*[x.shape[:n] for x, n in zip(arrays, outer, strict=True)])
    views = [np.broadcast_to(x, shape + x.shape[n:]) for x, n in zip(arrays, outer, strict=True)]
    dims = [(size, [x.strides[axis] for x in views]) for axis, size in enumerate(shape) if size > 1]
    dims.reverse()
    merged: list[tuple[int, list[int]]] = []
    for size, steps in sorted(dims, key=lambda dim: dim[1][leader]):
        if merged and steps == [merged[-1][0] * step for step in merged[-1][1]]:
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, steps))
    (length, steps), *others = merged or [(1, [0] * len(arrays))]
    starts: Any = np.array([[tape.hold(x) for x in arrays]], np.int64)
    for size, strides in others:
        starts = (np.outer(np.arange(size), strides)[:, None] + starts).reshape(-1, len(arrays))
    if len(starts) > _MOST_ROWS:
        raise Untapeable
    steps = steps + [stride for x in views for stride in x.strides[len(shape) :]]
    sizes_at, steps_at = (tape.hold(np.array(each, np.int64)) for each in ([length, *core], steps))
    table = np.zeros((len(starts), tape.kinds.LOOP_ARRAYS), np.int64)
    table[:, : len(arrays)] = starts
    tape.add(tape.kinds.LOOPS, function, tape.hold(table), sizes_at, steps_at, data, len(table))
    tape.calls += 1
