"""Tells a `State` of each line that a call runs, through Python's hook for debuggers."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from contextlib import nullcontext
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, TypeVar

from gradten._core.interception import each_time, execute
from gradten._watching import allowed
from gradten._watching.mentions import handlers, lines_of
from gradten._watching.state import State

_T = TypeVar("_T")

_PRIVATE_WORK = (
    *("gradten._backend", "gradten._rules", "gradten._spec", "gradten._annotations.hints"),
    *(
        "gradten._annotations.checked.signature",
        "gradten._compile.tracer",
        "gradten._watching.state",
    ),
    *("importlib.", "_frozen_importlib", "weakref", "_weakrefset"),
)
"""Modules whose calls, with all that those call, are no part of the user's function."""

_PRIVATE_CODE = (execute.__code__, each_time.__code__)
_NO_SEARCH = (
    "__call__",
    "__setattr__",
    "__new__",
    "__init__",
    "_replacement_for",
    "require_module",
)
"""The code of `nn.Module` that does not search a module's attributes."""

_PASSED_OVER: dict[int, CodeType] = {}
"""The library's code that needs no attention. Most calls are of this, so they must be quick."""


class Observer:
    """Watches one call in this thread. A debugger or a coverage tool keeps getting its events."""

    def __init__(self, state: State) -> None:
        self.is_complete = False
        """Whether it saw the whole call. A debugger can take the hook away."""

        self.leaves_blocks = False
        """Whether the call left a `with` block whose context manager is the user's."""

        self._state = state
        self._frames: list[FrameType] = []
        self._private: FrameType | None = None
        self._previous: Any = None
        self._thread, self._is_collecting = 0, False
        self._hook: Any = self._called

    def run(self, function: Callable[..., _T], /, *arguments: object, **keywords: object) -> _T:
        self._previous, self._thread = sys.gettrace(), get_ident()
        # Libraries such as JAX have callbacks of their own, which must come between these two.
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
            # The hooks form cycles, which must not keep the call's objects until a collection.
            self._frames, self._state = [], State(())
            self._hook = None

    def unwatched(self, function: Callable[..., _T], /, *arguments: object) -> _T:
        """Run the library's own work at full speed. Any hook slows Python code down."""
        if self._previous is not None or sys.gettrace() is not self._hook:
            return function(*arguments)
        sys.settrace(None)
        try:
            return function(*arguments)
        finally:
            if sys.gettrace() is None:
                sys.settrace(self._hook)

    def _collection_starts(self, phase: str, _: object) -> None:
        """A collection may run finalisers and callbacks that have nothing to do with the call."""
        if phase == "start" and get_ident() == self._thread:
            self._is_collecting = True

    def _collection_stops(self, phase: str, _: object) -> None:
        if phase == "stop" and get_ident() == self._thread:
            self._is_collecting = False

    def open_blocks(self) -> set[bool]:
        """For each `try` (true) or `with` (false) statement of the user's that is open now."""
        return {
            is_try
            for frame in self._frames
            for offsets, is_try in handlers(frame.f_code)
            if frame.f_lasti in offsets
        }

    def _called(self, frame: FrameType, event: str, argument: object) -> Any:
        theirs = None
        if self._previous is None:
            if self._private is not None or id(frame.f_code) in _PASSED_OVER:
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
            self._tell(self._state.running, frame)
            frame.f_trace_lines = True
            return self._following(theirs)
        if code is _probe.__code__:
            # While a debugger waits for a command, Python sends no events.
            self.is_complete = True
        elif module.startswith(_PRIVATE_WORK) or code in _PRIVATE_CODE or _makes_plan(frame):
            self._private, frame.f_trace_lines = frame, theirs is not None
            return self._following(theirs)
        elif allowed.is_library(module):
            if module == "gradten.nn._module" and code.co_name not in _NO_SEARCH:
                self._tell(self._state.walking)
            elif module.startswith("gradten.optim") and code.co_name == "__repr__":
                self._state.refuse("it reads the options of an optimiser as text")
            else:
                _PASSED_OVER[id(code)] = code
        elif not self._is_trusted(frame, module):
            self._state.refuse(f"it runs {code.co_qualname} in a way that cannot be followed")
        return theirs

    def _is_trusted(self, frame: FrameType, module: str) -> bool:
        if allowed.is_pure_module(module) or frame.f_code.co_filename.startswith("<@beartype"):
            return True
        by_user = bool(self._frames) and frame.f_back is self._frames[-1]
        return module.partition(".")[0] == "numpy" if by_user else allowed.is_dependency(module)

    def _following(self, theirs: Any) -> Any:
        """The hook for the events within one frame."""

        def follow(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal theirs
            if theirs is not None:
                theirs = theirs(frame, event, argument) or theirs
            if frame is self._private:
                self._private = None if event == "return" else frame
            elif self._frames and frame is self._frames[-1]:
                if event == "line":
                    self._tell(self._state.running, frame)
                elif event == "exception" and frame.f_lasti in lines_of(frame.f_code).unwatched:
                    self._state.refuse("it goes on after an error that it has raised itself")
                elif event == "return":
                    self._frames.pop()
            return follow

        return follow

    def _tell(self, method: Callable[..., object], *arguments: object) -> None:
        with self._state.reading():
            method(*arguments)


_NO_EXIT = nullcontext.__exit__.__code__


def _probe() -> None:
    """Called only to see whether the hook hears of it."""


def _makes_plan(frame: FrameType) -> bool:
    return frame.f_code.co_qualname == "Op._make_plan"
