"""The project's files between two analyses: what is parsed, who imports whom, and what has changed.

One thread at a time may use a `Files`.
"""

from __future__ import annotations

import ast
import os
import re
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import decode_source

from pygls.uris import from_fs_path
from pygls.workspace import PositionCodec

from gradten._checker import Place, Project, Report, analyse
from gradten._checker.project import MAX_FILE_BYTES, last_module_name, read_file
from gradten._checker.report import Typed
from gradten._checker.sources import Source
from gradten._frontends.cli.checking import make_project
from gradten._frontends.cli.searching import Search
from gradten._frontends.lsp.buffers import Buffer, Part
from gradten._frontends.lsp.documents import Document

_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t.\w]+)?import\b[ \t]*(?:\([^)]*|(?:.*\\\r?\n)*.*)")
_UNREADABLE = (OSError, SyntaxError, UnicodeError, LookupError)


@dataclass(frozen=True)
class Analysis:
    """What the checker has found for one open document."""

    document: Document
    report: Report
    callers: list[str]
    documents: dict[str, Document]
    """Each file that the checker has read, by absolute path."""
    stamps: dict[str, Hashable]
    """The state of each file that the checker has tried to read."""
    paths: set[str]
    """The files that there were. If any has come or gone, an import may find another one."""

    def document_of(self, place: Place) -> Document:
        return self.documents[os.path.abspath(place.path)]

    def types_of(self, node: ast.AST) -> Typed | None:
        """The tensors or the layers that an expression, a parameter or a variable has held."""
        return self.report.type_of(self.document.source, node)


class Files:
    """`buffers` holds what is open, by absolute path. Every other file is read from the disk."""

    def __init__(self, folders: Sequence[str], codec: PositionCodec) -> None:
        self.buffers: Mapping[str, Buffer] = {}
        self.folders = folders
        self._codec = codec
        self._listed: set[str] | None = None
        self._documents: dict[str, tuple[Hashable, Document]] = {}
        self._imports: dict[str, tuple[Hashable, set[str]]] = {}

    def list_again(self) -> None:
        """Take note that files have come or gone."""
        self._listed = None

    def stamp(self, path: str) -> Hashable:
        """A value that changes whenever the file does."""
        if path in self.buffers:
            return self.buffers[path]
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def document(self, path: str) -> Document:
        """This may raise an `OSError` for a file that is not open."""
        stamp = self.stamp(path)
        if path not in self._documents or self._documents[path][0] != stamp:
            self._documents[path] = stamp, Document(self._buffer(path), self._codec)
        return self._documents[path][1]

    def _buffer(self, path: str) -> Buffer:
        if path in self.buffers:
            return self.buffers[path]
        try:
            text = decode_source(read_file(path, MAX_FILE_BYTES))
        except _UNREADABLE as error:
            raise OSError(str(error)) from None
        return Buffer(path, (Part(from_fs_path(path) or path, text),))

    def callers(self, path: str) -> list[str]:
        """The files that may import this one, directly or not.

        Only the words in their imports are compared, so that no file needs to be parsed.
        A file too many costs time, and changes no result.
        """
        if not path.endswith(".py"):
            return []
        others = {each: self._imported_words(each) for each in self._paths() - {path}}
        found = [path]
        for imported in found:
            name = last_module_name(imported)
            for each in [each for each, words in others.items() if name in words]:
                found.append(each)
                del others[each]
        return sorted(found[1:])

    def _paths(self) -> set[str]:
        if self._listed is None:
            search = Search([], [])
            found = (path for folder in self.folders for path in search.find(folder).python)
            self._listed = {os.path.abspath(path) for path in found if path.endswith(".py")}
        return self._listed | set(self.buffers)

    def _imported_words(self, path: str) -> set[str]:
        stamp = self.stamp(path)
        if path not in self._imports or self._imports[path][0] != stamp:
            try:
                texts = [part.text for part in self._buffer(path).parts]
            except OSError:
                texts = []
            imports = " ".join(line for text in texts for line in _IMPORT.findall(text))
            self._imports[path] = stamp, set(re.findall(r"\w+", imports))
        return self._imports[path][1]

    def is_current(self, analysis: Analysis, callers: list[str]) -> bool:
        is_same = analysis.callers == callers and analysis.paths == self._paths()
        return is_same and all(self.stamp(at) == old for at, old in analysis.stamps.items())

    def analyse(self, path: str, callers: list[str], cancel: threading.Event) -> Analysis:
        """Check an open document as `gradten check` does when it is given the callers too."""
        project = self.project()
        document = project.document(path)
        sources = [*filter(None, map(project.imported, callers)), document.source]
        report = analyse(project, sources, focus=document.source, cancel=cancel)
        return Analysis(document, report, callers, project.documents, project.stamps, self._paths())

    def project(self) -> OpenProject:
        # The current folder has its links resolved, so the editor's own spelling comes first.
        own = [root for top in self.folders[:1] for root in (top, os.path.join(top, "src"))]
        return OpenProject(self, [*own, *make_project(list(self.folders)).roots])


class OpenProject(Project):
    """A project that takes its files from a `Files`, and notes which ones it has asked for."""

    def __init__(self, files: Files, roots: Iterable[str]) -> None:
        buffers = (buffer for buffer in files.buffers.values() if not buffer.is_notebook)
        super().__init__(roots, {buffer.path: buffer.parts[0].text for buffer in buffers})
        self._files = files
        self.documents: dict[str, Document] = {}
        self.stamps: dict[str, Hashable] = {}

    def document(self, path: str) -> Document:
        if path not in self.documents:
            self.stamps[path] = self._files.stamp(path)
            self.documents[path] = self._files.document(path)
            self.add(self.documents[path].source)
        return self.documents[path]

    def source(self, path: str) -> Source:
        return self.document(os.path.abspath(path)).source
