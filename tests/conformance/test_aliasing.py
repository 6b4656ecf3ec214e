"""A write to a result reaches an operand only where it does in PyTorch, on PyTorch's samples."""

import warnings

import pytest
import torch

import gradten as gt
from tests.conformance import opinfo
from tests.conformance.samples import leaves, seeded
from tests.ops.running import flat

# PyTorch gives views here, of which the elements may overlap. Ours are tensors of their own.
INDEPENDENT_HERE = {"meshgrid"}
MOST_SAMPLES = 60


def ours(x):
    return gt.from_torch(x) if torch.is_tensor(x) else getattr(gt, str(x).removeprefix("torch."))


def lands(library, call, args, kwargs):
    """For each result, whether a write to it changes an operand or another result."""
    tensors = [x for x in leaves((args, kwargs)) if isinstance(x, library.Tensor)]
    results = [y for y in flat(call(*args, **kwargs)) if isinstance(y, library.Tensor)]
    found = []
    for y in results:
        others = [*tensors, *(other for other in results if other is not y)]
        before = [repr(x.to_dense().tolist()) for x in others]
        try:
            y.copy_(y == 0)
        except (RuntimeError, gt.WriteError, gt.LayoutError):
            found.append(None)
        else:
            found.append(before != [repr(x.to_dense().tolist()) for x in others])
    return found


@pytest.mark.parametrize("name", opinfo.ENTRIES)
def test_a_write_to_a_result_lands_where_it_does_in_pytorch(name):
    for entry in opinfo.ENTRIES[name]:
        dtype = next((dtype for dtype in opinfo.DTYPES if dtype in entry.dtypes), None)
        inputs = seeded(entry.sample_inputs_func, entry, "cpu", dtype, False) if dtype else []
        for given in inputs[:: len(inputs) // MOST_SAMPLES + 1]:
            sample = opinfo.sample_of(entry, opinfo.names_of(entry)[0], given)
            theirs = sample.mapped(lambda x: x.clone() if torch.is_tensor(x) else x)
            try:
                own = theirs.mapped(
                    lambda x: ours(x) if isinstance(x, torch.Tensor | torch.dtype) else x
                )
                got = lands(gt, own.ours, own.args, own.kwargs)
            except (gt.TensorError, TypeError, AttributeError, AssertionError):
                continue  # `test_suites.py` judges which samples are refused.
            with warnings.catch_warnings(action="ignore"):
                expected = lands(torch, theirs.theirs, theirs.args, theirs.kwargs)
            for a, b in zip(got, expected, strict=False):
                assert None in (a, b) or a == (b and name not in INDEPENDENT_HERE), sample


def test_a_write_is_seen_to_land():
    assert lands(gt, gt.chunk, (gt.ones(2), 2), {}) == [True, True]
    assert lands(gt, gt.flip, (gt.ones(2), 0), {}) == [False]


def column_major_gradient(library):
    weight = library.ones(3, 4, 5, requires_grad=True)
    (weight.permute(2, 1, 0) * library.ones(5, 4, 3)).sum().backward()
    return weight.grad


def column_major_repeat(library):
    return library.ones(5, 4, 3).permute(2, 1, 0).repeat(1, 1, 1)


PARTS = [
    *("x", "x[1]", "x[:2]", "x[-1, 1:]", "x[:, 1]", "x[..., 1]", "x[library.tensor(1)]"),
    *("x.permute(2, 1, 0)", "x.unbind(0)[1]", "x.chunk(2, 1)[0]", "x.flatten()[::2]"),
    *("x[1].detach()", "x.detach()[1]", "x.permute(2, 1, 0).detach()", "x.data[1]"),
]
# A reshape of the permuted tensor is a view here, as its elements are evenly spaced, and PyTorch
# copies. PyTorch's documentation says that a program must not depend on that copy.
TARGETS = [
    *(f"{part}.contiguous()" for part in PARTS),
    *(f"{part}.reshape(-1)" for part in PARTS if "permute" not in part),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", [column_major_gradient, column_major_repeat])
def test_a_write_to_a_part_lands_as_in_pytorch_whatever_the_order_in_memory(make, target):
    assert make(gt).numpy().flags.f_contiguous
    assert make(torch).is_contiguous()
    ours, theirs = make(gt), make(torch)
    exec(f"y = {target}; y += 1", {"x": ours, "library": gt})
    exec(f"y = {target}; y += 1", {"x": theirs, "library": torch})
    assert ours.tolist() == theirs.tolist()


PACKED = [
    *("x.sum(1)", "x.amax(1)", "x[None].amax(0)", "x.argmax(1)", "x.prod(0)", "x.logsumexp(1)"),
    *("x.var(1)", "x.norm(1, 2)", "(x > 0).all(3)", "x.softmax(2)", "x.tril()", "x.cumsum(1)"),
    "library.special.i0e(x.contiguous()[:1].expand(6, 5, 4, 3))",
]


@pytest.mark.parametrize("call", PACKED)
@pytest.mark.parametrize("library", [gt, torch])
def test_a_result_that_pytorch_packs_takes_a_write_through_a_flat_view(call, library):
    y = eval(call, {"x": library.rand(3, 4, 5, 6).permute(3, 2, 1, 0), "library": library})
    y.view(-1)[1] = 0
    assert y[(0,) * (y.ndim - 1) + (1,)].item() == 0
