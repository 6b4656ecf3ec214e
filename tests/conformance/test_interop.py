"""Tensors to and from PyTorch and JAX, and the examples that need PyTorch."""

import doctest
import subprocess
import sys

import numpy as np
import pytest
import torch

import gradten as gt
from tests.emulator.fixtures import DTYPES
from tests.interop.views import VIEWS
from typing_tests import expectations, harness


def python(script):
    """In a process of its own, which may abort, and in which JAX's threads meet no fork."""
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, cwd=harness.ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize("dtype", DTYPES)
def test_memory_is_shared_both_ways(dtype):
    tensor = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype))
    for view in (tensor, tensor.T, tensor[1:, ::2], tensor[1, 2]):
        for x in (gt.from_torch(view, copy=False), gt.from_dlpack(view)):
            assert (x.dtype, x.tolist()) == (getattr(gt, dtype), view.tolist())
            back = gt.to_torch(x, copy=False)
            assert (back.dtype, back.data_ptr()) == (view.dtype, view.data_ptr())
            assert torch.equal(back, view)


def test_no_layout_aborts_pytorch_or_jax():
    printed = python("""
import mmap, jax, numpy as np, torch, gradten as gt
from gradten._backend.common import numpy_dtype
from tests.emulator.fixtures import DTYPES
from tests.interop.views import VIEWS
jax.config.update("jax_enable_x64", True)
views = [*VIEWS.values(), lambda a: a[:1][::-1], lambda a: a[::-1, :0], lambda a: a[1:]]
for dtype in DTYPES:
    for view in views:
        array = view(np.arange(12).reshape(3, 4).astype(numpy_dtype(dtype)))
        x = gt.from_dlpack(array)
        for other in (torch.from_dlpack(x), gt.to_torch(x, copy=None), jax.numpy.from_dlpack(x)):
            assert str(other.dtype).endswith(dtype) and other.tolist() == array.tolist()
            back = gt.from_dlpack(other)
            assert (back.dtype, back.tolist()) == (x.dtype, array.tolist())
            print(dtype)
theirs = jax.numpy.ones(64, "bfloat16")
assert gt.from_dlpack(theirs)._value.data.ctypes.data == theirs.unsafe_buffer_pointer()
protected = np.frombuffer(mmap.mmap(-1, 4096, access=mmap.ACCESS_READ), np.float32)
for x in (gt.from_dlpack(protected), gt.from_dlpack(protected)[1:].detach()):
    assert gt.to_torch(x, copy=None).add_(1).min() == 1
""")
    assert len(printed.split()) == 3 * len(DTYPES) * (len(VIEWS) + 3)


def test_writes_by_gradten_and_to_copies_stay_on_their_side():
    tensor, x = torch.zeros(2), gt.zeros(2)
    taken, lent = gt.from_torch(tensor), gt.to_torch(x)
    taken.assign(gt.ones(2))
    x.assign(gt.ones(2))
    assert tensor.tolist() == lent.tolist() == [0, 0]
    kept = gt.from_torch(tensor, copy=True)
    tensor += 5
    gt.to_torch(kept, copy=True).add_(3)
    assert kept.tolist() == [0, 0]


def test_a_tensor_leaves_its_graph():
    x = gt.from_torch(torch.nn.Parameter(torch.ones(2, 3)), names=("batch", None))
    assert (x.names, x.requires_grad) == (("batch", None), False)
    assert not gt.to_torch(gt.ones(2, requires_grad=True)).requires_grad


def test_a_lazy_negation_keeps_its_sign():
    tensor = torch.tensor([1j, 2j]).conj().imag
    assert gt.from_torch(tensor).tolist() == gt.from_dlpack(tensor).tolist() == [-1, -2]


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_tensors_cross():
    dense = torch.tensor([[0.0, 2.0, 0.0], [3.0, 0.0, 0.0]])
    for tensor in (
        dense.to_sparse(),
        dense.to_sparse_csr(),
        dense.to_sparse(1),
        0 * dense.to_sparse(),
    ):
        x = gt.from_torch(tensor)
        back = gt.to_torch(x)
        assert (x.layout, back.is_sparse) == (gt.Sparse, True)
        assert x.to_dense().tolist() == back.to_dense().tolist() == tensor.to_dense().tolist()


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: torch.ones(1, dtype=torch.uint16), gt.DTypeError, "uint16 is no gradten"),
        (lambda: torch.ones(1).to(torch.float8_e4m3fn), gt.DTypeError, "float8_e4m3fn is no"),
        (lambda: torch.ones(1, device="meta"), gt.DeviceError, "the tensor is on meta"),
        (lambda: torch.ones(2).to_mkldnn(), gt.LayoutError, "neither strided nor sparse"),
        (lambda: torch.ones(2).int().to_sparse(), gt.DTypeError, "a sparse tensor"),
        (
            lambda: torch.sparse_coo_tensor([[7]], [1.0], (2,), check_invariants=False),
            gt.ArgumentError,
            "outside its shape",
        ),
    ],
)
def test_refusals(make, error, words):
    with pytest.raises(error, match=f"from_torch: .*{words}"):
        gt.from_torch(make())


@pytest.mark.parametrize(
    "function", [gt.from_torch, gt.to_torch, gt.interop.as_torch, gt.interop.from_torch_function]
)
def test_its_example_runs(function):
    test = doctest.DocTestParser().get_doctest(function.__doc__, {"gt": gt, "np": np}, "", "", 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert (failed, attempted > 1) == (0, True)


TYPES = """
reveal_type(gt.from_torch(torch.ones(2, 3), names=("a", "b")))  # is: Tensor[a=?, b=?]
"""


def test_the_page_checks_and_runs_as_it_says(tmp_path):
    page = harness.program_of(harness.ROOT / "docs" / "interop.md")
    path = tmp_path / page.name
    path.write_text(page.read_text("utf-8") + TYPES, "utf-8")
    found = harness.findings(path)
    printed = [message for message in found if message.kind != "note"]
    assert len(found) - len(printed) == 1  # The note that PyTorch's tensors are not checked.
    expectations.assert_checks_as_commented(path, printed)
    path.write_text(page.read_text("utf-8"), "utf-8")
    expectations.assert_runs_as_checked(path, printed)


def test_mypy_gives_pytorchs_own_types(tmp_path):
    path = tmp_path / "bridge.py"
    path.write_text(
        "import torch\nimport gradten as gt\n"
        "reveal_type(gt.to_torch(gt.ones(2)))\nreveal_type(gt.interop.as_torch(gt.nn.ReLU()))\n"
    )
    run = harness.gradten("check", "--mypy", path, MYPY_CACHE_DIR=str(harness.CACHE / "torch"))
    assert [message.text for message in harness.parse(run.stdout)[path.resolve()]] == [
        "torch._tensor.Tensor",
        "torch.nn.modules.module.Module",
    ]
