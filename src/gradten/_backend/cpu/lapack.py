"""Running the routines of SciPy's LAPACK and BLAS on stacks of matrices, in place.

NumPy's own wrappers compute float32 in float64, and have no triangular solver. SciPy's take one
matrix at a time, or raise an error at the first bad one. So the routines are called by the
addresses that SciPy publishes for Cython.

Large matrices are taken in turn, each with all the threads of BLAS. For smaller ones BLAS is held
to one thread, and a batch is shared among the threads of `pool`. The threads of BLAS wait by
spinning, so they take the cores from the next kernels, and on a busy machine they stall at each
barrier.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_void_p, py_object
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from gradten._backend.cpu import buffers, compiler, pool, threads
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.protocol import Array

# SciPy brings a BLAS of its own, which an earlier `set_num_threads` has not reached.
threads.limit_blas()

_ROUTINES = vars(cython_blas)["__pyx_capi__"] | vars(cython_lapack)["__pyx_capi__"]
_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

_SLOT_BYTES = 16
_ALIGNMENT = 64
# A call from Python costs about as much as so many elements of a pointwise kernel.
CALL_ELEMENTS = 1 << 10
# Up to the first size BLAS starts no threads, and beyond the second they share a matrix well.
TINY_ELEMENTS, _MOST_SERIAL_ELEMENTS = 1 << 8, 1 << 17
_ALWAYS_THREADED = ("getrs", "laswp")


def _address(array: Array) -> int:
    """`array.ctypes.data` in a tenth of the time. `kernels/memory.py` reads arrays likewise."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


class Scratch(NamedTuple):
    """An argument that is memory for so many elements, whose contents do not matter."""

    size: int
    dtype: np.dtype[Any]


class Work(NamedTuple):
    """Two arguments: scratch memory and its size, which the routine is asked for."""

    dtype: np.dtype[Any]


INT = np.dtype(np.int32)
IGNORED = Scratch(2, np.dtype(np.float64))
"""An argument that the routine does not use, or a number that it gives and nobody needs."""


class Routine:
    """A routine with all its arguments but the stacks, which `...` stands for.

    An int, a one-letter string and a NumPy scalar are passed by address, as Fortran takes them.
    """

    def __init__(self, name: str, dtype: np.dtype[Any], *arguments: object) -> None:
        capsule = _ROUTINES[_PREFIXES[dtype.char] + name]
        self._address = _capsule_address(capsule, _capsule_name(capsule))
        self._tiny_elements = 0 if name in _ALWAYS_THREADED else TINY_ELEMENTS
        count = len(arguments) + sum(isinstance(each, Work) for each in arguments)
        self._function = ctypes.CFUNCTYPE(None, *[c_void_p] * count)(self._address)
        self._constants = np.zeros((count, _SLOT_BYTES), np.uint8)
        self._lay_out(self._with_work(arguments) if count > len(arguments) else arguments)
        self._new_scratch = buffers.allocator((self._scratch_bytes // 8,), IGNORED.dtype)

    def _with_work(self, arguments: tuple[object, ...]) -> tuple[object, ...]:
        """The arguments, with the memory that the routine asks for in place of each `Work`."""
        asking: list[object] = []
        for each in arguments:
            asking += [each.dtype.type(0), -1] if isinstance(each, Work) else [each]
        self._lay_out(tuple(0 if x is ... or isinstance(x, Scratch) else x for x in asking))
        self._function(*self._addresses)
        answered: list[object] = []
        for each in arguments:
            if isinstance(each, Work):
                # The answer is a float, which may have been rounded down.
                size = int(self._constants[len(answered)].view(each.dtype)[0].real * 1.0001) + 1
                answered += [Scratch(size, each.dtype), size]
            else:
                answered.append(each)
        return tuple(answered)

    def _lay_out(self, arguments: tuple[object, ...]) -> None:
        self._addresses: list[int] = []
        self._stacks = [place for place, each in enumerate(arguments) if each is ...]
        self._scratch = [place for place, each in enumerate(arguments) if isinstance(each, Scratch)]
        self._scratch_bytes = 0
        for each, slot in zip(arguments, self._constants, strict=True):
            if isinstance(each, Scratch):
                self._addresses.append(self._scratch_bytes)
                self._scratch_bytes += (
                    -(-each.size * each.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
                )
                continue
            self._addresses.append(slot.ctypes.data)
            if each is not ...:
                dtype = "S1" if isinstance(each, str) else INT if type(each) is int else None
                value = np.array([each], dtype)
                slot.view(value.dtype)[0] = value[0]

    def __call__(self, *stacks: Array) -> None:
        """Run the routine on each item of the stacks."""
        count = len(stacks[0])
        elements = max([each.size for each in stacks]) // count
        if elements > _MOST_SERIAL_ELEMENTS or elements * count <= self._tiny_elements:
            self._run_in_turn(stacks)
            return
        with threads.single_threaded_blas:
            is_worth_sharing = count > 1 and is_large((count, elements + CALL_ELEMENTS))
            if is_worth_sharing and self._scratch_bytes <= pool.WORKSPACE_BYTES:
                self._run_pooled(stacks, elements)
            else:
                self._run_in_turn(stacks)

    def _run_in_turn(self, stacks: tuple[Array, ...]) -> None:
        addresses = self._addresses.copy()
        if self._scratch:
            scratch = self._new_scratch()
            start = _address(scratch)
            for place in self._scratch:
                addresses[place] += start
        for place, stack in zip(self._stacks, stacks, strict=True):
            addresses[place] = _address(stack)
        self._function(*addresses)
        for _ in range(1, len(stacks[0])):
            for place, stack in zip(self._stacks, stacks, strict=True):
                addresses[place] += stack.strides[0]
            self._function(*addresses)

    def _run_pooled(self, stacks: tuple[Array, ...], elements: int) -> None:
        kernels = compiler.load_module("routines")
        table = np.zeros((kernels.ARGUMENTS, 3), np.int64)
        table[: len(self._addresses), 0], table[self._scratch, 2] = self._addresses, 1
        table[self._stacks, :2] = [(_address(each), each.strides[0]) for each in stacks]
        run = pool.launcher(kernels.call_each, routine=self._address, table=table)
        run(items=len(stacks[0]), grain=pool.grain(8 * elements + CALL_ELEMENTS // 4))


routine = lru_cache(512, typed=True)(Routine)
"""`routine("potrf", dtype, ...)` is a `Routine`, which is set up once."""
