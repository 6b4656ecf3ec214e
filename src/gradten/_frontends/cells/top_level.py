"""Where the top level of a cell differs from that of a module."""

from __future__ import annotations

import ast
import warnings

from gradten._frontends.cells.magics import ANYTHING, Cell
from gradten._frontends.cells.scopes import Edit, edited

_EXITS = ("exit", "quit", "sys.exit", "os._exit")


def check_syntax(cell: Cell) -> None:
    """Raise what only the compiler finds, such as `await` in a plain function: a `SyntaxError`.

    As in IPython, each statement is compiled by itself, and the top level may be asynchronous.
    """
    with warnings.catch_warnings(action="ignore"):
        for statement in cell.tree.body:
            module = ast.Module([statement], [])
            compile(module, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def has_async_blocks(cell: Cell) -> bool:
    """Whether the cell has an `async for`, an `async with` or an asynchronous comprehension."""
    return any(
        isinstance(node, ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", False)
        for statement in cell.tree.body
        if not isinstance(statement, ast.AsyncFunctionDef)
        for node in ast.walk(statement)
    )


def without_stops(cell: Cell) -> str:
    """The cell's code, in which a `raise` or the like seems to happen only sometimes.

    Such a statement ends its own cell alone, but mypy would not check any of the later ones.
    """
    edits = []
    for statement in filter(_stops, cell.tree.body):
        line, start = statement.lineno, statement.col_offset
        if start == 0:
            edits.append(Edit(line, 0, 0, f"if {ANYTHING}: "))
        elif statement.end_lineno == line:  # It follows a semicolon, where no `if` may stand.
            edits.append(Edit(line, start, statement.end_col_offset or start, "pass"))
    return edited(cell.code, edits) if edits else cell.code


def _stops(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Expr(value=ast.Call(func=ast.Name() | ast.Attribute(value=ast.Name()) as called)):
            return ast.unparse(called) in _EXITS
    return isinstance(statement, ast.Raise)
