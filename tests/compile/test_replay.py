"""Fusion, memory, gradients from outside, and errors."""

import copy
import pickle
import threading
import tracemalloc
import warnings

import numpy as np
import pytest

import gradten as gt
from gradten import Float, Tensor, nn
from gradten._compile import program
from tests.compile.counting import Counted, runs_plainly


@pytest.fixture
def programs(monkeypatch):
    """The programs that are built during the test."""
    built, build = [], program.ReplayProgram.__init__

    def spy(self, *arguments):
        build(self, *arguments)
        built.append(self)

    monkeypatch.setattr(program.ReplayProgram, "__init__", spy)
    return built


def chain(x):
    return gt.tanh(gt.gelu(x * 2 + 1)) * x


@pytest.mark.parametrize("size", [5, 50_000])
def test_a_chain_and_its_gradient_are_one_kernel_each(size, programs):
    def both(x, seed):
        return (y := chain(x)), gt.grad(y, x, seed)

    f = gt.compile(both)
    for _ in range(3):
        x, seed = gt.randn(size, requires_grad=True), gt.randn(size)
        for actual, expected in zip(f(x, seed), both(x, seed), strict=True):
            np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-6)
    assert [len(each.steps) for each in programs] == [2]


def test_constants_are_folded_and_dead_code_is_dropped(programs):
    @gt.compile
    def f(x):
        x @ x
        return x + gt.ones(2, 2).tril().cumsum(0)

    assert [f(gt.zeros(2, 2)).tolist() for _ in range(2)] == [[[1, 0], [2, 1]]] * 2
    assert [step.operation for step in programs[0].steps] == ["add"]


def test_a_replay_needs_less_memory():
    def body(x):
        a = x.softmax(0)
        b = a + 1
        c = b.softmax(0)
        d = c * 2
        return d.sum()

    def peak(f):
        tracemalloc.start()
        f(x)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    f, x = gt.compile(body), gt.ones(8000)
    f(x), f(x)
    assert peak(f) < 0.6 * peak(body)


def test_an_unused_result_gives_no_gradient_and_no_nan():
    f = gt.compile(lambda a, b: (a * 3, (a * b).sqrt()))
    for _ in range(3):
        a, b = gt.zeros(requires_grad=True), gt.zeros(requires_grad=True)
        f(a, b)[0].backward()
        assert (a.grad.item(), b.grad) == (3, None)


def test_an_argument_that_was_computed_from_a_parameter():
    w = gt.tensor(3.0, requires_grad=True)
    f = Counted(lambda x: x * w)
    assert [gt.grad(f(f(w * w)), w).item() for _ in range(3)] == [108] * 3
    assert f.runs == 1


def test_a_backward_pass_inside_that_runs_on_outside():
    w = gt.tensor(3.0, requires_grad=True)
    f = gt.compile(lambda x: (2 * x).backward())
    with runs_plainly("runs on into a graph"):
        for _ in range(3):
            f(w * w)
    assert w.grad.item() == 36


def test_backward_refuses_what_it_would_uncompiled():
    w, x = gt.ones(2, requires_grad=True), gt.ones(2, requires_grad=True)
    f = gt.compile(lambda x: (x * w).sum())
    for _ in range(3):
        (loss := f(x)).backward(retain_graph=True)
        loss.backward()
        with pytest.raises(gt.GradientError, match="freed"):
            loss.backward()
        loss = f(x)
        w.assign(w + 1)
        with pytest.raises(gt.GradientError, match="overwritten by assign"):
            loss.backward()


def test_backward_passes_after_the_call_are_ordinary_ones():
    w = gt.tensor(2.0, requires_grad=True)
    f = Counted(lambda x: (hidden := x * w, hidden**3, (x * w).exp()))
    for _ in range(3):
        hidden, cube, other = f(gt.ones())
        assert gt.grad(cube + hidden, hidden, retain_graph=True).item() == 13
        assert gt.grad(gt.grad(cube, w, create_graph=True), w, retain_graph=True).item() == 12
        assert [gt.grad(y, w).item() for y in (cube, other)] == pytest.approx([12, np.exp(2)])
    assert f.runs == 1


def test_a_loss_whose_backward_ran_inside():
    @gt.compile
    def step(w):
        (loss := (w * w).sum()).backward()
        return loss

    for _ in range(3):
        with pytest.raises(gt.GradientError, match="freed"):
            step(gt.ones(2, requires_grad=True)).backward()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x.numpy(),
        lambda x: x[x > 0],
    ],
)
def test_a_function_that_reads_a_value_runs_plainly(read):
    f, inputs = gt.compile(read), [gt.tensor([1.0, n]) for n in (2, -3, 4)]
    with runs_plainly(f"test_replay.py:{read.__code__.co_firstlineno}: ") as caught:
        results = [np.asarray(f(x)).tolist() for x in inputs]
    assert results == [np.asarray(read(x)).tolist() for x in inputs]
    assert len(caught) == 1


def test_the_warning_can_be_made_an_error():
    with warnings.catch_warnings(action="error"), pytest.raises(gt.CompileError, match="a value"):
        gt.compile(lambda x: x.item())(gt.ones())


@pytest.mark.parametrize("dtype", [gt.float16, gt.bfloat16])
@pytest.mark.parametrize("size", [500, 20_000])
def test_16_bit_floats_are_rounded_after_each_operation(dtype, size):
    f, x = Counted(lambda x: (x * 3.3 + 100) - 100), gt.randn(size).to(dtype)
    assert f(x).tolist() == f(x).tolist()
    assert f.replays == 1


def _generator(x):
    yield x


@pytest.mark.parametrize("bad", [3, nn.Linear, _generator])
def test_what_cannot_be_compiled(bad):
    with pytest.raises(gt.ArgumentError, match="compile: "):
        gt.compile(bad)


class Pool(nn.Module):
    def __init__(self, width: gt.Size):
        self.layer = nn.Linear(width, 1)

    def forward(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch"]:
        return self.layer(x).sum(-1)

    @gt.compile
    def doubled(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch"]:
        return 2 * self(x)


def test_modules_and_methods(programs):
    model, x = Pool(3), gt.ones(rows=2, columns=3)
    fast = gt.compile(model)
    assert isinstance(fast, Pool)
    assert repr(fast) == repr(model)
    copies = [copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))]
    before = model(x).tolist()
    model.layer.bias.assign(model.layer.bias + 1)
    for _ in range(3):
        assert fast(x).names == model.doubled(x).names == ("rows",)
        assert (2 * fast(x)).tolist() == model.doubled(x).tolist() == (2 * model(x)).tolist()
        assert [each(x).tolist() for each in copies] == [before] * 2
    assert len(programs) == 4
    assert not fast.eval().training
    assert not model.training
    with pytest.raises(gt.ShapeError, match=r"Pool\.forward"):
        fast(gt.ones(2, 4))


def test_inside_other_blocks():
    inner = gt.compile(lambda x: x.log())
    outer = Counted(lambda x: inner(x) + inner(x * x))
    assert [outer(gt.ones()).item() for _ in range(3)] == [0] * 3
    assert outer.runs == 1
    with pytest.raises(gt.AnomalyError, match="log"), gt.detect_anomaly():
        outer(-gt.ones())
    with gt.dry_run():
        dry = outer(gt.ones())
    with pytest.raises(gt.DryRunError):
        outer(dry)


def test_threads_share_a_function():
    f, wrong = gt.compile(lambda x: (x + 1).cumsum(0) * 2), []

    def work(n):
        x = gt.full((20_000,), n)
        wrong.extend(y for _ in range(30) if (y := f(x)[-1].item()) != 40_000 * (n + 1))

    threads = [threading.Thread(target=work, args=(n,)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong
