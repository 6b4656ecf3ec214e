"""Keeping wrapped functions current under IPython's `%autoreload`.

That extension puts new code into old function objects. It cannot reach a function inside a wrapper,
and its shortcut for small edits would overwrite the wrapper with the bare method.
"""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from typing import Any
from weakref import WeakSet

_AUTORELOAD = "IPython.extensions.autoreload"

# The wrappers by module, then by their class and function name. It is empty outside IPython.
_wrappers: dict[str, defaultdict[tuple[type, str], WeakSet[Wrapped]]] = {}


class Wrapped:
    """What a wrapper holds: its function, and the local names that the annotations may mention."""

    def __init__(self, function: Any, namespace: dict[str, object]) -> None:
        self.function, self.namespace = function, namespace
        self.forget()
        ipython = sys.modules.get("IPython")
        if shell := getattr(ipython, "get_ipython", lambda: None)():
            self._register(shell)

    def forget(self) -> None:
        """Drop whatever was read from the function."""

    def _register(self, shell: Any) -> None:
        module, name = self.function.__module__, self.function.__qualname__
        # Each load of a module has a new `__spec__`. A notebook cell has none.
        self._load = getattr(sys.modules.get(module), "__spec__", None)
        if self._load is None or "<" in name:
            return
        shell.events.register("pre_execute", _ask_for_full_reloads)
        earlier = _wrappers.setdefault(module, defaultdict(WeakSet))[type(self), name]
        if earlier and _is_autoreloading():
            for old in earlier:
                if old._load is not self._load:
                    old._follow(self)
        earlier.add(self)

    def _follow(self, new: Wrapped) -> None:
        """Take on the function of `new`, which a reload has made for the same definition."""
        ours, other = inspect.unwrap(self.function), inspect.unwrap(new.function)
        if ours.__code__.co_freevars == other.__code__.co_freevars == ("__class__",):
            # `super()` in the new function would refuse an instance of the old class.
            for part in ("__code__", "__defaults__", "__kwdefaults__", "__annotations__"):
                setattr(ours, part, getattr(other, part))
        else:
            self.function = new.function
        self.namespace = new.namespace
        self.forget()


def _is_autoreloading() -> bool:
    """Whether `%autoreload` is at work. A plain `importlib.reload` leaves old functions alone."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != _AUTORELOAD:
        frame = frame.f_back
    return frame is not None


def _ask_for_full_reloads() -> None:
    """Blank the old sources that `%autoreload` holds, without which it takes no shortcut."""
    shell = sys.modules["IPython"].get_ipython()
    part = shell and shell.magics_manager.registry.get("AutoreloadMagics")
    for name in ("_reloader", "deduper_reloader", "source_by_modname"):
        part = getattr(part, name, None)
    if part is not None:
        part.update(dict.fromkeys(_wrappers, ""))
