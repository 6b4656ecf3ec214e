"""Defining a name again is a notebook's daily work, but mypy keeps the first definition.

So each definition but the last gets a name of its own.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator

from gradten._frontends.cells.magics import lines_of, parse
from gradten._frontends.cells.scopes import Edit, bindings, edited, mentions

_MARK = "__was"
_MARKED = re.compile(rf"(?<=\w){_MARK}\d+\b")


def unmarked(message: str) -> str:
    """With the names that the user wrote."""
    return _MARKED.sub("", message)


def without_redefinitions(code: str) -> str:
    statements = parse(code).body
    renewed = list(_renewals(statements))
    remaining = Counter(name for names in renewed for name in names)
    if not remaining:
        return code
    lines, edits = lines_of(code), []
    for statement, names in zip(statements, renewed, strict=True):
        remaining.subtract(names)
        is_compound = hasattr(statement, "body") and not hasattr(statement, "name")
        for node, _, function in mentions(statement):
            early = isinstance(node.ctx, ast.Load) and not function and not is_compound
            if number := remaining[node.id] + (early and node.id in names):
                end = node.col_offset + len(node.id.encode())
                text = f"{node.id}{_MARK}{number}"
                edits.append(Edit(node.lineno, node.col_offset, end, text, node.id))
        for name, binder in bindings(statement):
            if remaining[name]:
                edits += _renamed(binder, name, f"{_MARK}{remaining[name]}", lines)
    return edited(code, edits)


def _renewals(statements: list[ast.stmt]) -> Iterator[set[str]]:
    """For each statement, the names that start afresh with it."""
    kinds: dict[str, str] = {}
    for statement in statements:
        renewed = set()
        for name, kind in {
            name: _kind(statement, node) for name, node in bindings(statement)
        }.items():
            old = kinds.get(name)
            if old is None or (kind == old and kind.startswith("import")):
                kinds[name] = kind
            elif kind == "deleted" or isinstance(statement, ast.AugAssign):
                continue
            elif (
                kind != "assigned"
                or old not in ("assigned", "annotated")
                or (old == "annotated" and isinstance(statement, ast.Assign))
            ):
                kinds[name] = kind
                renewed.add(name)
        yield renewed


def _kind(statement: ast.stmt, node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        imported = node.name if node.asname else node.name.partition(".")[0]
        return f"import {getattr(statement, 'module', '')} {imported}"
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
        return "deleted"
    if isinstance(statement, ast.AnnAssign):
        return "annotated"
    if isinstance(statement, ast.Assign) and _may_be_alias(statement.value):
        return "aliased"
    return "defined" if hasattr(node, "decorator_list") else "assigned"


def _may_be_alias(value: ast.expr) -> bool:
    """Such as `Float[Tensor, "c h w"]` or `nn.ReLU`, which mypy takes as another name of a type."""
    head = value.value if isinstance(value, ast.Subscript) else value
    name: str = getattr(head, "attr", getattr(head, "id", ""))
    return name[:1].isupper() and not name.isupper()


def _renamed(node: ast.AST, name: str, mark: str, lines: list[str]) -> Iterator[Edit]:
    if isinstance(node, ast.alias):
        if node.end_lineno and node.end_col_offset and (node.asname or "." not in node.name):
            text = mark if node.asname else f" as {name}{mark}"
            yield Edit(node.end_lineno, node.end_col_offset, node.end_col_offset, text)
    elif isinstance(node, ast.stmt):
        line = lines[node.lineno - 1].encode()
        if match := re.search(rb"\b(?:def|class)\s+" + re.escape(name.encode()), line):
            yield Edit(node.lineno, match.end(), match.end(), mark)
