"""Calls that the plugin adds to a program's tree, to get a hook where mypy offers none."""

from __future__ import annotations

from collections.abc import Iterator

from mypy.nodes import (
    ARG_POS,
    AssignmentStmt,
    Block,
    CallExpr,
    ClassDef,
    Context,
    Expression,
    ExpressionStmt,
    ForStmt,
    FuncDef,
    IfStmt,
    MatchStmt,
    NameExpr,
    ReturnStmt,
    Statement,
    TempNode,
    TryStmt,
    WhileStmt,
    WithStmt,
)
from mypy.semanal import is_trivial_body
from mypy.types import CallableType

from gradten.mypy import _names
from gradten.mypy._types import Builder, unchecked


def blocks_of(statement: Statement) -> list[Block]:
    """The blocks that a statement holds in the same scope."""
    blocks: list[Block | None] = []
    if isinstance(statement, IfStmt):
        blocks = [*statement.body, statement.else_body]
    elif isinstance(statement, ForStmt | WhileStmt):
        blocks = [statement.body, statement.else_body]
    elif isinstance(statement, TryStmt):
        blocks = [statement.body, *statement.handlers, statement.else_body, statement.finally_body]
    elif isinstance(statement, WithStmt):
        blocks = [statement.body]
    elif isinstance(statement, MatchStmt):
        blocks = [*statement.bodies]
    return [block for block in blocks if block]


def statements_of(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for block in blocks_of(statement):
            yield from statements_of(block.body)


def probe_name(node: object) -> str | None:
    call = node.expr if isinstance(node, ExpressionStmt) else node
    if isinstance(call, CallExpr) and isinstance(call.callee, TempNode):
        return getattr(call.callee.type, "name", None)
    return None


def unwrapped(expression: Expression) -> Expression:
    """The expression that the user wrote."""
    if isinstance(expression, CallExpr) and probe_name(expression) and expression.args:
        return expression.args[0]
    return expression


def _call(build: Builder, name: str, place: Context, *arguments: Expression) -> CallExpr:
    count = len(arguments)
    callee = CallableType(
        [unchecked()] * count,
        [ARG_POS] * count,
        [None] * count,
        unchecked(),
        build.instance("builtins.function"),
        name=name,
    )
    call = CallExpr(
        TempNode(callee, context=place), list(arguments), [ARG_POS] * count, [None] * count
    )
    call.set_line(place)
    return call


def _statement(build: Builder, name: str, place: Context) -> ExpressionStmt:
    point = Context(place.line, place.column)
    statement = ExpressionStmt(_call(build, name, point))
    statement.set_line(point)
    return statement


def _has_code(function: FuncDef) -> bool:
    return bool(function.body.body) and not is_trivial_body(function.body)


def _wrap(build: Builder, name: str, expression: Expression) -> Expression:
    is_none = isinstance(expression, NameExpr) and expression.name == "None"
    if is_none or isinstance(expression, TempNode) or probe_name(expression):
        return expression
    return _call(build, name, expression, expression)


def add_enter(build: Builder, function: FuncDef) -> None:
    if _has_code(function) and probe_name(function.body.body[0]) != _names.ENTER:
        function.body.body.insert(0, _statement(build, _names.ENTER, function))


def add_returns(build: Builder, function: FuncDef) -> None:
    if not function.is_generator:
        for statement in statements_of(function.body.body):
            if isinstance(statement, ReturnStmt) and statement.expr:
                statement.expr = _wrap(build, _names.RETURN, statement.expr)


def add_declare(build: Builder, statement: AssignmentStmt) -> None:
    statement.rvalue = _wrap(build, _names.DECLARE, statement.rvalue)


def add_constructed(build: Builder, cls: ClassDef) -> None:
    """At the end of the constructor, or of the class if it has none."""
    bodies = [function.body.body for function in constructors_of(cls) if _has_code(function)]
    for body in bodies or [cls.defs.body]:
        # After a `return` or `raise`, mypy would call the probe unreachable.
        open_ended = body and type(body[-1]).__name__ not in ("ReturnStmt", "RaiseStmt")
        if open_ended and probe_name(body[-1]) != _names.CONSTRUCTED:
            last = body[-1]
            place = Context(last.end_line or last.line, last.end_column or last.column)
            body.append(_statement(build, _names.CONSTRUCTED, place))


CONSTRUCTORS = ("__init__", "__post_init__")


def constructors_of(cls: ClassDef) -> list[FuncDef]:
    functions = map(function_of, cls.defs.body)
    return [function for function in functions if function and function.name in CONSTRUCTORS]


def function_of(node: object) -> FuncDef | None:
    """The function that a definition is, decorated or not."""
    function = getattr(node, "func", node)
    return function if isinstance(function, FuncDef) else None
