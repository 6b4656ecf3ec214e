"""NVIDIA's own compiler accepts every kernel. It needs no GPU and no driver."""

import ctypes
import itertools
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib import metadata
from multiprocessing import get_context

import pytest

from gradten._backend.cuda import indexing, reduce, render, sampling, softmax, transfer
from gradten._backend.cuda import pointwise as pointwise_kernels
from gradten._backend.cuda import updates as updates_kernels
from gradten._backend.cuda.geometry import softmax_launch
from gradten._backend.cuda.pointwise import Operand
from gradten._backend.cuda.source import ELEMENTS, OPTIONS, program
from gradten._formulas import expr
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import activations, where
from gradten._formulas.training import updates
from tests.emulator.fixtures import DTYPES, FLOATS, INTEGERS, all_formulas

pytestmark = pytest.mark.skipif(
    sys.platform == "darwin" and os.environ.get("CI") != "true", reason="NVRTC has no macOS build"
)

BUILTINS = r"libnvrtc-builtins\.so\.[\d.]+|nvrtc-builtins64_\d+\.dll"
LIBRARY = r"libnvrtc\.so\.\d+|nvrtc64_\d+_\d+\.dll"

# A formula may ask whether x < 0 in any dtype.
UNSIGNED_BELOW_ZERO = "--diag-suppress=186"

INDICES = ["int64", "int32"]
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
        "packed": (Operand("Adjacent", dtype), 1, pack),
        "numbers": (Operand("Number", compute), 1, pack),
        "broadcast": (Operand("Repeated", dtype), 2, pack),
        "strided": (Operand("Adjacent", dtype), 3, 1),
    }[variant]
    operands = (Operand("Adjacent", dtype), *[later] * (len(formula.inputs) - 1))
    return pointwise_kernels.source(formula, operands, compute, out, rank, width)


VARIANTS = ["packed", "numbers", "broadcast", "strided"]


def result_dtype(formula, dtype):
    return "bool" if expr.is_truth(formula.body) else dtype


def test_a_planted_typo_is_reported():
    source = pointwise(activations.SIGMOID, "float32", "packed")
    assert_compiles([source], HOPPER)
    broken = source._replace(definition=source.definition.replace("exp(", "epx("))
    with pytest.raises(CompileError, match='identifier "epx" is undefined'):
        compiled([broken], HOPPER)


def test_every_primitive_has_a_rendering():
    assert render.PRIMITIVES.keys() == expr.PRIMITIVES.keys()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_formula(dtype):
    formulas = all_formulas().values()
    assert activations.GELU.derivatives["x"] in formulas
    # Each formula meets each variant in some dtype. All three crossed take minutes to compile.
    sources = [
        pointwise(each, dtype, VARIANTS[turn % len(VARIANTS)], result_dtype(each, dtype))
        for turn, each in enumerate(formulas, DTYPES.index(dtype))
    ]
    assert_compiles(sources, HOPPER_PTX, "--Ofast-compile=max", UNSIGNED_BELOW_ZERO)


@pytest.mark.parametrize("target", [OLDEST, HOPPER])
def test_every_pointwise_variant(target):
    sources = [pointwise(where.WHERE, d, v) for d in DTYPES for v in VARIANTS]
    sources += [pointwise(activations.GELU.derivatives["x"], d, "packed") for d in FLOATS]
    assert_assembles_in_registers(sources, target)


def test_every_conversion_and_fill():
    sources = [pointwise(pointwise_kernels.COPY, a, "packed", b) for a in DTYPES for b in DTYPES]
    for dtype in DTYPES:
        compute = ELEMENTS[dtype].compute
        number = (Operand("Number", compute),)
        sources.append(
            pointwise_kernels.source(pointwise_kernels.COPY, number, compute, dtype, 1, 2)
        )
    for dtype in FLOATS:
        total = ELEMENTS[dtype].total
        operands = (Operand("Adjacent", total), Operand("Repeated", "int64"))
        sources.append(pointwise_kernels.source(indexing.AVERAGE, operands, total, dtype, 2, 2))
    assert_compiles(sources, HOPPER_PTX)


def test_hostile_names_and_odd_constants():
    name = '"*/ }\n#error injected \\\n\u00e9'
    sources = [pointwise(Formula(name, (name,), expr.Input(name) + 1), "float32", "packed")]
    for number in [float("inf"), float("-inf"), float("nan"), -1, True, 2**70, 1e-30]:
        clip = Formula("", ("x",), expr.maximum(expr.Input("x"), number))
        sources += [pointwise(clip, dtype, "strided") for dtype in ["float32", "float64"]]
    assert "#error" not in program(sources)
    assert_compiles(sources, HOPPER_PTX)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_softmax(dtype):
    lengths = [2**power + odd for power in range(18) for odd in (0, 1)]
    variants = {
        softmax_launch(3, length, inner, ELEMENTS[dtype].itemsize, aligned)[0]
        for length, inner, aligned in itertools.product(lengths, [1, 5], [False, True])
    }
    flags = list(itertools.product([False, True], repeat=2))
    # The traversals of two passes spill a few values, but never their tiles.
    for traversal, spare in [("in_registers", 0), ("long_rows", 32), ("columns", 32)]:
        chosen = sorted(each for each in variants if each.traversal == traversal)
        sources = [softmax.source(dtype, *flag, each) for flag in flags for each in chosen]
        assert sources
        assert_assembles_in_registers(sources, spare=spare)


def test_every_indexing_kernel():
    sources = []
    for index in INDICES:
        sources += [indexing.embedding_source(word, index) for word in (1, 2, 4, 8, 16)]
        sources += [indexing.embedding_backward_source(dtype, index) for dtype in FLOATS]
        for make in (indexing.gather_source, indexing.scatter_add_source):
            sources += [make(dtype, index, 2) for dtype in DTYPES]
            sources += [make("float32", index, rank) for rank in (1, 4)]
    assert_assembles_in_registers(sources)


def test_every_reduction():
    pairs = {(a, b) for a in DTYPES for b in (a, ELEMENTS[a].total)}
    pairs |= {(total, a) for a, total in pairs}
    sources = [reduce.source(a, b, 1, 1) for a, b in sorted(pairs) if b != "bool"]
    assert_assembles_in_registers([*sources, reduce.source("float32", "float32", 2, 3)])


def test_every_distribution():
    sources = [sampling.source(kind, dtype) for kind in ("uniform", "normal") for dtype in FLOATS]
    sources += [sampling.source("integers", dtype) for dtype in INTEGERS]
    assert_compiles(sources, HOPPER)


@pytest.mark.parametrize("dtype", FLOATS)
def test_packed_kernels_move_16_bytes_at_a_time(dtype):
    variant, _ = softmax_launch(1, 4096, 1, ELEMENTS[dtype].itemsize, True)
    for source in [
        pointwise(activations.RELU, dtype, "packed"),
        softmax.source(dtype, False, True, variant),
        indexing.embedding_source(16, "int64"),
    ]:
        ptx, _ = compiled([source], HOPPER_PTX)
        for access in ("ld", "st"):
            assert re.search(rf"{access}\.global(\.nc)?\.(v4\.\w32|v2\.\w64)", ptx), source.name


def test_every_optimiser_kernel():
    flags = [False, True]
    every = [updates.sgd(*each) for each in itertools.product(flags, repeat=5)]
    every += [updates.adam(*each) for each in itertools.product(flags, repeat=4)]
    makers = updates_kernels.count_source, updates_kernels.update_source
    dtypes = itertools.cycle(FLOATS)
    sources = [make(each, d) for each, d in zip(every, dtypes, strict=False) for make in makers]
    assert_compiles(sources, HOPPER_PTX, "--Ofast-compile=max")
    fullest = updates.adam(True, False, True, True)
    passes = [updates_kernels.update_source(fullest, dtype) for dtype in FLOATS]
    passes += [transfer.send_source(), *map(updates_kernels.squares_source, FLOATS)]
    assert_assembles_in_registers(passes)
    assert_compiles([updates_kernels.count_source(fullest, "float32")], OLDEST)


def test_the_oldest_gpu_has_what_the_kernels_use():
    """These have the constant arguments, shuffles and atomic additions, which came late to CUDA."""
    variant, _ = softmax_launch(3, 64, 1, 4, True)
    sources = [transfer.send_source(), softmax.source("float32", False, False, variant)]
    sources += [indexing.scatter_add_source(dtype, "int64", 2) for dtype in DTYPES]
    sources += [reduce.source("float64", "float64", 1, 1), sampling.source("normal", "bfloat16")]
    assert_compiles(sources, OLDEST)
