"""The errors of mypy's own that refuse correct tensor code, and that no hook can prevent."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from mypy.errors import ErrorInfo

from gradten._checker.report import Typed
from gradten._spec.spec import Spec

_QUOTED = re.compile(r'"([^"]*)"')
_TENSOR_ARGUMENTS = re.compile(r"\bTensor\[")
_KIND_COUNT = 5
_NUMBER = re.compile(r"int|float|Literal\[\d+\]")
_MISMATCHES = {"arg-type", "assignment", "return-value", "list-item", "dict-item"}
_UNION_ERRORS = {*_MISMATCHES, "union-attr", "index", "type-var", "operator"}


def is_excused(error: ErrorInfo, tree: ast.Module, types: Iterable[Typed]) -> bool:
    """`tree` is the file that the error is about, and `types` are the checker's for that file."""
    code = error.code.code if error.code else ""
    quoted = [_without_kinds(text) for text in _QUOTED.findall(error.message)]
    if code in (*_MISMATCHES, "assert-type") and len(quoted) > 1 and quoted[-1] == quoted[-2]:
        # The types differ only in the kinds of tensors, and the checker knows those better.
        return "Tensor" in quoted[-1]
    if code in _UNION_ERRORS and "Tensor" in error.message and any(map(_is_total, quoted)):
        # `total = 0` and `total += loss` in a loop give a tensor, but for an empty loop.
        return not any(map(_declares_total, _annotations_at(tree, error.line)))
    if code == "no-any-return" and "Tensor" in error.message:
        # To mypy, `self.layers[0](x)` is `Any`. The checker knows the layer, and so the result.
        returns = (x for x in types if isinstance(x.node, ast.Return))
        found = [type for x in returns if x.place.line == error.line for type in x.types]
        return bool(found) and all(isinstance(type, Spec) for type in found)
    if code in ("overload-cannot-match", "overload-overlap"):
        # mypy does not see the dtypes and shapes that tell the overloads apart.
        return any("Tensor, '" in text for text in _annotations_at(tree, error.line))
    if code == "var-annotated" and quoted:
        # mypy infers a list from `append`, but not from the `insert` of a loop that runs backwards.
        methods = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
        return any(getattr(x.value, "id", "") == quoted[0] and x.attr == "insert" for x in methods)
    return False


def _without_kinds(text: str) -> str:
    """A type in mypy's words, with a bare `Tensor` for each `Tensor[...]` that has five kinds."""
    for match in reversed([*_TENSOR_ARGUMENTS.finditer(text)]):
        end, depth, count = match.end(), 1, 1
        while depth and end < len(text):
            depth += {"[": 1, "]": -1}.get(text[end], 0)
            count += text[end] == "," and depth == 1
            end += 1
        if count == _KIND_COUNT:
            text = f"{text[: match.start()]}Tensor{text[end:]}"
    return text


def _is_total(type: str) -> bool:
    """Whether a type is a union of numbers and tensors, of which `Any` may be one."""
    members = type.split(" | ")
    others = [member for member in members if not _NUMBER.fullmatch(member)]
    return 0 < len(others) < len(members) and {"Tensor", "Any"}.issuperset(others)


def _declares_total(annotation: str) -> bool:
    patterns = (r"\bTensor\b", r"\b(int|float)\b", r"\||Union")
    return all(re.search(pattern, annotation) for pattern in patterns)


def _annotations_at(tree: ast.Module, line: int) -> list[str]:
    """The annotations within the functions that hold a line, their decorators included."""
    functions = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and [*node.decorator_list, node][0].lineno <= line <= (node.end_lineno or 0)
    ]
    nodes = (node for function in functions for node in ast.walk(function))
    return [ast.unparse(found) for node in nodes if (found := getattr(node, "annotation", None))]
