"""Which names in a piece of code are global, and editing its text at a node."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gradten._frontends.cells.magics import lines_of

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a statement binds in its own scope, each with the node that does."""
    if isinstance(node, DEFINITIONS):
        yield node.name, node
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0], node
    elif isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Load):
            yield node.id, node
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
            yield node.name, node
        for child in ast.iter_child_nodes(node):
            yield from bindings(child)


def bound_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {name for node in nodes for name, _ in bindings(node)}


class Mention(NamedTuple):
    """A global name."""

    node: ast.Name
    parents: tuple[ast.AST, ...]
    """Innermost first."""

    function: str | None
    """The outermost function whose body it is in."""


def mentions(
    node: ast.AST,
    local: frozenset[str] = frozenset(),
    parents: tuple[ast.AST, ...] = (),
    function: str | None = None,
    in_class: frozenset[str] = frozenset(),
) -> Iterator[Mention]:
    if isinstance(node, ast.Name):
        if node.id not in local and node.id not in in_class:
            yield Mention(node, parents, function)
        return
    parents = (node, *parents)
    body: list[ast.AST] = []
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        body = [*node.body] if isinstance(node.body, list) else [node.body]
    elif isinstance(node, _COMPREHENSIONS):
        # Only the first iterable is evaluated outside.
        first = node.generators[0]
        yield from mentions(first.iter, local, (first, *parents), function, in_class)
        inner = local | bound_in(generator.target for generator in node.generators)
        for child in ast.iter_child_nodes(node):
            for part in (first.target, *first.ifs) if child is first else (child,):
                yield from mentions(part, inner, parents, function)
        return
    for child in ast.iter_child_nodes(node):
        if not body or child not in body:
            yield from mentions(child, local, parents, function, in_class)
    own = frozenset(bound_in(body))
    if isinstance(node, FUNCTIONS):
        arguments = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        parts = (part for child in body for part in ast.walk(child))
        shared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
        local, own = (local | own | arguments) - shared, frozenset()
        # A lambda that is handed to a function is as good as called.
        if not any(isinstance(own, ast.Call | ast.keyword) for own in parents[1:2]):
            function = function or getattr(node, "name", "lambda")
    for child in body:
        yield from mentions(child, local, parents, function, own)


class Edit(NamedTuple):
    """New text for part of one line. Columns count bytes, as in `ast`."""

    line: int
    start: int
    end: int
    text: str
    expected: str = ""
    """What the part starts with. Before Python 3.12, places in an f-string can be wrong."""


def edited(code: str, edits: Iterable[Edit]) -> str:
    lines = [line.encode(errors="replace") for line in lines_of(code)]
    for number, start, end, text, expected in sorted(edits, reverse=True):
        line = lines[number - 1]
        if line[start:end].startswith(expected.encode()):
            lines[number - 1] = line[:start] + text.encode() + line[end:]
    return b"\n".join(lines).decode()
