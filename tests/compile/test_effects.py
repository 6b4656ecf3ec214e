"""A function with effects, or with state that cannot be watched, runs plainly and says why once."""

import collections
import contextlib
import copy
import dataclasses
import datetime
import functools
import io
import itertools
import logging
import math
import operator
import os
import queue
import sys
import threading
import time
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from tests.compile.counting import Counted

MODULES = copy, math, operator, types  # The lines below, which are text, use these.
LOGGER = logging.getLogger(__name__)


class Inner:
    share = 0


class World:
    """Things that a function can read or change. `advance` changes all that can be read."""

    def __init__(self, folder):
        self.number, self.count, self.flag = 0, 0, False
        self.entries, self.counts = [], collections.Counter()
        self.recent = collections.deque(maxlen=2)
        self.file, self.stream, self.queue = folder / "number", io.StringIO(), queue.Queue()
        self.event, self.local = threading.Event(), threading.local()
        self.table, self.words = [0] * 5000, dict.fromkeys(range(5000), 0)
        self.small, self.large, self.bytes = np.zeros(2, "f"), np.zeros(2**19, "f"), bytearray(1)
        self.options, self.cycle = {"scale": 0}, itertools.cycle([1, 2, 3])
        self.reference, self.inner, self.other = weakref.ref(self), Inner(), Inner()

    def advance(self, number):
        self.number = self.local.number = self.options["scale"] = self.bytes[0] = number
        self.table[7] = self.words[7] = self.small[1] = self.large[1] = number
        self.inner.n = self.other.n = Inner.share = number
        self.file.write_text(str(number))
        self.queue.put(number)
        (self.event.set if number % 2 else self.event.clear)()
        os.environ["GRADTEN_TEST_NUMBER"] = str(number)

    @property
    def doubled(self):
        return 2 * self.number

    @property
    def outer(self):
        return self.other

    def get(self, name):
        return getattr(self, name)

    def effects(self):
        return self.count, self.entries, self.counts, list(self.recent), self.stream.getvalue()


def _in_a_thread(w):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: w.number).result()


def _matching(w):
    match w:
        case World(number=number):
            return number


READS = [
    *("w.number", "w.doubled", "getattr(w, 'num' + 'ber')", "vars(w)['number']"),
    *("w.__dict__['number']", "operator.attrgetter('number')(w)", "w.reference().number"),
    *("int('{0.number}'.format(w))", "w.options['scale']", "sum(w.options.values())"),
    *("int(w.file.read_text())", "int(Path(str(w.file)).read_bytes())", "w.queue.get()"),
    *("int(os.environ['GRADTEN_TEST_NUMBER'])", "int(os.getenv('GRADTEN_TEST_NUMBER'))"),
    *("w.event.is_set()", "w.local.number", "w.table[7]", "sum(w.table)", "w.words.get(7)"),
    *("gt.from_numpy(w.small)[1]", "gt.from_numpy(w.large)[1]", "float(w.small.sum())"),
    *("gt.from_numpy(w.small, copy=False)[1]", "w.bytes[0]", "next(w.cycle)", "_in_a_thread(w)"),
    *("eval('w.number', {'w': w})", "copy.copy(w).number", "_matching(w)"),
    *("getattr([w][0], 'num' + 'ber')", "getattr(w.inner, 'n' * 1)", "getattr(w.outer, 'n'[:])"),
    *("sum(getattr(it, 'n'[:]) for it in (w.inner, w.other))", "getattr(Inner(), 'share'[:])"),
    *("getattr(w.inner if w.flag else w.other, 'n'[:])", "getattr(w.get('other'), 'n'[:])"),
    "functools.reduce(getattr, ['number'], w)",
]
WRITES = [
    *("setattr(w, 'count', w.count + 1)", "w.entries.append(1)", "w.counts.update('ab')"),
    *("list(map(w.entries.append, [1, 2]))", "w.recent.append(w.number)", "print(x.shape)"),
    *("w.stream.write('a')", "sys.stdout.write('a')", "LOGGER.warning('a')"),
    *("w.entries.append(x.sum().item())", "operator.iadd(w.entries, [1])"),
]


def _observed(line, wrap, folder, capsys, caplog):
    w = World(folder)
    f, results = wrap(eval(f"lambda x: {line}", globals() | {"w": w})), []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for number in 1, 1, 1, 2, 2, 2, 1:
            w.advance(number)
            results.append(f(gt.ones()).item())
    logged = list(caplog.messages)
    caplog.clear()
    return (results, w.effects(), capsys.readouterr().out, logged), f, caught


@pytest.mark.parametrize(
    "line", [*(f"x * {read}" for read in READS), *(f"({write}, x)[1]" for write in WRITES)]
)
def test_results_and_effects_are_the_plain_ones(line, tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.setenv("GRADTEN_TEST_NUMBER", "0")
    expected, _, _ = _observed(line, lambda f: f, tmp_path, capsys, caplog)
    actual, f, caught = _observed(line, Counted, tmp_path, capsys, caplog)
    assert actual == expected
    assert len(caught) == 1 or (f.replays and not caught)


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda: time.perf_counter(), "time.perf_counter"),
        (lambda: datetime.datetime.now().microsecond, "datetime.datetime"),
        (lambda: len(os.listdir()), "os.listdir"),
        (lambda: gt.get_num_threads(), "gradten.get_num_threads"),
        (lambda: len(globals()), "'globals'"),
        (lambda: warnings.warn("own", stacklevel=1) or 1, "warnings.warn"),
    ],
)
def test_the_warning_names_the_cause_and_the_callers_line(read, cause):
    f = Counted(lambda x: x * read())
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(12):
            f(gt.ones())
    (warning,) = [each for each in caught if "gt.compile" in str(each.message)]
    assert cause in str(warning.message)
    assert (Path(warning.filename).name, f.replays) == ("counting.py", 0)


class Kind(Enum):
    SOFT = 0.5


@dataclasses.dataclass(frozen=True)
class Options:
    width: int = 4
    kind: Kind = Kind.SOFT
    verbose: bool = False


@functools.lru_cache(8)
def _ramp(width):
    return gt.arange(width).float()


@functools.cache
def _root(width):
    return width**0.5


@contextlib.contextmanager
def _evaluating(module):
    module.eval()
    try:
        yield
    finally:
        module.train()


def _asserting(x, options):
    if options.verbose:
        print(time.time())
    assert x.ndim == 1, f"got {x.shape}"
    import math as imported

    from gradten import nn as layers

    return layers.Tanh()(x) * imported.e


def _within(block, function, x):
    with block:
        return function(x)


@pytest.mark.parametrize(
    "line",
    [
        *(
            "x / math.sqrt(options.width)",
            "x * options.kind.value",
            "x * np.sqrt(np.prod(x.shape))",
        ),
        *("x * np.pi", "x + _ramp(4) / _root(4)", "_asserting(x, options)", "x * len(vocabulary)"),
        *("x * vocabulary[7]", "x * getattr(options, 'depth', 2)", "getattr(gt, 'ta' + 'nh')(x)"),
        *("x * dataclasses.replace(options, width=2).width", "x * Options(3).width"),
        *("functools.partial(gt.add, x)(x)", "functools.reduce(operator.mul, [x, x, x])"),
        *("sum(a * b for a, b in itertools.product([x], [1, 2]))", "gt.einsum('i,j->i', x, x)"),
        *("_within(contextlib.nullcontext(), gt.exp, x)", "_within(_evaluating(drop), drop, x)"),
        *("LOGGER.debug('%s', x.shape) or x", "x * isinstance([], collections.abc.Sequence)"),
        *("x * mixed['scale']", "types.SimpleNamespace(y=x * 2).y", "x * (os.name == 'posix')"),
        *("gt.no_grad()(lambda y: y + 1)(x)", "collections.OrderedDict(a=x)['a'] * 2"),
    ],
)
def test_ordinary_python_is_replayed(line):
    scope = {"options": Options(), "vocabulary": list(range(9000)), "drop": nn.Dropout()}
    scope["mixed"] = {"scale": 2, "log": sys.stdout}
    plain = eval(f"lambda x: {line}", globals() | scope)
    f = Counted(plain)
    for _ in range(4):
        x = gt.randn(4)
        assert f(x).tolist() == plain(x).tolist()
    assert f.replays >= 2


def test_a_debuggers_hook_gets_its_events_and_stays():
    def body(x):
        y = x * FACTORS[0]
        return y + 1

    def hook(frame, event, argument):
        if frame.f_code is body.__code__:
            events.append((event, frame.f_lineno - body.__code__.co_firstlineno))
            return hook

    FACTORS, events, f, before = [2], [], Counted(body), sys.gettrace()
    sys.settrace(hook)
    try:
        results = [f(gt.ones()).item() for FACTORS[0] in (2, 2, 3)]
        after = sys.gettrace()
    finally:
        sys.settrace(before)
    assert (after, results, f.replays) == (hook, [3, 3, 4], 1)
    assert events == [("call", 0), ("line", 1), ("line", 2), ("return", 2)] * 2


def test_a_call_is_not_replayed_if_a_debugger_took_the_hook_away():
    def body(x):
        y = x + 1
        return y * factors[0]

    def hook(frame, event, argument):
        if frame.f_code is body.__code__ and event == "line":
            sys.settrace(None)  # As pdb does on `continue`.
        return hook

    factors, f, before = [2], Counted(body), sys.gettrace()
    sys.settrace(hook)
    try:
        with pytest.warns(UserWarning, match="debugger"):
            f(gt.ones())
        assert sys.gettrace() is None
    finally:
        sys.settrace(before)
    assert [f(gt.ones()).item() for factors[0] in (3, 3)] == [6, 6]
    assert f.replays == 1


@pytest.mark.parametrize("packed", [lambda x: x, lambda x: {"x": x}, lambda x: (x,)])
def test_an_argument_is_stored_even_after_calls_with_one_batch(packed):
    seen = types.SimpleNamespace(last=None)

    @gt.compile
    def note(batch):
        seen.last = batch
        return gt.ones(1)

    first, second = packed(gt.zeros(1)), packed(gt.ones(1))
    with warnings.catch_warnings(action="ignore"):
        for batch in (first, first, first, second):
            note(batch)
    assert seen.last is second


def test_a_namespace_that_is_compared_or_printed_is_watched_whole():
    config = types.SimpleNamespace(scale=1)
    describe = gt.compile(lambda: f"{config}")
    describe()
    config.scale = 5
    assert describe() == "namespace(scale=5)"


def test_an_argument_that_the_state_holds_too_counts_by_its_identity():
    train, valid, other = {"p": 1}, {"p": 1}, {"p": 1}
    scaled = gt.compile(lambda split, x: x * (2 if split is train else 3))
    splits = [train, train, valid, other, train]
    assert [scaled(split, gt.ones(())).item() for split in splits] == [2, 2, 3, 3, 2]


def test_a_bound_method_of_a_schedule_gives_the_present_rate():
    optimizer = gt.optim.SGD([gt.parameter(gt.ones(()))], lr=1.0)
    schedule = gt.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    rates = schedule.get_last_lr
    scaled = gt.compile(lambda x: x * rates()[0])
    for expected in (1, 0.5, 0.25):
        assert scaled(gt.ones(())).item() == expected
        schedule.step()


def test_a_rate_that_is_set_and_set_back_through_an_alias_is_followed():
    p = gt.parameter(gt.zeros(()))
    optimizer = gt.optim.SGD([p], lr=1.0)
    group = optimizer.param_groups[0]

    @gt.compile
    def step():
        optimizer.zero_grad()
        (-p).backward()
        group["lr"] = 10.0
        optimizer.step()
        group["lr"] = 1.0

    with warnings.catch_warnings(action="ignore"):
        for _ in range(4):
            step()
    assert p.item() == 40
