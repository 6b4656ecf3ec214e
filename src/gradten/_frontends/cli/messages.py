"""The messages that the command prints, in the formats that editors and CI tools read."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from gradten._checker import Finding


class Message(NamedTuple):
    """Lines count from 1, within the cell if there is one. Columns count from 0."""

    file: str
    line: int
    text: str
    code: str
    severity: str = "error"
    hints: tuple[str, ...] = ()
    """The further lines, each of which is printed as a note."""
    column: int = 0
    end_line: int | None = None
    end_column: int | None = None
    cell: int | None = None
    excerpt: tuple[tuple[str, str], ...] = ()
    """For a terminal, the lines of code from `line` on, each with the marks that go below it."""

    @property
    def place(self) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        return self.file + cell + (f":{self.line}" if self.line > 0 else "")

    def as_text(self) -> str:
        place = self.place
        code = f"  [{self.code}]" if self.severity == "error" and self.code else ""
        notes = (f"{place}: note: {hint}" for hint in self.hints)
        return "\n".join([f"{place}: {self.severity}: {self.text}{code}", *notes])

    def as_github(self) -> str:
        """A workflow command, which GitHub Actions shows beside the line in a pull request."""
        fields: dict[str, object] = {"file": self.file.replace(os.sep, "/")}
        # The lines of a cell are not those of the notebook's file.
        if self.line > 0 and not self.cell:
            fields |= {"line": self.line, "endLine": self.end_line or self.line}
        fields["title"] = f"gradten ({self.code})" if self.code else "gradten"
        listed = ",".join(
            f"{key}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in fields.items()
        )
        # The log shows only the text, so the text repeats the place.
        text = _escape("\n".join([f"{self.place}: {self.text}", *self.hints]))
        return f"::{'error' if self.severity == 'error' else 'notice'} {listed}::{text}"

    def as_json(self) -> str:
        import json

        fields = {
            "file": self.file,
            **({"cell": self.cell} if self.cell else {}),
            "line": self.line,
            "column": self.column,
            "end_line": self.end_line,
            "end_column": self.end_column,
            "message": self.text,
            "hint": "\n".join(self.hints) or None,
            "code": self.code,
            "severity": self.severity,
        }
        return json.dumps(fields)


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def from_finding(finding: Finding) -> Message:
    text, *further = finding.message.split("\n")
    place = finding.place
    # mypy files its own notes, such as that of `reveal_type`, under this code.
    code = finding.code if finding.severity == "error" else "misc"
    hints = (*further, *finding.notes)
    return Message(place.path, place.line, text, code, finding.severity, hints, *place[2:])


def from_syntax_error(path: str, error: SyntaxError) -> Message:
    column = max((error.offset or 1) - 1, 0)
    return Message(path, max(error.lineno or 1, 1), error.msg, "syntax", column=column)


def summarise(messages: Sequence[Message], file_count: int) -> str:
    errors = [message for message in messages if message.severity == "error"]
    checked = count_of(file_count, "source file")
    if not errors:
        return f"Success: no issues found in {checked}"
    faulty = count_of(len({message.file for message in errors}), "file")
    return f"Found {count_of(len(errors), 'error')} in {faulty} (checked {checked})"


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
