"""NVIDIA's own compiler accepts every kernel. It needs no GPU and no driver."""

import itertools
import re

import pytest

from gradten._backend.cuda import indexing, reduce, render, sampling, softmax, transfer
from gradten._backend.cuda import pointwise as pointwise_kernels
from gradten._backend.cuda import updates as updates_kernels
from gradten._backend.cuda.geometry import softmax_launch
from gradten._backend.cuda.pointwise import OperandReader
from gradten._backend.cuda.source import ELEMENTS, program
from gradten._formulas import expr
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import activations, where
from gradten._formulas.training import updates
from tests.backend.nvrtc import (
    HOPPER,
    HOPPER_PTX,
    OLDEST,
    UNSIGNED_BELOW_ZERO,
    CompileError,
    assert_assembles_in_registers,
    assert_compiles,
    compiled,
    needs_nvrtc,
    pointwise,
)
from tests.emulator.fixtures import DTYPES, FLOATS, INTEGERS, all_formulas

pytestmark = needs_nvrtc

INDICES = ["int64", "int32"]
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
        number = (OperandReader("Number", compute),)
        sources.append(
            pointwise_kernels.source(pointwise_kernels.COPY, number, compute, dtype, 1, 2)
        )
    for dtype in FLOATS:
        total = ELEMENTS[dtype].total
        operands = (OperandReader("Adjacent", total), OperandReader("Repeated", "int64"))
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
