"""One GPU as CuPy presents it: memory, compiled kernels, and the errors that they defer."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from gradten._backend.common import numpy_dtype, require_addressable
from gradten._backend.cuda.geometry import Ints, Launch, Walk
from gradten._backend.cuda.source import ELEMENTS, OLDEST_GPU, OPTIONS, Source, program
from gradten._backend.faults import out_of_range
from gradten._backend.protocol import Array, ArrayType
from gradten.errors import DeviceError

_P = ParamSpec("_P")
_R = TypeVar("_R")

DTYPES = {name: numpy_dtype(name) for name in ELEMENTS}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def type_of(array: Array) -> ArrayType:
    return ArrayType(array.shape, _NAMES[array.dtype])


def strides_of(array: Array) -> Ints:
    """Strides in elements."""
    return tuple(stride // array.itemsize for stride in array.strides)


def by_value(walk: Walk) -> NDArray[np.void]:
    """A `Walk` of core.cuh. CuPy passes the bytes of a one-element host array as a struct."""
    words = np.array([walk.sizes, *walk.strides], np.int64).reshape(-1)
    return words.view([("words", np.int64, (words.size,))])


class NotCapturable(RuntimeError):
    """The function that is being captured does what no graph of ours can hold."""


class Capture(threading.local):
    """While this thread captures a graph, `key` gives the place of a random kernel's key."""

    key: Callable[[np.random.Generator], Array] | None = None


class Device:
    """Allocation and launches go to the current device, so call them inside `entered`."""

    def __init__(self, index: int) -> None:
        # Imported here, so that kernel source can be generated and compiled without CuPy.
        import cupy

        self.cupy = cupy
        self.entered = cupy.cuda.Device(index)
        if (capability := int(self.entered.compute_capability)) < OLDEST_GPU:
            raise DeviceError(
                f"cuda:{index} has compute capability {capability / 10},"
                f" and gradten needs {OLDEST_GPU / 10} or later",
                remedy="use a newer GPU, or the CPU",
            )
        self._kernels: dict[Source, cupy.RawKernel] = {}
        self._fault: Array | None = None
        self.capture = Capture()
        self.retired_pools: list[cupy.cuda.MemoryPool] = []
        self._unread = False
        self._codes: dict[str, int] = {}
        self._fault_lock = threading.Lock()

    def pinned(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        """`function`, run on this device whichever one is current."""
        entered = self.entered

        def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with entered:
                return function(*args, **kwargs)

        return run

    def empty(self, shape: Ints, dtype: str) -> Array:
        """A contiguous array, aligned for any pack. CuPy's `OutOfMemoryError` is a MemoryError."""
        require_addressable(shape, DTYPES[dtype].itemsize)
        return self.cupy.empty(shape, DTYPES[dtype])

    def zeros(self, shape: Ints, dtype: str) -> Array:
        require_addressable(shape, DTYPES[dtype].itemsize)
        return self.cupy.zeros(shape, DTYPES[dtype])

    def bind(self, source: Source, launch: Launch) -> Callable[[tuple[object, ...]], None]:
        """A function that launches the kernel on a tuple of arguments, compiling it at first.

        CuPy checks nothing: a number must be the NumPy scalar of its parameter's C type, or an
        `int` for an `i64`, and an array is passed as the address of its first element.
        """
        if launch.blocks == 0:
            return lambda arguments: None
        kernel = self._kernels.get(source)
        if kernel is None:
            kernel = self.cupy.RawKernel(program([source]), source.name, OPTIONS)
            self._kernels[source] = kernel
        return functools.partial(kernel, (launch.blocks,), launch.threads)

    def launch_checked(
        self, operation: str, source: Source, launch: Launch, *arguments: object
    ) -> None:
        """Launch a kernel whose last parameters are the fault record and the operation's code."""
        with self._fault_lock:
            if self._fault is None:
                self._fault = self.zeros((3,), "int64")
            code = self._codes.setdefault(operation, len(self._codes) + 1)
            self.bind(source, launch)((*arguments, self._fault, code))
            self._unread = True

    def expect_fault(self) -> None:
        """A graph has been launched, whose kernels may write to the fault record."""
        self._unread = True

    def raise_deferred(self) -> None:
        """Raise the first index error since the last call, once. This may wait for the device."""
        with self._fault_lock:
            if not self._unread or self._fault is None:
                return
            code, index, size = self._fault.get().tolist()
            self._unread = False
            if code == 0:
                return
            # In place, since graphs hold its address.
            self._fault.set(np.zeros(3, np.int64))
        raise out_of_range(index, size).during(list(self._codes)[code - 1])
