"""Constructors: learning a class's facts from its own, and checking calls of others'."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from mypy.nodes import (
    CallExpr,
    ExpressionStmt,
    FuncDef,
    OperatorAssignmentStmt,
    ReturnStmt,
    SuperExpr,
    TypeInfo,
)
from mypy.nodes import Var as Variable
from mypy.plugin import FunctionContext
from mypy.typeops import make_simplified_union
from mypy.types import NoneType, Type

from gradten._rules.common.table import Rule
from gradten._rules.common.values import UNKNOWN
from gradten._spec.sizes import Size, show_size, substitute, variables
from gradten.errors import ShapeError
from gradten.mypy import _bodies, _classes, _flow, _layers, _names, _probes, _types
from gradten.mypy._assumptions import Assume, attempt
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._flow import Definition
from gradten.mypy._site import Site
from gradten.mypy._values import Object, Test


def methods_of(info: TypeInfo) -> list[FuncDef]:
    """Empty for a class that came from the cache, which keeps no bodies."""
    parts = [p for s in info.defn.defs.body for p in getattr(s, "items", None) or [s]]
    return [function for part in parts if (function := _probes.function_of(part))]


def assignments_to(site: Site, info: TypeInfo, name: str) -> list[tuple[FuncDef, Definition]]:
    """Where the class's methods assign to `self.name`, or change the list that it holds."""
    return [
        (method, definition)
        for method in methods_of(info)
        for definition in site.flow(method).attributes.get(name, ())
    ]


def constructed(site: Site, context: FunctionContext) -> Type:
    """Store what the constructor, which has just been checked, makes of the attributes."""
    body = site.checker.class_body
    info = body.info if body else site.own_class
    if info is None or site.checker.deferred:
        return NoneType()
    evaluator, attributes = Evaluator(site), {}
    methods = methods_of(info)
    for name in sorted({name for method in methods for name in site.flow(method).attributes}):
        found = assignments_to(site, info, name)
        settled = all(method.name in _probes.CONSTRUCTORS for method, _ in found)
        attributes[name] = evaluator.own_attribute(info, name) if settled else UNKNOWN
        settle_type(site, info, name)
    constructor = site.functions[-1] if site.functions and not body else None
    facts = _classes.facts_of(site, info)._replace(
        attributes=tuple(attributes.items()),
        parent=_parent(evaluator, info, constructor),
        equalities=tuple(_asserted(evaluator, constructor)),
    )
    _classes.store_facts(site, info, facts)
    for method in methods:
        code = [
            statement for statement in method.body.body if not isinstance(statement, ExpressionStmt)
        ]
        if (
            method.is_property
            and len(code) == 1
            and isinstance(code[0], ReturnStmt)
            and code[0].expr
        ):
            attributes[method.name] = Evaluator(site.within(method)).value(code[0].expr)
            _classes.store_facts(site, info, facts._replace(attributes=tuple(attributes.items())))
    return NoneType()


def settle_type(site: Site, info: TypeInfo, name: str) -> None:
    """An attribute that is assigned more than once does not keep the type of its first value."""
    symbol = info.names.get(name)
    node = symbol.node if symbol else None
    if not isinstance(node, Variable) or not node.is_inferred or node.type is None:
        return
    values = [
        d for _, d in assignments_to(site, info, name) if getattr(d.value, "name", "") != "None"
    ]
    if _types.as_tensor(node.type):
        # A write in place leaves the attribute its tensor.
        values = [
            d for d in values if not d.adds and not isinstance(d.statement, OperatorAssignmentStmt)
        ]
    if len(values) < 2 or any(getattr(d.statement, "type", None) for d in values):
        return
    node.type = _types.erase(node.type)
    if _layers.holds_modules(node.type):
        direct = [d.value for d in values if d.value and not d.adds and not d.path]
        others = [type for value in direct if (type := site.checker.type_of(value))]
        node.type = make_simplified_union([node.type, *others])


def note_parent(site: Site, info: TypeInfo) -> None:
    """The rest of the constructor may use what the base class has set up."""
    facts = _classes.facts_of(site, info)
    if info.has_base(_names.MODULE) and site.functions[-1].name == "__init__":
        parent = _parent(Evaluator(site), info, site.functions[-1])
        _classes.store_facts(site, info, facts._replace(parent=parent))


def _parent(evaluator: Evaluator, info: TypeInfo, constructor: FuncDef | None) -> object:
    calls = [
        statement.expr
        for statement in _probes.statements_of(constructor.body.body if constructor else [])
        if isinstance(statement, ExpressionStmt)
        and isinstance(statement.expr, CallExpr)
        and isinstance(statement.expr.callee, SuperExpr)
        and statement.expr.callee.name == "__init__"
    ]
    owner = next((base for base in info.mro[1:] if "__init__" in base.names), None)
    if len(calls) != 1 or owner is None:
        return None
    parent = evaluator.constructed(owner, calls[0])
    return parent if isinstance(parent, Object) else Object(owner.fullname)


def _asserted(evaluator: Evaluator, constructor: FuncDef | None) -> Iterator[tuple[Size, Size]]:
    flow = evaluator.site.flow(constructor) if constructor else _flow.Flow()
    for span, condition, holds in flow.conditions:
        test = evaluator.value(condition) if span.end == _flow.EVERYWHERE.end else None
        if isinstance(test, Test):
            yield from test.if_true if holds else test.if_false


def check_call(site: Site, rules: dict[str, Rule[object]], info: TypeInfo) -> None:
    """Refuse the arguments of a constructor, if the class could not work with them."""
    obj = (
        Evaluator(site).constructed(info, site.context)
        if isinstance(site.context, CallExpr)
        else None
    )
    if not isinstance(obj, Object):
        return
    for level in _classes.levels(site, obj):
        if rule := rules.get(f"nn.{level.info.name}.__init__"):
            if level.info is info:
                _layers.run(site, rule, level.obj, {})
            return
        pairs = {
            (substitute(a, level.substitution), substitute(b, level.substitution)): (a, b)
            for a, b in level.facts.divisions
        }
        for (whole, parts), words in pairs.items():
            if isinstance(whole, int) and isinstance(parts, int) and (parts == 0 or whole % parts):
                attempt(site, partial(_refuse, info, words, (whole, parts)))
        _bodies.note_divisions(
            site, {pair for pair in pairs if None not in pair and any(map(variables, pair))}
        )


def _refuse(
    info: TypeInfo, words: tuple[Size, Size], numbers: tuple[int, int], assume: Assume
) -> None:
    whole, parts = (
        str(number) if word == number else f"{show_size(word)}={number}"
        for word, number in zip(words, numbers, strict=True)
    )
    raise ShapeError(
        f"{whole} is not divisible by {parts}, though the class splits it into that many parts"
    ).during(info.name)
