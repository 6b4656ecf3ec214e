"""The members of classes and modules that tests replace, with `mock` or with `monkeypatch`."""

from __future__ import annotations

import ast

from gradten._checker import attributes, classes, modules
from gradten._checker.heap import MISSING
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.values import Items, Opaque


def forget_patched(run: Run, arguments: Items) -> None:
    """The `arguments` begin with an owner and a name, or with a dotted path that has both."""
    if arguments and isinstance(arguments[0], str):
        path, _, name = arguments[0].rpartition(".")
        own = run.frame.scope.globals
        arguments = own if path == own.fields.get("__name__") else _imported(run, path), name
    if len(arguments) > 1 and isinstance(name_given := arguments[1], str):
        owner = arguments[0]
        if isinstance(owner, modules.Module | Scope | classes.Class | classes.Instance):
            holder = owner.scope if isinstance(owner, modules.Module) else owner
            run.heap.set(holder, name_given, Opaque(why="a test replaces it"))


def forget_all_patched(run: Run, scope: Scope) -> None:
    """A fixture may have run any of the file's patches before a test starts."""
    for call in run.frame.source.usage.patches:
        forget_patched(run, tuple(_written(run, scope, node) for node in call.args[:2]))


def _written(run: Run, scope: Scope, node: ast.expr) -> object:
    """The value of a constant, or of a dotted name that starts with a global variable."""
    if isinstance(node, ast.Attribute):
        return _member(run, _written(run, scope, node.value), node.attr)
    return scope.load(run, node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)


def _imported(run: Run, path: str) -> object:
    found = modules.by_name(run, path)
    parent, dot, name = path.rpartition(".")
    return _member(run, _imported(run, parent), name) if dot and not found else found


def _member(run: Run, owner: object, name: str) -> object:
    is_plain = isinstance(owner, modules.Module | classes.Class)
    return attributes.find(run, owner, name) if is_plain else MISSING
