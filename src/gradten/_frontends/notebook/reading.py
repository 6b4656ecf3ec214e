"""What a piece of code does with the notebook's variables, as far as its text shows."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from gradten._frontends.cells.magics import parse
from gradten._frontends.cells.scopes import Mention, bindings, bound_in, mentions

CONSTRUCTORS = ("__init__", "__post_init__")
_READING_METHODS = {"items", "keys", "values", "get", "index", "count", "copy"}
_CHANGING_METHODS = {"append", "extend", "insert", "pop", "remove", "clear", "update", "add_module"}
_ONLY_READING = (
    *(ast.For, ast.AsyncFor, ast.comprehension, ast.Starred, ast.Subscript, ast.Compare),
    *(ast.BinOp, ast.UnaryOp, ast.FormattedValue, ast.Expr, ast.If, ast.While, ast.Assert),
)


class Effect(Enum):
    """What may happen to the object at the end of a path."""

    NONE = 0
    CHANGED = 1
    """By `append`, or an assignment to an item or attribute. The plugin follows these."""

    EXPOSED = 2
    """To code that is out of sight."""


class Step(NamedTuple):
    """`.key` or `[key]`."""

    node: ast.Attribute | ast.Subscript
    key: str | int


class Use(NamedTuple):
    """A variable that is read, with the path that follows it, as in `batch["x"].shape`."""

    node: ast.Name
    steps: tuple[Step, ...]
    effect: Effect
    call: ast.Call | None
    """The call whose argument it is."""

    function: str | None
    in_f_string: bool


class Reading:
    def __init__(self, tree: ast.Module) -> None:
        found = list(mentions(tree))
        self.uses = [_use(own) for own in found if _is_read(own)]
        self.bound = bound_in(tree.body)
        self.functions = {own.name for own in tree.body if isinstance(own, ast.FunctionDef)}
        self.classes = {own.name for own in tree.body if isinstance(own, ast.ClassDef)}
        self.assigned_globally = {
            node.id
            for node, _, function in found
            if function and not isinstance(node.ctx, ast.Load)
        }
        self.needed = set(_read_before_bound(tree))
        """The names whose values may come from before this code."""

        self.attributes: set[str] = set()
        self.stored_attributes: set[str] = set()
        self.imports: set[str] = set()
        self.words: set[str] = set()
        """Those in short strings, which may be shapes."""

        self._parameters: set[str] = set()
        self._changed: set[str] = set()
        self._visit(tree, False)
        self.changes_arguments = bool(self._parameters & self._changed)

    def _visit(self, node: ast.AST, constructing: bool) -> None:
        changed: ast.AST | None = None
        match node:
            case ast.Attribute(attr=name):
                self.attributes.add(name)
                if name in _CHANGING_METHODS:
                    changed = node.value
                elif not isinstance(node.ctx, ast.Load):
                    changed = node
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                changed = node.value
            case ast.Import():
                self.imports.update(alias.name for alias in node.names)
            case ast.ImportFrom(module=str(module), level=0):
                self.imports.update([module, *(f"{module}.{own.name}" for own in node.names)])
                self.imports.discard(f"{module}.*")
            case ast.Constant(value=str(text)) if len(text) < 200:
                self.words.update(re.findall(r"[^\W\d]\w*", text))
            case ast.arg():
                self._parameters.add(node.arg)
            case ast.FunctionDef():
                constructing = node.name in CONSTRUCTORS
        while isinstance(changed, ast.Subscript):
            changed = changed.value
        if isinstance(changed, ast.Name):
            self._changed.add(changed.id)
        elif isinstance(changed, ast.Attribute):
            is_new = constructing and getattr(changed.value, "id", "") == "self"
            self.stored_attributes.update(() if is_new else [changed.attr])
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
                with suppress(SyntaxError, ValueError):
                    self.needed.update(own.node.id for own in mentions(parse(annotation.value)))
        for child in ast.iter_child_nodes(node):
            self._visit(child, constructing)


def _is_read(mention: Mention) -> bool:
    return isinstance(mention.node.ctx, ast.Load) or isinstance(mention.parents[0], ast.AugAssign)


def _read_before_bound(tree: ast.Module) -> Iterator[str]:
    settled: set[str] = set()
    for statement in tree.body:
        is_simple = not hasattr(statement, "body") or hasattr(statement, "decorator_list")
        is_simple = is_simple and not isinstance(statement, ast.Match | ast.AugAssign)
        read = {own.node.id for own in mentions(statement) if _is_read(own)}
        yield from read - settled - {getattr(statement, "name", "")}
        if isinstance(statement, ast.ClassDef):
            yield from {own.id for own in statement.bases if isinstance(own, ast.Name)} - settled
        if is_simple and getattr(statement, "value", True) is not None:
            settled.update(name for name, _ in bindings(statement))


def _key(index: ast.expr) -> str | int | None:
    match index:
        case ast.Constant(value=str() | int() as key):
            return key
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(key))):
            return -key
    return None


def _use(mention: Mention) -> Use:
    node: ast.AST = mention.node
    parents = list(mention.parents)
    steps: list[Step] = []
    while (
        isinstance(parent := parents[0], ast.Attribute | ast.Subscript)
        and parent.value is node
        and isinstance(parent.ctx, ast.Load)
        and (key := parent.attr if isinstance(parent, ast.Attribute) else _key(parent.slice))
        is not None
    ):
        steps.append(Step(parent, key))
        node = parents.pop(0)
    parent, effect, call = parents[0], Effect.EXPOSED, None
    if isinstance(parent, ast.keyword):
        effect, parent = effect if parent.arg else Effect.NONE, parents[1]
    if isinstance(parent, ast.Call) and parent.func is not node:
        call = parent
    elif isinstance(parent, ast.Call):
        method = steps[-1].key if steps else None
        if method in _READING_METHODS or method in _CHANGING_METHODS:
            effect = Effect.NONE if steps.pop().key in _READING_METHODS else Effect.CHANGED
    elif isinstance(context := getattr(parent, "ctx", None), ast.Store):
        effect = Effect.CHANGED
    elif isinstance(parent, ast.Assign):
        if all(isinstance(target, ast.Tuple | ast.List) for target in parent.targets):
            effect = Effect.NONE
    elif isinstance(parent, _ONLY_READING) and not isinstance(context, ast.Del):
        effect = Effect.NONE
    in_f_string = any(isinstance(own, ast.JoinedStr) for own in parents)
    return Use(mention.node, tuple(steps), effect, call, mention.function, in_f_string)
