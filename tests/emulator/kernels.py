"""`RawKernel` on the CPU: CUDA source is compiled by g++ against shim.h, and run by runtime.cpp."""

import ctypes
import hashlib
import math
import os
import re
import subprocess
import tempfile
import threading
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.emulator import graphs
from tests.emulator.arrays import ndarray, pointed_at, resident

_HERE = Path(__file__).parent
_CACHE = _HERE / "__pycache__" / "kernels"

# The sanitizers only plant calls. runtime.cpp answers them, knowing what a launch may touch.
_KERNEL_FLAGS = (
    "-O0",
    "-nostdlib",
    "-fsanitize=kernel-address,alignment",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
)
_RUNTIME_FLAGS = ("-O2", "-U_FORTIFY_SOURCE")

_DTYPES = {
    "double": "float64",
    "float": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i64": "int64",
    "Address": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u64": "uint64",
    "u8": "uint8",
    "bool": "bool",
}
_CONVERSION = re.compile(r'asm\("cvt\.([\w.]+) %0, %1;" : "=\w"\(([\w.]+)\) : "\w"\(([\w.]+)\)\)')
_WARP_INSTRUCTION = re.compile(r'asm volatile\("((?:mma|ldmatrix)[\w.]+)[^:]*:(.*?)\);', re.S)
_OPERAND = re.compile(r'"[=+]?\w"\((.*?)\)')

# The fibers, and every kernel's shared memory, exist once.
_running = threading.Lock()


class KernelFault(RuntimeError):
    """A kernel did what a GPU would punish with a crash, a hang or garbage."""


def build(source, flags):
    """The path of a shared library, which is kept under a digest of all that went into it."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    path = _CACHE / f"{hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            built = Path(scratch, path.name)
            command = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", *flags]
            done = subprocess.run(
                [*command, "-xc++", "-", "-o", built], input=source, text=True, capture_output=True
            )
            if done.returncode:
                raise RuntimeError(f"g++ refused the source:\n{done.stderr}")
            os.replace(built, path)
    return str(path)


@cache
def _runtime():
    source = (_HERE / "runtime.cpp").read_text()
    library = ctypes.CDLL(build(source, _RUNTIME_FLAGS), ctypes.RTLD_GLOBAL)
    library.emulator_launch.restype = ctypes.c_char_p
    return library


def _without_ptx(code):
    """Each instruction as a call of the function in runtime.cpp that has its name."""
    code = _CONVERSION.sub(lambda m: f"{m[2]} = cvt_{m[1].replace('.', '_')}({m[3]})", code)
    return _WARP_INSTRUCTION.sub(
        lambda m: f"{m[1].replace('.', '_')}({', '.join(_OPERAND.findall(m[2]))});", code
    )


def _words(values):
    return (ctypes.c_uint64 * len(values))(*values)


class RawKernel:
    def __init__(self, code, name, options=()):
        head = re.search(rf"__global__ void __launch_bounds__\((\d+)\) {name}\((.*?)\) {{", code)
        if head is None:
            raise ValueError(f"the source defines no kernel {name} with launch bounds")
        self.code, self.name = code, name
        self._max_threads = int(head[1])
        self._types = re.findall(r"(?:const )?(\w+(?:<.*?>)?\*?) \w+(?:, |$)", head[2])
        self._library = None

    def _compile(self):
        _runtime()
        # Each argument is read from its own buffer, as the driver reads them.
        arguments = ", ".join(f"*({ctype}*)a[{i}]" for i, ctype in enumerate(self._types))
        parts = [
            (_HERE / "shim.h").read_text(),
            _without_ptx(self.code),
            f"namespace gt {{ ENTRY void enter(void** a) {{ {self.name}({arguments}); }} }}",
        ]
        return ctypes.CDLL(build("\n".join(parts), _KERNEL_FLAGS))

    def __call__(self, grid, block, args):
        if not all(isinstance(each, tuple) for each in (grid, block, args)):
            raise TypeError("the grid, the block and the arguments must be tuples")
        (blocks,), (across, down) = grid, (*block, 1)[:2]
        if not (0 < blocks < 2**31 and 0 < math.prod(block) <= min(self._max_threads, 1024)):
            raise KernelFault(f"{self.name}: invalid launch of {grid} blocks of {block} threads")
        buffers = [_marshal(*pair) for pair in zip(self._types, args, strict=True)]
        memory = [arg.memory for arg in args if isinstance(arg, ndarray) and arg.size]
        bounds = [edge for array in memory for edge in byte_bounds(array)]
        pairs = zip(self._types, args, strict=True)
        tables = [table for ctype, table in pairs if ctype == "Address*"]
        # A launch takes its arguments' bytes at once, and keeps their memory alive.
        buffers = [buffer.copy() for buffer in buffers]
        graphs.defer(partial(self._run, buffers, (blocks, across, down), bounds, tables, memory))

    def _run(self, buffers, sizes, bounds, tables, memory):
        bounds = [*bounds, *(edge for table in tables for edge in pointed_at(table))]
        with _running:
            self._library = self._library or self._compile()
            fault = _runtime().emulator_launch(
                self._library.enter,
                _words([buffer.ctypes.data for buffer in buffers]),
                _words(sizes),
                self._library.image,
                _words([*bounds, 0]),
            )
        if fault:
            raise KernelFault(f"{self.name}: {fault.decode()}")


def _marshal(ctype, value):
    """The bytes that CuPy would pass. CuPy would pass them to a parameter of any type."""
    if ctype.endswith("*"):
        if value is None:
            return np.zeros(1, np.uint64)
        if isinstance(value, ndarray) and ctype[:-1] in ("void", *_ctypes_of(value.dtype)):
            return np.array([resident(value).ctypes.data], np.uint64)
    elif walk := re.fullmatch(r"Walk<(\d+), (\d+)>", ctype):
        size = 8 * int(walk[1]) * (1 + int(walk[2]))
        if isinstance(value, np.ndarray) and (value.size, value.nbytes) == (1, size):
            return value
    elif words := re.fullmatch(r"Words<(\d+)>", ctype):
        if isinstance(value, np.ndarray) and (value.size, value.nbytes) == (1, 8 * int(words[1])):
            return value
    elif isinstance(value, int | float | np.generic):
        scalar = np.array([value])
        if ctype in _ctypes_of(scalar.dtype):
            return scalar
    given = getattr(value, "dtype", "")
    raise TypeError(f"a parameter of type {ctype} was given {type(value).__name__} {given}")


@cache
def _ctypes_of(dtype):
    return [ctype for ctype, name in _DTYPES.items() if name == dtype.name]
