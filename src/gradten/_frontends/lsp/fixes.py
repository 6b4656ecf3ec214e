"""Quick fixes, for the messages whose remedy leaves no choice."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches

from lsprotocol import types

from gradten._checker import Finding
from gradten._frontends.lsp.diagnostics import diagnose
from gradten._frontends.lsp.documents import Document, Point, end_of, start_of
from gradten._frontends.lsp.files import Analysis

_MEANT = re.compile(r"did you mean '([\w-]+)'\?")
_QUOTED = re.compile(r"""['"]([\w-]+)['"]""")


def quick_fixes(analysis: Analysis, uri: str, within: types.Range) -> list[types.CodeAction]:
    actions = []
    for shown in diagnose(analysis):
        span, finding = shown.diagnostic.range, shown.finding
        is_here = span.start.line <= within.end.line and within.start.line <= span.end.line
        is_own = analysis.document_of(finding.place) is analysis.document
        if is_here and is_own and shown.uri == uri:
            actions += [
                types.CodeAction(
                    title,
                    types.CodeActionKind.QuickFix,
                    [shown.diagnostic],
                    is_preferred=True,
                    edit=types.WorkspaceEdit({uri: edits}),
                )
                for title, edits in _respellings(analysis.document, finding)
            ]
    return actions


def _respellings(
    document: Document, finding: Finding
) -> Iterator[tuple[str, list[types.TextEdit]]]:
    """The misspelt word is the one in the message that is also written in the failing code."""
    if not (meant := _MEANT.search(finding.message)):
        return
    quoted = set(_QUOTED.findall(finding.message[: meant.start()])) - {meant[1]}
    found: dict[str, list[types.TextEdit]] = {}
    for start, end in dict.fromkeys(_spans(document, finding)):
        for line in range(start.line, end.line + 1):
            code = document.line(line).code.encode()
            first = start.column if line == start.line else 0
            text = code[first : end.column if line == end.line else None].decode()
            for word in quoted:
                for match in re.finditer(rf"\b{word}\b", text):
                    left, right = (first + len(text[:at].encode()) for at in match.span())
                    span = document.location(Point(line, left), Point(line, right)).range
                    found.setdefault(word, []).append(types.TextEdit(span, meant[1]))
    for word in get_close_matches(meant[1], found, n=1, cutoff=0):
        yield f"Change '{word}' to '{meant[1]}'", found[word]


def _spans(document: Document, finding: Finding) -> Iterator[tuple[Point, Point]]:
    """Where the failing code spells out names: in an attribute, a keyword or a string."""
    place = finding.place
    start, end = Point(place.line, place.column), Point(place.end_line, place.end_column)
    nodes = document.nodes_at(Point(end.line, end.column - 1))
    parts: list[ast.AST] = []
    match next((node for node in reversed(nodes) if start_of(node) <= start), None):
        case ast.Attribute(attr=name):
            yield Point(end.line, end.column - len(name.encode())), end
        case ast.ImportFrom(names=aliases):
            yield from (_name_at(alias, alias.name) for alias in aliases)
        case ast.Call(args=arguments, keywords=keywords):
            parts = [*arguments, *(keyword.value for keyword in keywords)]
            yield from (_name_at(keyword, keyword.arg) for keyword in keywords if keyword.arg)
        case ast.FunctionDef(args=declared, returns=returns):
            parts = [*ast.walk(declared), *(ast.walk(returns) if returns else ())]
    for part in parts:
        for item in part.elts if isinstance(part, ast.Tuple | ast.List) else [part]:
            if isinstance(item, ast.Constant) and isinstance(item.value, str):
                yield start_of(item), end_of(item)


def _name_at(node: ast.AST, name: str) -> tuple[Point, Point]:
    start = start_of(node)
    return start, Point(start.line, start.column + len(name.encode()))
