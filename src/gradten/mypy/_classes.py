"""A class's variables, and the facts about its attributes in terms of them.

The variables come from the constructor's signature. The facts are read from its body, and kept
as text in a hidden member of the class, so that they outlast the body in mypy's cache.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mypy.nodes import MDEF, SymbolTableNode, TypeInfo
from mypy.nodes import Var as Variable
from mypy.types import CallableType, Instance, LiteralType, Type, get_proper_type

from gradten._rules.common.values import UNKNOWN, Entries
from gradten._spec.sizes import Poly, Size, Var, as_variable, variable
from gradten.mypy import _names, _types
from gradten.mypy._annotations import size_tag
from gradten.mypy._probes import function_of
from gradten.mypy._serial import dumps, loads
from gradten.mypy._site import CLASS, Site, constructor_scope
from gradten.mypy._values import (
    SOME_INT,
    Live,
    Object,
    Pairs,
    as_size,
    of_size,
    substituted,
)

ITEMS = "items"
"""The one thing that a container of modules is given."""

_FACTS = "__gradten"
_MAX_DEPTH = 4


class Facts(NamedTuple):
    attributes: tuple[tuple[str, object], ...] = ()
    parent: object = None
    """The object that `super().__init__` is asked to make."""

    divisions: Pairs = ()
    """Sizes that some method splits into equal parts, each with the number of parts."""

    equalities: Pairs = ()
    """What the constructor asserts."""


def facts_of(site: Site, info: TypeInfo) -> Facts:
    if not is_library(info):
        site.checker.depend_on(f"{info.fullname}.{_FACTS}")
    symbol = info.names.get(_FACTS)
    text = get_proper_type(symbol.type) if symbol else None
    stored = loads(str(text.value)) if isinstance(text, LiteralType) else ()
    return Facts(*stored) if isinstance(stored, tuple) else Facts()


def store_facts(site: Site, info: TypeInfo, facts: Facts) -> None:
    if info.is_protocol or info.is_enum or info.is_named_tuple:
        return
    member = Variable(_FACTS, site.build.literal(dumps(tuple(facts))))
    member.info, member._fullname = info, f"{info.fullname}.{_FACTS}"
    member.is_classvar = True
    info.names[_FACTS] = SymbolTableNode(MDEF, member)


def is_library(info: TypeInfo) -> bool:
    return info.fullname.startswith("gradten.")


def library_defines(info: TypeInfo, member: str) -> bool:
    owner = info.get_containing_type_info(member)
    return owner is not None and is_library(owner)


def config_class(type: Type | None) -> TypeInfo | None:
    for member in _types.members(type) if type else ():
        if isinstance(member, Instance) and member.type.has_base(_names.CONFIG):
            return member.type
    return None


def constructor_of(info: TypeInfo) -> tuple[TypeInfo, CallableType] | None:
    """The class that defines the constructor, and its signature without `self`."""
    owner = info.get_containing_type_info("__init__")
    function = function_of(owner.names["__init__"].node) if owner else None
    signature = get_proper_type(function.type) if function else None
    if owner is None or not isinstance(signature, CallableType):
        return None
    return owner, signature.copy_modified(
        arg_types=signature.arg_types[1:],
        arg_kinds=signature.arg_kinds[1:],
        arg_names=signature.arg_names[1:],
    )


def symbolic(name: str, type: Type | None, scope: str, prefix: str = "", depth: int = 0) -> object:
    """A `Size` or config parameter as variables; `None` for any other parameter."""
    if size_tag(type):
        return variable(Var(prefix + name, scope))
    config = config_class(type)
    if config is None or depth > _MAX_DEPTH:
        return None
    return Object(config.fullname, _parameters(config, scope, prefix, depth + 1))


def _parameters(
    info: TypeInfo, scope: str, prefix: str = "", depth: int = 0
) -> tuple[tuple[str, object], ...]:
    constructor = constructor_of(info)
    if constructor is None:
        return ()
    signature = constructor[1]
    return symbolic_parameters(
        list(zip(signature.arg_names, signature.arg_types, strict=True)), scope, prefix, depth
    )


def symbolic_parameters(
    parameters: list[tuple[str | None, Type]], scope: str, prefix: str = "", depth: int = 0
) -> tuple[tuple[str, object], ...]:
    """The first config's fields are words of their own. A later one's are `config.field`."""
    given: list[tuple[str, object]] = []
    plain = depth == 0
    for name, type in parameters:
        is_config = config_class(type) is not None
        inner = f"{prefix}{name}." if is_config and not plain else prefix
        plain = plain and not is_config
        if name and (value := symbolic(name, type, scope, inner, depth)) is not None:
            given.append((name, value))
    return tuple(given)


def own_object(info: TypeInfo) -> Object:
    """`self`, in the terms of the variables of the class that defines its constructor."""
    constructor = constructor_of(info)
    if constructor is None or is_library(constructor[0]):
        return Object(info.fullname)
    return Object(info.fullname, _parameters(info, CLASS + constructor[0].fullname))


def bound_variables(template: object, actual: object) -> Iterator[tuple[Var, Size]]:
    """What each variable in a symbolic value stands for."""
    if isinstance(template, Object):
        for name, inner in template.given or ():
            yield from bound_variables(
                inner, actual.get(name) if isinstance(actual, Object) else None
            )
    elif isinstance(template, Poly) and (var := as_variable(template)):
        yield var, as_size(actual)


class Level(NamedTuple):
    """An object as one of its classes sees it."""

    info: TypeInfo
    obj: Object
    sizes: dict[Var, Size]
    facts: Facts
    hidden: str | None = None
    """The scope of the constructor's own variables, where the code is not the class's."""

    def substitution(self, var: Var) -> Size:
        if var.scope.startswith(CLASS):
            return self.sizes.get(var)
        return None if var.scope == self.hidden else variable(var)


def levels(site: Site, obj: Object) -> list[Level]:
    """One for each class of the object, its own first."""
    info = site.build.info(obj.cls)
    found: list[Level] = []
    for cls in info.mro[:-1] if info else ():
        if is_library(cls):
            found.append(Level(cls, obj, {}, Facts()))
            continue
        sizes = dict(bound_variables(own_object(cls), obj))
        hidden = None if cls is site.own_class else constructor_scope(cls)
        level = Level(cls, obj, sizes, facts_of(site, cls), hidden)
        found.append(level)
        parent = substituted(level.facts.parent, level.substitution)
        if isinstance(parent, Object):
            obj = parent
        elif "__init__" in cls.names and "dataclass" not in cls.metadata:
            obj = Object(cls.fullname)
    return found


def attribute(site: Site, obj: Object, name: str) -> object:
    if isinstance(obj, Live):
        return dict(obj.attributes).get(name, UNKNOWN)
    for level in levels(site, obj):
        attributes = dict(level.facts.attributes)
        if name in attributes:
            return substituted(attributes[name], level.substitution)
        entries = level.obj.get(ITEMS) if level.info.fullname == _names.MODULE_DICT else None
        if isinstance(entries, Entries) and name in dict(entries.pairs):
            return dict(entries.pairs)[name]
        if name in dict(level.obj.given or ()):
            is_field = "dataclass" in level.info.metadata and name in level.info.names
            if is_field or (is_library(level.info) and as_size(level.obj.get(name)) is not None):
                return level.obj.get(name)
    return UNKNOWN


def words(site: Site, obj: Object, *, inside: bool = False) -> dict[str, Size]:
    """The object's variables by the words that signatures use for them.

    `inside` its methods, a `Size` attribute of unknown value is a variable of its own.
    """
    if isinstance(obj, Live):
        return dict(obj.words)
    found: dict[str, Size] = {}
    for level in reversed(levels(site, obj)):
        found |= {var.name: size for var, size in level.sizes.items() if "." not in var.name}
        for _, value in level.obj.given or ():
            if isinstance(value, Object) and config_class_named(site, value):
                found |= {key: size for key, size in words(site, value).items() if key not in found}
        for name in size_attributes(level.info):
            value = attribute(site, obj, name)
            if as_size(value) is not None or name not in found or value == SOME_INT:
                own = variable(Var(name, CLASS + level.info.fullname)) if inside else None
                found[name] = own if as_size(value) is None else as_size(value)
        if inside and level.info is site.own_class:
            found = _constructor_words(site, level.facts) | found
    return found


def _constructor_words(site: Site, facts: Facts) -> dict[str, Size]:
    """The constructor's own `Size` variables, as far as the attributes depend on them."""
    found: dict[str, Size] = {}

    def note(var: Var) -> Size:
        if site.own_class and var.scope == constructor_scope(site.own_class):
            found[var.name] = variable(var)
        return variable(var)

    substituted(facts.attributes, note)
    return found


def config_class_named(site: Site, obj: Object) -> bool:
    info = site.build.info(obj.cls)
    return info is not None and info.has_base(_names.CONFIG)


def size_attributes(info: TypeInfo) -> list[str]:
    return [
        name
        for name, symbol in info.names.items()
        if isinstance(symbol.node, Variable)
        and (tag := size_tag(symbol.node.type))
        and tag.attribute == f"{info.fullname}.{name}"
    ]


def size_attribute(site: Site, obj: Object, name: str) -> object:
    """The value of `self.name`, which is a variable of its own if it is annotated `Size`."""
    value = attribute(site, obj, name)
    info = site.build.info(obj.cls)
    owner = info.get_containing_type_info(name) if info else None
    if as_size(value) is None and owner and name in size_attributes(owner):
        return of_size(words(site, obj, inside=True).get(name))
    return value
