"""PyTorch's samples of operations and layers, and ONNX's tests of nodes.

Each sample agrees, or meets a difference that `docs/pytorch.md` lists.
"""

import inspect
import re
from pathlib import Path

import pytest
import torch

import gradten as gt
from gradten import nn
from manual import surface
from tests.conformance import (
    excuses_arguments,
    excuses_complex,
    excuses_dtypes,
    excuses_linalg,
    excuses_modules,
    excuses_onnx,
    excuses_shapes,
    excuses_values,
    modules,
    onnx_nodes,
    opinfo,
)
from tests.conformance.judging import Suite
from tests.conformance.samples import each_device, seeded
from tests.nn.layers import ROWS
from tests.ops.table import all_cases

_OF_OPERATIONS = (
    excuses_arguments,
    excuses_complex,
    excuses_dtypes,
    excuses_linalg,
    excuses_shapes,
    excuses_values,
)

SUITES = [
    Suite("OpInfo", opinfo.ENTRIES, opinfo.samples, [e for m in _OF_OPERATIONS for e in m.EXCUSES]),
    Suite("module_db", modules.ENTRIES, modules.samples, excuses_modules.EXCUSES),
    Suite("ONNX", onnx_nodes.MAPPED, onnx_nodes.samples, excuses_onnx.EXCUSES),
]


@each_device
@pytest.mark.parametrize(
    ("suite", "name"),
    [pytest.param(s, name, id=f"{s.title}-{name}") for s in SUITES for name in s.names],
)
def test_each_sample_agrees_or_meets_a_difference(suite, name, device, record_property):
    record_property("counts", [f"{suite.title} on {device}", dict(suite.judge(name, device))])


def test_no_sample_holds_stale_memory():
    def generate():
        like = torch.zeros(2, 3)
        yield from (torch.empty(2, 3, requires_grad=True), torch.empty_strided((2, 3), (1, 2)))
        yield from (torch.empty_like(like), like.new_empty(2, 3))

    assert [x.tolist() for x in seeded(generate)] == [[[1, 1, 1]] * 2] * 4


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.title)
def test_each_excuse_names_what_is_judged(suite):
    for excuse in suite.excuses:
        assert set() < set(excuse.names.split()) <= set(suite.names), excuse


def test_the_excuses_are_the_differences_on_the_page():
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text("utf-8")
    section = re.search(r"## Differences in shared operations\n(.*?)\n## ", page, re.DOTALL)[1]
    rows = re.findall(r"^\| \*\*(.+?)\*\* \| .+ \| .+ \|$", section, re.MULTILINE)
    keys = {excuse.key for suite in SUITES for excuse in suite.excuses}
    assert sorted(row.replace("`", "").lower() for row in rows) == sorted(keys)


def _shared(ours, *theirs):
    public = [name for name in dir(ours) if not name.startswith("_")]
    functions = [name for name in public if inspect.isfunction(getattr(ours, name))]
    return {name for name in functions if any(hasattr(owner, name) for owner in theirs)}


# These are settings, queries and ways in and out, which have tests of their own.
_NOT_SAMPLED = """
    backward compile cuda dim enable_grad finfo from_dlpack get_num_threads grad iinfo
    is_grad_enabled load manual_seed no_grad numel retain_grad save set_num_threads
    autocast element_size get_default_dtype inference_mode is_autocast_enabled is_contiguous
    is_floating_point is_tensor ndimension nelement set_grad_enabled
    initial_seed register_hook register_post_accumulate_grad_hook vmap
"""


def test_each_shared_operation_has_samples_or_else_a_row_with_pytorch_as_its_oracle():
    shared = _shared(gt, torch, torch.nn.functional) | _shared(gt.Tensor, torch.Tensor)
    entries = [entry for variants in opinfo.ENTRIES.values() for entry in variants]
    sampled = {name.rpartition(".")[2] for entry in entries for name in opinfo.names_of(entry)}
    in_table = {name for case in all_cases() if case.reference for name in case.mentions}
    # `test_writes.py` and `tests/ops/test_in_place.py` cover the methods that write.
    shared = {name for name in shared if not name.endswith("_")}
    shared -= {name for name in _shared(gt, torch) if surface.first_name(gt, name) != name}
    assert shared - sampled - in_table == set(_NOT_SAMPLED.split())


def test_an_operation_is_a_function_and_a_method_if_it_is_both_in_pytorch():
    """Otherwise its module has left it out of `__all__` or out of `Methods`."""
    functions, methods = _shared(gt, torch.Tensor), _shared(gt.Tensor, torch)
    assert functions - set(dir(gt.Tensor)) == {"prelu"}
    methods = {name for name in methods if name[-1] != "_" and callable(getattr(torch, name))}
    assert methods - set(dir(gt)) == set()


def test_nn_functional_has_each_function_that_it_has_in_pytorch():
    """PyTorch's `grad` there is a module."""
    assert _shared(gt, torch.nn.functional) - set(gt.nn.functional.__all__) == {"grad"}


def test_each_shared_layer_has_samples_or_else_a_row():
    shared = {name for name in nn.__all__ if inspect.isclass(getattr(torch.nn, name, None))}
    rest = shared - set(modules.ENTRIES) - {row.name for row in ROWS}
    holders = {"Module", "ModuleDict", "ModuleList", "Sequential", "ParameterDict", "ParameterList"}
    assert rest == holders | {"Buffer", "Parameter"}


def test_each_operator_of_onnx_is_mapped_or_has_no_counterpart():
    unmapped = onnx_nodes.UNMAPPED.split()
    assert sorted([*onnx_nodes.MAPPED, *unmapped]) == sorted(onnx_nodes.cases())
    assert not [name for name in unmapped if hasattr(gt, name.lower())]
