"""Where an imported thing came from, and whether the file there still holds what was imported."""

from __future__ import annotations

import os
import site
import sys
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TypeAlias

_EXPORTERS = (
    "gradten",
    "gradten.nn",
    "jaxtyping",
    "typing",
    "typing_extensions",
    "collections.abc",
)
INSTALLED = (
    *(os.path.join(folder, "") for folder in (sys.prefix, sys.base_prefix)),
    site.getusersitepackages(),
    str(Path(__file__).parents[2]),
)


Stamp: TypeAlias = tuple[int, int] | None


def stamp_of(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class Origins:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._own: dict[str, tuple[str, object, Stamp]] = {}
        """The user's modules: the file, the spec that a reload replaces, and the file's time."""

    def refresh(self) -> None:
        """Note the modules that have been imported or reloaded."""
        for name in (sys.modules.keys() - self._seen) | self._own.keys():
            self._seen.add(name)
            module = sys.modules.get(name)
            members = vars(module) if type(module) is ModuleType and name != "__main__" else {}
            path, spec = members.get("__file__"), members.get("__spec__")
            if not isinstance(path, str) or path.startswith(INSTALLED):
                if self._own.pop(name, None):
                    self._seen.discard(name)
            elif name not in self._own or self._own[name][1] is not spec:
                self._own[name] = path, spec, stamp_of(path)

    def outdated(self) -> list[str]:
        return sorted(name for name, (path, _, time) in self._own.items() if stamp_of(path) != time)

    def is_own(self, module: ModuleType) -> bool:
        return module.__name__ in self._own

    def find(self, value: object, alias: str = "") -> tuple[str, str] | None:
        """A module that has `value`, and its name there."""
        if issubclass(type(value), type | FunctionType | BuiltinFunctionType):
            module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
            members = getattr(sys.modules.get(module or ""), "__dict__", {})
            is_hint = type(value).__module__.startswith(("gradten._annotations.hints", "jaxtyping"))
            # The plugin knows `Float` and its kin by their public names.
            is_public = not is_hint and not (alias and str(module).startswith("gradten._"))
            if module and module != "__main__" and members.get(name) is value and is_public:
                return module, name
        for module in (*_EXPORTERS, *self._own):
            members = getattr(sys.modules.get(module), "__dict__", {})
            names = [name for name, own in members.items() if own is value and name[0] != "_"]
            if names:
                return module, alias if alias in names else names[0]
        return None
