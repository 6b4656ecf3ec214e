"""The built-in functions that look at types, attributes and variables, or that make members."""

from __future__ import annotations

from functools import partial

from gradten._checker import (
    attributes,
    calls,
    classes,
    containers,
    escaping,
    functions,
    joining,
    paths,
    type_tests,
)
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.table import model
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.values import (
    Condition,
    Items,
    OneOf,
    Opaque,
    Value,
    options_of,
)
from gradten._spec.sizes import Poly, type_of


@model("builtins.isinstance", takes_options=True)
def _isinstance(run: Run, value: object, kinds: object) -> object:
    return type_tests.is_instance(run, paths.narrowed(run, value), kinds)


@model("builtins.issubclass")
def _issubclass(run: Run, cls: object, base: object) -> object:
    if isinstance(cls, classes.Class) and isinstance(base, classes.Class) and not cls.is_open:
        return base in cls.mro or (base.is_protocol and Condition(hushes=True))
    return Condition(hushes=True)


@model("builtins.callable")
def _callable(run: Run, value: object) -> object:
    if isinstance(value, classes.Instance) and value.method(run, "__call__") is not MISSING:
        return True
    is_callable = isinstance(value, Value) and "collections.abc.Callable" in value.type_names
    return is_callable or (isinstance(value, Value) and Condition(hushes=True))


@model("builtins.type")
def _type(run: Run, value: object) -> object:
    if isinstance(value, classes.Instance):
        return value.attribute(run, "__class__")
    kind = int if isinstance(value, Poly) else tuple if isinstance(value, tuple) else type_of(value)
    name = {containers.List: "list", containers.Dict: "dict"}.get(kind, kind.__name__)
    found = MISSING if isinstance(value, Opaque) else table.lookup(run, f"builtins.{name}")
    if found is MISSING:
        found = Opaque()
        found.hushes = True
    return found


@model("builtins.hasattr")
def _hasattr(run: Run, value: object, name: object) -> object:
    if not isinstance(name, str) or isinstance(value, Opaque):
        return Condition(hushes=True)
    with run.quietly():
        found = attributes.probe(run, value, name)
    is_unsure = isinstance(found, Opaque) or (
        MISSING in options_of(found) and isinstance(found, OneOf)
    )
    return Condition(hushes=True) if is_unsure else found is not MISSING


@model("builtins.getattr")
def _getattr(run: Run, value: object, name: object, default: object = MISSING) -> object:
    if not isinstance(name, str):
        if isinstance(value, classes.Instance):
            escaping.escape(run, value)
        return Opaque(why="the name of the attribute is not known")
    if default is MISSING:
        return attributes.load(run, value, name)
    found = options_of(attributes.probe(run, value, name))
    return joining.join_all(run, [default if each is MISSING else each for each in found])


@model("builtins.setattr", takes_options=True)
def _setattr(run: Run, target: object, name: object, value: object) -> None:
    if isinstance(name, str):
        attributes.store(run, target, name, value)
    else:
        escaping.escape(run, (target, value))
        for option in options_of(target):
            if isinstance(option, classes.Instance):
                option.forget_attributes(run)
            elif isinstance(option, classes.Class) and not option.dotted_name:
                option.is_open = True


@model("builtins.delattr")
def _delattr(run: Run, target: object, name: object) -> None:
    _setattr(run, target, name, MISSING)


model("builtins.object.__setattr__", takes_options=True)(classes.set_attribute)


@model("builtins.object")
def _object(run: Run) -> object:
    return Sentinel()


class Sentinel(Value):
    """What `object()` gives."""

    type_names = ("builtins.object",)
    is_own_key = True


@model("builtins.vars")
def _vars(run: Run, value: object = MISSING) -> object:
    if isinstance(value, classes.Instance):
        return classes.Namespace(run, value)
    return (
        Variables(run, run.frame.scope)
        if value is MISSING
        else calls.call_unknown(run, (value,), {})
    )


class Variables(containers.Dict):
    """What `globals()` or `locals()` gives."""

    def __init__(self, run: Run, scope: Scope) -> None:
        super().__init__(run, {}, Opaque())
        self.scope = scope

    def pairs(self, run: Run) -> dict[object, object]:
        return {name: run.heap.get(self.scope, name) for name in self.scope.variables()}

    def put(self, run: Run, key: object, value: object) -> None:
        if not isinstance(key, str):
            escaping.escape(run, (self, value))
        elif self.scope is self.scope.globals:
            run.heap.set(self.scope, key, value)
            self.scope.body.bindings[key] += 2

    def forget(self, run: Run) -> Items:
        return (
            (self.scope,) if self.scope is self.scope.globals else tuple(self.pairs(run).values())
        )


model("builtins.globals")(lambda run: Variables(run, run.frame.scope.globals))
model("builtins.locals")(lambda run: Variables(run, run.frame.scope))


@model("builtins.exec", "builtins.eval", takes_options=True, takes_unknowns=True)
def _exec(run: Run, code: object, /, *namespaces: object, **_: object) -> object:
    is_statement = getattr(getattr(run.node, "func", None), "id", "exec") == "exec"
    changed = namespaces or ((run.frame.scope.globals,) if is_statement else ())
    return calls.call_unknown(run, changed, {}, "it comes from eval")


@model("builtins.super")
def _super(run: Run, owner: object = MISSING, receiver: object = MISSING) -> object:
    if owner is MISSING:
        frame = next((f for f in run.frame.stack() if f.function and f.function.owner), run.frame)
        owner, receiver = frame.function and frame.function.owner, frame.receiver
    if isinstance(owner, classes.Class) and isinstance(receiver, classes.Instance | classes.Class):
        return classes.Super(owner, receiver)
    return calls.call_unknown(run, (receiver,), {})


def _describe_member(
    kind: str, run: Run, function: object, setter: object = None, **_: object
) -> object:
    return functions.Descriptor(kind, function, setter)


for _kind in ("property", "staticmethod", "classmethod"):
    model(f"builtins.{_kind}")(partial(_describe_member, _kind))
