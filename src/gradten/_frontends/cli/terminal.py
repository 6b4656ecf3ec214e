"""Messages for a person at a terminal: in colour, and with the line of code that each is about."""

from __future__ import annotations

import ast
import os
import unicodedata
from collections.abc import Iterator

from gradten._checker import Place
from gradten._checker.sources import Source
from gradten._frontends.cli.messages import Message

_BOLD, _FAINT, _RED, _GREEN, _BLUE = "1", "2", "1;31", "1;32", "1;34"
_MAX_LINES = 4


class Terminal:
    """Formats messages, in colour unless the environment asks for none."""

    def __init__(self) -> None:
        is_able = os.environ.get("TERM") != "dumb" or bool(os.environ.get("FORCE_COLOR"))
        self._has_colour = is_able and not os.environ.get("NO_COLOR")

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._has_colour and text else text

    def format_summary(self, text: str, has_errors: bool) -> str:
        return self._paint(text, _RED if has_errors else _GREEN)

    def format_message(self, message: Message) -> str:
        is_error = message.severity == "error"
        style = _RED if is_error else _BLUE
        code = f"  {self._paint(f'[{message.code}]', _FAINT)}" if is_error and message.code else ""
        place = self._paint(f"{_printable(message.place)}:", _BOLD)
        severity = self._paint(f"{message.severity}:", style)
        lines = [f"{place} {severity} {_printable(message.text)}{code}"]
        margin = len(str(message.line + len(message.excerpt)))
        for number, (text, marks) in enumerate(message.excerpt, message.line):
            lines.append(f"{self._paint(f'  {number:>{margin}} |', _FAINT)} {text}")
            if marks:
                gutter = self._paint(f"  {'':>{margin}} |", _FAINT)
                lines.append(f"{gutter} {self._paint(marks, style)}")
        lines += [f"  {_printable(hint).strip()}" for hint in message.hints]
        return "\n".join(lines) + "\n" * is_error


def with_excerpt(message: Message, source: Source) -> Message:
    """The message with its lines of code. `~` marks the operands, and `^` the rest of the place."""
    if message.end_line is None or message.end_column is None:
        return message
    place = Place(message.file, message.line, message.column, message.end_line, message.end_column)
    operands = list(_operands(source.tree, place))
    excerpt = []
    last = min(place.end_line, place.line + _MAX_LINES - 1)
    for number, line in enumerate(source.lines[place.line - 1 : last], place.line):
        text, marks, column = "", "", 0
        for character in line:
            spot = number, column
            shown = " " * (4 - len(marks) % 4) if character == "\t" else _printable(character)
            mark = " "
            if place[1:3] <= spot < place[3:] and (text + shown).strip():
                is_operand = any(start <= spot < end for start, end in operands)
                is_blank = character.isspace() or (bool(operands) and character in "(),")
                mark = "~" if is_operand else " " if is_blank else "^"
            text, marks = text + shown, marks + mark * sum(map(_width, shown))
            column += len(character.encode(errors="replace"))
        excerpt.append((text, marks.rstrip()))
    return message._replace(excerpt=tuple(excerpt))


def _operands(tree: ast.Module, place: Place) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Where each operand of the operation at `place` starts and ends."""
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.AugAssign) and _span(node)[1] == place[3:]:
            # The place of a method call that spans lines starts on the method's line.
            is_cut = isinstance(node, ast.Call) and node.lineno < place.line and not place.column
            if is_cut or _span(node)[0] == place[1:3]:
                yield from map(_span, _parts(node, _imported(tree)))
                return


def _imported(tree: ast.Module) -> set[str]:
    aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
    return {"self", *(alias.asname or alias.name.partition(".")[0] for alias in aliases)}


def _parts(node: ast.AST, namespaces: set[str]) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Attribute(owner), arguments, keywords):
            # In `gt.cat(...)` and `self.layer(...)`, what precedes the dot is no operand.
            is_operand = getattr(owner, "id", "") not in namespaces
            return [owner] * is_operand + arguments + [each.value for each in keywords]
        case ast.Call(_, arguments, keywords):
            return arguments + [each.value for each in keywords]
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right) | ast.Subscript(left, right):
            return [left, right]
        case ast.Compare(left, _, others):
            return [left, *others]
    return []


def _span(node: ast.expr | ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def _printable(text: str) -> str:
    """A control character in a file must not act on the terminal."""
    return "".join(repr(x)[1:-1] if unicodedata.category(x) == "Cc" else x for x in text)


def _width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
