"""NVIDIA's C libraries, called by ctypes. Every use has a fallback to our own kernels."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, Generic, TypeAlias, TypeVar

from gradten._backend.protocol import Array, Kernel
from gradten.errors import DeviceError

_T = TypeVar("_T")

SWITCH = "GRADTEN_CUDA_WITHOUT"
"""The environment variable that lists the libraries to leave alone."""

_SWITCHED = ("cublas", "cudnn")

INT_LIMIT = 2**31
"""The libraries count in 32 bits, at least in some of their kernels."""

Prototypes: TypeAlias = Mapping[str, Sequence[Any]]
"""The parameter types of functions that return a status, by name."""


class Declined(Exception):
    """A library is absent, or does not take a call. Nothing was launched."""


class OnDemand(Generic[_T]):
    """Calls `make` on first use. Later calls give the same object, or raise the same `Declined`."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make
        self._made: _T | None = None
        self._reason: str | None = None

    def __call__(self) -> _T:
        if self._reason is not None:
            raise Declined(self._reason)
        if self._made is None:
            try:
                self._made = self._make()
            except Declined as reason:
                self._reason = str(reason)
                raise
        return self._made


def prefer(make: Callable[[], Kernel], fallback: Kernel) -> Kernel:
    """A library's kernel, made at the first call, with `fallback` for whenever it declines."""
    library_kernel = OnDemand(make)

    def kernel(*arrays: Array) -> Array:
        try:
            return library_kernel()(*arrays)
        except Declined:
            pass  # Leave the handler first, since its traceback holds the attempt's memory.
        return fallback(*arrays)

    return kernel


def is_wanted(library: str) -> bool:
    unwanted = os.environ.get(SWITCH, "").lower().replace(",", " ").split()
    for word in unwanted:
        if word not in _SWITCHED:
            raise DeviceError(f"{SWITCH} names {word!r}", remedy="list cublas, cudnn or both")
    return library not in unwanted


def require_wanted(library: str) -> None:
    if not is_wanted(library):
        raise Declined(f"{SWITCH} lists {library}")


def load(name: str) -> Any:
    """Load one of NVIDIA's libraries. CuPy finds its own this way, so both use the same copy."""
    return import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name)


class NvidiaLibrary:
    """`library(name, *arguments)` calls a function, and raises unless its status is 0."""

    def __init__(self, name: str, prototypes: Prototypes, declines: Callable[[int], bool]) -> None:
        """`declines(status)` says that a launch was refused, rather than that it failed."""
        self._declines = declines
        try:
            loaded = ctypes.CDLL(os.fspath(load(name).abs_path))
            self._functions = {function: loaded[function] for function in prototypes}
        except Exception as error:  # A broken installation fails in many ways.
            raise Declined(f"{name} cannot be loaded: {error}") from error
        for function, parameters in prototypes.items():
            self._functions[function].argtypes = parameters

    def __call__(self, name: str, *arguments: object) -> None:
        """For calls that set something up, whose failure leaves the device as it was."""
        if status := self._functions[name](*arguments):
            raise Declined(f"{name} gave status {status}")

    def create(self, name: str, *arguments: object) -> ctypes.c_void_p:
        """Call a function whose first parameter receives a handle."""
        handle = ctypes.c_void_p()
        self(name, ctypes.byref(handle), *arguments)
        return handle

    def launch(self, name: str, *arguments: object) -> None:
        if status := self._functions[name](*arguments):
            if self._declines(status):
                raise Declined(f"{name} gave status {status}")
            raise DeviceError(
                f"{name} failed with status {status}",
                remedy=f"to run without NVIDIA's libraries, set {SWITCH}={','.join(_SWITCHED)}",
            )


class Descriptor:
    """An object of a library, which ctypes passes as its handle. It is destroyed with this one."""

    def __init__(self, library: NvidiaLibrary, function: str, *arguments: int) -> None:
        """`function` has `{}` in place of the verb, which is Create, Destroy or SetAttribute."""
        self._library, self._setter = library, function.format("SetAttribute")
        handle = self._as_parameter_ = library.create(function.format("Create"), *arguments)
        weakref.finalize(self, library, function.format("Destroy"), handle).atexit = False

    def set(self, attribute: int, value: ctypes._SimpleCData[Any]) -> None:
        self._library(self._setter, self, attribute, ctypes.byref(value), ctypes.sizeof(value))


def scalars(dtype: str) -> tuple[object, object]:
    """Pointers to the 1 that scales a result, and to the 0 that discards what its memory held."""
    number = ctypes.c_double if dtype == "float64" else ctypes.c_float
    return ctypes.pointer(number(1)), ctypes.pointer(number(0))
