"""A file or a notebook as the checker reads it, and the way from its places to the editor's."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

from gradten._checker import Place
from gradten._checker.project import shorten_path
from gradten._checker.sources import Source
from gradten._frontends.cells import top_level
from gradten._frontends.cells.magics import Cell, lines_of, read_cell
from gradten._frontends.cli.notebooks import Notebook
from gradten._frontends.lsp.buffers import Buffer, Part, index_in
from gradten._frontends.lsp.mending import mend

# Python's parser takes none of these, even in a string or a comment.
_UNREADABLE = re.compile("[\0\ud800-\udfff]")


class Point(NamedTuple):
    """A place as `ast` gives it: lines count from 1, and columns count UTF-8 bytes."""

    line: int
    column: int


class Line(NamedTuple):
    uri: str
    number: int
    """Within the file or the cell, counting from 0."""
    text: str
    code: str
    """What the checker reads in place of the text, as of a magic or a half-typed statement."""
    is_mended: bool = False

    @property
    def shift(self) -> int:
        """How much further to the right a character is in the text than in the code."""
        is_end_kept = self.text.endswith(self.code.lstrip()) and not self.is_mended
        return len(self.text) - len(self.code) if is_end_kept else 0


class Document:
    """Any text makes a document, since what cannot be parsed is mended or left out."""

    def __init__(self, buffer: Buffer, codec: PositionCodec) -> None:
        self.buffer = buffer
        self._codec = codec
        path = shorten_path(buffer.path)
        self.source: Source
        if buffer.is_notebook:
            self.source, self._lines = _read_notebook(path, buffer.parts)
        else:
            self.source, self._lines = _read_file(path, buffer.parts[0])
        self.is_mended = any(line.is_mended for line in self._lines)

    def line(self, number: int) -> Line:
        return self._lines[min(max(number, 1), len(self._lines)) - 1]

    def is_half_typed(self, first: int, last: int) -> bool:
        return any(line.is_mended for line in self._lines[first - 1 : last])

    def position(self, point: Point) -> types.Position:
        line = self.line(point.line)
        index = len(line.code.encode()[: point.column].decode(errors="ignore")) + line.shift
        return types.Position(line.number, self._codec.client_num_units(line.text[: max(index, 0)]))

    def point(self, uri: str, position: types.Position) -> Point | None:
        for number, line in enumerate(self._lines, 1):
            if line.number == position.line and line.uri == uri:
                index = index_in(line.text, position, self._codec) - line.shift
                return Point(number, len(line.code[: max(index, 0)].encode()))
        return None

    def location(self, start: Point, end: Point) -> types.Location:
        span = types.Range(self.position(start), self.position(end))
        return types.Location(self.line(start.line).uri, span)

    def locate(self, place: Place) -> types.Location:
        """The text to underline: of a definition its name, and of a block its first line."""
        start, end = Point(place.line, place.column), Point(place.end_line, place.end_column)
        code = self.line(place.line).code.encode()
        rest = code[place.column :]
        if named := re.match(rb"(?:async\s+)?(?:def|class)\s+([^\s(:\[]+)", rest):
            start, end = (Point(place.line, place.column + at) for at in named.span(1))
        elif re.match(rb"(?:async|for|while|if|with|try)\b", rest):
            end = Point(place.line, len(code))
        else:
            start = Point(place.line, len(code) - len(rest.lstrip()))
        return self.location(start, max(start, end))

    def nodes_at(self, point: Point) -> list[ast.AST]:
        """The nodes whose text holds a point, from the outermost one inwards."""
        return _nodes_at(self.source.tree, point)


def _nodes_at(parent: ast.AST, point: Point) -> list[ast.AST]:
    found: list[ast.AST] = []
    pending = list(ast.iter_child_nodes(parent))
    while pending:
        node = pending.pop()
        if not hasattr(node, "lineno"):
            pending += ast.iter_child_nodes(node)
        elif start_of(node) <= point < end_of(node):
            found.append(node)
            pending = list(ast.iter_child_nodes(node))
    return found


def start_of(node: ast.AST) -> Point:
    return Point(getattr(node, "lineno", 1), getattr(node, "col_offset", 0))


def end_of(node: ast.AST) -> Point:
    return Point(getattr(node, "end_lineno", 1), getattr(node, "end_col_offset", 0))


def _texts_and_codes(part: Part) -> tuple[list[str], list[str]]:
    code = _UNREADABLE.sub("?", part.text).removeprefix("\ufeff")
    return lines_of(part.text), lines_of(code)


def _pair(part: Part, texts: list[str], codes: list[str], mended: Iterable[int]) -> list[Line]:
    return [
        Line(part.uri, number, text, code, number in mended)
        for number, (text, code) in enumerate(zip(texts, codes, strict=True))
    ]


def _read_file(path: str, part: Part) -> tuple[Source, list[Line]]:
    texts, codes = _texts_and_codes(part)
    source, codes, changed = mend(codes, partial(Source, path))
    return source, _pair(part, texts, codes, changed)


def _read_notebook(path: str, parts: Iterable[Part]) -> tuple[Source, list[Line]]:
    """`Notebook` adds a line before the first cell, and one after each."""
    cells, lines = [], [Line("", 0, "", "")]
    for part in parts:
        texts, codes = _texts_and_codes(part)
        cell, codes, changed = mend(codes, _read_cell)
        cells.append((part.number, "\n".join(codes)))
        codes = (lines_of(cell.code) + [""] * len(texts))[: len(texts)]
        lines += [*_pair(part, texts, codes, changed), Line(part.uri, 0, "", "")]
    return Notebook(path, cells), lines


def _read_cell(text: str) -> Cell:
    top_level.check_syntax(cell := read_cell(text))
    return cell
