"""Whatever changes around a compiled function, it gives what the plain one would."""

import random
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from tests.compile.counting import Counted, runs_plainly

FACTOR = 2.0


def _helper(x):
    return x * FACTOR


def test_one_trace_for_each_type():
    f = Counted(lambda x: x * 2)
    kinds = [{}, {"dtype": gt.float64}, {"requires_grad": True}]
    inputs = [gt.ones(3), gt.ones(n=2), *(gt.ones(2, **kind) for kind in kinds)]
    for x in inputs * 3:
        y = f(x)
        assert (y.names, y.dtype, y.requires_grad) == (x.names, x.dtype, x.requires_grad)
        assert y.tolist() == [2] * len(x)
    assert f.runs == len(inputs)


def test_python_arguments():
    f = Counted(lambda x, by: (x * by, repr(by)))
    numbers = [1, 1.0, True, 0.0, -0.0, float("nan"), np.float32(3)]
    for by in numbers * 2:
        y, text = f(gt.ones(1), by=by)
        assert (repr(y.item()), text) == (repr(float(by)), repr(by))
    assert f.runs == len(numbers)


@dataclass
class Batch:
    x: gt.Tensor
    weights: list


class Pair(NamedTuple):
    total: gt.Tensor
    parts: dict


def test_structures_go_in_and_come_out():
    f = Counted(lambda b: Pair(b.x * sum(b.weights), {"same": Batch(b.x, [b.x + 1])}))
    for n, weights in (1, [1, 2]), (2, [1, 2]), (3, [5]), (4, [5]):
        pair = f(Batch(gt.tensor(n), weights))
        same = pair.parts["same"]
        assert pair.total.item() == n * sum(weights)
        assert (same.x.item(), same.weights[0].item()) == (n, n + 1)
    assert f.runs == 2


def test_a_global_that_a_helper_reads(monkeypatch):
    f = Counted(lambda x: _helper(x))
    assert [f(gt.ones()).item() for _ in range(2)] == [2, 2]
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    assert [f(gt.ones()).item() for _ in range(2)] == [3, 3]
    assert f.runs == 2


class Settings:
    scale = 1.0

    @property
    def twice(self):
        return 2 * self.scale


class Slotted:
    __slots__ = ("scale",)

    def __init__(self):
        self.scale = 1.0


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: [1.0], lambda s: s[0], lambda s: s.__setitem__(0, 5.0)),
        (lambda: [1.0], sum, lambda s: s.append(4.0)),
        (lambda: {"a": [1.0]}, lambda s: s["a"][0], lambda s: s["a"].insert(0, 5.0)),
        (dict, lambda s: s.get("a", 1.0), lambda s: s.update(a=5.0)),
        (set, lambda s: 5.0 if "a" in s else 1.0, lambda s: s.add("a")),
        (partial(Namespace, a=1.0), lambda s: s.a, lambda s: setattr(s, "a", 5.0)),
        (Namespace, lambda s: getattr(s, "a", 1.0), lambda s: setattr(s, "a", 5.0)),
        (Settings, lambda s: s.twice / 2, lambda s: setattr(s, "scale", 5.0)),
        (Slotted, lambda s: s.scale, lambda s: setattr(s, "scale", 5.0)),
        (lambda: type("C", (), {"a": 1.0}), lambda s: s.a, lambda s: setattr(s, "a", 5.0)),
        (lambda: np.ones((), "f"), gt.from_numpy, lambda s: s.fill(5)),
        (lambda: [gt.ones()], lambda s: s[0], lambda s: s.__setitem__(0, gt.tensor(5.0))),
    ],
)
@pytest.mark.parametrize("passed", [False, True])
def test_state_that_is_read(make, read, change, passed):
    state = make()
    f = Counted((lambda x, s: x * read(s)) if passed else (lambda x: x * read(state)))
    arguments = (gt.ones(), state) if passed else (gt.ones(),)
    assert [f(*arguments).item() for _ in range(3)] == [1] * 3
    change(state)
    assert [f(*arguments).item() for _ in range(3)] == [5] * 3
    assert f.runs <= 2


def test_state_that_is_not_read_costs_no_trace():
    trainer = Namespace(scale=2.0, steps=0)
    f = Counted(lambda x: x * trainer.scale)
    for trainer.steps in range(4):
        assert f(gt.ones()).item() == 2
    assert f.runs == 1


def _edit_parameter(model):
    model[0].weight = gt.parameter(gt.ones(3, 3))


@pytest.mark.parametrize(
    ("change", "traces"),
    [
        (lambda m: m.eval(), 2),
        (lambda m: m[1].eval(), 2),
        (lambda m: setattr(m[1], "p", 0.9), 2),
        (lambda m: m.append(nn.Tanh()), 2),
        (lambda m: m[0].freeze(), 2),
        (lambda m: m.to(gt.float64).to(gt.float32), 2),
        (_edit_parameter, 2),
        (lambda m: m[0].weight.assign(gt.ones(3, 3)), 1),
        (lambda m: m.load_state_dict({k: v * 2 for k, v in m.state_dict().items()}), 1),
    ],
)
def test_a_module_that_changes(change, traces):
    def outcome(wrap):
        gt.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.BatchNorm1d(3))
        f, seen = wrap(lambda x: model(x)), []
        for step in range(6):
            if step == 3:
                change(model)
            model.zero_grad()
            y = f(gt.randn(8, 3))
            (y * gt.randn(8, 3)).sum().backward()
            gradients = [p.grad for p in model.parameters() if p.grad is not None]
            seen += [y, *gradients, *model.state_dict().values()]
        return f, np.concatenate([x.numpy().ravel() for x in seen])

    f, compiled = outcome(Counted)
    np.testing.assert_allclose(compiled, outcome(lambda f: f)[1], 1e-5, 1e-5)
    assert f.runs == traces


def test_both_modes_keep_their_traces():
    model = nn.Dropout().eval()
    f = Counted(lambda x: model(x))
    for training in [True, False] * 3:
        model.train(training)
        assert bool((f(gt.ones(99)) == 0).any()) == training
    assert f.runs == 2


def test_no_grad_has_its_own_trace():
    f, w = Counted(lambda w: (w * w).sum()), gt.ones(2, requires_grad=True)
    for _ in range(2):
        with gt.no_grad(), pytest.raises(gt.GradientError, match="no graph"):
            f(w).backward()
        assert gt.grad(f(w), w).tolist() == [2, 2]


def test_arguments_that_are_one_tensor_or_share_memory():
    kept = gt.tensor(10.0)

    def body(a, b):
        a.assign(a + 1)
        return a + b + kept

    f, x = gt.compile(body), gt.tensor(1.0)
    for _ in range(2):
        assert f(gt.tensor(1.0), gt.tensor(5.0)).item() == 17
        x.assign(gt.tensor(1.0))
        assert f(x, x).item() == 14
        alias = x.detach()
        assert (f(x, alias).item(), alias.item()) == (15, 2)
    assert f(kept, gt.tensor(0.0)).item() == 22
    assert f(gt.tensor(0.0), gt.tensor(0.0)).item() == 12


class Recurrent(nn.Module):
    def __init__(self):
        self.hidden = gt.zeros()

    def forward(self, x):
        self.hidden = self.hidden + x
        return self.hidden


def _counter():
    step = 0

    def f(x):
        nonlocal step
        step += 1
        return x * step

    return f


def _history():
    earlier = []

    def f(x):
        earlier.append(x)
        return sum(earlier)

    return f


def _iterator():
    numbers = iter(range(1, 99))
    return lambda x: x * next(numbers)


def _popping():
    numbers = list(range(99, 0, -1))
    return lambda x: x * numbers.pop()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (Recurrent, "it changes .hidden"),
        (_counter, "it changes 'step'"),
        (_history, "it changes 'earlier'"),
        (_iterator, "'numbers', a range_iterator"),
        (_popping, "it changes 'numbers'"),
    ],
)
def test_a_function_with_state_of_its_own_runs_plainly(make, cause):
    f = gt.compile(make())
    with pytest.warns(UserWarning, match=cause) as caught:
        results = [f(gt.ones()).item() for _ in range(20)]
    assert results == list(range(1, 21))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("source", ["random.random()", "np.random.rand()", "own.random()"])
def test_random_numbers_of_python_are_not_frozen(source):
    scope = {"random": random, "np": np, "own": np.random.default_rng()}
    f = gt.compile(eval(f"lambda x: x * {source}", scope))
    with runs_plainly("cannot be watched"):
        assert len({f(gt.ones(dtype=gt.float64)).item() for _ in range(4)}) == 4


def test_a_list_argument_that_it_appends_to():
    f = gt.compile(lambda x, cache: cache.append(x * 2))
    with runs_plainly("changes one of its arguments"):
        f(gt.tensor(0), [])
    for n in range(3):
        f(gt.tensor(n), cache := [])
        assert [x.item() for x in cache] == [2 * n]


def test_a_result_of_another_class_is_made_anew():
    f = gt.compile(lambda x: Namespace(y=x + 1))
    with runs_plainly("returns a new Namespace"):
        assert [f(gt.tensor(n)).y.item() for n in range(3)] == [1, 2, 3]


def test_lazy_set_up_costs_one_more_trace():
    tables = {}

    def body(x):
        if "ramp" not in tables:
            tables["ramp"] = gt.arange(3)
        return x + tables["ramp"]

    f = Counted(body)
    assert [f(gt.tensor(n)).tolist() for n in range(4)][-1] == [3, 4, 5]
    assert f.runs == 2


def test_ever_changing_shapes_keep_few_traces():
    import gc

    from gradten._compile.calling import MAX_ARGUMENT_KEYS
    from gradten._compile.trace import Trace

    def traces():
        gc.collect()
        return sum(type(each) is Trace for each in gc.get_objects())

    before, f = traces(), gt.compile(lambda x: x + 1)
    for size in range(3 * MAX_ARGUMENT_KEYS):
        f(gt.zeros(size))
    assert traces() - before <= MAX_ARGUMENT_KEYS


def test_a_global_that_a_cell_hides_is_not_watched(monkeypatch):
    FACTOR = 3.0
    step = Counted(lambda x: x * FACTOR)
    for value in range(4):
        monkeypatch.setitem(globals(), "FACTOR", value)
        assert step(gt.ones(1)).item() == 3
    assert step.runs == 1
