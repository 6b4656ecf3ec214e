"""`gradten show`: a file, with the inferred type of each tensor beside its line."""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from importlib.util import decode_source

from gradten._checker import analyse
from gradten._checker.project import MAX_FILE_BYTES, read_file, shorten_path
from gradten._checker.report import Typed
from gradten._frontends.cli import messages, searching
from gradten._frontends.cli.checking import make_project
from gradten._spec.spec import Axis, Spec

_WIDTH = 72


def show_file(path: str) -> int:
    """1 if the file has errors, which are printed after it; 2 if it cannot be checked."""
    notebook = "it is a notebook; use gradten check" if searching.is_notebook(path) else None
    if refusal := notebook or searching.why_not_python(path):
        print(f"gradten: cannot show {path}: {refusal}", file=sys.stderr)
        return 2
    try:
        text = decode_source(read_file(path, MAX_FILE_BYTES))
    except (OSError, SyntaxError, UnicodeError, LookupError) as error:
        reason = getattr(error, "strerror", None) or error
        print(f"gradten: cannot read {path}: {reason}", file=sys.stderr)
        return 2
    project = make_project([])
    try:
        source = project.source(shorten_path(path))
    except SyntaxError as error:
        print(messages.from_syntax_error(path, error).as_text(), file=sys.stderr)
        return 2
    report = analyse(project, [source], lists_types=True)
    own = [typed for typed in report.types if typed.place.path == source.path]
    tensors = sorted(_tensors_among(own, source.tree), key=lambda typed: typed.place)
    _print_source(text, tensors)
    checked = sum(map(_is_checked, tensors))
    share = f" ({100 * checked // len(tensors)}%)" if tensors else ""
    print(f"\n{checked} of {len(tensors)} tensors have a fully checked shape{share}", flush=True)
    for finding in report.findings:
        print(messages.from_finding(finding).as_text(), file=sys.stderr)
    return int(bool(report.errors))


def _tensors_among(types: list[Typed], tree: ast.Module) -> list[Typed]:
    """An unknown value counts too if a tensor went into it, since that is where checking stops."""
    tensors = [typed for typed in types if any(isinstance(each, Spec) for each in typed.types)]
    known = {typed.node for typed in tensors}
    lost: set[ast.AST] = set()
    for scope in ast.walk(tree):
        if isinstance(scope, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef):
            lost |= _made_of_tensors(scope, known)
    return tensors + [typed for typed in types if typed.types == (None,) and typed.node in lost]


def _made_of_tensors(scope: ast.AST, tensors: set[ast.AST]) -> set[ast.AST]:
    """The targets and `return` statements in a scope whose values mention one of its tensors."""
    nodes = list(ast.iter_child_nodes(scope))
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes += ast.iter_child_nodes(node)
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node in tensors}
    found: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Assign | ast.Return) and node.value:
            read = {part.id for part in ast.walk(node.value) if isinstance(part, ast.Name)}
            found.update(ast.walk(node) if read & names else ())
    return found


def _is_checked(typed: Typed) -> bool:
    specs = [each for each in typed.types if isinstance(each, Spec)]
    sizes = (item.size if isinstance(item, Axis) else item.var for s in specs for item in s.shape)
    return None not in typed.types and all(size is not None for size in sizes)


def _print_source(text: str, tensors: list[Typed]) -> None:
    notes: dict[int, list[str]] = defaultdict(list)
    for typed in tensors:
        label = getattr(typed.node, "id", None) or getattr(typed.node, "attr", None)
        notes[typed.place.line].append(f"{label}: {typed}" if label else str(typed))
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        print(f"{line:<{_WIDTH}}  # {'; '.join(notes[number])}" if number in notes else line)
