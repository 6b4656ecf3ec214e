"""Inferring shape strings for the functions that a program calls.

| Step | In |
|---|---|
| Running the program, and noting where each size comes from | `gradten._checker.provenance` |
| Finding which sizes of a call are the same size | `solving` |
| Finding the places for tensors in an annotation, and words for their dims | `forms`, `wording` |
| Proposing a signature for each function | `proposals` |
| Checking the edited program, and weakening what it refuses | `verifying` |
| Editing the text | `editing` |
"""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Sequence

from gradten._checker import Project
from gradten._checker.provenance import record_calls
from gradten._checker.sources import Source
from gradten._frontends.annotate.editing import Edit, EditingError, apply_edits
from gradten._frontends.annotate.proposals import Proposal, propose
from gradten._frontends.annotate.verifying import verify, with_texts

__all__ = ["Edit", "EditingError", "annotate_files", "apply_edits", "edits_for_function"]


def annotate_files(
    project: Project, sources: Sequence[Source], callers: Sequence[Source] = ()
) -> dict[str, str]:
    """The new text of each of `sources` that gains shapes, by absolute path.

    The `callers` are run too, but are not changed. This may raise an `EditingError`.
    """
    texts: dict[str, str] = {}
    # New signatures may let a function have one that could not before.
    while True:
        scripts = [*sources, *callers]
        proposals = [each for each in _propose(project, scripts) if each.source in sources]
        if not (edits := verify(project, scripts, proposals)):
            return texts
        new = {os.path.abspath(x.path): apply_edits(x.text, own) for x, own in edits.items()}
        project, texts = with_texts(project, new), texts | new
        sources = [project.source(source.path) for source in sources]


def edits_for_function(
    project: Project, path: str, line: int, scripts: Iterable[str] = ()
) -> list[Edit]:
    """The edits that give shapes to the innermost function around a line, which counts from 1.

    The file and the `scripts` are run. The function gets no edits if none of those calls it.
    """
    project = with_texts(project, {})
    source = project.imported(os.path.abspath(path))
    if source is None:
        return []
    around = [
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.FunctionDef) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    if not around:
        return []
    others = (project.imported(os.path.abspath(script)) for script in scripts)
    sources = list(dict.fromkeys([source, *filter(None, others)]))
    proposals = [each for each in _propose(project, sources) if each.node is around[-1]]
    try:
        return verify(project, sources, proposals).get(source, [])
    except EditingError:
        return []


def _propose(project: Project, scripts: Sequence[Source]) -> list[Proposal]:
    recorder, _ = record_calls(project, scripts)
    return list(propose(recorder)) if recorder else []
