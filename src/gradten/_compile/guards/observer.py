"""Reporting each line that a call runs to a `ReachedState`, through `sys.settrace`."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from contextlib import nullcontext
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, TypeVar

from gradten import _backend, _rules, _spec
from gradten._annotations import hints
from gradten._annotations.checked import signature
from gradten._compile.guards import allowed, facts, namespaces
from gradten._compile.guards.mentions import handlers, lines_of
from gradten._compile.guards.state import ReachedState
from gradten._core.interception import execute, repeat_on_replay
from gradten._core.plans import Op

_T = TypeVar("_T")

_PRIVATE_MODULES = (
    *(module.__name__ for module in (_backend, _rules, _spec, hints, signature, facts, namespaces)),
    *(ReachedState.__module__, "gradten._compile.tracer"),
    *("importlib.", "_frozen_importlib", "weakref", "_weakrefset"),
)
"""Calls of these modules, and all that they call in turn, are no part of the user's function."""

_PRIVATE_CODE = (execute.__code__, repeat_on_replay.__code__, Op._make_plan.__code__)
_MODULE_CODE = ("gradten.nn._module", "gradten.nn._searching", "gradten.nn._subclassing")
NON_SEARCHING_CODE = (
    *("__call__", "__setattr__", "__new__", "__init__"),
    *("_replacement_for", "_note_empty_buffer", "require_module"),
)
"""The code beside `nn.Module` that, unlike `parameters`, does not search a module's attributes."""

_IGNORED_CODE: dict[int, CodeType] = {}
"""A cache of the library's code that needs no attention, which is what most calls are of."""


class Observer:
    """Watches one call in this thread. A debugger or a coverage tool keeps getting its events."""

    def __init__(self, state: ReachedState) -> None:
        self.is_complete = False
        """Whether the observer saw the whole call. A debugger can take the hook away."""

        self.leaves_blocks = False
        """Whether the call left a `with` block whose context manager is the user's."""

        self._state = state
        self._frames: list[FrameType] = []
        self._private: FrameType | None = None
        self._previous: Any = None
        self._thread, self._is_collecting = 0, False
        self._hook: Any = self._on_call

    def run(self, function: Callable[..., _T], /, *arguments: object, **keywords: object) -> _T:
        """Call `function` with the hook installed."""
        self._previous, self._thread = sys.gettrace(), get_ident()
        # Other libraries, such as JAX, have collection callbacks too. Those must run between these
        # two, so that they are ignored.
        gc.callbacks.insert(0, self._collection_starts)
        gc.callbacks.append(self._collection_stops)
        sys.settrace(self._hook)
        try:
            _probe()
            return function(*arguments, **keywords)
        finally:
            if sys.gettrace() is self._hook:
                sys.settrace(self._previous)
            else:
                self.is_complete = False
            gc.callbacks.remove(self._collection_starts)
            gc.callbacks.remove(self._collection_stops)
            self.is_complete &= not self._frames
            # The hook refers to this observer. That cycle must not keep the call's objects alive.
            self._frames, self._state = [], ReachedState(())
            self._hook = None

    def run_unwatched(self, function: Callable[..., _T], /, *arguments: object) -> _T:
        """Call the library's own `function` without the hook, which slows all Python code down."""
        if self._previous is not None or sys.gettrace() is not self._hook:
            return function(*arguments)
        sys.settrace(None)
        try:
            return function(*arguments)
        finally:
            if sys.gettrace() is None:
                sys.settrace(self._hook)

    def _collection_starts(self, phase: str, _: object) -> None:
        """Ignore what runs in a garbage collection, such as finalisers."""
        if phase == "start" and get_ident() == self._thread:
            self._is_collecting = True

    def _collection_stops(self, phase: str, _: object) -> None:
        if phase == "stop" and get_ident() == self._thread:
            self._is_collecting = False

    def open_statements(self) -> set[bool]:
        """The user's open statements: `True` stands for any `try`, and `False` for any `with`."""
        return {
            is_try
            for frame in self._frames
            for offsets, is_try in handlers(frame.f_code)
            if frame.f_lasti in offsets
        }

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        """The hook for each new frame. `theirs` is the hook that an earlier tracer wants for it."""
        theirs = None
        if self._previous is None:
            if self._private is not None or id(frame.f_code) in _IGNORED_CODE:
                return None
        else:
            theirs = self._previous(frame, event, argument)
            # The tracer of coverage.py installs itself again whenever it is called.
            if sys.gettrace() is self._previous:
                sys.settrace(self._hook)
        if self._private is not None or self._is_collecting:
            return theirs
        code, module = frame.f_code, frame.f_globals.get("__name__")
        module = module if isinstance(module, str) else ""
        if self._state.knows(code):
            self._frames.append(frame)
            self.leaves_blocks |= code.co_name == "__exit__" and code is not _NO_EXIT
            self._notify(self._state.before_line, frame)
            frame.f_trace_lines = True
            return self._frame_hook(theirs)
        if code is _probe.__code__:
            # While a debugger waits for a command, Python sends no events.
            self.is_complete = True
        elif module.startswith(_PRIVATE_MODULES) or code in _PRIVATE_CODE:
            self._private, frame.f_trace_lines = frame, theirs is not None
            return self._frame_hook(theirs)
        elif allowed.is_library(module):
            if module in _MODULE_CODE and code.co_name not in NON_SEARCHING_CODE:
                self._notify(self._state.before_search)
            elif module.startswith("gradten.optim") and code.co_name == "__repr__":
                self._state.log.refuse("it reads the options of an optimiser as text")
            else:
                _IGNORED_CODE[id(code)] = code
        elif not self._is_trusted(frame, module):
            self._state.log.refuse(f"it runs {code.co_qualname} in a way that cannot be followed")
        return theirs

    def _is_trusted(self, frame: FrameType, module: str) -> bool:
        """Whether code that was not reached may run unwatched, as a library's helpers may."""
        if allowed.is_pure_module(module) or frame.f_code.co_filename.startswith("<@beartype"):
            return True
        by_user = bool(self._frames) and frame.f_back is self._frames[-1]
        return module.partition(".")[0] == "numpy" if by_user else allowed.is_dependency(module)

    def _frame_hook(self, theirs: Any) -> Any:
        """The hook for the events within one frame."""

        def follow(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal theirs
            if theirs is not None:
                theirs = theirs(frame, event, argument) or theirs
            if frame is self._private:
                self._private = None if event == "return" else frame
            elif self._frames and frame is self._frames[-1]:
                if event == "line":
                    self._notify(self._state.before_line, frame)
                elif event == "exception" and frame.f_lasti in lines_of(frame.f_code).unwatched:
                    self._state.log.refuse("it goes on after an error that it has raised itself")
                elif event == "return":
                    self._frames.pop()
            return follow

        return follow

    def _notify(self, method: Callable[..., object], *arguments: object) -> None:
        with self._state.log.catch_errors():
            method(*arguments)


_NO_EXIT = nullcontext.__exit__.__code__


def _probe() -> None:
    """Does nothing. The observer calls it to find out whether the hook is working."""
