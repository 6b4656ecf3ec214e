"""Putting the checker's findings among mypy's own messages about a file."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable

from mypy import errorcodes
from mypy.errorcodes import ErrorCode
from mypy.errors import ErrorInfo, Errors

from gradten._checker import Finding, Place
from gradten._checker.report import Typed
from gradten._checker.sources import FunctionNode, Source
from gradten._spec.spec import Spec

# Making a code enters it in mypy's table, so that the settings can name it.
CODES = {
    name: ErrorCode(name, description, "gradten", default_enabled=name != "tensor-unchecked")
    for name, description in {
        "tensor-shape": "Check tensors' dims",
        "tensor-dtype": "Check tensors' dtypes",
        "tensor-device": "Check tensors' devices",
        "tensor-layout": "Check tensors' layouts",
        "tensor-gradient": "Check tensors' gradients",
        "tensor-write": "Check writes to tensors",
        "tensor-argument": "Check the other arguments of tensor operations",
        "tensor-unchecked": "Report where a shape becomes unchecked",
        "tensor-internal": "Report faults of gradten's checker",
        "always-raises": "Report code that is sure to raise",
    }.items()
}

# The kinds that gradten's own annotations give say little, and make mypy's messages long.
_PLAIN_TENSOR = re.compile(r"\b(?:gradten\._tensor\.)?Tensor\[(?:[\w.]+, ){2}Any, Any, Any\]")
_REVEALED = "Revealed type is "
_ALWAYS_ANY = "always outputs 'Any'"
_ABOUT_ARGUMENTS = {"arg-type", "call-arg", "call-overload", "index", "operator", "type-var"}


class Messages:
    """The messages about the file that mypy is checking. `target` is the name of its probe."""

    def __init__(self, errors: Errors, path: str, target: str) -> None:
        self._errors, self._path = errors, path
        errors.clear_errors_in_targets(path, {target})
        self.of_mypy = [info for info in errors.error_info_map.get(path, []) if not info.hidden]

    def is_here(self, place: Place) -> bool:
        return os.path.abspath(place.path) == os.path.abspath(self._path)

    def add(self, finding: Finding) -> None:
        """A finding in another file goes to the call that leaves this one.

        mypy keeps a file's messages until that file or an import of it changes. So a message in the
        other file would outlive an edit of the caller.
        """
        place = next(filter(self.is_here, (finding.place, *finding.calls)))
        if self._is_duplicate(finding.code, place.line):
            return
        head, *details = finding.message.split("\n")
        if place != finding.place:
            details.append(f"the error is at {finding.place.path}:{finding.place.line}")
        code = errorcodes.error_codes.get(finding.code, errorcodes.MISC)
        first = self._report(place, head, code, finding.severity)
        for text in (*details, *finding.notes):
            self._report(place, text, code, "note", first)

    def _is_duplicate(self, code: str, line: int) -> bool:
        errors = (info for info in self.of_mypy if info.severity == "error" and not info.hidden)
        codes = {info.code.code for info in errors if info.line == line and info.code}
        if code.startswith("tensor-"):
            return code == "tensor-argument" and bool(codes & _ABOUT_ARGUMENTS)
        return bool(codes & {code, *_ABOUT_ARGUMENTS, "attr-defined", "union-attr", "misc"})

    def _report(
        self, place: Place, text: str, code: ErrorCode, severity: str, of: ErrorInfo | None = None
    ) -> ErrorInfo:
        info = self._errors.report(
            place.line,
            place.column,
            text,
            code,
            severity=severity,
            end_line=place.end_line,
            end_column=place.end_column,
            parent_error=of,
        )
        info.local_ctx = (None, None)  # Otherwise `--show-error-context` would name the probe.
        return info

    def note_ignored(self, finding: Finding, source: Source) -> None:
        """Tell mypy that the `# type: ignore` comments which cover a finding are in use."""
        places = [place for place in (finding.place, *finding.calls) if self.is_here(place)]
        ends = {(place.end_line, place.end_column) for place in places}
        # In a chain of methods, the comment may also stand on the line where the chain starts.
        starts = {
            node.lineno
            for node in ast.walk(source.tree)
            if isinstance(node, ast.Call | ast.Attribute)
            and (node.end_lineno, node.end_col_offset) in ends
        }
        for line in starts | {place.line for place in places}:
            if source.is_ignored(line, finding.code):
                self._errors.used_ignored_lines[self._path][line].append(finding.code)

    def keep_comments_for_callers(self, source: Source) -> None:
        """Within a function, a comment that names one of the checker's codes counts as in use.

        The comment may be there for a call in another file, and mypy judges each file alone.
        """
        comments = self._errors.ignored_lines.get(self._path, {})
        if not any(code in CODES for codes in comments.values() for code in codes):
            return
        functions = [node for node in ast.walk(source.tree) if isinstance(node, FunctionNode)]
        for line, codes in comments.items():
            if any(node.lineno <= line <= (node.end_lineno or 0) for node in functions):
                self._errors.used_ignored_lines[self._path][line] += CODES.keys() & codes

    def hide(self, error: ErrorInfo) -> None:
        """Take back one of mypy's own errors, with its notes."""
        error.hidden = True
        for info in self.of_mypy:
            is_about = info.code == error.code or info.message.startswith("Error code ")
            if info.severity == "note" and info.line == error.line and is_about:
                info.hidden = not info.message.startswith(_REVEALED)

    def show_tensor_types(self, types: Iterable[Typed]) -> None:
        """Let `reveal_type` give the checker's type, wherever that says more than mypy's."""
        calls = [each for each in types if isinstance(each.node, ast.Call)]
        for info in self.of_mypy:
            info.message = _PLAIN_TENSOR.sub("Tensor", info.message)
            if info.message.startswith(_REVEALED):
                around = [x for x in calls if _contains(x.place, info)]
                typed = max(around, key=lambda each: each.place, default=None)
                if typed and _has_tensors(typed, info.message):
                    info.message = f'{_REVEALED}"{typed}"'
                    for other in self.of_mypy:
                        other.hidden |= other.line == info.line and _ALWAYS_ANY in other.message

    def keep_in_daemon(self) -> None:
        """After any edit, the daemon checks again each function that has a message, even unseen."""
        place = Place(self._path, -1, -1, -1, -1)
        self._report(place, "", CODES["tensor-internal"], "note").hidden = True


def _contains(place: Place, info: ErrorInfo) -> bool:
    start = (info.line, info.column)
    return (place.line, place.column) < start < (place.end_line, place.end_column)


def _has_tensors(typed: Typed, revealed: str) -> bool:
    if any(isinstance(each, Spec) for each in typed.types):
        return True
    # The checker gives a container's type as text, in which only a tensor has nested brackets.
    return bool(re.search(r"Tensor|Any", revealed) and re.search(r"\[.*\[", str(typed)))
