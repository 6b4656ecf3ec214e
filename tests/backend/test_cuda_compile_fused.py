"""NVIDIA's compiler takes the fused kernels to machine code, and they stay in registers."""

import itertools
import re

import pytest

from gradten._backend.cuda import attention, losses, matmul, norms
from gradten._backend.cuda.source import ELEMENTS
from tests.backend.nvrtc import (
    HOPPER_PTX,
    OLDEST,
    assert_assembles_in_registers,
    assert_compiles,
    compiled,
    needs_nvrtc,
)
from tests.emulator.fixtures import FLOATS, INTEGERS

pytestmark = needs_nvrtc

PASSES = ["forward", "to_queries", "to_keys"]


def test_every_product():
    sources = [matmul.source(dtype, 1) for dtype in [*FLOATS, *INTEGERS]]
    assert_assembles_in_registers([*sources, matmul.source("float32", 3)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_norm(dtype):
    lengths = [2**power + odd for power in range(14) for odd in (0, 1)]
    variants = {row[0] for length in lengths if (row := norms.row_variant(3, length, dtype))}
    # Rows that cannot be packed, and those of float64, spill a few values in the backward pass.
    for variant in variants:
        sources = [norms.source(dtype, backward, variant) for backward in (False, True)]
        assert_assembles_in_registers(sources, spare=0 if variant.width > 2 else 64)


def test_every_cross_entropy():
    sources = [losses.rows_source(dtype, back) for dtype in FLOATS for back in (False, True)]
    for dtype in FLOATS:
        compute = ELEMENTS[dtype].compute
        sources += [losses.per_label_source(*pair) for pair in [(dtype, compute), (compute, dtype)]]
    assert_assembles_in_registers(sources, spare=40)


def test_attention_at_the_size_of_gpt_2():
    tilings = {which: attention.choose_tiling(64, "bfloat16", which) for which in PASSES}
    sources = [
        attention.source(which, "bfloat16", "bool", tilings[which], True) for which in PASSES
    ]
    assert_assembles_in_registers(sources)


@pytest.mark.parametrize(
    ("dtype", "mask", "tensor_cores", "target"),
    [
        ("float16", "float16", True, "sm_80"),
        ("float32", "float32", False, HOPPER_PTX),
        ("float64", "bool", False, HOPPER_PTX),
        ("bfloat16", "bfloat16", False, OLDEST),
    ],
)
def test_attention_in_every_dtype(dtype, mask, tensor_cores, target):
    tiles = attention.Tiling(features=16, warps=1, run=16)
    sources = [attention.source(which, dtype, mask, tiles, tensor_cores) for which in PASSES]
    assert_compiles(sources, target)


def test_every_tiling_fits_in_shared_memory():
    for dtype, features, which in itertools.product(FLOATS, range(1, 129), PASSES):
        tiles, itemsize = attention.choose_tiling(features, dtype, which), ELEMENTS[dtype].itemsize
        if tiles is None:
            assert (dtype, features > 64) == ("float64", True)
            continue
        rows = 16 * tiles.warps * (1 if which == "forward" else 2) + 2 * tiles.run
        assert rows * (tiles.features * itemsize + 16) + 3 * tiles.run * 8 <= 48 * 1024
        assert tiles.features >= features
        # A thread fetches each query's statistics.
        assert tiles.run <= 32 * tiles.warps


def test_rows_move_16_bytes_at_a_time():
    variant, _ = norms.row_variant(1, 768, "bfloat16")
    sources = [norms.source("bfloat16", True, variant), losses.rows_source("bfloat16", True)]
    for source, access in itertools.product(sources, ("ld", "st")):
        ptx, _ = compiled([source], HOPPER_PTX)
        assert re.search(rf"{access}\.global(\.nc)?\.(v4\.\w32|v2\.\w64)", ptx), source.name
