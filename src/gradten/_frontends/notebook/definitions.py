"""The source of the functions, classes and type aliases that cells have defined."""

from __future__ import annotations

import ast
import inspect
import textwrap
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from types import GenericAlias, ModuleType, UnionType

from gradten._frontends.cells.magics import Cell, lines_of, parse
from gradten._frontends.cells.scopes import DEFINITIONS, bindings, mentions
from gradten._frontends.notebook.reading import Reading

_TYPE_EXPRESSIONS = (ast.Subscript, ast.BinOp, ast.Call)
_TYPING = ("typing", "typing_extensions", "jaxtyping", "gradten._annotations.hints")


@dataclass(eq=False)
class Definition:
    name: str
    code: str
    label: str
    """Of its cell."""

    first_line: int
    is_repeated: bool
    """Whether its cell binds the name more than once."""

    early: dict[str, object] = field(default_factory=dict)
    """What its bases, decorators and annotations meant when it ran."""

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.code)

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.tree)

    def describes(self, value: object) -> bool:
        """Whether running this could have made `value`, and no method has been replaced since."""
        statement = self.tree.body[0]
        if isinstance(statement, ast.ClassDef):
            if not isinstance(value, type) or value.__name__ != self.name:
                return False
            methods = [own for own in vars(value).items() if inspect.isfunction(own[1])]
            written = {name for own in statement.body for name, _ in bindings(own)}
            return all(
                method.__qualname__.endswith(f"{self.name}.{name}")
                for name, method in methods
                if name in written or name in ("forward", "__call__")
            )
        return callable(value) if isinstance(statement, DEFINITIONS) else is_type(value)


def is_type(value: object) -> bool:
    """Whether `value` is a hint that is no ordinary class."""
    kind = type(value)
    return kind in (GenericAlias, UnionType) or kind.__module__.startswith(_TYPING)


def _may_be_alias(statement: ast.stmt, target: ast.AST) -> bool:
    if isinstance(statement, ast.Assign):
        return statement.targets == [target] and isinstance(statement.value, _TYPE_EXPRESSIONS)
    return type(statement).__name__ in ("AnnAssign", "TypeAlias")


def definitions_in(cell: Cell, label: str) -> Iterator[Definition]:
    """Of those that bind one name, only the last can be told to be the one that ran."""
    binders: dict[str, list[ast.AST]] = defaultdict(list)
    for statement in cell.tree.body:
        for name, node in bindings(statement):
            binders[name].append(statement if _may_be_alias(statement, node) else node)
    lines = lines_of(cell.code)
    for name, (*others, node) in binders.items():
        if isinstance(node, ast.stmt) and (not others or node in cell.tree.body):
            first = min(own.lineno for own in [node, *getattr(node, "decorator_list", ())])
            code = textwrap.dedent("\n".join(lines[first - 1 : node.end_lineno]))
            if not isinstance(node, DEFINITIONS) or code.startswith((" ", "\t")):
                code = ast.unparse(node)
            yield Definition(name, code, label, first, bool(others))


class Definitions:
    """By the object, not the name: an instance outlives the redefinition of its class."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, Definition]] = {}

    def of(self, value: object) -> Definition | None:
        _, definition = self._known.get(id(value), (None, None))
        return definition if definition and definition.describes(value) else None

    def add(self, definition: Definition, namespace: Mapping[str, object]) -> None:
        value = namespace.get(definition.name)
        if not definition.describes(value) or id(value) in self._known:
            return
        header = {own.node.id for own in mentions(definition.tree) if not own.function}
        for name in header - {definition.name}:
            meant = namespace.get(name)
            if inspect.isroutine(meant) or isinstance(meant, type | ModuleType) or is_type(meant):
                definition.early[name] = meant
        if isinstance(value, type):
            for base, meant in zip(
                getattr(definition.tree.body[0], "bases", ()), value.__bases__, strict=False
            ):
                if isinstance(base, ast.Name) and base.id == meant.__name__:
                    definition.early[base.id] = meant
        key, holder = id(value), value
        with suppress(TypeError):
            # A function's defaults and closure may hold large tensors.
            holder = weakref.ref(value, lambda _: self._known.pop(key, None))
        self._known[key] = holder, definition
