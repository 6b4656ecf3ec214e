"""Making half-typed code parse, so that the rest of its file can be checked.

A mend keeps every line at its number. It closes the statement's strings and brackets if that is
enough, so that the operands of a call are still known, and otherwise leaves the statement out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from gradten._frontends.cells.magics import ANYTHING

_T = TypeVar("_T")
_MAX_MENDS = 20
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(
    r"""(?P<string>
        '{3}(?:[^\\]|\\.)*?'{3} | "{3}(?:[^\\]|\\.)*?"{3}
        | '(?:[^\\\n']|\\.)*' | "(?:[^\\\n"]|\\.)*" )
    | (?P<unclosed>['"])[^\n]* | (?P<comment>\#[^\n]*) | \\\n | [][(){}\n]""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNED = re.compile(r"\s*([\w.]+(?:\s*,\s*[\w.]+)*)\s*(?::[^=]*|[-+*/@])?=(?!=)")
_HEADER = re.compile(r"\s*(?:async\s+)?(if|elif|else|for|while|with|try|except|finally)\b")
_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\b\s*(\w*)")
_STAND_INS = {"elif": f"elif {ANYTHING}:", "else": "else:", "except": "except:"}


class Mended(NamedTuple, Generic[_T]):
    parsed: _T
    lines: list[str]
    changed: frozenset[int]
    """The lines of the statements that were mended, counting from 0."""


def mend(lines: list[str], parse: Callable[[str], _T]) -> Mended[_T]:
    """The result of `parse` for these lines, once it no longer raises a `SyntaxError`."""
    changed: set[int] = set()
    outcome = _attempt(lines, parse)
    for _ in range(_MAX_MENDS):
        if not isinstance(outcome, _Failure):
            break
        for start, new in _mends(lines, failure := outcome):
            tried = [*lines[:start], *new, *lines[start + len(new) :]]
            outcome = _attempt(tried, parse)
            end = max(start + len(new), failure.line + 1)
            if not (isinstance(outcome, _Failure) and start <= outcome.line < end):
                break
        lines = tried
        changed.update(range(start, start + len(new)))
    if isinstance(outcome, _Failure):
        return Mended(parse(""), [""] * len(lines), frozenset(range(len(lines))))
    return Mended(outcome, lines, frozenset(changed))


class _Failure(NamedTuple):
    line: int
    reason: str


def _attempt(lines: list[str], parse: Callable[[str], _T]) -> _T | _Failure:
    try:
        return parse("\n".join(lines))
    except SyntaxError as error:
        return _Failure(min(max(error.lineno or 1, 1), len(lines)) - 1, error.msg)
    except (RecursionError, MemoryError):
        return _Failure(0, "the code is nested too deeply")


def _mends(lines: list[str], failure: _Failure) -> Iterator[tuple[int, list[str]]]:
    """Lines to put in from some line on, the gentlest first. The last ones drop the most."""
    if found := re.match(r"expected an indented block .* line (\d+)", failure.reason):
        start = _start_of(lines, int(found[1]) - 1)
        yield start, f"{_closed(lines[start : _end_of(lines, start)])} pass".split("\n")
    if failure.reason.startswith("expected 'except'"):
        for start in range(failure.line, -1, -1):
            if re.match(r"\s*try\s*:", lines[start]):
                yield start, [re.sub("try", "if 1", lines[start], count=1)]
    start = _start_of(lines, failure.line)
    if failure.reason == "unexpected indent":  # The first line of the block is missing.
        end, indent = start, _indent(lines[start])
        while end < len(lines) and not _is_left_of(lines[end], indent):
            end = _end_of(lines, end)
        yield start, [""] * (end - start)
    for end in dict.fromkeys([_end_of(lines, start), start + 1]):
        for new in _replacements(lines[start:end], _block_end(lines, start) > end):
            yield start, (new.split("\n") + [""] * (end - start))[: end - start]
    yield start, [""] * (_end_of(lines, start) - start)
    above = next((i for i in range(start - 1, -1, -1) if _is_code(lines[i])), 0)
    if lines[above := _start_of(lines, above)].lstrip().startswith("@"):
        yield above, [""] * (_end_of(lines, above) - above)
    while True:
        indent, blanks = _indent(lines[start]), [""] * (_block_end(lines, start) - start - 1)
        yield start, [indent + _unknown(lines[start]), *blanks]
        outer = (i for i in range(start - 1, -1, -1) if _is_left_of(lines[i], indent))
        if (start := next(outer, -1)) < 0:
            return


def _replacements(statement: list[str], has_block: bool) -> Iterator[str]:
    """Whatever a half-typed statement assigns or returns is unknown afterwards."""
    first, closed, body = statement[0], _closed(statement), "" if has_block else " pass"
    indent = _indent(first)
    if header := _HEADER.match(first):
        yield f"{closed.removesuffix(':')}:{body}"
        yield indent + _STAND_INS.get(header[1], f"if {ANYTHING}:") + body
    elif _DEFINITION.match(first):
        yield f"{closed.removesuffix(':')}:{body}"
    else:
        unknown = _unknown(first)
        # The operands keep their columns, and the function does not return before the stand-in.
        kept = re.sub(r"^(\s*)return\b", r"\1_    =", closed)
        yield f"{kept}; {unknown}"
        yield indent + unknown


def _unknown(line: str) -> str:
    """A statement that defines what the line does, with a value of which nothing is known."""
    if re.match(r"\s*return\b", line):
        return f"return {ANYTHING}"
    found = _DEFINITION.match(line) or _ASSIGNED.match(line)
    return f"{found[1]} = {ANYTHING}" if found and found[1] else "pass"


def _closed(statement: list[str]) -> str:
    """The statement without its last comment, and with what it has opened closed."""
    text, closers = "\n".join(statement), list[str]()
    for token in _TOKEN.finditer(text):
        if token["unclosed"] and token.end() == len(text):
            # An editor may have closed the brackets by itself.
            text = text[: token.start() + 1] + token[0][1:].rstrip(")]}: ") + token["unclosed"]
        elif token["comment"] and token.end() == len(text):
            text = text[: token.start()]
        else:
            _track(token[0], closers)
    return text.rstrip() + "".join(reversed(closers))


def _track(token: str, closers: list[str]) -> None:
    if token in _CLOSERS:
        closers.append(_CLOSERS[token])
    elif closers and token in _CLOSERS.values():
        closers.pop()


def _line_ends(text: str) -> Iterator[tuple[int, bool]]:
    """The number of each line that starts outside a string, and whether a bracket is open there."""
    line, closers = 0, list[str]()
    for token in _TOKEN.finditer(text):
        line += token[0].count("\n")
        _track(token[0], closers)
        if token[0] == "\n":
            yield line, bool(closers)


def _start_of(lines: list[str], line: int) -> int:
    """The first line of the statement that reaches this line."""
    start = 0
    for number, is_open in _line_ends("\n".join(lines)):
        if number > line:
            break
        start = start if is_open else number
    return start


def _end_of(lines: list[str], start: int) -> int:
    """The line after a statement. Indentation tells where one with an open bracket ends."""
    indent = _indent(lines[start])
    for count, is_open in _line_ends("\n".join([*lines[start:], ""])):
        following = "".join(lines[start + count : start + count + 1])
        if not (is_open and (_continues(following, indent) and following.strip())):
            return start + count
    return len(lines)


def _block_end(lines: list[str], start: int) -> int:
    """The line after the last one that is indented further than this one."""
    indent, end = _indent(lines[start]), start + 1
    for number in range(start + 1, len(lines)):
        if _is_code(lines[number]):
            if not _continues(lines[number], indent):
                break
            end = number + 1
    return end


def _continues(line: str, indent: str) -> bool:
    return len(_indent(line)) > len(indent) or line.lstrip().startswith((")", "]", "}"))


def _is_left_of(line: str, indent: str) -> bool:
    return _is_code(line) and len(_indent(line)) < len(indent) and line.lstrip()[0] not in ")]}"


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
