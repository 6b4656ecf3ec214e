"""The checker's findings as diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lsprotocol import types

from gradten._checker import Finding, Place
from gradten._frontends.cells.magics import lines_of
from gradten._frontends.lsp.documents import Document
from gradten._frontends.lsp.files import Analysis

SOURCE = "gradten"

_LEFT_TO_OTHERS = ("name-defined",)
"""Every language server for Python reports these, and syntax errors too."""


class Shown(NamedTuple):
    uri: str
    diagnostic: types.Diagnostic
    finding: Finding


def diagnose(analysis: Analysis) -> list[Shown]:
    """A finding in another file is shown at the call in this document that leads there."""
    shown = []
    for finding in analysis.report.findings:
        places = (finding.place, *finding.calls)
        own = next((at for at in places if analysis.document_of(at) is analysis.document), None)
        if own and _is_reliable(analysis, finding, places):
            location = analysis.document.locate(own)
            is_error = finding.severity == "error"
            notes = [note for note in finding.notes if not note.startswith("called from ")]
            diagnostic = types.Diagnostic(
                location.range,
                "\n".join([finding.message, *notes]),
                types.DiagnosticSeverity.Error
                if is_error
                else types.DiagnosticSeverity.Information,
                code=finding.code if is_error else None,
                source=SOURCE,
                related_information=list(_related(analysis, finding, own)),
            )
            shown.append(Shown(location.uri, diagnostic, finding))
    return shown


def _is_reliable(analysis: Analysis, finding: Finding, places: tuple[Place, ...]) -> bool:
    """A half-typed statement is no mistake, and may be the one that defines what is missing."""
    if finding.code in _LEFT_TO_OTHERS:
        return False
    if any(analysis.document_of(at).is_half_typed(at.line, at.end_line) for at in places):
        return False
    is_about_python = finding.severity == "error" and not finding.code.startswith("tensor-")
    return not (is_about_python and any(own.is_mended for own in analysis.documents.values()))


def _related(
    analysis: Analysis, finding: Finding, own: Place
) -> Iterator[types.DiagnosticRelatedInformation]:
    chain = dict.fromkeys(finding.calls, "called from here") | {finding.place: "fails here"}
    for place in dict.fromkeys((finding.place, *finding.calls)):
        if place != own:
            location = analysis.document_of(place).locate(place)
            yield types.DiagnosticRelatedInformation(location, chain[place])


def due_to_callers(old: Analysis, new: Document) -> Iterator[Shown]:
    """The older diagnostics that a call in another file has caused, moved along with their lines.

    They stay until the callers have been checked again, so that they do not flicker.
    """
    before, after = (lines_of(own.buffer.parts[0].text) for own in (old.document, new))
    added = len(after) - len(before)
    for uri, diagnostic, finding in diagnose(old):
        if not finding.calls or old.document_of(finding.calls[-1]) is old.document:
            continue
        first, last = diagnostic.range.start.line, diagnostic.range.end.line
        if before[: last + 1] == after[: last + 1]:
            yield Shown(uri, diagnostic, finding)
        elif first + added >= 0 and before[first:] == after[first + added :]:
            diagnostic.range.start.line, diagnostic.range.end.line = first + added, last + added
            yield Shown(uri, diagnostic, finding)
