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
    ReturnStmt,
    Statement,
    TupleExpr,
)
from mypy.types import AnyType, TupleType, Type, get_proper_type

from gradten._spec.printing import show
from gradten._spec.spec import join
from gradten.mypy import _private, _probes, _types
from gradten.mypy._values import is_loose


class Entry(NamedTuple):
    line: int
    label: str
    type: str
    checked: bool


def list_tensors(module: MypyFile, types: Mapping[Expression, Type]) -> list[Entry]:
    return [entry for statement in _statements(module.defs) for entry in _entries(statement, types)]


def _statements(body: list[Statement]) -> Iterator[Statement]:
    for statement in _probes.statements_of(body):
        yield statement
        if function := _probes.function_of(statement):
            yield from _statements(function.body.body)
        elif isinstance(statement, ClassDef):
            yield from _statements(statement.defs.body)


def _entries(statement: Statement, types: Mapping[Expression, Type]) -> Iterator[Entry]:
    target: Expression | None = None
    value: Expression | None = None
    type: Type | None = None
    if isinstance(statement, AssignmentStmt) and not statement.is_alias_def:
        target, value = statement.lvalues[-1], _probes.unwrapped(statement.rvalue)
    elif isinstance(statement, ReturnStmt | ExpressionStmt) and statement.expr:
        value = _probes.unwrapped(statement.expr)
    elif isinstance(statement, ForStmt):
        target, type = statement.index, statement.inferred_item_type
    type = types.get(value) if value else type
    if value and isinstance(get_proper_type(type), AnyType):
        # An `Any` counts if a tensor went into it: that is where checking stops.
        if any(_types.tensors_in(types.get(part)) for part in _private.subexpressions(value)):
            yield Entry(statement.line, _label(target), "Any", checked=False)
    elif type:
        yield from _parts(statement.line, target, type)


def _parts(line: int, target: Expression | None, type: Type) -> Iterator[Entry]:
    proper = get_proper_type(type)
    if isinstance(proper, TupleType):
        names = target.items if isinstance(target, TupleExpr | ListExpr) else []
        for index, item in enumerate(proper.items):
            yield from _parts(line, names[index] if len(names) == len(proper.items) else None, item)
        return
    tensors = [tensor for member in _types.members(type) if (tensor := _types.as_tensor(member))]
    if tensors:
        patterns = [_types.pattern_of(tensor, "") for tensor in tensors]
        declared = map(_types.is_declared, tensors)
        spec = join(
            p.inside(None) if d else p.spec for p, d in zip(patterns, declared, strict=True)
        )
        yield Entry(line, _label(target), show(spec), checked=not is_loose(spec))


def _label(target: Expression | None) -> str:
    return getattr(target, "name", "")
