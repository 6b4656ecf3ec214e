"""Reading and assigning attributes."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque

from gradten._checker import (
    calls,
    containers,
    escaping,
    expressions,
    functions,
    opaques,
    paths,
    trying,
)
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import OneOf, Opaque, Value, silenced
from gradten._spec.sizes import Poly, type_of

_PYTHON_TYPES = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (list, dict, set, tuple, str, deque, defaultdict, OrderedDict)
}


def find(run: Run, value: object, name: str) -> object:
    """The attribute, or `MISSING` if the value is sure to lack it."""
    if isinstance(value, Opaque):
        return opaques.attribute(run, value, name)
    if isinstance(value, Value):
        found = value.attribute(run, name)
        return _method(run, value, value.type_names, name) if found is NotImplemented else found
    if isinstance(value, int | float | Poly):
        return opaques.attribute(run, Opaque(float if isinstance(value, float) else int), name)
    if not hasattr(value, name):
        return MISSING
    kind = tuple if isinstance(value, tuple) else type_of(value)
    return _method(run, value, (f"builtins.{kind.__name__}",), name)


def probe(run: Run, value: object, name: str) -> object:
    """As `find`, for `hasattr` and its kin, which also stop an `AttributeError` of the project."""
    return trying.unless_raised(run, "AttributeError", lambda: find(run, value, name))


def _method(run: Run, value: object, type_names: tuple[str, ...], name: str) -> object:
    for type_name in type_names:
        model = table.lookup(run, f"{type_name}.{name}")
        if model is not MISSING:
            return functions.Method(model, value)
    kind = _PYTHON_TYPES.get(type_names[0]) if type_names else None
    if kind and not hasattr(kind, name):
        return MISSING
    if kind and callable(getattr(kind, name)):
        return functions.Method(Opaque(), value)
    escaping.escape(run, value)
    return Opaque()


def load(run: Run, value: object, name: str) -> object:
    """`value.name`."""
    if type(value := paths.present(run, value)) is OneOf:
        return paths.for_each_option(run, value, lambda option: load(run, option, name))
    found = find(run, value, name)
    if found is not MISSING:
        return containers.sure(paths.narrowed(run, found)) if type(found) is OneOf else found
    message = f'"{expressions.describe(run, value)}" has no attribute "{name}"'
    if isinstance(value, Value) and (remedy := value.remedy_for(run, name)):
        message += f"; {remedy}"
    is_nowhere = isinstance(value, Value) and value.is_complete(run, name)
    # A list that is used as a tensor was meant to be converted to one.
    is_unconverted = isinstance(value, containers.List) and table.hooks.is_method(name)
    if is_nowhere or is_unconverted:
        run.refuse("attr-defined", message, raises=("AttributeError",))
    else:
        calls.refuse_use(run, value, "attr-defined", message, "AttributeError")
    return silenced()


def store(run: Run, target: object, name: str, value: object) -> None:
    """`target.name = value`, or `del target.name` if the value is `MISSING`."""
    if type(target := paths.present(run, target)) is OneOf:
        paths.for_each_option(run, target, lambda option: store(run, option, name, value))
    elif isinstance(target, Opaque):
        opaques.store(run, target, value)
    elif isinstance(target, Value) and target.store_attribute(run, name, value) is NotImplemented:
        escaping.escape(run, (target, value))
