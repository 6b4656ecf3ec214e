"""Attributes that hold tensors or modules, and the tensor's own."""

from __future__ import annotations

from dataclasses import replace

from mypy.nodes import MemberExpr, TypeInfo
from mypy.nodes import Var as Variable
from mypy.plugin import AttributeContext
from mypy.typeops import get_all_type_vars
from mypy.types import (
    AnyType,
    Instance,
    NoneType,
    TupleType,
    Type,
    TypeOfAny,
    UnionType,
    get_proper_type,
)

from gradten._rules.common.table import Rule
from gradten._rules.training import gradients
from gradten._spec.patterns import Scoping
from gradten._spec.sizes import Size, Var, variable
from gradten.mypy import _classes, _constructors, _flow, _layers, _library, _names, _types
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._modules import as_module, class_of
from gradten.mypy._site import CLASS, FUNCTION, Site, loosely
from gradten.mypy._values import Object, is_loose, substituted_spec


def of_tensor(
    site: Site, context: AttributeContext, rules: dict[str, Rule[object]], name: str
) -> Type:
    declared, place = context.default_attr_type, context.context
    if context.is_lvalue or not isinstance(place, MemberExpr):
        return declared
    spec = _library.receiver_value(Evaluator(site), place.expr, context.type)
    if name == "shape":
        # Only where it is unpacked: elsewhere, shapes of all ranks must have one type.
        unpacked = spec.rank is not None and place in site.flow().unpacked
        return (
            site.build.tuple([site.build.instance("builtins.int")] * len(spec.shape))
            if unpacked
            else declared
        )
    rule = None if name == "grad" else rules["detach" if name == "data" else name]
    result = (
        _library.run(site, rule, {rule.parameters[0]: spec})
        if rule
        else gradients.gradient_of(spec)
    )
    return _library.poured(site, result, declared)


def _owner(site: Site, context: AttributeContext) -> Object | None:
    place, holder = context.context, get_proper_type(context.type)
    if not isinstance(place, MemberExpr):
        return None
    value = Evaluator(site).value(place.expr)
    if isinstance(holder, Instance):
        return as_module(value, holder)
    return value if isinstance(value, Object) else None


def of_layer(
    site: Site, context: AttributeContext, rules: dict[str, Rule[object]], name: str
) -> Type:
    owner = None if context.is_lvalue else _owner(site, context)
    for level in _classes.levels(site, owner) if owner else ():
        if rule := rules.get(f"nn.{level.info.name}.{name}"):
            return _library.poured(
                site, _layers.run(site, rule, level.obj, {}), context.default_attr_type
            )
    return context.default_attr_type


def of_module_dict(site: Site, context: AttributeContext) -> Type:
    place = context.context
    value = (
        Evaluator(site).value(place, context.default_attr_type)
        if isinstance(place, MemberExpr)
        else None
    )
    return class_of(site, value, context.default_attr_type)


def of_placeholder(site: Site, context: AttributeContext) -> Type:
    """After `self.cache = None` in a constructor, mypy would let nothing else be stored there."""
    return AnyType(TypeOfAny.special_form)


def of_object(site: Site, context: AttributeContext, info: TypeInfo, name: str) -> Type:
    """The attribute's type in the terms of the object that it is read from."""
    type, holder = context.default_attr_type, get_proper_type(context.type)
    node = info.names[name].node
    if isinstance(holder, TupleType) and info.is_named_tuple and isinstance(node, Variable):
        fields: list[str] = info.metadata.get("namedtuple", {}).get("fields", [])
        item = dict(zip(fields, holder.items, strict=False)).get(name)
        if item and (tensor := _types.as_tensor(item)) and not _types.is_declared(tensor):
            return item
    elif isinstance(node, Variable) and node.is_inferred:
        if context.is_lvalue:
            return _assignable(site, type)
        before = node.type
        if info.module_name == site.checker.module.fullname and not _is_constructing(site, info):
            _constructors.settle_type(site, info, name)
        type = type if node.type == before else _types.erase(type)
    if context.is_lvalue or not _types.has_kinds(type, records=True):
        return _types.erase(type) if context.is_lvalue else type
    return _rescoped(site, context, type)


def _is_constructing(site: Site, info: TypeInfo) -> bool:
    return any(f.name == "__init__" and f.info is info for f in site.functions)


def _assignable(site: Site, type: Type) -> Type:
    """Any tensor may replace a tensor, and any module a module."""
    if not _layers.holds_modules(type):
        return _types.erase(type)
    return UnionType([*_types.members(type), site.build.instance(_names.MODULE), NoneType()])


def _rescoped(site: Site, context: AttributeContext, type: Type) -> Type:
    owner = _owner(site, context)
    inside = isinstance(context.context, MemberExpr) and _flow.is_self(context.context.expr)
    levels = _classes.levels(site, owner) if owner else []
    words = _classes.words(site, owner, inside=inside) if owner else {}
    sizes = {var: size for level in levels for var, size in level.sizes.items()}

    def value_of(var: Var) -> Size:
        if var.scope.startswith(CLASS):
            return sizes.get(var, words.get(var.name))
        if var.scope == _DECLARED:
            return words.get(var.name)
        # A function's variable had its value in an earlier call.
        return None if var.scope.startswith(FUNCTION) else variable(var)

    def rescope(tensor: Instance, walked: bool) -> Type:
        pattern = _types.pattern_of(tensor, site.scope, free=())
        if _types.is_declared(tensor):
            spec = loosely(replace(pattern, scoping=Scoping.PLAIN).inside(_DECLARED), pattern.spec)
            rescoped = substituted_spec(spec, value_of)
        elif get_all_type_vars(tensor):
            return tensor
        else:
            spec = pattern.spec
            rescoped = substituted_spec(spec, value_of)
            if rescoped == spec:
                return tensor
        result = site.build.tensor(rescoped)
        return _types.unaccounted(result) if is_loose(rescoped) and not is_loose(spec) else result

    return _types.map_tensors(type, rescope, records=True)


_DECLARED = "declared"
