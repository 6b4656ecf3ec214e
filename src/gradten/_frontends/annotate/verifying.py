"""Checking the program with the proposed signatures, and weakening those that cause an error."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping, Sequence

from gradten._checker import Finding, Place, Project, analyse
from gradten._checker.project import last_module_name
from gradten._checker.report import DOUBT
from gradten._checker.sources import Source
from gradten._frontends.annotate.editing import Edit, Editor, apply_edits
from gradten._frontends.annotate.proposals import Proposal, words_in


def with_texts(project: Project, texts: Mapping[str, str]) -> Project:
    """A copy of a project, in which the files at these absolute paths have other texts."""
    copy = Project(project.roots, {**project.texts, **texts})
    for path, source in project.sources.items():
        if path not in texts:
            copy.add(source)
    return copy


def verify(
    project: Project, scripts: Sequence[Source], proposals: list[Proposal]
) -> dict[Source, list[Edit]]:
    """The edits for the strongest forms of the proposals that add no error to the scripts."""
    exported = _starred_modules(scripts)
    editors = {
        source: Editor(source, last_module_name(os.path.abspath(source.path)) in exported)
        for source in {proposal.source for proposal in proposals}
    }
    known: set[tuple[str, int, str]] | None = None
    while proposals := [proposal for proposal in proposals if proposal.slots]:
        edits = {
            source: editor.edits([each for each in proposals if each.source is source])
            for source, editor in editors.items()
        }
        found = list(_objections(project, scripts, edits))
        if found and known is None:
            known = {_key(finding) for finding in _objections(project, scripts, {})}
        blamed: dict[Proposal, str] = {}
        for finding in found:
            if _key(finding) not in (known or ()):
                blamed = dict.fromkeys(_suspects(finding, proposals), finding.message) | blamed
        if not blamed:
            return {source: own for source, own in edits.items() if own}
        for proposal, message in blamed.items():
            proposal.weaken(message)
    return {}


def _starred_modules(scripts: Sequence[Source]) -> set[str]:
    """The last part of the name of each module from which some script imports `*`."""
    return {
        node.module.rpartition(".")[2]
        for script in scripts
        for node in ast.walk(script.tree)
        if isinstance(node, ast.ImportFrom) and node.module and node.names[0].name == "*"
    }


def _key(finding: Finding) -> tuple[str, int, str]:
    return finding.place.path, finding.place.line, finding.code


def _objections(
    project: Project, scripts: Sequence[Source], edits: Mapping[Source, list[Edit]]
) -> Iterator[Finding]:
    """Every refusal in the edited program, on the lines of the files as they were.

    A refusal counts even if it is ignored, is caught or holds only for some values, since the run
    time would act on it.
    """
    changed = {os.path.abspath(source.path): source for source in edits}
    texts = {path: apply_edits(source.text, edits[source]) for path, source in changed.items()}
    edited = with_texts(project, texts)
    report = analyse(edited, [edited.source(script.path) for script in scripts], strict=True)

    def as_before(place: Place) -> Place:
        path = os.path.abspath(place.path)
        own = edits[changed[path]] if path in changed else []
        added = sum(x.text.endswith(("\n", "\r")) and x.line < place.line for x in own)
        return place._replace(path=path, line=place.line - added)

    for finding in (*report.errors, *report.ignored, *report.caught):
        if finding.code != "tensor-unchecked" or finding.message.startswith(DOUBT):
            message = finding.message.removeprefix(DOUBT)
            calls = tuple(map(as_before, finding.calls))
            yield Finding(as_before(finding.place), finding.code, message, calls=calls)


def _suspects(finding: Finding, proposals: list[Proposal]) -> list[Proposal]:
    """The proposal that is likeliest to have caused a refusal, or several if none stands out."""
    named = [each for each in proposals if finding.message.startswith(f"{each.name}: ")]
    around = [
        proposal
        for place in (finding.place, *finding.calls)
        for proposal in sorted(proposals, key=lambda each: -each.node.lineno)
        if os.path.abspath(proposal.source.path) == place.path
        and proposal.node.lineno <= place.line <= (proposal.node.end_lineno or 0)
    ]
    if ": result" in finding.message and (own := [each for each in around if each in named]):
        return own[:1]
    reason = words_in(finding.message.partition("\n")[0].partition(": ")[2])
    for words in (reason, words_in(finding.message)):
        if mentioned := [each for each in (*named, *around) if each.input_words() & words]:
            return mentioned[:1]
    anywhere = [each for each in proposals if each.input_words() & reason]
    return [*named, *around][:1] or anywhere or proposals
