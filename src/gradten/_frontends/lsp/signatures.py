"""The code action that writes a function's inferred shapes into its signature."""

from __future__ import annotations

import ast

from lsprotocol import types

from gradten._checker.functions import parameters_of
from gradten._frontends.lsp.documents import Point
from gradten._frontends.lsp.files import Analysis, Files
from gradten._spec.spec import Spec


def offer(analysis: Analysis, uri: str, position: types.Position) -> types.CodeAction | None:
    """An action for the function whose `def` is on this line. Its edits are found later."""
    document, line = analysis.document, position.line + 1
    if document.buffer.is_notebook or document.is_mended:
        return None
    indent = len(code := document.line(line).code) - len(code.lstrip())
    match document.nodes_at(Point(line, indent)):
        case [*_, ast.FunctionDef() as function] if _may_gain_shapes(analysis, function):
            title = f"Write the shapes into the signature of {function.name}"
            return types.CodeAction(title, types.CodeActionKind.RefactorRewrite, data=[uri, line])
    return None


def _may_gain_shapes(analysis: Analysis, function: ast.FunctionDef) -> bool:
    """Whether the program passes it a tensor, or gets one from it, and it has no shape string."""
    parameters = parameters_of(function.args)
    annotations = filter(None, [*(each.annotation for each in parameters), function.returns])
    for node in (node for annotation in annotations for node in ast.walk(annotation)):
        match node:
            case ast.Tuple(elts=[ast.Name(id="Tensor") | ast.Attribute(attr="Tensor"), last]):
                if isinstance(last, ast.Constant) and isinstance(last.value, str):
                    return False
    found = filter(None, map(analysis.types_of, ast.walk(function)))
    return any(isinstance(each, Spec) for typed in found for each in typed.in_runs)


def edits(files: Files, path: str, line: int) -> list[types.TextEdit]:
    # libcst is slow to load.
    from gradten._frontends.annotate import edits_for_function

    project, callers = files.project(), files.callers(path)
    document = project.document(path)
    for caller in callers:
        project.imported(caller)  # A notebook or a half-typed file cannot be parsed from its text.

    def point(line: int, column: int) -> Point:
        return Point(line, len(document.line(line).code[:column].encode()))

    text = document.buffer.parts[0].text
    line_end = "\r\n" if "\r\n" in text else "\n"
    return [
        types.TextEdit(
            document.location(point(*edit[:2]), point(*edit[2:4])).range,
            edit.text.replace("\n", line_end),
        )
        for edit in edits_for_function(project, path, line, callers)
    ]
