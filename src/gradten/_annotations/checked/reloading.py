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

# By module, then by the kind of wrapper and the function's name. It is empty outside IPython.
_watched: dict[str, defaultdict[tuple[type, str], WeakSet[Wrapped]]] = {}


class Wrapped:
    """What a wrapper holds: its function, and the local names that the annotations may mention."""

    def __init__(self, function: Any, namespace: dict[str, object]) -> None:
        self.function, self.namespace = function, namespace
        self.forget()
        ipython = sys.modules.get("IPython")
        if shell := getattr(ipython, "get_ipython", lambda: None)():
            self._watch(shell)

    def forget(self) -> None:
        """Drop whatever was read from the function."""

    def _watch(self, shell: Any) -> None:
        module, name = self.function.__module__, self.function.__qualname__
        # Each load of a module has a new spec. A cell has none.
        self._load = getattr(sys.modules.get(module), "__spec__", None)
        if self._load is None or "<" in name:
            return
        shell.events.register("pre_execute", _ask_for_full_reloads)
        earlier = _watched.setdefault(module, defaultdict(WeakSet))[type(self), name]
        if earlier and _is_autoreloading():
            for old in earlier:
                if old._load is not self._load:
                    old._follow(self)
        earlier.add(self)

    def _follow(self, new: Wrapped) -> None:
        own, other = inspect.unwrap(self.function), inspect.unwrap(new.function)
        if own.__code__.co_freevars == other.__code__.co_freevars == ("__class__",):
            # `super()` in the new function would refuse an instance of the old class.
            for part in ("__code__", "__defaults__", "__kwdefaults__", "__annotations__"):
                setattr(own, part, getattr(other, part))
        else:
            self.function = new.function
        self.namespace = new.namespace
        self.forget()


def _is_autoreloading() -> bool:
    """`importlib.reload` alone leaves old functions as they are, so old wrappers stay too."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != _AUTORELOAD:
        frame = frame.f_back
    return frame is not None


def _ask_for_full_reloads() -> None:
    """`%autoreload` takes its shortcut only for a module whose old source it has."""
    shell = sys.modules["IPython"].get_ipython()
    part = shell and shell.magics_manager.registry.get("AutoreloadMagics")
    for name in ("_reloader", "deduper_reloader", "source_by_modname"):
        part = getattr(part, name, None)
    if part is not None:
        part.update(dict.fromkeys(_watched, ""))
