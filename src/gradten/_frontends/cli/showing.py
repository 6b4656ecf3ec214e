"""`gradten show`: a file, with the inferred type of each tensor beside its line."""

from __future__ import annotations

import sys
import tokenize
from collections import defaultdict

from mypy import build
from mypy.main import process_options

from gradten._frontends.cli import sources
from gradten._frontends.cli.checking import mypy_arguments
from gradten.mypy._listing import Entry, list_tensors

_WIDTH = 72


def show_file(path: str, extra: list[str]) -> int:
    """1 if the file has errors, which are printed after it; 2 if it cannot be checked."""
    notebook = "it is a notebook; use gradten check" if sources.is_notebook(path) else None
    if refusal := notebook or sources.why_not_python(path):
        print(f"gradten: cannot show {path}: {refusal}", file=sys.stderr)
        return 2
    try:
        with tokenize.open(path) as file:
            text = file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        print(f"gradten: cannot read {path}: {reason}", file=sys.stderr)
        return 2
    (source,), options = process_options([*mypy_arguments(extra), "--", path])
    options.export_types = options.preserve_asts = True
    source.text = text  # So the file is checked even if the cache has it.
    result = build.build([source], options)
    entries = list_tensors(result.files[source.module], result.types)
    _print_source(text, entries)
    checked = sum(entry.checked for entry in entries)
    share = f" ({100 * checked // len(entries)}%)" if entries else ""
    print(f"\n{checked} of {len(entries)} tensors have a fully checked shape{share}")
    for message in result.errors:
        print(message, file=sys.stderr)
    return int(any(": error: " in message for message in result.errors))


def _print_source(text: str, entries: list[Entry]) -> None:
    notes: dict[int, list[str]] = defaultdict(list)
    for entry in entries:
        notes[entry.line].append(f"{entry.label}: {entry.type}" if entry.label else entry.type)
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        print(f"{line:<{_WIDTH}}  # {'; '.join(notes[number])}" if number in notes else line)
