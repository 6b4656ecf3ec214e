"""From IPython's syntax to Python's, without IPython."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from typing import NamedTuple

ANYTHING = "eval('')"
"""An expression of which a checker knows nothing."""

TIMED = "_timed"
"""The function that holds the body of `%%timeit`."""

_PYTHON_BODIES = {"time", "timeit", "capture", "prun", "debug", "memit"}
_NEW_VARIABLES = {"run", "store", "reset", "reset_selective", "paste", "cpaste", "pylab"}
_BARE = "cat|cd|conda|cp|env|load_ext|ls|matplotlib|mkdir|mv|pip|rm|run|time|timeit|uv|gradten"
_MAGIC = re.compile(
    rf"""(?P<indent>\s*) (?P<target>[\w\s.,\[\]()*'"]+=\s*)??
    (?: %(?P<name>\w+) | (?P<bare>{_BARE})(?=\s) | !+ | \?+ | [\w.*%]+\?+\s*$ ) \s* (?P<rest>.*)""",
    re.VERBOSE,
)
_OPTIONS = re.compile(r"(?:(?:-[nrpv]\s*\w+|--?[a-z-]+)\s+)*")
_PROMPT = re.compile(r"^(?:>>>|In \[\d+\]:|\s*\.\.\.:?)(?: |$)", re.MULTILINE)


class Cell(NamedTuple):
    code: str
    tree: ast.Module
    magics: list[tuple[str, str]]
    """The name and the arguments of each."""

    @property
    def hides_assignments(self) -> bool:
        """Whether a magic sets variables that the text does not show."""
        return any(name in _NEW_VARIABLES for name, _ in self.magics)

    @property
    def is_timed(self) -> bool:
        """Whether a magic has made the cell's code the body of the function `TIMED`."""
        return any(getattr(statement, "name", "") == TIMED for statement in self.tree.body)


def lines_of(text: str) -> list[str]:
    """As Python counts them; `splitlines` also ends one at a form feed."""
    return re.split(r"\r\n|\r|\n", text)


def parse(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def read_cell(text: str) -> Cell:
    """The Python that a cell runs. Raises `SyntaxError`."""
    text = textwrap.dedent("\n".join(lines_of(text)))
    if text.lstrip().startswith((">>> ", "In [")):
        text = _PROMPT.sub("", text)
    lines = lines_of(text)
    magics = _take_cell_magics(lines)
    while True:
        try:
            return Cell(code := "\n".join(lines), parse(code), magics)
        except ValueError as error:
            raise SyntaxError(str(error)) from None
        except SyntaxError as error:
            # Only the parser can tell a magic from a line of a string, or a leading modulo.
            last = min(error.lineno or 0, len(lines))
            if not any(_replace(lines, index, magics) for index in _suspects(lines, last)):
                raise


def _suspects(lines: list[str], last: int) -> list[int]:
    """The line of the error, or an earlier one whose stray quote or bracket has led to it."""
    earlier = [index for index in range(last - 1) if lines[index].lstrip().startswith(("%", "!"))]
    return [last - 1, *reversed(earlier)] if last else []


def _take_cell_magics(lines: list[str]) -> list[tuple[str, str]]:
    magics = []
    for index, line in enumerate(lines):
        if match := re.match(r"\s*%%(\w+)\s*(.*)", line):
            name, rest = match.groups()
            magics.append((name, rest))
            if name not in _PYTHON_BODIES:
                lines[:] = [""] * len(lines)
                break
            output = re.search(r"(?:^|\s)([A-Za-z_]\w*)\s*$", rest) if name == "capture" else None
            lines[index] = f"{output[1]} = {ANYTHING}" if output else ""
            if name == "timeit":
                # The rest of its line is the set-up, and what the cell assigns is not kept.
                lines[index + 1 :] = [f" {own}" for own in lines[index + 1 :]]
                lines[index] = f"def {TIMED}():" if not _OPTIONS.sub("", f"{rest} ").strip() else ""
                if not lines[index]:
                    lines[:] = [""] * len(lines)
                break
        elif line.strip():
            break
    return magics


def _replace(lines: list[str], index: int, magics: list[tuple[str, str]]) -> bool:
    match = _MAGIC.fullmatch(lines[index])
    if match is None:
        return False
    name, rest, target = match["name"] or match["bare"] or "", match["rest"], match["target"] or ""
    following = index + 1
    while rest.endswith("\\") and following < len(lines):
        rest, lines[following] = rest[:-1] + lines[following], ""
        following += 1
    magics.append((name, rest))
    code = ANYTHING
    if name in ("time", "timeit", "prun"):
        options = _OPTIONS.match(rest)
        inner = rest[options.end() if options else 0 :]
        if _is_python(target + inner) and name == "time":
            code = inner
        elif _is_python(inner) and not target:
            is_expression = all(isinstance(own, ast.Expr) for own in parse(inner).body)
            code = inner if is_expression or name == "prun" else code
    lines[index] = match["indent"] + target + code
    return True


def _is_python(code: str) -> bool:
    try:
        return bool(parse(code).body)
    except (SyntaxError, ValueError):
        return False
