"""The parts of gradten that have no rule. A call is bound, and its result is as declared."""

from __future__ import annotations

from functools import cache, partial

from gradten._checker import containers, escaping, expressions, functions, trying
from gradten._checker.classes import OPEN, Class, Instance
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Opaque, silenced
from gradten._spec import dtypes
from gradten._spec.kinds import Dense
from gradten._spec.spec import UNCHECKED, Spec
from gradten.errors import ArgumentError

_SCALARS = {"int": int, "float": float, "bool": bool, "str": str}


def _call(name: str, takes_self: bool, run: Run, /, *given: object, **named: object) -> object:
    found = api.bind(run, name, given[takes_self:], named)
    if found is None:
        return silenced()
    for key, value in found[1].items():
        is_number = found[0].wanted[key] in ("int", "float")
        if is_number and isinstance(value, str | Instance | containers.Iterator):
            shown = expressions.describe(run, value)
            message = f'{name.rpartition(".")[2]}: {key} must be a number, got "{shown}"'
            if not isinstance(value, Instance) or value.cls.dotted_name or value.lacks(run):
                run.refuse("arg-type", message, raises=trying.class_names(ArgumentError))
    escaping.escape(run, tuple(filter(table.is_callable, (*given, *named.values()))))
    result, short = found[0].result, name.rpartition(".")[2]
    if result in ("Self", "TensorT") or short == "scale":
        return given[0] if result == "Self" else next(iter(found[1].values()))
    if result in _SCALARS:
        return Opaque(_SCALARS[result])
    if result in ("Norm", "Float[Tensor, '']"):
        return Tensor(Spec(False, Dense, None, dtypes.FLOATS, ()))
    if result == "dict[str, Tensor]":
        return containers.Dict(run, {}, Tensor(UNCHECKED, f"it comes from {short}"))
    if isinstance(cls := table.lookup(run, f"gradten.{result}"), Class):
        return _made(run, Instance(run, cls))
    unknown = Opaque(why=f"it comes from {short}")
    unknown.is_harmless = True
    return None if result in ("None", "") else unknown


def _made(run: Run, instance: Instance) -> Instance:
    run.heap.set(instance, OPEN, True)
    return instance


@cache
def function(name: str) -> functions.Native:
    return functions.Native(name, partial(_call, name, False), True, True)


def member(name: str) -> object:
    """A method or a property of one of gradten's classes."""
    if api.is_property(name):
        return functions.Descriptor("property", functions.Native(name, lambda run, own: Opaque()))
    return functions.Native(name, partial(_call, name, True), True, True)


def construct(name: str, run: Run, instance: object, /, *given: object, **named: object) -> object:
    if api.signatures(name):
        _call(name, False, run, *given, **named)
    for part in named.values() if name == "gradten.Checkpoint" else ():
        if isinstance(part, Instance):
            part.call_hook(run, "<in checkpoint>")
    if isinstance(instance, Instance):
        _made(run, instance)
    return None


def make_class(run: Run, name: str, models: dict[str, object]) -> Class:
    """One of gradten's classes, whose members are as declared but for the `models`."""
    members: dict[str, object] = {each: member(f"{name}.{each}") for each in api.members(name)}
    members["__init__"] = partial(construct, name)
    bases = [table.library(run, base) for base in (api.bases(name) or [])[:1]]
    return table.library_class(name, members | models, *bases, takes_unknowns=True)
