"""What the paths on the command line hold, so that no file passes without having been checked."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gradten._checker.project import shorten_path

_SKIPPED = ("site-packages", "dist-packages", "node_modules", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
PYTHON_SUFFIXES = (".py", ".pyi", ".pyw")
_START = 1 << 20
"""How many bytes of a file are read to tell its kind."""

_NOTEBOOK = rb'(?s)(?:\xef\xbb\xbf)?\s*\{.*"(?:cells|nbformat|worksheets)"\s*:'
_SCRIPT = rb"(?m)\A#!.*python|^(?:\xef\xbb\xbf)?[ \t]*(?:from +[\w.]+ +)?import +[\w(*]"


def is_notebook(path: str) -> bool:
    """By its suffix, or by its content: a notebook's JSON is often valid Python too."""
    if path.lower().endswith(".ipynb"):
        return True
    start = _start_of(path) or b""
    return b"{" in start[:100] and bool(re.match(_NOTEBOOK, start))


def why_not_python(path: str) -> str | None:
    """A JSON file or a Markdown heading parses as Python, and would pass without a word."""
    if path.lower().endswith(PYTHON_SUFFIXES) or (start := _start_of(path)) is None:
        return None
    if re.search(_SCRIPT, start):
        return None
    return "it is neither a .py file, nor a notebook, nor a script with an import"


def _start_of(path: str) -> bytes | None:
    """`None` for a file that cannot be read. The attempt to parse it will give the reason."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return file.read(_START)
    except OSError:
        return None


class Found(NamedTuple):
    python: list[str]
    notebooks: list[str]


class Search:
    """Finds each file once, however many paths and links lead to it.

    In folders, the paths that match a pattern are `excluded`. Failures are added to `problems`.
    """

    def __init__(self, excluded: list[str], problems: list[str]) -> None:
        self._excluded = excluded
        self._problems = problems
        self._seen: set[str] = set()
        self.folders: list[str] = []
        """The folders that have been searched."""

    def find(self, path: str) -> Found:
        python, notebooks = [], []
        if os.path.isdir(path):
            files = list(self._files_in(path))
            python = [file for file in files if file.lower().endswith(PYTHON_SUFFIXES)]
            notebooks = [file for file in files if file.lower().endswith(".ipynb")]
            if not (python or notebooks):
                self._problems.append(f"there are no .py[i] files or notebooks in {path}")
        elif is_notebook(path):
            notebooks = [path]
        elif reason := why_not_python(path):
            self._problems.append(f"cannot check {path}: {reason}")
        else:
            python = [path]
        return Found([*map(shorten_path, self._unseen(python))], self._unseen(notebooks))

    def _unseen(self, paths: list[str]) -> list[str]:
        unseen = []
        for path in sorted(paths, key=os.path.islink):
            if (real := os.path.realpath(path)) not in self._seen:
                self._seen.add(real)
                unseen.append(path)
        return unseen

    def _files_in(self, folder: str) -> Iterator[str]:
        """Links are followed last, so that a file goes by its own name where it has one."""
        root = os.path.join(os.path.realpath(folder), "")
        pending, links, visited = [folder], list[str](), set[str]()
        while pending or links:
            parent = pending.pop() if pending else links.pop(0)
            real = os.path.join(os.path.realpath(parent), "")
            leads_up = real != root and root.startswith(real)
            if real in visited or leads_up:
                continue
            visited.add(real)
            self.folders.append(parent)
            folders: list[str] = []
            for entry in self._entries(parent):
                path = os.path.normpath(entry.path)
                if not _is_folder(entry):
                    yield from [path] * self._is_wanted(path)
                elif _may_hold_sources(path) and self._is_wanted(f"{path}/"):
                    (links if entry.is_symlink() else folders).append(path)
            pending += reversed(folders)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        """What a folder holds, without the hidden files, such as Jupyter's copies."""
        try:
            with os.scandir(folder) as entries:
                shown = [entry for entry in entries if not entry.name.startswith(".")]
        except OSError as error:
            self._problems.append(f"cannot read {folder}: {error.strerror}")
            return []
        return sorted(shown, key=lambda entry: entry.name)

    def _is_wanted(self, path: str) -> bool:
        return not any(re.search(pattern, path.replace(os.sep, "/")) for pattern in self._excluded)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False


def _may_hold_sources(folder: str) -> bool:
    """A virtual environment is known by what it holds, since it may have any name."""
    is_environment = any(os.path.exists(os.path.join(folder, mark)) for mark in _ENVIRONMENT_MARKS)
    return os.path.basename(folder) not in _SKIPPED and not is_environment
