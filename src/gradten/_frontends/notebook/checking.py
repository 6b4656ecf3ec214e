"""Running the checker on one cell, and wording what it finds."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from gradten._annotations.sizes import is_size
from gradten._checker import Finding, analyse, calls, functions, modules, opaques
from gradten._checker.classes import Class
from gradten._checker.contracts import declarations, hints
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import gradients
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.values import Stored, Value
from gradten._core.autograd import recording
from gradten._frontends.cells.magics import TIMED, Cell
from gradten._frontends.notebook.converting import Converter, LiveProject
from gradten._frontends.notebook.definitions import (
    Definitions,
    Text,
    find_annotations,
    find_mentions,
)
from gradten._frontends.notebook.live_code import EARLIER

_FAULT = "tensor-internal"


class Mistake(NamedTuple):
    text: str
    blocks: bool


def check_cell(
    cell: Cell, written: str, label: str, namespace: dict[str, Any], definitions: Definitions
) -> list[Mistake]:
    """The tensor errors of a cell that is about to run with the variables in `namespace`."""
    source = Text(label, cell.code + f"\n{TIMED}()" * cell.is_timed, written, is_cell=True)
    project = LiveProject(roots=["."])
    project.add(source)
    mentions = find_mentions(source.tree)
    sizes = {name for name, each in namespace.get("__annotations__", {}).items() if is_size(each)}
    mentions = mentions._replace(variables=mentions.variables | sizes)
    is_recording = recording.get()
    unenforced: set[str] = set()

    def prepare(run: Run, scope: Scope) -> None:
        table.library(run, "gradten")
        run.modes = run.modes | {gradients.RECORDING: is_recording}
        run.heap.set(scope, "<open>", True)
        run.state(declarations._size_variables)[id(scope.body)] = set(sizes)
        # An earlier cell may have filled any `.grad`.
        gradients.note_unknown_pass(run)
        # These two stand for magics, of which some assign variables that the text does not show.
        for name in ["get_ipython", *["eval"] * cell.hides_assignments]:
            run.heap.set(scope, name, functions.Native(name, _forget_all, True, True))
            scope.body.definitions.add(name)
        reloads = "reload" in mentions.variables | mentions.attributes
        converter = Converter(run, definitions, reloads)
        converter.fill(scope, namespace, mentions)
        _mark_variables(run, scope, source.tree)
        unenforced.update(each.name for each in converter.code.functions if not each.is_checked)

    report = analyse(project, [source], prepare=prepare)
    texts = {each.path: each for each in project.sources.values()}
    findings = [each for each in report.errors if each.code.startswith("tensor-")]
    has_failed = any(each.code == _FAULT for each in findings)
    mistakes = []
    for finding in findings:
        # An earlier function's wrong signature was refused or waived when it was defined.
        name, _, reason = finding.message.partition(": ")
        is_waived = name in unenforced and reason.startswith("result does not fit")
        blocks = not (has_failed or finding.is_silent or is_waived)
        mistakes.append(Mistake(_show(finding, texts.get(finding.place.path), label), blocks))
    return mistakes + [
        Mistake(_show(finding, texts.get(finding.place.path), label), False)
        for finding in report.caught
        if finding.code.startswith("tensor-") and not finding.is_ignored
    ]


def _forget_all(run: Run, /, *_: object, **__: object) -> object:
    return calls.call_unknown(run, (run.frame.scope.globals,), {})


def _mark_variables(run: Run, scope: Scope, tree: ast.Module) -> None:
    """Tell the checker which variables may have other values by the time of a later call.

    A function that the cell only defines is checked without those variables.
    """
    body, values = scope.body, scope.variables()
    in_annotations = {getattr(node, "id", "") for node in find_annotations(tree)}
    for name in {*body.bindings, *values} - in_annotations:
        value = values.get(name)
        if name not in body.bindings and _is_from_library(run, value):
            body.definitions.add(name)
        elif not isinstance(value, functions.Function | Class | modules.Module):
            body.bindings[name] += 2


def _is_from_library(run: Run, value: object) -> bool:
    if isinstance(value, Stored):
        return bool(hints.origin_of(run, value))
    return isinstance(value, Value) and bool(opaques.name_of(run, value) or value.is_library_value)


def _show(finding: Finding, source: object, label: str) -> str:
    path, line = finding.place[:2]
    heading = f"{path}:{line}"
    if isinstance(source, Text):
        around = [
            node.name
            for node in ast.walk(source.tree)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.lineno <= line <= (node.end_lineno or 0)
        ]
        within = f", in {around[-1]}" if around and path != label else ""
        heading = f"{source.where(line)}{within}: {''.join(source.lines[line - 1 : line]).strip()}"
    first, *details = finding.message.split("\n")
    notes = [f"  {note}".replace(f" at {EARLIER}", f" in {EARLIER}") for note in finding.notes]
    return "\n".join([heading, f"{first}  [{finding.code}]", *details, *notes])
