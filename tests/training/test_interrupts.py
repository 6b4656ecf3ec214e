"""Ctrl-C, and other signals, at any moment of a step or a load."""

import gc
import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gradten as gt
from gradten import nn, optim
from gradten._core import interrupts
from gradten._core.interrupts import uninterrupted
from gradten.optim import _scaling_cycles, lr_scheduler


@pytest.fixture(autouse=True)
def handlers():
    """A process that was started in the background ignores Ctrl-C."""
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def test_signals_reach_their_handlers_when_the_outermost_block_ends():
    seen = []
    signal.signal(signal.SIGTERM, own := lambda number, frame: seen.append("terminated"))

    def work():
        with uninterrupted():
            with uninterrupted():
                for number in signal.SIGINT, signal.SIGTERM, signal.SIGINT:
                    signal.raise_signal(number)
            seen.append("done")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert seen == ["done", "terminated"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is own


def test_an_ignored_signal_and_a_handler_installed_in_the_block_stay():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with uninterrupted():
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGINT, print)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
    assert signal.getsignal(signal.SIGINT) is print


def test_a_block_in_another_thread_neither_holds_nor_releases_a_signal():
    def elsewhere():
        with uninterrupted():
            return signal.getsignal(signal.SIGINT)

    seen = []
    signal.signal(signal.SIGINT, own := lambda *_: seen.append("interrupted"))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(elsewhere).result() is own
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            pool.submit(elsewhere).result()
            seen.append("done")
    assert seen == ["done", "interrupted"]


class Run:
    def __init__(self, steps):
        gt.manual_seed(0)
        self.model = nn.Linear(2, 2)
        self.optimizer = optim.Adam([{"params": [p]} for p in self.model.parameters()], 0.1)
        self.schedule = lr_scheduler.ExponentialLR(self.optimizer, 0.5)
        self.plateau = lr_scheduler.ReduceLROnPlateau(self.optimizer, patience=0)
        self.scaler = optim.GradScaler(init_scale=4, growth_interval=2)
        self.loader = gt.data.batches(gt.ones(8, 2), batch_size=2)
        self.checkpoint = gt.Checkpoint(**vars(self))
        for x in itertools.islice(self.loader, steps):
            self.scaler.scale(self.model(x).sum()).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.schedule.step()
            self.plateau.step(1.0)

    def state(self):
        gradients = [p.grad.tolist() for p in self.model.parameters()]
        return gradients, {key: x.tolist() for key, x in self.checkpoint.state_dict().items()}


def interrupted(action, moment):
    """Press Ctrl-C before that line of `action` and all it calls. Returns the number of lines."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == moment:
            signal.raise_signal(signal.SIGINT)
        return trace

    before = sys.gettrace()
    gc.disable()  # A collection runs finalizers, whose lines would be counted.
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
        gc.enable()
    return next(lines)


@pytest.mark.parametrize(
    ("before", "action"),
    [
        ("", "optimizer.step(max_norm=1.0)"),
        ("", "schedule.step()"),
        ("", "plateau.step(2.0)"),
        ("", "optim.clip_grad_norm_(model.parameters(), 1.0)"),
        ("scaler.scale(gt.ones())", "scaler.step(optimizer)"),
        ("scaler.scale(gt.ones())", "scaler.unscale_(optimizer)"),
        ("scaler.scale(gt.ones()), scaler.step(optimizer)", "scaler.update()"),
        *[
            (f"state = other.{part}.state_dict()", f"{part}.load_state_dict(state)")
            for part in ("optimizer", "schedule", "scaler", "loader", "checkpoint")
        ],
    ],
)
def test_ctrl_c_leaves_it_done_or_undone(before, action):
    other, code = Run(2), compile(action, "<action>", "exec")

    def ready():
        # Each scaler that has not been collected yet would add lines to a step.
        _scaling_cycles.scalers.clear()
        run = Run(1)
        names = {**vars(run), "gt": gt, "optim": optim, "other": other}
        exec(before, names)
        return run, lambda: exec(code, names)

    run, act = ready()
    undone = run.state()
    act()
    done = run.state()
    assert done != undone
    # The changes come last, so the moments crowd there.
    lines = interrupted(ready()[1], None)
    for moment in {lines - round(lines ** (n / 24)) for n in range(6, 25)} | {lines // 2}:
        run, act = ready()
        with pytest.raises(KeyboardInterrupt):
            interrupted(act, moment)
        assert run.state() in (undone, done)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_stuck_block_can_be_left(monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE", -1)
    with uninterrupted():
        signal.raise_signal(signal.SIGINT)
        with pytest.warns(UserWarning, match="may be half done"), pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
