"""`gradten check --mypy`: mypy's own errors, beside those of the checker."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mypy import api
from mypy.find_sources import InvalidSourceList, create_source_list
from mypy.options import Options

from gradten._checker import Report
from gradten._checker.project import shorten_path
from gradten._checker.sources import Source
from gradten._frontends import user_rules
from gradten._frontends.cells import top_level
from gradten._frontends.cells.renaming import unmarked, without_redefinitions
from gradten._frontends.cli.messages import Message
from gradten._frontends.cli.notebooks import PRELUDE, Notebook

_SETTINGS = Path(__file__).with_name("mypy.ini")
_REVEALED = "Revealed type is"
_PLUGIN_FAULT = "the gradten plugin failed"


class Outcome(NamedTuple):
    messages: list[Message]
    is_complete: bool
    """Whether mypy could check all the files."""


def mypy_arguments(extra: list[str], folder: str = "gradten") -> list[str]:
    # A cache of its own: the project's own runs of mypy have other settings, and would clear it.
    cache = os.path.join(os.environ.get("MYPY_CACHE_DIR", ".mypy_cache"), folder)
    writable = os.access(next(p for p in Path(cache).absolute().parents if p.exists()), os.W_OK)
    return [
        f"--config-file={_SETTINGS}",
        f"--cache-dir={cache if writable else os.devnull}",
        *extra,
    ]


def run_mypy(
    files: Iterable[Source], notebooks: Iterable[Notebook], options: argparse.Namespace
) -> Outcome:
    extra = options.for_mypy + ["--ignore-missing-imports"] * options.ignore_missing_imports
    flags = [*mypy_arguments(extra), "--output=json"]
    rules = [*options.rules, *user_rules.list_user_rules(user_rules.SETTINGS_FILES)]
    messages: list[Message] = []
    is_complete = True
    with _write_scripts(notebooks) as scripts, _variable(user_rules.VARIABLE, " ".join(rules)):
        for group in _groups([*(source.path for source in files), *scripts]):
            printed, complaints, status = api.run([*flags, "--", *group.values()])
            sys.stderr.write(complaints)
            is_complete = is_complete and status < 2
            for line in filter(None, printed.splitlines()):
                if line.startswith("{"):
                    messages.append(_read_message(line, group, scripts))
                else:
                    print(line, file=sys.stderr)
    return Outcome(list(dict.fromkeys(messages)), is_complete)


def merge(found: list[Message], from_mypy: list[Message], report: Report) -> list[Message]:
    """Both lists in the order of files and lines, without what mypy only repeats."""
    # mypy has several codes for what the checker calls by one, so the line decides.
    python_errors = {
        (place.path, line)
        for finding in report.errors
        if not finding.code.startswith("tensor-")
        for place in (finding.place, *finding.calls)
        for line in range(place.line, place.end_line + 1)
    }
    # Where the checker knows nothing of a value, mypy may know its type.
    typed = {(own.file, own.line) for own in from_mypy if own.text.startswith(_REVEALED)}
    found = [x for x in found if x.text != f'{_REVEALED} "Any"' or (x.file, x.line) not in typed]
    notes = {(own.file, own.line, own.text) for own in found if own.severity == "note"}
    revealing = {(file, line) for file, line, text in notes if text.startswith(_REVEALED)}

    def is_new(message: Message) -> bool:
        place = message.file, message.line
        if message.text.startswith(_PLUGIN_FAULT):
            return True
        if message.severity == "error":
            return not message.code.startswith("tensor-") and place not in python_errors
        is_revealed = message.text.startswith(_REVEALED) and place in revealing
        return not is_revealed and (*place, message.text) not in notes

    merged = [*found, *filter(is_new, from_mypy)]
    order = {file: place for place, file in enumerate(dict.fromkeys(own.file for own in merged))}
    return sorted(merged, key=lambda message: (order[message.file], message.line))


def _groups(paths: list[str]) -> list[dict[str, str]]:
    """The files for each run of mypy, by module name. mypy refuses two files with one name.

    Files that may import each other stay together, so that none gets a namesake of its neighbour.
    """
    neighbours: dict[tuple[str, int], dict[str, str]] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for path in paths:
        folder, name = _module_of(path)
        neighbours.setdefault((folder, counts[folder, name]), {})[name] = path
        counts[folder, name] += 1
    groups: list[dict[str, str]] = []
    for files in neighbours.values():
        if free := [group for group in groups if group.keys().isdisjoint(files)]:
            free[0] |= files
        else:
            groups.append(files)
    return groups


def _module_of(path: str) -> tuple[str, str]:
    """The folder from which mypy imports a file, and the name under which it does."""
    settings = Options()
    settings.scripts_are_modules = True
    try:
        (source,) = create_source_list([path], settings)
    except InvalidSourceList:  # mypy itself will give the reason.
        return "", path
    return source.base_dir or "", source.module


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name, "")
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ[name] = before


@contextmanager
def _write_scripts(notebooks: Iterable[Notebook]) -> Iterator[dict[str, Notebook]]:
    """A file for each notebook. Meanwhile, mypy finds the modules that lie beside the notebooks."""
    with tempfile.TemporaryDirectory() as folder:
        scripts = {
            shorten_path(os.path.join(folder, f"__notebook_{number}__.py")): notebook
            for number, notebook in enumerate(notebooks)
        }
        for path, notebook in scripts.items():
            Path(path).write_text(_script_of(notebook), encoding="utf-8", errors="replace")
        folders = dict.fromkeys(str(Path(own.path).absolute().parent) for own in scripts.values())
        searched = filter(None, [os.environ.get("MYPYPATH"), *folders])
        with _variable("MYPYPATH", os.pathsep.join(searched)):
            yield scripts


def _script_of(notebook: Notebook) -> str:
    """The notebook as mypy can take it. Each line stands where it does in the checker's file."""
    allowed = ["top-level-await", "await-not-async"]
    if notebook.syntax_errors or any(cell.hides_assignments for cell in notebook.cells):
        allowed.append("name-defined")
    # mypy has no narrower code for a top-level `async for`. Python has checked the syntax.
    if any(map(top_level.has_async_blocks, notebook.cells)):
        allowed.append("syntax")
    cells = (f"{top_level.without_stops(cell)}\n" for cell in notebook.cells)
    settings = f'# mypy: disable-error-code="{",".join(allowed)}"'
    return without_redefinitions("\n".join([PRELUDE, *cells, settings, ""]))


def _read_message(line: str, group: dict[str, str], scripts: dict[str, Notebook]) -> Message:
    fields = json.loads(line)
    # A message from mypy's cache bears the path of the last file that had this name and content.
    file = group.get(_module_of(fields["file"])[1]) or shorten_path(fields["file"])
    lines = [fields["message"], *(fields["hint"] or "").splitlines()]
    if notebook := scripts.get(file):
        lines = [_in_terms_of(notebook, Path(file).stem, text) for text in lines]
    return Message(
        notebook.path if notebook else file,
        fields["line"],
        lines[0],
        fields["code"] or "",
        fields["severity"],
        tuple(lines[1:]),
        fields["column"],
        fields.get("end_line"),
        fields.get("end_column"),
    )


def _in_terms_of(notebook: Notebook, module: str, text: str) -> str:
    """One of mypy's lines, with the names and the cells that the user knows."""
    return re.sub(
        r"(?<= on )line (\d+)",
        lambda match: "line {1} of cell {0}".format(*notebook.place(int(match[1]))),
        unmarked(text).replace(f"{module}.", ""),
    )
