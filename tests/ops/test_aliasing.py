"""A write reaches no result or operand but those of views, and spoils no backward pass."""

import numpy as np
import pytest

import gradten as gt
from tests.ops.running import direction, evaluate, host, rows, tensors

# PyTorch's operations that give a view of their operand, or that operand itself.
VIEWS = {
    *("Subscript", "UAdd", "T", "mT", "t", "transpose", "swapaxes", "permute", "movedim"),
    *("reshape", "reshape_as", "view", "view_as", "flatten", "unflatten", "rearrange", "einsum"),
    *("squeeze", "unsqueeze", "expand", "expand_as", "broadcast_to", "align_as", "diagonal"),
    "linalg.diagonal",
    *("select", "narrow", "chunk", "split", "unbind", "iter", "unfold", "values", "indices"),
    *("ravel", "atleast_1d", "atleast_2d", "broadcast_tensors", "einops.unpack", "type"),
    *("real", "imag", "conj", "resolve_conj", "resolve_neg", "view_as_real", "view_as_complex"),
    *("adjoint", "mH", "H"),
    *("tensor_split", "hsplit", "vsplit", "dsplit"),
    *("named", "rename", "unnamed", "unchecked", "unchecked_dim", "detach", "positive"),
    *("to", "type_as", "cpu", "as_tensor", "contiguous", "to_dense", "to_sparse"),
    *("float", "double", "long", "int", "bool", "half", "bfloat16", "dropout", "dropout2d"),
}


def scramble(x):
    """Change each element, and leave the graph alone."""
    if x.layout is gt.Dense:
        x.data.copy_(gt.tensor(np.asarray(host(x) == 0)))


def results_of(case, operands):
    return [y for y in evaluate(case.call, operands) if isinstance(y, gt.Tensor)]


def contents(items):
    return [host(x.clone()).tobytes() for x in items]


@rows(lambda case: not case.mentions & VIEWS and "iter(" not in case.call)
def test_results_and_operands_are_independent(case):
    operands = tensors(case)
    for written in range(len(results_of(case, operands)) + len(operands)):
        operands = {name: x.clone() for name, x in operands.items()}
        everything = [*results_of(case, operands), *operands.values()]
        target = everything.pop(written)
        before = contents(everything)
        scramble(target)
        assert contents(everything) == before
        operands = tensors(case)


@rows(lambda case: not case.random and any(x.grad for x in case.operands.values()))
def test_a_write_after_the_forward_pass_leaves_the_gradients(case):
    def gradients(write):
        leaves = tensors(case)
        operands = {name: x.clone() for name, x in leaves.items()}
        results = [y for y in results_of(case, operands) if y.requires_grad]
        seeds = [gt.tensor(direction(i, y.shape), dtype=y.dtype) for i, y in enumerate(results)]
        loss = sum(
            (y.to_dense() * seed).sum().real.float() for y, seed in zip(results, seeds, strict=True)
        )
        independent = [] if case.mentions & VIEWS else results
        for x in [*independent, *operands.values()] if write else ():
            scramble(x)
        if results:
            loss.backward()
        return contents(x.grad for x in leaves.values() if x.grad is not None)

    assert gradients(write=True) == gradients(write=False)


DEGENERATE = [
    *("x.flip(0)", "x.flip(2)", "x.tile(1)", "x.repeat(1, 1, 1)", "gt.cat([x])", "gt.stack([x])"),
    *("gt.pad(x, (0, 0))", "gt.pad(x, (0, -1))", "x.roll(0, 0)", "x.roll(2, 0)", "x[[0]]"),
    *("x.repeat_interleave(1, 0)", "x.repeat_interleave(1)", "x.sum(2, True)", "x.mean(2)"),
    *("x.amax(2)", "x.max(2).values", "x.cumsum(2)", "x.cumprod(2)", "x.prod(2)", "x.median(2)[0]"),
    *("x.sort(2).values", "x.topk(1, 2).values", "x.logsumexp(2)", "x**1", "x.long().floor()"),
    *("gt.reduce(x, 'a b c -> a b', 'sum')", "gt.diag(x[:, :, 0])"),
    *("gt.replicate(x, 'a b c -> a b c')", "gt.pixel_shuffle(x, 1)", "gt.meshgrid(x[0, 0])[0]"),
    *("gt.max_pool1d(x, 1)", "gt.avg_pool1d(x, 1)", "gt.adaptive_avg_pool1d(x, 1)", "x.triu(-9)"),
    *("gt.interpolate(x, size=1)", "gt.interpolate(x, size=1, mode='linear')", "gt.parameter(x)"),
    *("gt.unfold(x[None], 1)", "gt.fold(x, (1, 1), 1)", "gt.pad_sequence([x])", "gt.buffer(x)"),
    *("gt.tensor(x)", "x.masked_select(x > 0)", "x.take_along_dim(gt.zeros(2, 3, 1).long(), 2)"),
]


@pytest.mark.parametrize("call", DEGENERATE)
def test_an_operation_with_nothing_to_do_still_gives_a_tensor_of_its_own(call):
    x = gt.ones(2, 3, 1)
    y = eval(call, {"gt": gt, "x": x})
    with gt.no_grad():
        y.fill_(5)
        assert x.sum().item() == 6
        y = eval(call, {"gt": gt, "x": x})
        before = y.tolist()
        x.fill_(7)
    assert y.tolist() == before
