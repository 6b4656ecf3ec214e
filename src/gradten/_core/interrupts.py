"""Holding back Ctrl-C during a change of several steps, so that it is never left half done."""

import signal
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from types import FrameType

# The wrappers in `signal` convert handlers to enums, which costs as much as a small kernel.
_raw = import_module("_signal")
_handler_of, _set_handler = _raw.getsignal, _raw.signal

# Ctrl-C, and the signals by which a job scheduler asks a program to save its state and stop.
_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_SIGNALS = tuple(int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name))

PATIENCE = 30.0
"""After this many seconds of holding a signal back, a block counts as stuck."""

_Handler = Callable[[int, FrameType | None], object]


class _Holder:
    """Stands in for the program's signal handlers while the main thread is in a block."""

    def __init__(self) -> None:
        self.block: uninterrupted | None = None
        self.handlers: dict[int, _Handler] = {}
        self.held: dict[int, FrameType | None] = {}
        self.since = 0.0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.block is None:
            self.handlers[number](number, frame)
        elif self.held and time.monotonic() - self.since > PATIENCE:
            warnings.warn("a stuck step or load is interrupted, and may be half done", stacklevel=2)
            self.held.pop(number, None)
            self.handlers[number](number, frame)
        else:
            if not self.held:
                self.since = time.monotonic()
            self.held[number] = frame

    def deliver(self) -> None:
        """Call the handler of each held signal, even if an earlier handler raises."""
        if self.held:
            number = next(iter(self.held))
            frame = self.held.pop(number)
            try:
                self.handlers[number](number, frame)
            finally:
                self.deliver()


_holder = _Holder()


class uninterrupted:
    """A `with` block in which no Python handler of SIGINT, SIGTERM, SIGUSR1 or SIGUSR2 runs.

    A signal that arrives in the block reaches its handler when the outermost block ends, so that
    is where `KeyboardInterrupt` is raised. Python runs handlers only in the main thread, and in
    other threads the block does nothing. A signal that is sent again after `PATIENCE` gets through.
    """

    __slots__ = ("_replaced",)

    def __enter__(self) -> None:
        self._replaced: list[int] = []
        if _holder.block is not None:
            return
        try:
            for number in _SIGNALS:
                if callable(handler := _handler_of(number)):
                    if handler is not _holder:
                        _holder.handlers[number] = handler
                    self._replaced.append(number)
                    _set_handler(number, _holder)
            if self._replaced:
                _holder.block = self
        except ValueError:
            pass  # Only the main thread may set a handler.
        except BaseException:  # Until `block` is set, the holder passes signals on.
            self._release()
            raise

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if _holder.block is self:
            try:
                self._release()
            except BaseException:  # A handler that is back in place may raise at once.
                self._release()
                raise

    def _release(self) -> None:
        for number in self._replaced:
            # Code in the block may have installed a handler of its own.
            if _handler_of(number) is _holder:
                _set_handler(number, _holder.handlers[number])
        _holder.block = None
        if _holder.held:
            _holder.deliver()
