"""The arguments of the call that a hook is looking at, as values."""

from __future__ import annotations

from itertools import chain

from mypy.erasetype import erase_typevars
from mypy.nodes import (
    ARG_STAR,
    ARG_STAR2,
    ArgKind,
    CallExpr,
    ComparisonExpr,
    Context,
    Expression,
    IndexExpr,
    MemberExpr,
    OpExpr,
    TempNode,
    UnaryExpr,
)
from mypy.operators import op_methods
from mypy.plugin import FunctionContext, MethodContext
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Type

from gradten._rules.common.values import UNKNOWN, Entries, Repeated
from gradten._spec.spec import UNCHECKED
from gradten.mypy import _operators, _probes, _types
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._live import sized
from gradten.mypy._typed_values import from_array, from_type
from gradten.mypy._values import is_exact

Call = FunctionContext | MethodContext


def operands_of(context: Context) -> list[Expression]:
    """The two sides of an operator. mypy hands a hook only one member of each side's union."""
    if isinstance(context, OpExpr):
        return [context.left, context.right]
    if isinstance(context, ComparisonExpr) and len(context.operands) == 2:
        return context.operands
    return []


def receiver_of(context: Context, method: str) -> Expression | None:
    """The expression whose `method` is called."""
    if sides := operands_of(context):
        return sides[1 if is_reflected(context, method) else 0]
    if isinstance(context, CallExpr) and not _probes.probe_name(context):
        callee = context.callee
        if isinstance(callee, MemberExpr) and callee.name == method:
            return callee.expr
        return callee if method == "__call__" else None
    if isinstance(context, IndexExpr) and method == "__getitem__":
        return context.base
    if isinstance(context, UnaryExpr) and method != "__iter__":
        return context.expr
    return context if isinstance(context, Expression) and method == "__iter__" else None


def is_reflected(context: Context, method: str) -> bool:
    operator = getattr(context, "op", None) or getattr(context, "operators", [None])[0]
    return operator in op_methods and op_methods[operator] != method


def arguments_of(
    evaluator: Evaluator, call: Call, signature: CallableType, method: str = ""
) -> dict[str, object]:
    """By parameter, in order. A positional-only parameter goes by its place, as "0"."""
    given: dict[str, object] = {}
    taken: dict[Expression, int] = {}
    sides = operands_of(call.context) if method else []
    for place, (name, kind) in enumerate(
        zip(signature.arg_names, signature.arg_kinds, strict=True)
    ):
        expressions, kinds = call.args[place], call.arg_kinds[place]
        key, formal = name or str(place), signature.arg_types[place]
        if not expressions:
            continue
        if kind == ARG_STAR:
            given[key] = _rest(evaluator, expressions, kinds, taken)
        elif kind == ARG_STAR2:
            given[key] = _keywords(evaluator, expressions, call.arg_names[place])
        elif kinds[0] == ARG_STAR:
            items = _operators.spliced(evaluator.items(expressions[0]))
            index = taken[expressions[0]] = taken.get(expressions[0], -1) + 1
            given[key] = _operators.index(items, index)
        elif kinds[0] == ARG_STAR2:
            given[key] = UNKNOWN
        elif sides:
            given[key] = evaluator.value(sides[0 if is_reflected(call.context, method) else 1])
        else:
            given[key] = _single(evaluator, expressions[0], call.arg_types[place][0])
        given[key] = _as_declared(given[key], formal)
    return given


def _single(evaluator: Evaluator, expression: Expression, type: Type) -> object:
    if isinstance(expression, TempNode):
        return from_type(evaluator.site, type)
    array, value = from_array(type), evaluator.value(expression, type)
    return sized(array, value) if array else value


def _rest(
    evaluator: Evaluator,
    expressions: list[Expression],
    kinds: list[ArgKind],
    taken: dict[Expression, int],
) -> tuple[object, ...]:
    """mypy lists a starred tuple once for each of its items that lands here."""
    values: list[object] = []
    for expression in dict.fromkeys(expressions):
        if kinds[expressions.index(expression)] != ARG_STAR:
            array = from_array(evaluator.site.checker.type_of(expression))
            values += [array] if array else evaluator.sequence([expression])
            continue
        items, used = _operators.spliced(evaluator.items(expression)), taken.get(expression, -1) + 1
        values += items[used:] if is_exact(items[:used]) else [Repeated(UNKNOWN)]
    return tuple(values)


def _keywords(
    evaluator: Evaluator, expressions: list[Expression], names: list[str | None]
) -> Entries:
    pairs: list[tuple[object, object]] = []
    for name, expression in dict.fromkeys(zip(names, expressions, strict=True)):
        value = evaluator.value(expression)
        if name:
            pairs.append((name, value))
        else:
            pairs += value.pairs if isinstance(value, Entries) else [(UNKNOWN, Repeated(UNKNOWN))]
    return Entries(tuple(pairs))


def _as_declared(value: object, formal: Type) -> object:
    """Something of type `Any`, where only a tensor may stand, is an unchecked tensor."""
    if value != UNKNOWN:
        return value
    options = [member for member in _types.members(formal) if type(member).__name__ != "NoneType"]
    return UNCHECKED if options and all(map(_types.as_tensor, options)) else value


def is_well_typed(call: Call, signature: CallableType) -> bool:
    """If not, mypy has said so itself, or is about to try another overload."""
    if len(signature.arg_types) != len(call.arg_types):
        return False
    place = call.context
    if isinstance(place, CallExpr) and len({*chain(*call.args)}) < len(place.args):
        return any(kind.is_star() for kind in place.arg_kinds)
    parameters = zip(
        signature.arg_types, signature.arg_kinds, call.arg_types, call.arg_kinds, strict=True
    )
    for formal, formal_kind, actuals, kinds in parameters:
        if not actuals and formal_kind.is_required():
            return False
        wanted = _types.erase(erase_typevars(formal))
        for actual, kind in zip(actuals, kinds, strict=True):
            if not kind.is_star() and not is_subtype(actual, wanted):
                return False
    return True
