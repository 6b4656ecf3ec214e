"""Which assignment a name's value comes from, and which conditions hold at a place.

Both are read from positions alone. Where more than one assignment may reach, there is no answer.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from mypy.nodes import (
    AssertStmt,
    AssignmentExpr,
    AssignmentStmt,
    Block,
    BreakStmt,
    CallExpr,
    ClassDef,
    ConditionalExpr,
    Context,
    ContinueStmt,
    DictionaryComprehension,
    Expression,
    FloatExpr,
    ForStmt,
    FuncDef,
    GeneratorExpr,
    IfStmt,
    IndexExpr,
    IntExpr,
    ListExpr,
    MemberExpr,
    MypyFile,
    NameExpr,
    OperatorAssignmentStmt,
    OpExpr,
    RaiseStmt,
    ReturnStmt,
    StarExpr,
    Statement,
    TupleExpr,
    UnaryExpr,
    Var,
    WhileStmt,
    WithStmt,
)

from gradten.mypy import _private, _probes

Point: TypeAlias = tuple[int, int]
Step: TypeAlias = int | slice | None
"""From a value to a part of it: an index, a slice, or `None` for each item in turn."""

_START, _END = (0, 0), (1 << 30, 0)
_NEUTRAL = {"+": 0, "-": 0, "/": 0, "*": 1}
_ADDING = {"append", "appendleft", "insert", "add_module"}
_CHANGING = {"extend", "pop", "remove", "clear", "sort", "reverse", "update", "setdefault"}

_OF_TENSORS = {"data", "grad", "requires_grad"}


class Span(NamedTuple):
    start: Point
    end: Point

    def holds(self, point: Point) -> bool:
        return self.start <= point <= self.end


EVERYWHERE = Span(_START, _END)


def start_of(node: Context) -> Point:
    return node.line, node.column


def end_of(node: Context) -> Point:
    return node.end_line or node.line, node.column if node.end_column is None else node.end_column


def span_of(node: Context) -> Span:
    if isinstance(node, Block):
        code = [statement for statement in node.body if not _probes.probe_name(statement)]
        return Span(start_of(code[0]), end_of(code[-1])) if code else Span(_END, _START)
    return Span(start_of(node), end_of(node))


@dataclass(frozen=True, eq=False)
class Definition:
    """An assignment that takes effect at `point`, in `block`. Without a `value` it is opaque.

    One that `adds` puts its value into the list that the name holds.
    """

    point: Point
    block: Span
    value: Expression | None = None
    path: tuple[Step, ...] = ()
    adds: bool = False
    statement: Statement | None = None


PARAMETER = Definition(_START, EVERYWHERE)


@dataclass
class Flow:
    """The assignments and conditions of one function, or of a module's top level."""

    names: dict[Var, list[Definition]] = field(default_factory=lambda: defaultdict(list))
    attributes: dict[str, list[Definition]] = field(default_factory=lambda: defaultdict(list))
    """Those of `self`."""

    replaced: set[str] = field(default_factory=set)
    """The attributes of other objects that are assigned to."""

    loops: list[Span] = field(default_factory=list)
    jumps: list[Point] = field(default_factory=list)
    """Where `break`, `continue` and `return` stand."""

    returned: set[Expression] = field(default_factory=set)
    conditions: list[tuple[Span, Expression, bool]] = field(default_factory=list)
    tested: set[Expression] = field(default_factory=set)
    """The expressions that are taken as true or false."""

    unpacked: set[Expression] = field(default_factory=set)
    """The expressions that are unpacked into a tuple of names."""

    narrowed: set[Expression] = field(default_factory=set)
    """The expressions on which `.checked` or `.unchecked` is called at once."""

    updated: set[Expression] = field(default_factory=set)
    """The targets of `+=` and its kin. mypy checks `x += y` as `x = x + y`."""

    declarations: dict[Expression, AssignmentStmt] = field(default_factory=dict)
    foreign: set[Var] = field(default_factory=set)
    """The names that an inner function or a method assigns to."""

    @cached_property
    def reassigned(self) -> list[Var]:
        """The variables without an annotation, and the parameters, that are assigned again."""
        return [
            variable
            for variable, found in self.names.items()
            if (variable.is_inferred or found[0] is PARAMETER)
            and sum(not definition.adds for definition in found) > 1
        ]

    @cached_property
    def totals(self) -> dict[Expression, NameExpr]:
        """The updates of variables that start from 0, or as products from 1: the old value's use.

        Each goes by its left operand, since mypy makes its own expression of `total += loss`.
        """
        found = {}
        for variable in self.reassigned:
            values = [definition.value for definition in self.names[variable]]
            starts = {own.value for own in values if isinstance(own, IntExpr | FloatExpr)}
            for value in values if starts and variable.is_inferred else ():
                if isinstance(value, OpExpr) and _NEUTRAL.get(value.op) in starts:
                    for use in _private.subexpressions(value):
                        if isinstance(use, NameExpr) and use.node is variable:
                            found[value.left] = use
        return found

    def reaching(self, variable: Var, point: Point | None) -> list[Definition]:
        """The one assignment that reaches `point`, then what may have been added to its value.

        Without a point, the use is in an inner function, which may run at any time.
        """
        found = sorted(self.names.get(variable, ()), key=lambda definition: definition.point)
        if variable in self.foreign:
            return []
        assignments = [definition for definition in found if not definition.adds]
        additions = [definition for definition in found if definition.adds]
        if point is None or additions:
            return [*assignments, *additions] if len(assignments) == 1 else []
        earlier = [definition for definition in assignments if definition.point <= point]
        if not earlier or not earlier[-1].block.holds(point):
            return []
        last = earlier[-1]
        loops = [loop for loop in self.loops if loop.holds(point) and not loop.holds(last.point)]
        if any(loop.holds(other.point) for loop in loops for other in assignments):
            return []
        return [last]

    def carries(self, variable: Var, point: Point) -> bool:
        """Whether each round of a loop reaches `point` with what the last left in `variable`."""
        loops = [loop for loop in self.loops if loop.holds(point)]
        if len(loops) != 1 or any(map(loops[0].holds, self.jumps)):
            return False
        inside = [own for own in self.names.get(variable, ()) if loops[0].holds(own.point)]
        before = [own for own in self.names.get(variable, ()) if own.point < loops[0].start]
        tests = [span for span, _, _ in self.conditions if loops[0].holds(span.start)]
        return (
            bool(inside and before)
            and max(before, key=lambda own: own.point).block.holds(point)
            and all(own.point > point and not own.adds for own in inside)
            and not any(
                span.holds(p) for span in tests for p in (point, *(d.point for d in inside))
            )
        )

    def is_conditional(self, point: Point) -> bool:
        return any(span.holds(point) and span.end != _END for span, _, _ in self.conditions)


def analyse(scope: FuncDef | MypyFile) -> Flow:
    reader = _Reader()
    if isinstance(scope, FuncDef):
        for argument in scope.arguments:
            reader.flow.names[argument.variable].append(PARAMETER)
    reader.block(scope.body.body if isinstance(scope, FuncDef) else scope.defs, EVERYWHERE)
    return reader.flow


class _Reader:
    def __init__(self) -> None:
        self.flow = Flow()

    def block(self, body: list[Statement], span: Span) -> None:
        for statement in body:
            self._statement(statement, span)
            inner = _probes.blocks_of(statement)
            for block in inner:
                # What a `with` block assigns holds after it too.
                self.block(block.body, span if isinstance(statement, WithStmt) else span_of(block))
            if _probes.function_of(statement) or isinstance(statement, ClassDef):
                self._inner_scope(statement)
            else:
                for root in _own_expressions(statement) if inner else [statement]:
                    for expression in _private.subexpressions(root):
                        self._expression(expression, span)

    def _statement(self, statement: Statement, span: Span) -> None:
        flow, end = self.flow, end_of(statement)
        if isinstance(statement, AssertStmt | IfStmt | WhileStmt):
            self._test(*_own_expressions(statement))
        if isinstance(statement, AssignmentStmt):
            flow.declarations[statement.rvalue] = statement
            value = _probes.unwrapped(statement.rvalue)
            for target in statement.lvalues:
                self._bind(target, Definition(end, span, value, statement=statement))
        elif isinstance(statement, OperatorAssignmentStmt):
            value = OpExpr(statement.op, statement.lvalue, statement.rvalue)
            flow.updated.add(statement.lvalue)
            if not _is_state_of_a_layer(statement.lvalue):
                self._bind(statement.lvalue, Definition(end, span, value, statement=statement))
        elif isinstance(statement, ForStmt):
            body = span_of(statement.body)
            flow.loops.append(body)
            self._bind(statement.index, Definition(body.start, body, statement.expr, (None,)))
        elif isinstance(statement, BreakStmt | ContinueStmt | ReturnStmt):
            flow.jumps.append(start_of(statement))
            if isinstance(statement, ReturnStmt) and statement.expr:
                flow.returned.add(statement.expr)
        elif isinstance(statement, WhileStmt):
            flow.loops.append(span_of(statement))
        elif isinstance(statement, WithStmt):
            for target in filter(None, statement.target):
                self._bind(target, Definition(start_of(statement), span))
        elif isinstance(statement, AssertStmt):
            flow.conditions.append((Span(end, span.end), statement.expr, True))
        elif isinstance(statement, IfStmt):
            test, branch = statement.expr[0], statement.body[0]
            flow.conditions.append((span_of(branch), test, True))
            if statement.else_body:
                flow.conditions.append((span_of(statement.else_body), test, False))
            if branch.body and isinstance(branch.body[-1], ReturnStmt | RaiseStmt | ContinueStmt):
                flow.conditions.append((Span(end, span.end), test, False))

    def _expression(self, expression: Expression, span: Span) -> None:
        flow = self.flow
        if isinstance(expression, AssignmentExpr):
            # It may be skipped, as after `and`, so it is followed only if no other value is left.
            looping = any(loop.holds(start_of(expression)) for loop in flow.loops)
            is_first = expression.target.node not in flow.names and not looping
            value = expression.value if is_first else None
            self._bind(expression.target, Definition(end_of(expression), span, value))
        elif isinstance(expression, GeneratorExpr | DictionaryComprehension):
            for target, values in zip(expression.indices, expression.sequences, strict=True):
                self._bind(target, Definition(_START, EVERYWHERE, values, (None,)))
        elif isinstance(expression, ConditionalExpr):
            self._test(expression.cond)
            flow.conditions.append((span_of(expression.if_expr), expression.cond, True))
            flow.conditions.append((span_of(expression.else_expr), expression.cond, False))
        elif isinstance(expression, OpExpr) and expression.op in ("and", "or"):
            is_and = expression.op == "and"
            self._test(expression.left)
            flow.conditions.append((span_of(expression.right), expression.left, is_and))
        elif isinstance(expression, UnaryExpr) and expression.op == "not":
            self._test(expression.expr)
        elif isinstance(expression, CallExpr) and isinstance(expression.callee, NameExpr):
            if expression.callee.fullname == "builtins.bool":
                self._test(*expression.args)
        elif isinstance(expression, CallExpr) and isinstance(expression.callee, MemberExpr):
            receiver, method = expression.callee.expr, expression.callee.name
            if method in ("checked", "unchecked"):
                flow.narrowed.add(receiver)
            elif method in _ADDING and expression.args:
                self._bind(
                    receiver, Definition(end_of(expression), span, expression.args[-1], adds=True)
                )
            elif method in _CHANGING:
                self._bind(receiver, Definition(end_of(expression), span, adds=True))

    def _test(self, *expressions: Expression) -> None:
        for expression in expressions:
            if isinstance(expression, OpExpr) and expression.op in ("and", "or"):
                self._test(expression.right)
            else:
                self.flow.tested.add(expression)

    def _inner_scope(self, definition: Statement) -> None:
        """Note what an inner function or a class changes in ours, by `nonlocal` or `append`."""
        function, inner = _probes.function_of(definition), _Reader()
        body = definition.defs if isinstance(definition, ClassDef) else function and function.body
        inner.block(body.body if body else [], EVERYWHERE)
        self.flow.foreign |= inner.flow.foreign | set(inner.flow.names)

    def _bind(self, target: Expression, definition: Definition) -> None:
        if isinstance(target, TupleExpr | ListExpr):
            if definition.value and not definition.path:
                self.flow.unpacked.add(definition.value)
            for item, step in zip(target.items, _steps(target.items), strict=True):
                part = Definition(
                    definition.point, definition.block, definition.value, (*definition.path, step)
                )
                self._bind(item.expr if isinstance(item, StarExpr) else item, part)
        elif isinstance(target, NameExpr) and isinstance(target.node, Var):
            self.flow.names[target.node].append(definition)
        elif isinstance(target, MemberExpr) and is_self(target.expr):
            self.flow.attributes[target.name].append(definition)
        elif isinstance(target, IndexExpr) and not _is_state_of_a_layer(target.base):
            self._bind(target.base, Definition(definition.point, definition.block, adds=True))
        elif isinstance(target, MemberExpr) and target.name in _OF_TENSORS:
            return
        elif isinstance(target, MemberExpr) and isinstance(target.expr, NameExpr):
            # The object is no longer what its constructor made.
            self.flow.replaced.add(target.name)
            self._bind(target.expr, Definition(definition.point, definition.block))


def is_self(expression: Expression) -> bool:
    return (
        isinstance(expression, NameExpr)
        and isinstance(expression.node, Var)
        and expression.node.is_self
    )


def _is_state_of_a_layer(expression: Expression) -> bool:
    """A write to `layer.weight` leaves the layer as its constructor made it."""
    return (
        isinstance(expression, MemberExpr)
        and expression.name in ("weight", "bias")
        and not is_self(expression.expr)
    )


def _steps(targets: list[Expression]) -> list[Step]:
    stars = [index for index, target in enumerate(targets) if isinstance(target, StarExpr)]
    if not stars:
        return [*range(len(targets))]
    after = stars[0] + 1 - len(targets)
    return [*range(stars[0]), slice(stars[0], after or None), *range(after, 0)]


def _own_expressions(statement: Statement) -> list[Expression]:
    """Those of a compound statement's first line."""
    own = getattr(statement, "expr", None) or getattr(statement, "subject", None) or []
    return own if isinstance(own, list) else [own]
