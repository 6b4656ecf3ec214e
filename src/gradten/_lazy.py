"""Packages whose submodules are imported when they are first used."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def submodule_getter(package: str) -> Callable[[str], ModuleType]:
    """The `__getattr__` of a package, by which `package.name` imports that public submodule."""

    def get(name: str) -> ModuleType:
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get
