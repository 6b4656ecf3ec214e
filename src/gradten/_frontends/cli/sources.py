"""What the paths on the command line hold, so that no file passes without having been checked."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gradten._frontends.cli.notebooks import NotebookError, NotPythonError, Script

_SKIPPED = ("site-packages", "node_modules", "__pycache__")
_MODULES = (".py", ".pyi")
_PYTHON = (*_MODULES, ".pyw")
_START = 1 << 20
"""How many bytes of a file are read to tell its kind."""

_NOTEBOOK = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{.*"(?:cells|nbformat|worksheets)"\s*:', re.DOTALL)
_SCRIPT = re.compile(
    rb"\A#!.*python|^(?:\xef\xbb\xbf)?[ \t]*(?:from +[\w.]+ +)?import +[\w(*]", re.MULTILINE
)


def is_notebook(path: str) -> bool:
    """By its suffix, or by its content: a notebook's JSON is often valid Python too."""
    return path.lower().endswith(".ipynb") or bool(_NOTEBOOK.match(_start_of(path)))


def why_not_python(path: str) -> str | None:
    """mypy takes any file for a script, and would pass a JSON file or a Markdown heading."""
    if path.lower().endswith(_PYTHON) or not os.path.isfile(path):
        return None
    if not os.access(path, os.R_OK) or _SCRIPT.search(_start_of(path)):
        return None
    return "it is neither a .py file, nor a notebook, nor a script with an import"


def _start_of(path: str) -> bytes:
    """Nothing for a file that cannot be read, of which mypy gives the reason."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        return file.read(_START)


@dataclass
class Sources:
    paths: list[str] = field(default_factory=list)
    """The files and folders that mypy gets as they are."""

    passed_over: list[str] = field(default_factory=list)
    """Python files in those folders that mypy does not look at, unless it gets each by itself."""

    scripts: list[Script] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def find(paths: list[str], excluded: list[str]) -> Sources:
    """Sort the files at `paths`. In folders, those that match a pattern are `excluded`."""
    found = Sources()
    scripts: dict[str, Script] = {}
    for path in dict.fromkeys(paths):
        notebooks, has_python = [], False
        if os.path.isdir(path):
            inside = list(_files_in(path, excluded, found.problems))
            notebooks = [file for file in inside if file.lower().endswith(".ipynb")]
            python = [file for file in inside if file.lower().endswith(_PYTHON)]
            found.passed_over += _passed_over(python)
            has_python = bool(python)
            if any(file.endswith(_MODULES) for file in python) or not (python or notebooks):
                found.paths.append(path)
        elif is_notebook(path):
            notebooks = [path]
        elif reason := why_not_python(path):
            found.problems.append(f"cannot check {path}: {reason}")
        else:
            found.paths.append(path)
        foreign = []
        for file in notebooks:
            try:
                scripts.setdefault(os.path.realpath(file), Script(file))
            except NotPythonError as error:
                foreign.append(f"cannot read {file}: {error}")
            except NotebookError as error:
                found.problems.append(f"cannot read {file}: {error}")
        # Notebooks in other languages are skipped, unless they are all that the path holds.
        if len(foreign) == len(notebooks) and not has_python:
            found.problems += foreign
    found.scripts = list(scripts.values())
    found.problems = list(dict.fromkeys(found.problems))
    return found


def _files_in(folder: str, excluded: list[str], problems: list[str]) -> Iterator[str]:
    """As mypy does, this follows links and leaves out hidden files, such as Jupyter's copies."""

    def note(error: OSError) -> None:
        problems.append(f"cannot read {error.filename}: {error.strerror}")

    def is_wanted(path: str, ending: str = "") -> bool:
        return not any(re.search(pattern, Path(path).as_posix() + ending) for pattern in excluded)

    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and name not in _SKIPPED
            if is_wanted(os.path.join(parent, name), "/")
        ]
        for name in sorted(names):
            path = os.path.normpath(os.path.join(parent, name))
            if name[0] != "." and is_wanted(path):
                yield path


def _passed_over(files: list[str]) -> list[str]:
    """Those with another suffix than mypy's, and those beside a stub or a package of their name."""
    hiding = {Path(file).with_suffix("") for file in files if file.endswith(".pyi")}
    hiding |= {own for file in files if file.endswith(_MODULES) for own in Path(file).parents}
    return [
        file
        for file in files
        if not file.endswith(_MODULES)
        or (file.endswith(".py") and Path(file).with_suffix("") in hiding)
    ]
