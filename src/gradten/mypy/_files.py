"""Which files the findings in a file depend on, and the checker's report for a file."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradten._checker import Project, Report, analyse
from gradten._checker.project import shorten_path
from gradten._checker.sources import Source

# Every run of mypy scans every file, and parsing them all would take many times as long. The
# pattern also matches within strings, which at worst has a file checked once too often.
_IMPORT = re.compile(
    r"(?:^|[:;])[ \t]*(?:from[ \t]+([.\w]+)[ \t\\\r\n]*)?import\b[ \t]*"
    r"(\((?:#.*|[^#)])*+\)|(?:\\\r?\n|[^#;\n])*)",
    re.MULTILINE,
)
_NOT_NAMES = re.compile(r"#.*|\bas\s+\w+")
_NAME = re.compile(r"\w[.\w]*")


class _Scan(NamedTuple):
    digest: str
    imported: frozenset[str]
    """The paths of the project's files that the file imports."""
    others: frozenset[str]
    """The dotted names of its other imports."""


class _Project(Project):
    """The project of one analysis. The analyses share their parsed files."""

    def __init__(self, files: Files) -> None:
        super().__init__(files.roots, files.texts)
        self._parsed = files.parsed

    def source(self, path: str) -> Source:
        key = os.path.abspath(path)
        if key in self._parsed:
            self.sources[key] = self._parsed[key]
        return self._parsed.setdefault(key, super().source(shorten_path(key)))


class Files:
    """The project's files at one moment. `texts` holds those that differ from the disk."""

    def __init__(self, roots: list[str], texts: Mapping[str, str], rules: list[str]) -> None:
        self.roots, self.texts, self._rules = roots, texts, rules
        self.parsed: dict[str, Source] = {}
        self._project = Project(roots, texts)
        self._scans: dict[str, _Scan] = {}
        self._found: dict[tuple[str, str], str | None] = {}
        self._digests: dict[str, str | None] = {}

    def digest(self, path: str) -> str | None:
        """A hash of all that a file's findings depend on, or `None` if it cannot reach gradten."""
        path = os.path.abspath(path)
        if path not in self._digests:
            scans = self._scan_imports(path)
            names = {name for scan in scans.values() for name in scan.others}
            self._digests[path] = None
            if any(name.partition(".")[0] == "gradten" for name in names):
                parts = [self._own_digest, *sorted(scan.digest for scan in scans.values())]
                self._digests[path] = _hash("".join(parts).encode())
        return self._digests[path]

    def source(self, path: str) -> Source:
        """The parsed file. This may raise an `OSError` or a `SyntaxError`."""
        return _Project(self).source(path)

    def analyse(self, path: str, strict: bool) -> Report:
        """What `gradten check` finds when it is given this file alone."""
        project = _Project(self)
        return analyse(project, [project.source(path)], strict=strict, lists_types=True)

    @cached_property
    def _own_digest(self) -> str:
        own = sorted(Path(__file__).parent.parent.rglob("*.py"))
        return _hash(b"".join(path.read_bytes() for path in (*own, *map(Path, self._rules))))

    def _scan_imports(self, script: str) -> dict[str, _Scan]:
        """The scans of a file and of all the files that it imports, directly or not."""
        scans: dict[str, _Scan] = {}
        pending, tried = {script}, set[str]()
        while pending:
            found = {path: self._scan(path) for path in pending}
            scans |= found
            pending = {path for scan in found.values() for path in scan.imported}
            # Python looks for any module's imports beside the script, too.
            others = {name for scan in found.values() for name in scan.others} - tried
            pending.update(path for name in others for path in self._resolve(name, script))
            tried |= others
            pending -= scans.keys()
        return scans

    def _scan(self, path: str) -> _Scan:
        if path not in self._scans:
            text = self.texts.get(path, "")
            if path not in self.texts:
                with suppress(OSError):
                    text = Path(path).read_text("utf-8-sig", "backslashreplace")
            found = {name: [*self._resolve(name, path)] for name in _imported_names(text)}
            self._scans[path] = _Scan(
                _hash(f"{os.path.relpath(path)}\n{text}".encode(errors="backslashreplace")),
                frozenset(file for files in found.values() for file in files),
                frozenset(name for name, files in found.items() if not files and name[0] != "."),
            )
        return self._scans[path]

    def _resolve(self, dotted: str, importer: str) -> Iterator[str]:
        """The files that run when `importer` imports a name, which may be relative."""
        parts = dotted.lstrip(".").split(".")
        place: str | None
        if level := len(dotted) - len(dotted.lstrip(".")):
            place = os.path.normpath(os.path.join(importer, *[os.pardir] * level))
        else:
            key = (parts.pop(0), os.path.dirname(importer))
            if key not in self._found:
                is_ours = key[0] == "gradten"
                self._found[key] = None if is_ours else self._project.find(key[0], [importer])
            place = self._found[key]
        while place:
            if file := self._project.code_of(place):
                yield os.path.abspath(file)
            place = self._project.member(place, parts.pop(0)) if parts and parts[0] else None


def _imported_names(text: str) -> Iterable[str]:
    """`from a import b` gives `a` and `a.b`, since `b` may be a module."""
    for package, listed in _IMPORT.findall(text):
        if package:
            yield package
        prefix = f"{package}." if package.strip(".") else package
        yield from (prefix + name for name in _NAME.findall(_NOT_NAMES.sub("", listed)))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
