"""Fusion, memory, gradients from outside, and errors."""

import copy
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gradten as gt
from gradten import Float, Tensor, nn
from gradten._compile import program
from tests.compile.counting import Counted


@pytest.fixture
def programs(monkeypatch):
    """The programs that are built during the test."""
    built, build = [], program.Program.__init__

    def spy(self, *arguments):
        build(self, *arguments)
        built.append(self)

    monkeypatch.setattr(program.Program, "__init__", spy)
    return built


def chain(x):
    return gt.tanh(gt.gelu(x * 2 + 1)) * x


@pytest.mark.parametrize("size", [5, 50_000])
def test_a_chain_and_its_gradient_are_one_kernel_each(size, programs):
    f = gt.compile(chain)
    for _ in range(3):
        x, seed = gt.randn(size, requires_grad=True), gt.randn(size)
        for compute in (lambda y: y), (lambda y: gt.grad(y, x, seed)):  # noqa: B023
            np.testing.assert_allclose(compute(f(x)).numpy(), compute(chain(x)).numpy(), 1e-6)
    assert [len(each.steps) for each in programs] == [1, 1]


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


_STEPS = [
    *("{} + {}", "{} * {}", "gt.tanh({})", "{} * 0.5", "{}.mT", "{}.detach()", "{} @ {} / 4"),
    *("gt.where({} > 0, {}, {})", "{}.sum(0, True) + {}", "gt.ones(3, 3, dtype=gt.float64)"),
    *("{}.reshape(9).reshape(3, 3)", "{}[:1].expand(3, 3)", "gt.softmax({}, 0)", "({} < {}) * {}"),
    *("(kept.assign({}), kept)[1]", "gt.relu({}.detach(), out=spare)", "gt.rand_like({})"),
    "gt.tensor([[1.0, 2, 3]] * 3, dtype=gt.float64)",
    "(t := {}.detach() * 1, t.assign(t.mT + 1), t)[2]",
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_generated_programs_with_views_and_writes(draw):
    names, lines = ["x", "w", "kept", "spare"], []
    for number in range(draw.randint(1, 10)):
        text = draw.choice(_STEPS)
        operands = [draw.choice(names[-4:] if draw.random() < 0.7 else names) for _ in range(3)]
        lines.append(f"v{number} = {text.format(*operands)}")
        names.append(f"v{number}")
    lines.append(f"return {', '.join(draw.choices(names[-5:], k=2))}, {names[-1]}")
    source = "\n    ".join(["def f(x):", *lines])

    def outcome(wrap):
        gt.manual_seed(0)
        w, kept, spare = (gt.randn(3, 3, dtype=gt.float64, requires_grad=not n) for n in range(3))
        exec(source, scope := {"gt": gt, "w": w, "kept": kept, "spare": spare})
        f, seen = wrap(scope["f"]), []
        for _ in range(4):
            results = f(x := gt.randn(3, 3, dtype=gt.float64))
            if results[0].requires_grad:
                seen.append(gt.grad(results[0].sum(), w, materialize_grads=True))
            if not results[1].requires_grad:
                results[1].assign(results[1] + 1)
            seen += [*results, x, kept + 0, spare + 0]
            x.assign(x * 2)
        return np.array([y.tolist() for y in seen])

    try:
        expected = outcome(lambda f: f)
    except gt.GradientError:
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "_REUSE_FROM", 0)
        np.testing.assert_allclose(outcome(gt.compile), expected, 1e-12, 1e-12, err_msg=source)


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
    with pytest.raises(gt.GradientError, match="cannot be differentiated twice from outside"):
        gt.grad(f(x), x, create_graph=True)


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
def test_reading_a_value_names_the_line(read):
    with pytest.raises(gt.CompileError, match=f"test_replay.py:{read.__code__.co_firstlineno}: "):
        gt.compile(read)(gt.ones(2))
    assert gt.ones(1).item() == 1


def test_a_fault_in_a_replay_names_the_operation_and_the_line():
    table = gt.ones(3, 2)
    f = gt.compile(lambda ids: gt.embedding(table, ids))
    f(gt.tensor([1]))
    with pytest.raises(gt.OutOfRangeError, match="embedding: index 7 is out of range") as caught:
        f(gt.tensor([7]))
    assert "gt.embedding(table, ids)" in caught.value.__notes__[0]
    assert f(gt.tensor([2])).tolist() == [[1, 1]]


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
