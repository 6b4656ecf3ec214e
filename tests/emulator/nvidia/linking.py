"""Python functions as a shared library, so that calls pass through the real C calling convention.

A function's docstring is its C parameter list. It returns a status, or None for success.
"""

import ctypes
import itertools
import traceback
from collections import Counter
from functools import cache

import numpy as np

from tests.emulator import arrays, graphs
from tests.emulator.kernels import build

_SCALARS = {
    "int": ctypes.c_int,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
}
_FAULT = -1

calls = Counter()
"""How often each function was called."""

objects = {}
_handles = itertools.count(1 << 40)
_callbacks = []


def exported(module):
    return {name: value for name, value in vars(module).items() if name.startswith(module.PREFIX)}


def parameter_types(function):
    return [
        "void*" if "*" in parameter else parameter.split()[0]
        for parameter in function.__doc__.split(",")
    ]


@cache
def linked(module):
    """The path of a library with the module's functions."""
    lines = ["#include <stddef.h>", "#include <stdint.h>", 'extern "C" {']
    for name, function in exported(module).items():
        types = parameter_types(function)
        head = ", ".join(f"{each} a{i}" for i, each in enumerate(types))
        passed = ", ".join(f"a{i}" for i in range(len(types)))
        lines.append(
            f"int (*to_{name})({head}); int {name}({head}) {{ return to_{name}({passed}); }}"
        )
    path = build("\n".join([*lines, "}"]), ())
    library = ctypes.CDLL(path)
    for name, function in exported(module).items():
        types = [_SCALARS.get(each, ctypes.c_void_p) for each in parameter_types(function)]
        _callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int, *types)(_guarded(module, name)))
        address = ctypes.cast(_callbacks[-1], ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(library, f"to_{name}").value = address
    return path


def _guarded(module, name):
    def call(*arguments):
        calls[name] += 1
        try:
            return getattr(module, name)(*arguments) or 0
        except Exception:  # No exception can cross the C frame.
            traceback.print_exc()
            return _FAULT

    return call


def create(receiver, value):
    handle = ctypes.c_void_p.from_address(receiver).value = next(_handles)
    objects[handle] = value


def destroy(handle):
    """void* descriptor"""
    del objects[handle]


def number(address, dtype):
    """A number in the host's memory."""
    return np.frombuffer(ctypes.string_at(address, np.dtype(dtype).itemsize), dtype)[0].item()


def view(address, shape, strides, dtype):
    """The current device's memory, by strides in elements. It must stay within one allocation."""
    itemsize = np.dtype(dtype).itemsize
    assert min(strides) >= 0
    size = itemsize * (1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)))
    memory = arrays.memory_at(address, size)
    return np.ndarray(shape, dtype, memory, strides=[step * itemsize for step in strides])


def enqueue(stream, work):
    assert (stream or 0) == graphs.current_stream().ptr, "the work is not on the current stream"

    def quietly():
        with np.errstate(all="ignore"):
            work()

    graphs.defer(quietly)
