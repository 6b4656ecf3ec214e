"""The files of a project, and the search that finds the file for an import."""

from __future__ import annotations

import ast
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from gradten._checker.installed import Environment
from gradten._checker.sources import Source, Usage

MAX_FILE_BYTES = 10_000_000

_TOP_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_MAX_PROBED = 2000
"""How many entries are read to tell a package without `__init__.py` from a folder of data."""


class Project:
    """`texts` holds the contents of files that differ from those on disk, by absolute path.

    Imports are looked up beside the script, in `roots`, and in the installed packages that depend
    on gradten. No other installed code is read. A project does not notice that files change.
    """

    def __init__(
        self, roots: Iterable[str] = (".", "src"), texts: Mapping[str, str] | None = None
    ) -> None:
        self.roots = [os.path.abspath(root) for root in roots]
        self.texts = dict(texts or {})
        self.sources: dict[str, Source] = {}
        """Each file that has been read, by absolute path."""
        self._environment = Environment()
        self._found: dict[tuple[str, ...], str | None] = {}
        self._usage = Usage()
        self._unmerged: list[Source] = []

    def source(self, path: str) -> Source:
        """The parsed file. This may raise an `OSError` or a `SyntaxError`."""
        key = os.path.abspath(path)
        if key not in self.sources:
            text = self.texts[key] if key in self.texts else read_file(key, MAX_FILE_BYTES)
            self.add(Source(path, text))
        return self.sources[key]

    def add(self, source: Source) -> None:
        """Take in a file that the caller has parsed, such as a notebook."""
        self.sources[os.path.abspath(source.path)] = source
        self._unmerged.append(source)

    def imported(self, path: str) -> Source | None:
        """The parsed file at an absolute path, or `None` if it cannot be read."""
        try:
            return self.source(shorten_path(path))
        except (OSError, SyntaxError, ValueError):
            return None

    def find(self, name: str, importers: Iterable[str]) -> str | None:
        """The file or folder of a top-level module, or `None` if the checker does not read it.

        `importers` are the file that asks for the module, and then the script that is running.
        """
        if name in sys.stdlib_module_names:
            return None
        files = [os.path.abspath(path) for path in importers]
        if (key := (name, *files)) not in self._found:
            self._found[key] = self._search(name, files)
        return self._found[key]

    def _search(self, name: str, files: list[str]) -> str | None:
        """Nobody says how the script is started, so the likeliest folders are tried first."""
        environment = self._environment
        installed = self._first(name, environment.folders)
        sure, guessed = self._folders_for(files)
        # A guess must not hide an installed package, as `models/transformers.py` might.
        folders = sure if installed and self.code_of(installed) else guessed
        own = self._first(name, folders, files[:1])
        if own and self.code_of(own):
            return own
        if installed and (self.code_of(installed) or not own):
            return installed if environment.is_followed(installed) else None
        mapped = environment.find_mapped(name)
        return self.member(*os.path.split(mapped)) if mapped else own

    def _folders_for(self, files: list[str]) -> tuple[list[str], list[str]]:
        """The folders that Python is sure to search, and then those with the guesses among them."""
        folders = [os.path.dirname(file) for file in reversed(files)]
        packaged = [top for folder in folders if (top := _above_packages(folder)) != folder]
        sure, likely = [*packaged, *self.roots], []
        script = self.sources.get(files[-1]) if files else None
        if script and not _is_in_package(script, folders[0]):
            if has_main_block(script) or not script.path.endswith(".py"):
                sure.insert(0, folders[0])
            elif _above_packages(folders[0]) == folders[0]:
                likely = folders[:1]
        # Scripts often add one of the folders above them to `sys.path`.
        above = [parent for folder in folders for parent in self._parents(folder)]
        layouts = [os.path.join(folder, "src") for folder in (*folders, *above)]
        return sure, [*likely, *sure, *folders, *above, *layouts]

    def _first(self, name: str, folders: Iterable[str], skipped: Iterable[str] = ()) -> str | None:
        """As in Python, a folder without `__init__.py` counts only if nothing else has the name."""
        paths = (self.member(folder, name) for folder in dict.fromkeys(folders))
        found = [path for path in paths if path and path not in skipped]
        return next(filter(self.code_of, found), found[0] if found else None)

    def member(self, folder: str, name: str) -> str | None:
        """The module or package called `name` in `folder`."""
        path = os.path.join(folder, name)
        if self.code_of(path):
            return path
        if self._exists(f"{path}.py"):
            return f"{path}.py"
        names = islice(_names_below(path), _MAX_PROBED)
        return path if any(name.endswith(".py") for name in names) else None

    def code_of(self, path: str) -> str | None:
        """The file that runs when the module or package at `path` is imported."""
        file = path if path.endswith(".py") else os.path.join(path, "__init__.py")
        return file if self._exists(file) else None

    def _exists(self, path: str) -> bool:
        return path in self.texts or os.path.isfile(path)

    def _parents(self, folder: str) -> list[str]:
        """The folders above `folder`, if they lead to a root or to the top of a repository."""
        parents: list[str] = []
        while folder not in self.roots and not _is_top(folder):
            if folder == os.path.dirname(folder):
                return []
            parents.append(folder := os.path.dirname(folder))
        return parents

    def is_assigned(self, attribute: str) -> bool:
        return attribute in self._merged_usage().assigned

    def is_changed(self, attribute: str) -> bool:
        return attribute in self._merged_usage().changed

    def is_defined(self, attribute: str) -> bool:
        return attribute in self._merged_usage().defined

    def _merged_usage(self) -> Usage:
        """How all the files that have been read use attributes."""
        while self._unmerged:
            usage = self._unmerged.pop().usage
            self._usage.assigned |= usage.assigned
            self._usage.changed |= usage.changed
            self._usage.defined |= usage.defined
        return self._usage


def read_file(path: str, limit: int = -1) -> bytes:
    """The content of a regular file of at most `limit` bytes. Reading a pipe might never end."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    if 0 <= limit < status.st_size:
        raise OSError(f"it is larger than {limit:,} bytes")
    with open(path, "rb") as file:
        return file.read()


def shorten_path(path: str) -> str:
    """A path as messages give it: from the current folder, if it lies within that."""
    here = os.path.join(os.getcwd(), "")
    return os.path.normpath(path).removeprefix(here)


def last_module_name(path: str) -> str:
    """The last part of the dotted name under which the file at an absolute path is imported."""
    return os.path.basename(path.removesuffix(f"{os.sep}__init__.py")).removesuffix(".py")


def has_main_block(source: Source) -> bool:
    tests = (node.test for node in source.tree.body if isinstance(node, ast.If))
    return any(getattr(part, "id", "") == "__name__" for test in tests for part in ast.walk(test))


def _is_in_package(source: Source, folder: str) -> bool:
    """Whether a file imports its neighbours as part of a package, and not as a script does."""
    package = os.path.basename(folder)
    return any(
        node.level or package in (node.module or "").split(".")[:-1]
        for node in source.tree.body
        if isinstance(node, ast.ImportFrom)
    )


def _is_top(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in _TOP_MARKS)


def _above_packages(folder: str) -> str:
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    return folder


def _names_below(folder: str) -> Iterator[str]:
    """The names in a folder, and then in those of its folders that could be packages."""
    pending = [folder]
    for parent in pending:
        with suppress(OSError, ValueError), os.scandir(parent) as entries:
            for entry in entries:
                yield entry.name
                if entry.name.isidentifier() and entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
