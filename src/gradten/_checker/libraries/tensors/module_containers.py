"""`nn.Sequential`, and the lists and dicts of modules and of parameters."""

from __future__ import annotations

from collections.abc import Callable

from gradten._checker import attributes, calls, containers, expressions, functions, loops, sequences
from gradten._checker.classes import Class, Instance
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import modules, operations
from gradten._checker.libraries.tensors.modules import LABELS, PARTS
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, Opaque, Slice, Value
from gradten.errors import ArgumentError

_SEQUENTIAL = "gradten.nn.Sequential"
_HAS_OTHER_LABELS = "<has other labels>"
"""The field of a `Sequential` whose modules may have names that the checker does not know."""


def _list(run: Run, own: Instance) -> containers.List:
    parts = run.heap.get(own, PARTS)
    return (
        parts
        if isinstance(parts, containers.List)
        else containers.List(run, sequences.unknown_items(run))
    )


def _dict(run: Run, own: Instance) -> containers.Dict:
    parts = run.heap.get(own, PARTS)
    return parts if isinstance(parts, containers.Dict) else containers.Dict(run, {}, Opaque())


def _labels(run: Run, own: Instance) -> dict[str, object]:
    labels = run.heap.get(own, LABELS)
    return labels if isinstance(labels, dict) else {}


def _holds_parameters(own: Instance) -> bool:
    return any(cls.dotted_name.startswith("gradten.nn.Parameter") for cls in own.cls.mro)


def _as_parameter(run: Run, item: object) -> object:
    if isinstance(item, Many):
        return Many(_as_parameter(run, item.item), item.count)
    is_plain = isinstance(item, Tensor) and modules.role_of(run, item) != "parameter"
    return operations.call(run, "gradten.parameter", (item,), {}) if is_plain else item


def _admit(run: Run, own: Instance, items: Items) -> Items:
    """Refuse what is no module, and tell each module its place."""
    if _holds_parameters(own):
        return tuple(_as_parameter(run, item) for item in items)
    start = len(_list(run, own).get(run))
    for place, item in enumerate(items, start):
        if isinstance(
            item, Class | functions.Function | functions.Native | containers.List | tuple
        ):
            kind = "type" if isinstance(item, Class) else expressions.describe(run, item)
            remedy = f"make one, as in {item.name}()" if isinstance(item, Class) else None
            error = ArgumentError(f"expected a module, got {kind.partition('[')[0]}", remedy=remedy)
            refusals.report(run, error.during(f"nn.{own.cls.name}"))
            return sequences.unknown_items(run, Opaque(why=None))
        if isinstance(module := item.item if isinstance(item, Many) else item, Value):
            module.name_after(own, f"[{place}]")
    return items


def _extend(run: Run, own: Instance, modules: object) -> object:
    _list(run, own).update(run, "add", _admit(run, own, expressions.items_of(run, modules)))
    return own


def _new_list(run: Run, own: Instance, modules: object = None) -> None:
    run.heap.set(own, PARTS, containers.List(run, ()))
    if modules is not None:
        _extend(run, own, modules)


def _new_sequential(run: Run, own: Instance, *modules: object) -> None:
    if len(modules) == 1 and isinstance(named := modules[0], containers.Dict):
        modules = named.column(run, 1)
        run.heap.set(own, LABELS, {key: place for place, key in enumerate(named.pairs(run))})
        if named.rest(run) is not MISSING:
            run.heap.set(own, _HAS_OTHER_LABELS, True)
    elif len(modules) == 1 and isinstance(modules[0], Opaque):
        modules = sequences.unknown_items(run, modules[0])
        run.heap.set(own, _HAS_OTHER_LABELS, True)
    _new_list(run, own, modules)


def forward(run: Run, own: Instance, input: object) -> object:
    return in_turn(run, _list(run, own).get(run), input)


def in_turn(run: Run, layers: Items, input: object) -> object:
    state = containers.List(run, (input,))

    def step(module: object) -> None:
        state.set(run, (calls.call(run, module, (sequences.at(run, state.get(run), 0),)),))

    loops.for_each(run, layers, step)
    state.is_dead = True
    return sequences.at(run, state.get(run), 0)


def _get_item(run: Run, own: Instance, key: object) -> object:
    if isinstance(key, str):
        key = int(key) if key.isdecimal() else _labels(run, own).get(key, Opaque(int))
    found = _list(run, own).subscript(run, key)
    if not isinstance(key, Slice):
        return found
    part = Instance(run, next(cls for cls in own.cls.mro if cls.dotted_name))
    run.heap.set(part, PARTS, found)
    run.heap.set(part, _HAS_OTHER_LABELS, True)
    return part


def _add_module(run: Run, own: Instance, name: object, module: object) -> None:
    items = _list(run, own).get(run)
    place = _labels(run, own).get(name) if isinstance(name, str) else None
    if isinstance(name, str) and name.isdecimal() and int(name) < len(items):
        place = int(name)
    if place is not None:
        _list(run, own).store_subscript(run, place, module)
        return
    if isinstance(name, str) and sequences.is_exact(items):
        run.heap.set(own, LABELS, _labels(run, own) | {name: len(items)})
    else:
        run.heap.set(own, _HAS_OTHER_LABELS, True)
    _extend(run, own, (module,))


def _store_in_list(run: Run, own: Instance, name: str, value: object) -> object:
    is_sequence = own.cls.derives_from(_SEQUENTIAL) and run.heap.get(own, PARTS) is not MISSING
    if name.isdecimal() or name in _labels(run, own) or (is_sequence and modules.is_module(value)):
        run.heap.set(own, name, MISSING)
        _add_module(run, own, name, value)
        return NotImplemented
    return modules.store(run, own, name, value)


def _get_attribute(run: Run, own: Instance, name: str) -> object:
    if name.isdecimal() or name in _labels(run, own):
        return _get_item(run, own, name)
    has_labels = (
        own.cls.derives_from(_SEQUENTIAL) and run.heap.get(own, _HAS_OTHER_LABELS) is not MISSING
    )
    return Opaque(label=name) if has_labels or own.is_open(run) else MISSING


def _concatenated(run: Run, own: Instance, other: object) -> object:
    joined = Instance(run, next(cls for cls in own.cls.mro if cls.dotted_name))
    items = (*_list(run, own).get(run), *expressions.items_of(run, other))
    run.heap.set(joined, PARTS, containers.List(run, items))
    return joined


def _by_list(name: str, gives_self: bool = False) -> Callable[..., object]:
    def model(run: Run, own: Instance, *given: object) -> object:
        if _labels(run, own):
            run.heap.set(own, _HAS_OTHER_LABELS, True)
        run.heap.set(own, LABELS, MISSING)
        result = calls.call(run, attributes.load(run, _list(run, own), name), given)
        return own if gives_self else result

    return model


_LIST_MEMBERS: dict[str, object] = {
    "__len__": lambda run, own: _list(run, own).length(run),
    "__iter__": lambda run, own: _list(run, own).get(run),
    "__getitem__": _get_item,
    "__getattr__": _get_attribute,
    "__setitem__": lambda run, own, key, item: _list(run, own).store_subscript(
        run, key, _as_parameter(run, item) if _holds_parameters(own) else item
    ),
    "__iadd__": _extend,
    "__add__": _concatenated,
    "pop": _by_list("pop"),
    "__delitem__": lambda run, own, key: _list(run, own).store_subscript(run, key, MISSING),
    "append": lambda run, own, module: _extend(run, own, (module,)),
    "extend": _extend,
    "insert": _by_list("insert", gives_self=True),
    "add_module": _add_module,
    "<store>": _store_in_list,
    "<made up>": lambda run, own, *_: _new_list(run, own, sequences.unknown_items(run)),
}


def _new_dict(run: Run, own: Instance, modules: object = None) -> None:
    run.heap.set(own, PARTS, containers.Dict(run, {}))
    if modules is not None:
        _update(run, own, modules)


def _update(run: Run, own: Instance, modules: object) -> None:
    _dict(run, own).absorb(run, modules)
    for key, module in _dict(run, own).pairs(run).items():
        if _holds_parameters(own):
            _dict(run, own).put(run, key, module := _as_parameter(run, module))
        if isinstance(module, Value):
            module.name_after(own, f"[{key!r}]")


def _store_in_dict(run: Run, own: Instance, name: str, value: object) -> object:
    if not (modules.is_module(value) or (_holds_parameters(own) and isinstance(value, Tensor))):
        return modules.store(run, own, name, value)
    _update(run, own, ((name, value),))
    return NotImplemented


def _by_dict(name: str) -> Callable[..., object]:
    return lambda run, own, *given: calls.call(
        run, attributes.load(run, _dict(run, own), name), given
    )


_DICT_MEMBERS: dict[str, object] = {
    "__init__": _new_dict,
    "__len__": lambda run, own: _dict(run, own).length(run),
    "__iter__": lambda run, own: _dict(run, own).items(run),
    "__contains__": lambda run, own, key: _dict(run, own).contains(run, key),
    "__getitem__": lambda run, own, key: _dict(run, own).subscript(run, key),
    "__getattr__": lambda run, own, name: (
        containers.sure(found)
        if (found := _dict(run, own).lookup(run, name)) is not MISSING
        else MISSING
    ),
    "__setitem__": lambda run, own, key, module: _update(run, own, ((key, module),)),
    "__delitem__": lambda run, own, key: _dict(run, own).put(run, key, MISSING),
    "update": _update,
    **{name: _by_dict(name) for name in ("keys", "values", "items", "pop", "clear")},
    "<store>": _store_in_dict,
    "<made up>": lambda run, own, *_: run.heap.set(own, PARTS, containers.Dict(run, {}, Opaque())),
}

MEMBERS: dict[str, dict[str, object]] = {
    _SEQUENTIAL: _LIST_MEMBERS | {"__init__": _new_sequential, "forward": forward},
    "gradten.nn.ModuleList": _LIST_MEMBERS | {"__init__": _new_list},
    "gradten.nn.ModuleDict": _DICT_MEMBERS,
    "gradten.nn.ParameterList": _LIST_MEMBERS
    | {"__init__": lambda run, own, values=None: _new_list(run, own, values)},
    "gradten.nn.ParameterDict": _DICT_MEMBERS
    | {
        "__init__": lambda run, own, parameters=None: _new_dict(run, own, parameters),
        "get": _by_dict("get"),
    },
}


def make_class(run: Run, name: str) -> Class:
    return table.library_class(
        name, MEMBERS[name], table.lookup(run, modules.NAME), takes_unknowns=True
    )
