"""Compiling kernels with NVIDIA's compiler, which needs no GPU and no driver."""

import ctypes
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import metadata
from multiprocessing import get_context

import pytest

from gradten._backend.cuda import pointwise as pointwise_kernels
from gradten._backend.cuda.pointwise import OperandReader
from gradten._backend.cuda.source import ELEMENTS, OPTIONS, program

needs_nvrtc = pytest.mark.skipif(
    sys.platform == "darwin" and os.environ.get("CI") != "true", reason="NVRTC has no macOS build"
)

BUILTINS = r"libnvrtc-builtins\.so\.[\d.]+|nvrtc-builtins64_\d+\.dll"
LIBRARY = r"libnvrtc\.so\.\d+|nvrtc64_\d+_\d+\.dll"

# A formula may ask whether x < 0 in any dtype.
UNSIGNED_BELOW_ZERO = "--diag-suppress=186"

# NVRTC stops at PTX for a "compute" target, and goes on to machine code for an "sm" one.
OLDEST, HOPPER_PTX, HOPPER = "sm_60", "compute_90", "sm_90"


class CompileError(Exception):
    pass


@cache
def nvrtc():
    paths = {file.name: str(file.locate()) for file in metadata.files("nvidia-cuda-nvrtc-cu12")}
    # NVRTC opens its built-ins by name, which finds them only if they are loaded already.
    for pattern in [BUILTINS, LIBRARY]:
        (name,) = (name for name in paths if re.fullmatch(pattern, name))
        library = ctypes.CDLL(paths[name], ctypes.RTLD_GLOBAL)
    return library


def compiled(sources, target, *extra):
    """The PTX and the log of one translation unit, with the options that CuPy would pass."""
    library, handle = nvrtc(), ctypes.c_void_p()
    code = program(sources).encode()
    assert library.nvrtcCreateProgram(ctypes.byref(handle), code, b"all.cu", 0, None, None) == 0

    def output(kind):
        size = ctypes.c_size_t()
        assert getattr(library, f"nvrtcGet{kind}Size")(handle, ctypes.byref(size)) == 0
        text = ctypes.create_string_buffer(size.value)
        assert getattr(library, f"nvrtcGet{kind}")(handle, text) == 0
        return text.value.decode()

    options = [word.encode() for word in (*OPTIONS, "-ftz=true", f"-arch={target}", *extra)]
    try:
        array = (ctypes.c_char_p * len(options))(*options)
        if library.nvrtcCompileProgram(handle, len(options), array):
            raise CompileError(output("ProgramLog"))
        return output("PTX"), output("ProgramLog")
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(handle))


def assert_compiles(sources, target, *extra):
    ptx, log = compiled(sources, target, *extra)
    assert set(re.findall(r"\.entry (\w+)", ptx)) == {source.name for source in sources}
    # NVRTC 12 warns that its successor drops the oldest GPUs.
    assert [line for line in re.findall(".*warning.*", log) if "Architectures" not in line] == []
    return log


def spills(sources, target, spare):
    log = assert_compiles(sources, target, "--ptxas-options=-v")
    frames = dict(re.findall(r"properties for (gt_\w+)\s.*?(\d+) bytes stack frame", log, re.S))
    assert frames.keys() == {source.name for source in sources}
    return {name: size for name, size in frames.items() if int(size) > spare}


def assert_assembles_in_registers(sources, target=HOPPER, spare=0):
    """A kernel with more than `spare` bytes in local memory would be correct, but slow."""
    if spills(sources, target, spare):
        # NVRTC can allocate registers differently for one source, late in a long process.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            assert fresh.submit(spills, sources, target, spare).result() == {}


def pointwise(formula, dtype, variant, out=None):
    out, compute = out or dtype, ELEMENTS[dtype].compute
    pack = 16 // max(ELEMENTS[dtype].itemsize, ELEMENTS[out].itemsize)
    later, rank, width = {
        "packed": (OperandReader("Adjacent", dtype), 1, pack),
        "numbers": (OperandReader("Number", compute), 1, pack),
        "broadcast": (OperandReader("Repeated", dtype), 2, pack),
        "strided": (OperandReader("Adjacent", dtype), 3, 1),
    }[variant]
    operands = (OperandReader("Adjacent", dtype), *[later] * (len(formula.inputs) - 1))
    return pointwise_kernels.source(formula, operands, compute, out, rank, width)
