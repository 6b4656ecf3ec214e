"""One GPU as CuPy presents it: memory, compiled kernels, and the errors that they defer."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from gradten._backend.common import COMPLEX, numpy_dtype, out_of_range, require_addressable
from gradten._backend.cuda.geometry import Ints, Launch, Walk
from gradten._backend.cuda.source import ELEMENTS, OLDEST_GPU, OPTIONS, KernelSource, program
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten.errors import DeviceError

_P = ParamSpec("_P")
_R = TypeVar("_R")

DTYPES = {name: numpy_dtype(name) for name in (*ELEMENTS, *COMPLEX)}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def type_of(array: Array) -> ArrayType:
    return ArrayType(array.shape, _NAMES[array.dtype])


def strides_of(array: Array) -> Ints:
    """Strides in elements."""
    return tuple(stride // array.itemsize for stride in array.strides)


def as_struct(walk: Walk) -> NDArray[np.void]:
    """The walk as the struct of core.cuh. CuPy passes a one-element host array by value."""
    words = np.array([walk.sizes, *walk.strides], np.int64).reshape(-1)
    return words.view([("words", np.int64, (words.size,))])


class NotCapturable(RuntimeError):
    """The function that is being captured does something that a graph cannot replay."""


class CaptureState(threading.local):
    """`key` is set while this thread captures a graph. It gives memory for a sampler's key."""

    key: Callable[[np.random.Generator], Array] | None = None


class Gpu:
    """Allocations and launches go to the current device, so make them inside `with context`.

    A kernel cannot raise an error. It writes a bad index to the *fault record* in device memory,
    and `raise_deferred` raises the error when values are next read.
    """

    def __init__(self, index: int) -> None:
        # Imported here, so that kernel source can be generated and compiled without CuPy.
        import cupy

        self.cupy = cupy
        self.context = cupy.cuda.Device(index)
        if (capability := int(self.context.compute_capability)) < OLDEST_GPU:
            raise DeviceError(
                f"cuda:{index} has compute capability {capability / 10},"
                f" and gradten needs {OLDEST_GPU / 10} or later",
                remedy="use a newer GPU, or the CPU",
            )
        self._kernels: dict[KernelSource, cupy.RawKernel] = {}
        self._fault: Array | None = None
        self.capture = CaptureState()
        self.retired_pools: list[cupy.cuda.MemoryPool] = []
        self._unread = False
        self._codes: dict[str, int] = {}
        self._fault_lock = threading.Lock()

    def pin(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        """`function`, run on this device whichever one is current."""
        context = self.context

        def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with context:
                return function(*args, **kwargs)

        return run

    def empty(self, shape: Ints, dtype: str) -> Array:
        """A contiguous array, aligned for any pack. CuPy's `OutOfMemoryError` is a MemoryError."""
        require_addressable(shape, DTYPES[dtype].itemsize)
        return self.cupy.empty(shape, DTYPES[dtype])

    def zeros(self, shape: Ints, dtype: str) -> Array:
        require_addressable(shape, DTYPES[dtype].itemsize)
        return self.cupy.zeros(shape, DTYPES[dtype])

    def bind(self, source: KernelSource, launch: Launch) -> Callable[[tuple[object, ...]], None]:
        """A function that launches the kernel on a tuple of arguments. Its first call compiles.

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
        self, operation: str, source: KernelSource, launch: Launch, *arguments: object
    ) -> None:
        """Launch a kernel whose last parameters are the fault record and the operation's code."""
        with self._fault_lock:
            if self._fault is None:
                self._fault = self.zeros((3,), "int64")
            code = self._codes.setdefault(operation, len(self._codes) + 1)
            self.bind(source, launch)((*arguments, self._fault, code))
            self._unread = True

    def expect_fault(self) -> None:
        """Note that a graph was launched, whose kernels may write to the fault record."""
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
            # The record is cleared in place, since graphs hold its address.
            self._fault.set(np.zeros(3, np.int64))
        raise out_of_range(index, size).during(list(self._codes)[code - 1])


class _HasGpu(Protocol):
    _device: Gpu


def as_method(
    make: Callable[Concatenate[Gpu, _P], Kernel],
) -> Callable[Concatenate[_HasGpu, _P], Kernel]:
    """A method that makes a kernel for its object's device, and pins the kernel to that device."""

    def method(self: _HasGpu, /, *args: _P.args, **kwargs: _P.kwargs) -> Kernel:
        return self._device.pin(make(self._device, *args, **kwargs))

    return method
