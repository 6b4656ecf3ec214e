"""`gradten check` on notebooks: each becomes a script, and messages are mapped back to cells."""

from __future__ import annotations

import io
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from gradten._frontends.cells import top_level
from gradten._frontends.cells.magics import lines_of, read_cell
from gradten._frontends.cells.renaming import unmarked, without_redefinitions

_ALLOWED = ["top-level-await", "await-not-async"]
_PRELUDE = "display = get_ipython = In = Out = _ = __ = ___ = eval('')"


class NotebookError(Exception):
    pass


class NotPythonError(NotebookError):
    pass


def _code_cells(path: str) -> Iterator[tuple[int, str]]:
    try:
        notebook: Any = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise NotebookError(error.strerror) from None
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


class Script:
    """A notebook's code cells, from top to bottom. Raises `NotebookError`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._syntax_errors: list[tuple[int, int, str]] = []
        self._places = [(1, 1)] * 2
        allowed, parts = list(_ALLOWED), []
        for number, text in _code_cells(path):
            try:
                cell = read_cell(text)
                top_level.check_syntax(cell)
            except (SyntaxError, RecursionError, MemoryError) as error:
                line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
                self._syntax_errors.append((number, line, str(reason)))
                allowed.append("name-defined")
                continue
            allowed += ["name-defined"] * cell.hides_assignments
            # mypy has no narrower code for a top-level `async for`. Python has checked the syntax.
            allowed += ["syntax"] * top_level.has_async_blocks(cell)
            parts.append(top_level.without_stops(cell))
            self._places += [(number, line + 1) for line in range(len(lines_of(cell.code)))]
        settings = f'# mypy: disable-error-code="{",".join(dict.fromkeys(allowed))}"'
        self.text = without_redefinitions("\n".join([settings, _PRELUDE, *parts, ""]))

    def syntax_errors(self, as_json: bool) -> Iterator[str]:
        for cell, line, reason in self._syntax_errors:
            place = {"file": self.path, "cell": cell, "line": line}
            if as_json:
                yield json.dumps(place | {"message": reason, "code": "syntax", "severity": "error"})
            else:
                yield f"{self.path}:cell {cell}:{line}: error: {reason}  [syntax]"

    def place(self, line: int) -> tuple[int, int]:
        """The cell, counting all from 1, and the line in it."""
        return self._places[min(max(line, 1), len(self._places)) - 1]


@contextmanager
def written(scripts: list[Script]) -> Iterator[dict[Path, Script]]:
    """Files for the scripts. Meanwhile, mypy finds the modules that lie beside the notebooks."""
    before = os.environ.get("MYPYPATH", "")
    folders = dict.fromkeys(os.path.dirname(os.path.abspath(own.path)) for own in scripts)
    os.environ["MYPYPATH"] = os.pathsep.join(filter(None, [before, *folders]))
    try:
        with tempfile.TemporaryDirectory() as folder:
            files = {Path(folder, f"__notebook_{n}__.py"): own for n, own in enumerate(scripts)}
            for file, script in files.items():
                file.write_text(script.text, encoding="utf-8", errors="replace")
            yield files
    finally:
        os.environ["MYPYPATH"] = before


class Relabelling(io.TextIOBase):
    """Passes mypy's output on, with notebooks in place of their scripts."""

    def __init__(self, output: TextIO, files: dict[Path, Script]) -> None:
        self._output = output
        self._scripts = {file.stem: script for file, script in files.items()}

    def write(self, text: str) -> int:
        self._output.write("".join(map(self._line, text.splitlines(keepends=True))))
        return len(text)

    def flush(self) -> None:
        self._output.flush()

    def _line(self, line: str) -> str:
        name = next((name for name in self._scripts if name in line), None)
        if name is None:
            return line
        script = self._scripts[name]
        line = unmarked(line)
        if line.startswith("{"):
            message = json.loads(line)
            cell, number = script.place(message["line"])
            if message.get("end_line"):
                message["end_line"] = script.place(message["end_line"])[1]
            return json.dumps(message | {"file": script.path, "cell": cell, "line": number}) + "\n"

        def relabel(match: re.Match[str]) -> str:
            place = ":cell {}:{}".format(*script.place(int(match[1]))) if match[1] else ""
            return script.path + place

        line = re.sub(rf"^.*?{name}\.py(?::(\d+))?", relabel, line).replace(f"{name}.", "")
        return re.sub(
            r"(?<= on )line (\d+)",
            lambda match: "line {1} of cell {0}".format(*script.place(int(match[1]))),
            line,
        )
