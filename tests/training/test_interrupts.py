"""Ctrl-C, and other signals, at any moment of a step or a load."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gradten._ops import interrupts
from gradten._ops.interrupts import uninterrupted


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


def test_a_stuck_block_can_be_left(monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE", -1)
    with uninterrupted():
        signal.raise_signal(signal.SIGINT)
        with pytest.warns(UserWarning, match="may be half done"), pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
