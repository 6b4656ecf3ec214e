"""The files of a project, and the search that finds the file for an import."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from gradten._checker.sources import Source

MAX_FILE_BYTES = 10_000_000


class Project:
    """`texts` holds the contents of files that differ from those on disk, by absolute path.

    Imports are looked up beside the importing file, in `roots`, and in the installed packages that
    depend on gradten. No other installed code is read.
    """

    def __init__(
        self, roots: Iterable[str] = (".", "src"), texts: Mapping[str, str] | None = None
    ) -> None:
        self.roots = [os.path.abspath(root) for root in roots]
        self.texts = dict(texts or {})
        self.sources: dict[str, Source] = {}
        """Each file that has been read, by absolute path."""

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

    def imported(self, path: str) -> Source | None:
        """The parsed file at an absolute path, or `None` if it cannot be read."""
        try:
            return self.source(shorten_path(path))
        except (OSError, SyntaxError, ValueError):
            return None

    def find(self, name: str, importers: Iterable[str]) -> str | None:
        """The file or folder of a top-level module. `importers` are the files that ask for it."""
        if name in sys.stdlib_module_names:
            return None
        folders = [os.path.dirname(os.path.abspath(path)) for path in importers]
        searched = [*map(_above_packages, folders), *self.roots, *folders]
        searched += [parent for folder in folders for parent in self._parents(folder)]
        found = [path for folder in searched if (path := self.member(folder, name))]
        regular = [path for path in found if self.code_of(path)]
        return next(iter(regular or found), None) or self._installed(name)

    def member(self, folder: str, name: str) -> str | None:
        """The module or package called `name` in `folder`."""
        path = os.path.join(folder, name)
        if self.code_of(path):
            return path
        if self._exists(f"{path}.py"):
            return f"{path}.py"
        with suppress(OSError):
            if any(entry.endswith(".py") for entry in os.listdir(path)) or _has_packages(path):
                return path
        return None

    def code_of(self, path: str) -> str | None:
        """The file that runs when the module or package at `path` is imported."""
        file = path if path.endswith(".py") else os.path.join(path, "__init__.py")
        return file if self._exists(file) else None

    def _exists(self, path: str) -> bool:
        return path in self.texts or os.path.isfile(path)

    def _parents(self, folder: str) -> Iterator[str]:
        """The folders between `folder` and the first root. Scripts often add one to `sys.path`."""
        while self.roots and (folder := os.path.dirname(folder)).startswith(self.roots[0] + os.sep):
            yield folder

    def _installed(self, name: str) -> str | None:
        for folder in filter(None, sys.path):
            is_listed = folder in self._python_path
            if (path := self.member(folder, name)) and (is_listed or _uses_gradten(folder, name)):
                return path
        return None

    @cached_property
    def _python_path(self) -> set[str]:
        """The folders on `sys.path` that hold no installed packages, as a project's own do."""
        installed = (sys.prefix, sys.base_prefix)
        return {
            folder
            for folder in sys.path
            if not folder.startswith(installed) and not folder.endswith("-packages")
        }

    def is_assigned(self, attribute: str) -> bool:
        return any(attribute in source.usage.assigned for source in self.sources.values())

    def is_changed(self, attribute: str) -> bool:
        return any(attribute in source.usage.changed for source in self.sources.values())

    def is_defined(self, attribute: str) -> bool:
        return any(attribute in source.usage.defined for source in self.sources.values())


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


def _above_packages(folder: str) -> str:
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    return folder


def _has_packages(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return any(os.path.isfile(os.path.join(entry.path, "__init__.py")) for entry in entries)


def _uses_gradten(folder: str, name: str) -> bool:
    """Whether the distribution in `folder` that is called `name` lists gradten as a requirement."""
    with suppress(OSError):
        for entry in os.listdir(folder):
            if entry.lower().startswith(f"{name.lower()}-") and entry.endswith(".dist-info"):
                return b"requires-dist: gradten" in read_file(f"{folder}/{entry}/METADATA").lower()
    return False
