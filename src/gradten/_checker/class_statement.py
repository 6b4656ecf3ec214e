"""The `class` statement."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from gradten._checker import (
    calls,
    classes,
    contracts,
    expressions,
    functions,
    opaques,
    statements,
)
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Frame, Run, Site
from gradten._checker.scopes import Scope
from gradten._checker.sources import body_of

if TYPE_CHECKING:
    pass

_PLAIN_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")


def define(run: Run, node: ast.ClassDef) -> None:
    decorators = [expressions.evaluate(run, decorator) for decorator in node.decorator_list]
    frame, outer = run.frame, contracts.hints.with_type_parameters(run, node, run.frame.scope)
    written = expressions.evaluate_all(run, node.bases)
    keywords = expressions.evaluate_keywords(run, node.keywords)
    bases = [base for base in written if contracts.hints.origin_of(run, base) not in _PLAIN_BASES]
    cls = classes.Class(node.name, [table.as_base(run, base) for base in bases])
    cls.site = Site(frame.source, node)
    cls.is_protocol = any(
        contracts.hints.origin_of(run, base) == "typing.Protocol" for base in written
    )
    metaclass = keywords.pop("metaclass", None)
    if metaclass is not None and opaques.name_of(run, metaclass) != "abc.ABCMeta":
        cls.is_open = True
    cls.fields["<metaclass>"] = isinstance(metaclass, classes.Class) or any(
        base.fields.get("<metaclass>") for base in cls.bases
    )
    scope = Scope(run, body_of(node), outer.capture(), is_class=True)
    scope.is_captured = True
    run.heap.set(scope, "<class>", cls)
    run.frame = Frame(frame.source, scope, frame.caller, frame.call)
    try:
        statements.run_block(run, node.body)
    finally:
        run.frame, run.node = frame, node
    for name, member in scope.variables().items():
        cls.fields[mangle(cls, name)] = member
    for hook in ("<subclassed>", "__init_subclass__"):
        member = cls.lookup(run, hook, after=cls)
        if member is not MISSING:
            function = member.function if isinstance(member, functions.Descriptor) else member
            calls.call(run, function, (cls,), keywords if hook[0] == "_" else {})
    frame.scope.store(
        run, node.name, statements.decorate(run, node.decorator_list, cls, decorators)
    )


def mangle(cls: classes.Class, name: str) -> str:
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{cls.name.lstrip('_')}{name}" if is_private else name


def adopt(run: Run, function: functions.Function) -> None:
    """Make a function a method of the class whose body is running."""
    cls = run.frame.scope.fields.get("<class>")
    if isinstance(cls, classes.Class) and not isinstance(function.node, ast.Lambda):
        marks = {getattr(decorator, "id", "") for decorator in function.node.decorator_list}
        function.owner, function.takes_self = cls, "staticmethod" not in marks
        function.is_class_method = "classmethod" in marks or function.short_name in (
            "__new__",
            "__init_subclass__",
            "__class_getitem__",
        )


def survives_unknown_decorator(value: object) -> bool:
    """If a class has a constructor, an unknown decorator most likely only registers the class."""
    if isinstance(value, classes.Class) and "__init__" in value.fields:
        value.is_open = True
        return True
    return False
