"""A saved notebook as one file for the checker, with the way back from its lines to the cells."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from gradten._checker.project import read_file
from gradten._checker.sources import Source
from gradten._frontends.cells import top_level
from gradten._frontends.cells.magics import ANYTHING, TIMED, Cell, lines_of, read_cell
from gradten._frontends.cli.messages import Message

PRELUDE = f"display = get_ipython = In = Out = _ = __ = ___ = {ANYTHING}"
"""The first line of the file, which defines what IPython does."""

_UNSEEN_CODE = "exec(''); from _unseen import *"
"""To the checker, this line may change every variable, and define any other."""


class NotebookError(Exception):
    pass


class NotPythonError(NotebookError):
    pass


def _code_cells(path: str) -> Iterator[tuple[int, str]]:
    try:
        notebook: object = json.loads(read_file(path))
    except OSError as error:
        raise NotebookError(error.strerror or error) from None
    except (ValueError, RecursionError) as error:
        raise NotebookError(f"it is not JSON: {error}") from None
    match notebook:
        case {"metadata": {"kernelspec": {"language": str(name)}}} | {
            "metadata": {"language_info": {"name": str(name)}}
        } if not name.lower().startswith(("python", "ipython")):
            raise NotPythonError(f"its language is {name!r}, not Python")
        case {"worksheets": _}:
            raise NotebookError("its format is older than 4; save it with a recent Jupyter")
        case {"cells": list(cells)}:
            pass
        case _:
            raise NotebookError("it has no list of cells")
    for number, cell in enumerate(cells, 1):
        match cell:
            case {"cell_type": "code", "source": str() | list() as source} if all(
                isinstance(part, str) for part in source
            ):
                yield number, "".join(source)
            case {"cell_type": "markdown" | "raw"}:
                pass
            case {"cell_type": "code"}:
                raise NotebookError(f"cell {number} has no text as its source")
            case _:
                raise NotebookError(f"cell {number} is no code, markdown or raw cell")


class Notebook(Source):
    """A notebook's code cells, from top to bottom. Reading it may raise a `NotebookError`.

    An editor gives the number and the text of each of its `cells`, and then the file is not read.
    """

    def __init__(self, path: str, cells: Iterable[tuple[int, str]] | None = None) -> None:
        self.syntax_errors: list[Message] = []
        self.cells: list[Cell] = []
        """The cells that can be parsed. In the file, one more line follows each."""
        self._places = [(1, 1)]
        parts = [PRELUDE]
        for number, text in _code_cells(path) if cells is None else cells:
            try:
                cell = read_cell(text)
                top_level.check_syntax(cell)
            except (SyntaxError, RecursionError, MemoryError) as error:
                line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
                self.syntax_errors.append(Message(path, line, str(reason), "syntax", cell=number))
                cell, is_unseen = read_cell(""), True
            else:
                is_unseen = cell.hides_assignments
            self.cells.append(cell)
            parts += [cell.code, _UNSEEN_CODE if is_unseen else f"{TIMED}()" * cell.is_timed]
            self._places += [(number, line + 1) for line in range(len(lines_of(cell.code)))]
            self._places.append((number, 1))
        try:
            super().__init__(path, "\n".join([*parts, ""]))
        except SyntaxError as error:
            raise NotebookError(f"its cells do not make one file: {error.msg}") from None

    def place(self, line: int) -> tuple[int, int]:
        """The cell, counting all from 1, and the line in it."""
        return self._places[min(max(line, 1), len(self._places)) - 1]

    def where(self, line: int) -> str:
        return "{}:cell {}:{}".format(self.path, *self.place(line))

    def locate(self, message: Message) -> Message:
        """The message with its cell, and with lines that count from the top of that cell."""
        cell, line = self.place(message.line)
        end_line = message.end_line and self.place(message.end_line)[1]
        return message._replace(cell=cell, line=line, end_line=end_line)
