"""Finding the text from which a live function was compiled.

A text counts only if it compiles to the function's own bytecode. So it does not matter in which
order cells ran, which of them failed, or whether a file has been edited since its import.
"""

from __future__ import annotations
import __future__

import ast
import copy
import re
import tokenize
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gradten._checker.functions import parameters_of
from gradten._checker.project import shorten_path
from gradten._checker.sources import FunctionNode, Source
from gradten._frontends.cells.magics import lines_of, read_cell

_PARSED_TEXTS = 64


class Text(Source):
    """A cell or a file. `lines` are as the user wrote them, and `code` is without the magics."""

    def __init__(self, path: str, code: str, written: str, is_cell: bool) -> None:
        super().__init__(path, code)
        self.lines, self.is_cell = lines_of(written), is_cell

    def where(self, line: int) -> str:
        return f"{self.path}, line {line}" if self.is_cell else super().where(line)


class Mentions(NamedTuple):
    """The names that some code may look up."""

    variables: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    """The top-level modules that the code imports."""


class Definition(NamedTuple):
    """In `node`, each annotation is a variable such as `<x>`, which stands for the live one."""

    source: Text
    node: FunctionNode
    mentions: Mentions


def find_mentions(tree: ast.AST) -> Mentions:
    variables, attributes, imports = set(), set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            variables.add(node.id)
        elif isinstance(node, ast.Attribute):
            attributes.add(node.attr)
        elif isinstance(node, ast.Import):
            imports |= {alias.name.partition(".")[0] for alias in node.names}
            attributes |= {part for alias in node.names for part in alias.name.split(".")}
        elif isinstance(node, ast.ImportFrom):
            parts = (node.module or "").split(".")
            imports |= set() if node.level else {parts[0]}
            attributes |= {*parts, *(alias.name for alias in node.names)}
    for annotation in find_annotations(tree):
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            variables |= find_words(annotation.value)
    return Mentions(frozenset(variables), frozenset(attributes), frozenset(imports))


def find_annotations(tree: ast.AST) -> Iterator[ast.AST]:
    """Each node within an annotation."""
    for node in ast.walk(tree):
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from ast.walk(annotation)


def find_words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d]\w*", text))


class Definitions:
    """`cells` has the label of each cell that has run, by the cell's text, oldest first."""

    def __init__(self, cells: Mapping[str, str]) -> None:
        self._cells = cells
        self._found: WeakKeyDictionary[CodeType, dict[str, Definition]] = WeakKeyDictionary()

    def find(self, code: CodeType) -> Definition | None:
        # Equal code objects may come from different files.
        found = self._found.setdefault(code, {})
        if code.co_filename not in found:
            flags, key = code.co_flags & __future__.annotations.compiler_flag, _fingerprint(code)
            for path, text, is_cell in self._candidates(code):
                with suppress(SyntaxError, ValueError):
                    source, functions = _compile(path, text, is_cell, flags)
                    if nodes := functions.get(key):
                        node = min(nodes, key=lambda each: abs(each.lineno - code.co_firstlineno))
                        node = _with_placeholders(node)
                        found[code.co_filename] = Definition(source, node, find_mentions(node))
                        break
        return found.get(code.co_filename)

    def _candidates(self, code: CodeType) -> Iterator[tuple[str, str, bool]]:
        try:
            with tokenize.open(code.co_filename) as file:
                yield shorten_path(code.co_filename), file.read(), False
        except (OSError, SyntaxError, ValueError):
            pass
        start = re.compile("lambda" if code.co_name == "<lambda>" else rf"def\s+{code.co_name}\b")
        for text, label in reversed([*self._cells.items()]):
            if start.search(text):
                yield label, text, True


def _fingerprint(code: CodeType) -> object:
    """What the code does, wherever its lines stand."""
    constants = tuple(
        _fingerprint(each) if isinstance(each, CodeType) else (type(each), each)
        for each in code.co_consts
    )
    names = code.co_qualname, code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_argcount, code.co_kwonlyargcount, names, constants


@lru_cache(_PARSED_TEXTS)
def _compile(
    path: str, text: str, is_cell: bool, flags: int
) -> tuple[Text, dict[object, list[FunctionNode]]]:
    """A parsed text, and its functions by their fingerprints."""
    source = Text(path, read_cell(text).code if is_cell else text, text, is_cell)
    starts: dict[tuple[int, str], list[FunctionNode]] = {}
    for node in ast.walk(source.tree):
        if isinstance(node, FunctionNode):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            starts.setdefault((first, getattr(node, "name", "<lambda>")), []).append(node)
    # IPython compiles each statement by itself, except under `%%time`. The bytecode can differ.
    units = [source.tree, *(ast.Module([each], []) for each in source.tree.body if is_cell)]
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    pending: list[CodeType] = []
    for unit in units:
        with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
            pending.append(compile(unit, path, "exec", flags, dont_inherit=True))
    functions: dict[object, list[FunctionNode]] = {}
    while pending:
        code = pending.pop()
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
        nodes = starts.get((code.co_firstlineno, code.co_name), [])
        if len(nodes) > 1:
            nodes = [node for node in nodes if _is_lambda_of(node, code)]
        if len(nodes) == 1:
            functions.setdefault(_fingerprint(code), []).extend(nodes)
    return source, functions


def _is_lambda_of(node: FunctionNode, code: CodeType) -> bool:
    """Several lambdas may start on one line. An instruction of the right one spans its body."""
    body = node.body
    return isinstance(body, ast.expr) and (
        (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in code.co_positions()
    )


def _with_placeholders(original: FunctionNode) -> FunctionNode:
    """An alias in an annotation may have been defined again since, so the text cannot be used."""
    if isinstance(original, ast.Lambda):
        return original
    node = copy.copy(original)
    node.args, node.decorator_list = copy.deepcopy(original.args), []
    for parameter in parameters_of(node.args):
        if parameter.annotation:
            name = ast.Name(f"<{parameter.arg}>", ast.Load())
            parameter.annotation = ast.copy_location(name, parameter.annotation)
    if node.returns:
        node.returns = ast.copy_location(ast.Name("<return>", ast.Load()), node.returns)
    return node
