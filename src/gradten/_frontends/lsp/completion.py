"""The names of a tensor's dims, for a string that selects one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from lsprotocol import types
from pygls.workspace import PositionCodec

from gradten._checker.libraries.tensors import api
from gradten._frontends.cells.magics import lines_of
from gradten._frontends.lsp.buffers import index_in
from gradten._frontends.lsp.documents import Point, end_of, start_of
from gradten._frontends.lsp.files import Analysis
from gradten._spec.printing import show_shape
from gradten._spec.spec import Axis, Spec

QUOTES = ('"', "'")

_DIM_TYPES = re.compile(r"\bDims?Like\b")


def may_select_dim(text: str, position: types.Position, codec: PositionCodec) -> bool:
    """Whether the cursor is in a word that follows a quote."""
    line = "".join(lines_of(text)[position.line : position.line + 1])
    return bool(re.search(r"""['"]\w*$""", line[: index_in(line, position, codec)]))


def complete(analysis: Analysis, uri: str, position: types.Position) -> list[types.CompletionItem]:
    document = analysis.document
    point = document.point(uri, position)
    nodes = document.nodes_at(point) if point else []
    match [node for node in nodes if not isinstance(node, ast.Tuple | ast.List)]:
        case [*_, ast.Call() as call, ast.keyword() as given, ast.Constant(value=str()) as string]:
            parameter: str | int = given.arg or ""
        case [*_, ast.Call() as call, ast.Constant(value=str()) as string]:
            parameter = next((i for i, own in enumerate(call.args) if own in nodes), "")
        case _:
            return []
    start, end = start_of(string), end_of(string)
    is_plain = document.line(start.line).code.encode()[start.column] in b"\"'"
    if point == start or start.line != end.line or not is_plain:
        return []
    inside = Point(start.line, start.column + 1), Point(end.line, end.column - 1)
    span = document.location(*inside).range
    names: dict[str, str] = {}
    for spec in _selected_from(analysis, call, parameter):
        for item in spec.shape:
            if isinstance(item, Axis) and isinstance(item.name, str):
                names.setdefault(str(item.name), show_shape(spec.shape))
    return [
        types.CompletionItem(
            name,
            kind=types.CompletionItemKind.EnumMember,
            detail=f"a dim of {shape}",
            sort_text=f"{place:03}",
            text_edit=types.TextEdit(span, name),
        )
        for place, (name, shape) in enumerate(names.items())
    ]


def _selected_from(analysis: Analysis, call: ast.Call, parameter: str | int) -> Iterator[Spec]:
    """The types of the tensor that a call works on, if this parameter of the call takes dims."""
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    receiver = (
        list(_specs(analysis, call.func.value)) if isinstance(call.func, ast.Attribute) else []
    )
    owner = "gradten.Tensor" if receiver else "gradten"
    if any(_takes_dims(own, parameter) for own in api.signatures(f"{owner}.{name}")):
        first = next(iter([*call.args, *(keyword.value for keyword in call.keywords)]))
        yield from receiver or _specs(analysis, first)


def _takes_dims(signature: api.Signature, parameter: str | int) -> bool:
    if isinstance(parameter, int):
        starred = signature.declared.vararg
        parameter = [*signature.positional[parameter:], starred.arg if starred else ""][0]
    return bool(_DIM_TYPES.search(signature.annotations.get(parameter, "")))


def _specs(analysis: Analysis, node: ast.expr) -> Iterator[Spec]:
    for part in node.elts if isinstance(node, ast.List | ast.Tuple) else [node]:
        if typed := analysis.types_of(part):
            yield from (each for each in (*typed.types, *typed.in_runs) if isinstance(each, Spec))
