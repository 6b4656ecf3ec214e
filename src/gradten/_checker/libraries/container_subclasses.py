"""Subclasses of `dict` and `list`, such as a config whose keys are also its attributes.

An instance keeps a plain container in a field, and each inherited method works on that container.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradten._checker import attributes, calls, classes, containers, operators
from gradten._checker.classes import CONTENTS, Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Value

_SPECIAL: dict[str, Callable[..., object]] = {
    "__getitem__": operators.subscript,
    "__setitem__": operators.store_subscript,
    "__delitem__": lambda run, own, key: operators.store_subscript(run, own, key, MISSING),
    "__contains__": lambda run, own, item: own.contains(run, item),
    "__len__": lambda run, own: own.length(run),
    "__iter__": lambda run, own: own.items(run),
}


def _contents(kind: type, run: Run, own: object) -> object:
    """The plain container. A constructor may fill it without calling the inherited one."""
    if not isinstance(own, Instance):
        return own
    if run.heap.get(own, CONTENTS) is MISSING:
        run.heap.set(
            own, CONTENTS, containers.Dict(run, {}) if kind is dict else containers.List(run, ())
        )
    return run.heap.get(own, CONTENTS)


def _call(
    kind: type, name: str, run: Run, own: object, /, *given: object, **named: object
) -> object:
    plain = _contents(kind, run, own)
    if name == "__init__":
        name = "update" if kind is dict else "extend"
        given = given or ((),)
    if name in _SPECIAL and isinstance(plain, containers.Dict | containers.List):
        is_missed = isinstance(plain, containers.Dict) and name == "__getitem__"
        if (
            is_missed
            and isinstance(own, Instance)
            and own.method(run, "__missing__") is not MISSING
        ):
            return calls.call_unknown(run, (own,), {}, "__missing__ may give it")
        return _SPECIAL[name](run, plain, *given)
    if name in _SPECIAL or not isinstance(plain, Value):
        return calls.call_unknown(run, (plain, *given), named)
    return calls.call(run, attributes.load(run, plain, name), given, named)


def _store(run: Run, own: Instance, name: str, value: object) -> object:
    """After `self.__dict__ = self`, the keys are the attributes."""
    if name != "__dict__" or value is not own:
        return value
    namespace = classes.Namespace(run, own)
    namespace.absorb(run, _contents(dict, run, own))
    run.heap.set(own, CONTENTS, namespace)
    return NotImplemented


def _make_class(kind: type, run: Run) -> classes.Class:
    names = ["__init__", *_SPECIAL, *(name for name in dir(kind) if not name.startswith("_"))]
    members: dict[str, object] = {name: partial(_call, kind, name) for name in names}
    members["<constructed>"] = partial(_contents, kind)
    members["<made up>"] = lambda run, own, *_: calls.call_unknown(run, (own,), {})
    members["<loosen>"] = lambda run, own: calls.call_unknown(run, (_contents(kind, run, own),), {})
    members["<forget>"] = lambda run, own: (_contents(kind, run, own), *own.forget_attributes(run))
    members["<store>"] = _store
    return table.library_class(f"builtins.{kind.__name__}", members, takes_unknowns=True)


for _kind in (dict, list):
    table.enter_per_run(f"builtins.{_kind.__name__}.<base>", partial(_make_class, _kind))
