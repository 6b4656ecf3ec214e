"""Submodules that are imported, and attributes that are computed, when they are first used."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class lazy_attribute(Generic[_T]):
    """As `functools.cached_property`, but without the lock that makes a first read slow."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> _T:
        if instance is None:
            raise AttributeError(self._name)
        value = self._compute(instance)
        setattr(instance, self._name, value)
        return value


def submodule_getter(package: str) -> Callable[[str], ModuleType]:
    """The `__getattr__` of a package, by which `package.name` imports that public submodule."""

    def get(name: str) -> ModuleType:
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """For an import or a compilation, which would spend a tenth of its time looking for cycles."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
