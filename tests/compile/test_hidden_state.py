"""State that a function reaches without naming it, or changes in passing."""

import gc
import itertools
import sys
import warnings
import weakref
from collections import ChainMap, UserDict
from contextvars import ContextVar
from dataclasses import dataclass, make_dataclass
from enum import Enum
from functools import cache
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import gradten as gt
from gradten import nn, optim
from gradten._compile.calling import MAX_ARGUMENT_KEYS
from tests.compile.counting import Counted, runs_plainly

FACTOR = 1.0


class Implicit:
    def __init__(self):
        self.factor = FACTOR

    def __float__(self):
        return FACTOR

    def __iter__(self):
        return iter([FACTOR])


class Row(NamedTuple):
    def factor(self):
        return FACTOR


class Choice(Enum):
    ONE = 1

    def factor(self):
        return FACTOR


@dataclass
class Record:
    def factor(self):
        return FACTOR


def _importing(_):
    from tests.compile.test_hidden_state import FACTOR

    return FACTOR


@pytest.mark.parametrize(
    ("holder", "read"),
    [
        (None, lambda _: Implicit().factor),
        (None, _importing),
        (Implicit(), float),
        (Implicit(), sum),
        *((each, lambda it: it.factor()) for each in (Row(), Choice.ONE, Record())),
    ],
)
@pytest.mark.parametrize("passed", [False, True])
def test_a_global_behind_other_code(holder, read, passed, monkeypatch):
    f = Counted((lambda x, it: x * read(it)) if passed else (lambda x: x * read(holder)))
    arguments = (gt.ones(), holder) if passed else (gt.ones(),)
    assert [f(*arguments).item() for _ in range(2)] == [1, 1]
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 5.0)
    assert [f(*arguments).item() for _ in range(2)] == [5, 5]
    assert f.runs == 2


@pytest.mark.parametrize("view", [ChainMap, MappingProxyType, UserDict])
def test_other_mappings(view):
    options = view(inner := {"a": 1})
    f = gt.compile(lambda x: x * options["a"])
    for n in 1, 1, 2, 2:
        (options if view is UserDict else inner)["a"] = n
        assert f(gt.ones()).item() == n


def test_computed_attributes_and_context_variables():
    held, variable = SimpleNamespace(), ContextVar("variable")
    f = gt.compile(lambda x, key: x * getattr(held, key) + getattr(held, f"w{len(key)}"))
    g = gt.compile(lambda x: x * variable.get())
    for a, b in (1, 1), (2, 1), (2, 3):
        held.gain, held.w4 = a, b
        variable.set(a)
        assert (f(gt.ones(), "gain").item(), g(gt.ones()).item()) == (a + b, a)


def test_a_tensor_as_a_key():
    a, b = gt.ones(), gt.ones()
    factors = {a: 2, b: 3}
    f = gt.compile(lambda x: x * factors[x])
    assert [f(x).item() for x in (a, b, a, b)] == [2, 3, 2, 3]


def _setting_a_new_global(wrap):
    exec("def f(x):\n global last\n last = x * 2", scope := {})
    f = wrap(scope["f"])
    return lambda x: f(x) or scope["last"]


def _popping_in_a_sum(wrap):
    queue = list(range(9))

    def f(x):
        x += queue.pop()
        return x

    return wrap(f)


def _slicing_an_iterator(wrap):
    numbers = itertools.count()
    return wrap(lambda x: x * sum(itertools.islice(numbers, 2)))


def _shuffling(wrap):
    return wrap(lambda x: x + next(iter(gt.data.batches(gt.arange(99.0), batch_size=1))))


def _optimising_within(wrap):
    def f(x):
        optimizer = optim.Adam([w := gt.parameter(x)], lr=0.1)
        for _ in range(3):
            (w * w).backward()
            optimizer.step()
        return w.detach()

    return wrap(f)


def _setting_two_rates(wrap):
    optimizer = optim.SGD([w := gt.ones(requires_grad=True)], lr=0.1)

    def f(x):
        for rate in 0.5, 0.1:
            optimizer.param_groups[0]["lr"] = rate
            (w * x).backward()
            optimizer.step()
        return w * 1

    return wrap(f)


def _returning_the_rate(wrap):
    optimizer = optim.SGD([gt.ones(requires_grad=True)], lr=1.0)
    schedule = optim.lr_scheduler.StepLR(optimizer, 3)
    return wrap(lambda x: schedule.step() or x * optimizer.param_groups[0]["lr"])


def _catching(wrap):
    def f(x):
        try:
            return gt.arange(9.0)[9 - x.long()]
        except gt.OutOfRangeError:
            return -x

    return wrap(f)


def _borrowing(wrap):
    class Source:
        # Stands for an array of another library, which the search for state leaves alone.
        __module__ = "jax"
        __slots__ = ()

        def __dlpack__(self, **options):
            return np.array(next(numbers), "f").__dlpack__(**options)

        def __dlpack_device__(self):
            return 1, 0

    numbers, source = itertools.count(), Source()
    return wrap(lambda x: x + gt.from_dlpack(source))


def _filling_a_cache(wrap):
    table = cache(lambda: gt.rand())
    return wrap(lambda x: x + table())


def _taking_a_state(wrap):
    schedule = optim.lr_scheduler.StepLR(optim.SGD([gt.ones(requires_grad=True)], lr=1.0), 1)
    return wrap(lambda _: schedule.step() or schedule.state_dict()["last_lrs"])


def _averaging_all_batches(wrap):
    norm = nn.BatchNorm1d(1, momentum=None)
    f = wrap(norm)
    return lambda x: f(x * gt.tensor([[1.0], [3.0]])).sum() + norm.running_mean + norm.running_var


@pytest.mark.parametrize(
    "make",
    [
        *(_setting_a_new_global, _popping_in_a_sum, _slicing_an_iterator, _shuffling),
        *(_optimising_within, _setting_two_rates, _returning_the_rate, _catching, _borrowing),
        *(_filling_a_cache, _taking_a_state, _averaging_all_batches),
    ],
)
def test_it_gives_what_the_plain_function_does(make):
    def results(wrap):
        gt.manual_seed(0)
        f = make(wrap)
        return [f(gt.tensor(float(n))).item() for n in range(6)]

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert results(gt.compile) == pytest.approx(results(lambda f: f))
    assert len(caught) <= 1


def test_a_fresh_generator_of_numpy():
    f = gt.compile(lambda x: x * np.random.default_rng().random())
    with runs_plainly("default_rng"):
        assert len({f(gt.ones(dtype=gt.float64)).item() for _ in range(3)}) == 3


def test_counters_keep_counting():
    count, counts, named, held = 0, [0], {"calls": 0}, SimpleNamespace(seen=0)

    @gt.compile
    def f(x):
        nonlocal count
        count += 1
        counts[0] += 1
        named["calls"] += 1
        held.seen += 1
        return x

    with runs_plainly("it changes 'count'"):
        for _ in range(3):
            f(gt.ones())
    assert count == counts[0] == named["calls"] == held.seen == 3


def test_code_and_classes_that_are_edited():
    def helper(x):
        return x

    class Base:
        factor = 1

    held = type("Derived", (Base,), {})()
    f = gt.compile(lambda x: helper(x) * held.factor)
    assert f(gt.ones()).item() == 1
    helper.__code__ = (lambda x: x * 2).__code__
    assert f(gt.ones()).item() == 2
    type(held).factor = 3
    assert f(gt.ones()).item() == 6


def test_a_trainer_whose_numbers_are_named_like_methods_and_keys():
    w = gt.ones(requires_grad=True)
    trainer = make_dataclass("Trainer", ["optimizer", "step", "loss"])(optim.SGD([w], lr=1.0), 0, 0)

    def body():
        trainer.optimizer.zero_grad()
        (loss := w * 1).backward()
        trainer.optimizer.step()
        return {"loss": loss}

    f = Counted(body)
    for trainer.step in range(4):
        trainer.loss = f()["loss"].item()
    assert (trainer.loss, f.runs) == (-2, 1)


def test_a_bound_method_as_an_argument():
    f, layers = Counted(lambda g, x: g(x)), [nn.Linear(1, 1), nn.Linear(1, 1)]
    for layer in layers * 3:
        assert f(layer.forward, gt.ones(1)).item() == layer(gt.ones(1)).item()
    assert f.runs == 2


def test_tracing_stops_while_nothing_comes_back(monkeypatch):
    from gradten._compile import calling

    traces, tracer = [], calling.Tracer
    monkeypatch.setattr(calling, "Tracer", lambda *given: traces.append(None) or tracer(*given))
    f = Counted(lambda x: x + 1)
    for size in [*range(3 * MAX_ARGUMENT_KEYS), *[999] * 5]:
        f(gt.zeros(size))
    assert (len(traces), f.runs) == (MAX_ARGUMENT_KEYS + 1, 3 * MAX_ARGUMENT_KEYS + 2)

    traces.clear()
    held = SimpleNamespace()
    g = gt.compile(lambda x: x * held.factor)
    with warnings.catch_warnings(action="ignore"):
        for held.factor in range(60):
            assert g(gt.ones()).item() == held.factor
    assert len(traces) < 20


def test_a_trace_does_not_keep_its_first_argument():
    f, x = gt.compile(lambda x: x.sin()), gt.ones(3, requires_grad=True).exp()
    f(x)
    memory = weakref.ref(x._value.data)
    del x
    gc.collect()
    assert memory() is None
