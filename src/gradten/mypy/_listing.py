"""The tensors that each statement of a checked module gives, for `gradten show`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mypy.nodes import (
    AssignmentStmt,
    ClassDef,
    Expression,
    ExpressionStmt,
    ForStmt,
    ListExpr,
    MypyFile,
    OperatorAssignmentStmt,
    OpExpr,
    ReturnStmt,
    Statement,
    TupleExpr,
)
from mypy.types import AnyType, TupleType, Type, get_proper_type

from gradten._spec.printing import show
from gradten._spec.sizes import Var
from gradten._spec.spec import Spec
from gradten.mypy import _bodies, _private, _probes, _types
from gradten.mypy._site import FUNCTION
from gradten.mypy._values import is_loose, join


class Entry(NamedTuple):
    line: int
    label: str
    type: str
    checked: bool


def list_tensors(module: MypyFile, types: Mapping[Expression, Type]) -> list[Entry]:
    statements = list(_statements(module.defs, frozenset()))
    # mypy checks `x += y` as an `x + y` of its own. Its type is filed under `y` here.
    added = {s.rvalue for s, _ in statements if isinstance(s, OperatorAssignmentStmt)}
    sums = {e.right: t for e, t in types.items() if isinstance(e, OpExpr) and e.right in added}
    types = {**types, **sums}
    return [
        _entry(statement.line, label, type, zeroable)
        for statement, zeroable in statements
        for label, type in _entries(statement, types)
    ]


def _statements(
    body: list[Statement], zeroable: frozenset[Var]
) -> Iterator[tuple[Statement, frozenset[Var]]]:
    for statement in _probes.statements_of(body):
        yield statement, zeroable
        if function := _probes.function_of(statement):
            own = _bodies.zeroable(function, FUNCTION + function.fullname).values()
            yield from _statements(function.body.body, zeroable.union(*own))
        elif isinstance(statement, ClassDef):
            yield from _statements(statement.defs.body, zeroable)


def _entry(line: int, label: str, type: Type, zeroable: frozenset[Var]) -> Entry:
    tensors = [tensor for member in _types.members(type) if (tensor := _types.as_tensor(member))]
    patterns = [(_types.pattern_of(tensor, ""), _types.is_declared(tensor)) for tensor in tensors]
    spec = join(
        (own.inside(None) if declared else own.spec for own, declared in patterns), zeroable
    )
    if not isinstance(spec, Spec):
        return Entry(line, label, "Any", checked=False)
    return Entry(line, label, show(spec), checked=not is_loose(spec))


def _entries(statement: Statement, types: Mapping[Expression, Type]) -> Iterator[tuple[str, Type]]:
    target: Expression | None = None
    value: Expression | None = None
    type: Type | None = None
    if isinstance(statement, AssignmentStmt) and not statement.is_alias_def:
        target, value = statement.lvalues[-1], _probes.unwrapped(statement.rvalue)
        if isinstance(target, TupleExpr) and isinstance(value, TupleExpr) and value not in types:
            for pair in zip(target.items, value.items, strict=False):
                yield from _entries(AssignmentStmt([pair[0]], pair[1]), types)
    elif isinstance(statement, OperatorAssignmentStmt):
        target, type = statement.lvalue, types.get(statement.rvalue)
    elif isinstance(statement, ReturnStmt | ExpressionStmt) and statement.expr:
        value = _probes.unwrapped(statement.expr)
    elif isinstance(statement, ForStmt):
        target, type = statement.index, statement.inferred_item_type
    type = types.get(value) if value else type
    if value and type and isinstance(get_proper_type(type), AnyType):
        # An `Any` counts if a tensor went into it: that is where checking stops.
        if any(_types.tensors_in(types.get(part)) for part in _private.subexpressions(value)):
            yield _label(target), type
    elif type:
        yield from _parts(target, type)


def _parts(target: Expression | None, type: Type) -> Iterator[tuple[str, Type]]:
    proper = get_proper_type(type)
    if isinstance(proper, TupleType):
        names = target.items if isinstance(target, TupleExpr | ListExpr) else []
        for index, item in enumerate(proper.items):
            yield from _parts(names[index] if len(names) == len(proper.items) else None, item)
    elif any(map(_types.as_tensor, _types.members(type))):
        yield _label(target), type


def _label(target: Expression | None) -> str:
    return getattr(target, "name", "")
