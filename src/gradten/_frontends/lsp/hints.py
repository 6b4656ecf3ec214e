"""The inferred types, as inlay hints and on hover."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from lsprotocol import types

from gradten._checker.report import Typed, show_types
from gradten._frontends.lsp.documents import end_of, start_of
from gradten._frontends.lsp.files import Analysis
from gradten._spec.spec import UNCHECKED, Spec

_MAX_LISTED = 12
_GAP = re.compile(r"\?|\.\.\.|\bAny\b|\bTensor\b(?!\[)")


def inlay_hints(analysis: Analysis, uri: str, within: types.Range) -> list[types.InlayHint]:
    """A hint follows each variable that is assigned a tensor, and each `return` that makes one."""
    document, hints = analysis.document, []
    updated = {
        node.target for node in ast.walk(document.source.tree) if isinstance(node, ast.AugAssign)
    }
    for typed in analysis.report.types:
        if analysis.document_of(typed.place) is not document:
            continue
        node, end = typed.node, end_of(typed.node)
        line = document.line(end.line)
        is_shown = line.uri == uri and within.start.line <= line.number <= within.end.line
        is_known = any(isinstance(each, Spec) and each != UNCHECKED for each in typed.types)
        if not (is_shown and is_known) or line.is_mended or node in updated:
            continue
        if isinstance(node, ast.Name | ast.Attribute):
            label = f": {_label(typed)}"
        elif isinstance(node, ast.Return) and not isinstance(node.value, ast.Name):
            label = f"-> {_label(typed)}"
        else:
            continue
        is_padded = isinstance(node, ast.Return)
        kind = types.InlayHintKind.Type
        hints.append(types.InlayHint(document.position(end), label, kind, padding_left=is_padded))
    return sorted(hints, key=lambda hint: (hint.position.line, hint.position.character))


def _label(typed: Typed) -> str:
    """What holds for all sizes, unless that has gaps which the program's calls fill."""
    proved, called = show_types(typed.types), show_types(typed.in_runs)
    return called if called and _GAP.search(proved) and not _GAP.search(called) else proved


def hover(analysis: Analysis, uri: str, position: types.Position) -> types.Hover | None:
    """The name of a function stands for its call. A layer is shown with what it takes and gives."""
    document = analysis.document
    point = document.point(uri, position)
    nodes = document.nodes_at(point) if point else []
    if not nodes:
        return None
    node, typed = nodes[-1], analysis.types_of(nodes[-1])
    sections = list(_sections("", typed))
    call = nodes[-2] if len(nodes) > 1 else None
    if isinstance(call, ast.Call) and call.func is node:
        if typed:
            for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
                sections += _sections("takes", analysis.types_of(argument))
        sections += _sections("gives" if typed else "", analysis.types_of(call))
        node = node if typed else call
    if not sections:
        return None
    text = "\n".join(["```text", *sections, "```"])
    span = document.location(start_of(node), end_of(node)).range
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), span)


def _sections(label: str, typed: Typed | None) -> Iterator[str]:
    """A line for each type. What holds for all sizes comes before what single calls have."""
    found = [show_types([each]) for each in (*typed.types, *typed.in_runs)] if typed else []
    found = list(dict.fromkeys(found))
    if len(found) > _MAX_LISTED:
        found[_MAX_LISTED - 1 :] = [f"and {len(found) - _MAX_LISTED + 1} more"]
    for place, shown in enumerate(found):
        yield f"{' ' * len(label) if place else label} {shown}" if label else shown
