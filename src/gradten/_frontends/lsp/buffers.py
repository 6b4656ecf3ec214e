"""The texts that are open in the editor."""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import NamedTuple

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec, Workspace


class Buffer(NamedTuple):
    """An open file, which has one part, or an open notebook, which has one for each code cell."""

    path: str
    parts: tuple[Part, ...]
    is_notebook: bool = False


class Part(NamedTuple):
    uri: str
    text: str
    number: int = 1
    """The place of a cell in its notebook, counting all cells from 1."""


def path_of(uri: str) -> str:
    """A text that has no file, such as a new one, counts as lying in the current folder."""
    return os.path.abspath(to_fs_path(uri) or re.sub(r"[^\w.-]", "_", uri))


class _Workspace(Workspace):
    """pygls also ends a line at a form feed and the like, and would misplace the edits."""

    def update_text_document(
        self,
        text_doc: types.VersionedTextDocumentIdentifier,
        change: types.TextDocumentContentChangeEvent,
    ) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            text, span = self.get_text_document(text_doc.uri).source, change.range
            start, end = (_offset(text, at, self.position_codec) for at in (span.start, span.end))
            text = text[:start] + change.text + text[end:]
            change = types.TextDocumentContentChangeWholeDocument(text)
        super().update_text_document(text_doc, change)


class BufferProtocol(LanguageServerProtocol):
    """The protocol, with a workspace that counts lines as editors do."""

    @cached_property
    def workspace(self) -> Workspace:
        return _Workspace(None, position_encoding=super().workspace.position_encoding)


def _offset(text: str, position: types.Position, codec: PositionCodec) -> int:
    for number, line in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)", text)):
        if number == position.line:
            return line.start() + index_in(line[1], position, codec)
    return len(text)


def index_in(line: str, position: types.Position, codec: PositionCodec) -> int:
    """How many characters of its line come before a position, which counts the editor's units."""
    units = min(position.character, codec.client_num_units(line))
    return codec.position_from_client_units([line], types.Position(0, units)).character
