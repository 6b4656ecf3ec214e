"""Turning proposals into edits of a file's text. No other character of the file changes."""

from __future__ import annotations

import ast
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider

from gradten._checker.sources import Source
from gradten._frontends.annotate.forms import RESULT, Slot
from gradten._frontends.annotate.proposals import Proposal

_LINE_END = re.compile(r"\r\n?|\n")


class EditingError(Exception):
    """Python can parse a file, but libcst cannot."""


class Edit(NamedTuple):
    """`text` takes the place of a range. Lines count from 1, and columns in characters from 0."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    starts = [0, *(match.end() for match in _LINE_END.finditer(text))]
    for edit in sorted(edits, reverse=True):
        start, end = (
            starts[edit.line - 1] + edit.column,
            starts[edit.end_line - 1] + edit.end_column,
        )
        text = text[:start] + edit.text + text[end:]
    return text


class _Gap(NamedTuple):
    """Where a missing annotation goes. The range includes a default's `=`, which gets spaces."""

    place: Edit
    template: str


class _GapFinder(libcst.CSTVisitor):
    """Python's `ast` has no position for an `=` or for the bracket that closes the parameters."""

    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self) -> None:
        super().__init__()
        self.gaps: dict[tuple[int, str], _Gap] = {}
        """By the line of the `def`, and the parameter."""

    def visit_SimpleStatementLine(self, node: libcst.SimpleStatementLine) -> bool:
        return False

    def visit_FunctionDef(self, node: libcst.FunctionDef) -> None:
        line = self.get_metadata(PositionProvider, node).start.line
        declared = node.params
        for parameter in (*declared.posonly_params, *declared.params, *declared.kwonly_params):
            end = self.get_metadata(PositionProvider, parameter.name).end
            is_tight = isinstance(equal := parameter.equal, libcst.AssignEqual) and (
                equal.whitespace_before.empty and equal.whitespace_after.empty
            )
            place = Edit(end.line, end.column, end.line, end.column + is_tight, "")
            name = unicodedata.normalize("NFKC", parameter.name.value)
            self.gaps[line, name] = _Gap(place, ": {} = " if is_tight else ": {}")
        start = self.get_metadata(PositionProvider, node.whitespace_before_colon).start
        place = Edit(start.line, start.column, start.line, start.column, "")
        self.gaps[line, RESULT] = _Gap(place, " -> {}")


class Editor:
    """The edits for one file, which `is_exported` if another file imports `*` from it."""

    def __init__(self, source: Source, is_exported: bool) -> None:
        self._source = source
        self._is_exported = is_exported
        finder = _GapFinder()
        # libcst drops a form feed that starts a line, and takes no bytes that are not text.
        lines = [line.lstrip("\f") for line in source.lines]
        self._indents = [len(a) - len(b) for a, b in zip(source.lines, lines, strict=True)]
        try:
            module = libcst.parse_module("\n".join(lines).encode(errors="replace").decode())
            MetadataWrapper(module, unsafe_skip_copy=True).visit(finder)
        except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise EditingError(f"libcst cannot read {source.path}: {reason}") from None
        self._gaps = finder.gaps

    def edits(self, proposals: Sequence[Proposal]) -> list[Edit]:
        proposals = [proposal for proposal in proposals if proposal.slots]
        if not proposals:
            return []
        needed = {name for x in proposals for slot in x.slots for name in (slot.dtype, "Tensor")}
        first = min(proposal.node.lineno for proposal in proposals)
        spellings, imports = _Imports(self._source, first).provide(
            sorted(needed), self._is_exported
        )
        found = [edit for each in proposals for edit in self._edits_of(each, spellings)]
        return sorted([*imports, *found])

    def _edits_of(self, proposal: Proposal, spellings: dict[str, str]) -> Iterator[Edit]:
        def written(slot: Slot) -> str:
            shape, optional = " ".join(slot.dims), " | None" * slot.needs_none
            return f'{spellings[slot.dtype]}[{spellings["Tensor"]}, "{shape}"]{optional}'

        for name in dict.fromkeys(slot.parameter for slot in proposal.slots):
            slots = [slot for slot in proposal.slots if slot.parameter == name]
            if (bare := proposal.added.get(name)) is None:
                yield from (_replacing(self._source.lines, x.node, written(x)) for x in slots)
            else:
                text = apply_edits(bare, [_replacing([bare], x.node, written(x)) for x in slots])
                place, template = self._gaps[proposal.node.lineno, name]
                shift = self._indents[place.line - 1]
                start, end = place.column + shift, place.end_column + shift
                yield Edit(place.line, start, place.line, end, template.format(text))


def _replacing(lines: Sequence[str], node: ast.expr | ast.alias | ast.stmt, text: str) -> Edit:
    def column(line: int, offset: int) -> int:
        start = lines[line - 1].encode(errors="surrogateescape")[:offset]
        return len(start.decode(errors="surrogateescape"))

    line, end_line = node.lineno, node.end_lineno or node.lineno
    start, end = column(line, node.col_offset), column(end_line, node.end_col_offset or 0)
    return Edit(line, start, end_line, end, text)


class _Imports:
    """What a file imports before the line `first`, and how it can get more of gradten's names."""

    def __init__(self, source: Source, first: int) -> None:
        self._source = source
        self._before = [node for node in source.tree.body if (node.end_lineno or 0) < first]
        self._bindings = [name for node in ast.walk(source.tree) if (name := _bound_by(node))]
        self._names: dict[str, str] = {}
        """The file's spelling of each name of gradten's. That of the package has the key ""."""
        self._own: list[ast.stmt] = []
        for node in self._before:
            self._read(node)

    def _read(self, node: ast.stmt) -> None:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return
        module = "" if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
        for alias in node.names:
            name = alias.asname or alias.name
            if (module or alias.name).partition(".")[0] == "gradten":
                self._own.append(node)
            if self._bindings.count(name) == 1 and module in ("gradten", "jaxtyping"):
                self._names[alias.name] = name
            elif self._bindings.count(name) == 1 and (module, alias.name) == ("", "gradten"):
                self._names[""] = name

    def provide(self, needed: list[str], is_exported: bool) -> tuple[dict[str, str], list[Edit]]:
        """How to spell each name, and the import that those spellings need.

        A name that is added to an exported file could replace a namesake in the importing one.
        """
        missing = [name for name in needed if name not in self._names]
        if not missing:
            return self._names, []
        if not is_exported and {"*", *missing}.isdisjoint(self._bindings):
            return self._names | {name: name for name in missing}, [self._import(missing)]
        package = self._names.get("", "gradten")
        spellings = self._names | {name: f"{package}.{name}" for name in missing}
        return spellings, [] if "" in self._names else [self._add_line("import gradten")]

    def _import(self, names: list[str]) -> Edit:
        for node in self._own:
            is_short = node.lineno == node.end_lineno
            if isinstance(node, ast.ImportFrom) and node.module == "gradten" and is_short:
                listed = sorted([*map(ast.unparse, node.names), *names])
                first, last = (_replacing(self._source.lines, node.names[x], "") for x in (0, -1))
                return first._replace(end_column=last.end_column, text=", ".join(listed))
        return self._add_line(f"from gradten import {', '.join(names)}")

    def _add_line(self, text: str) -> Edit:
        """A script may set variables before it imports gradten, so the line follows that import."""
        body = self._source.tree.body
        imports = [x for x in self._before if isinstance(x, ast.Import | ast.ImportFrom)]
        docstring = body[:1] if ast.get_docstring(self._source.tree) is not None else []
        if earlier := (self._own[:1] or imports or docstring):
            line = earlier[-1].end_lineno or 0
            # Statements that share a line with the import may go on in the next one.
            for node in body:
                line = (
                    (node.end_lineno or 0) if node.lineno <= line < (node.end_lineno or 0) else line
                )
            line += 1
        else:
            decorators = getattr(body[0], "decorator_list", [])
            line = min(node.lineno for node in (body[0], *decorators))
        end = _LINE_END.search(self._source.text)
        return Edit(line, 0, line, 0, text + (end[0] if end else "\n"))


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.alias):
        return node.asname or node.name
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return node.name
    return node.arg if isinstance(node, ast.arg) else None
