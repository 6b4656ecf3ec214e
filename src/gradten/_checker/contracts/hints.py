"""Annotations as values. The interpreter evaluates them, so an alias is just a variable."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from gradten._checker import (
    calls,
    classes,
    containers,
    expressions,
    functions,
    opaques,
    statements,
)
from gradten._checker.heap import MISSING
from gradten._checker.run import Frame, Guard, Problem, Run, Stop
from gradten._checker.scopes import Scope
from gradten._checker.sources import Body, Source, body_of
from gradten._checker.values import Items, Keywords, Opaque, Value
from gradten._spec.patterns import Pattern

UNION = "typing.Union"
SIZE = "gradten.Size"
CLASS_SCOPE = "class"
"""The scope of the variables that a constructor's `Size` parameters get in a proof."""

_GENERIC_TYPES = ("list", "tuple", "dict", "set", "frozenset", "type", "deque", "defaultdict")
_TYPES = (*_GENERIC_TYPES, "int", "float", "bool", "str", "bytes", "object", "OrderedDict")


class Hint(Value):
    """A type such as `list[int]`. `origin` is its dotted name, as in "builtins.list"."""

    def __init__(self, origin: str, arguments: Items = (), base: object = None) -> None:
        self.origin, self.arguments = origin, arguments
        self.base = base
        """What a call of the hint calls, as `list[int]()` calls `list`."""

    def subscript(self, run: Run, key: object) -> object:
        arguments = key if isinstance(key, tuple) else (key,)
        if self.origin in ("typing.Annotated", "typing.Final", "typing.Required"):
            return arguments[0] if arguments else self
        if self.origin == "typing.Optional":
            return Hint(UNION, (*arguments, None))
        return self if self.arguments else Hint(self.origin, arguments, self.base)

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call(run, self.base, arguments, keywords) if self.base else NotImplemented

    def attribute(self, run: Run, name: str) -> object:
        return Opaque()

    def narrow_test(self, run: Run, value: object) -> bool | None:
        """Whether `isinstance` holds for a value of the class that `origin` names."""
        return True


class TypeVariable(Hint):
    """A `TypeVar` or a `TypeVarTuple`."""

    def __init__(self, name: str, bound: object = None, is_tuple: bool = False) -> None:
        super().__init__("typing.TypeVarTuple" if is_tuple else "typing.TypeVar")
        self.name, self.bound = name, bound

    def items(self, run: Run) -> Items:
        return (Hint("typing.Unpack", (self,)),)


class TensorHint(Hint):
    """`Tensor`, with or without parameters and a shape string."""

    def __init__(self, pattern: Pattern, is_bare: bool = False, text: str = "") -> None:
        super().__init__("gradten.Tensor")
        self.pattern, self.is_bare = pattern, is_bare
        self.text = text
        """The shape string."""
        self.parameters: list[TypeVariable] = []
        """The type variables for which a subscript of this hint gives values, in their order."""


class Overloads(Value):
    """What a name holds between its `@overload` definitions and the real one."""

    def __init__(self, functions: list[functions.Function]) -> None:
        self.functions = functions


def origin_of(run: Run, value: object) -> str:
    """The dotted name of a type, or "" for a class of the project and for what is no type."""
    if isinstance(value, Hint):
        return value.origin
    if isinstance(value, classes.Class):
        return value.dotted_name
    return "builtins.NoneType" if value is None else opaques.name_of(run, value) or ""


def alternatives(hint: object) -> Iterator[object]:
    """The members of a union, or of a tuple as `isinstance` takes one."""
    is_union = isinstance(hint, Hint) and hint.origin == UNION
    if isinstance(hint, tuple) or (is_union and isinstance(hint, Hint)):
        for member in hint if isinstance(hint, tuple) else hint.arguments:
            yield from alternatives(member)
    else:
        yield hint


def _is_type(value: object) -> bool:
    is_builtin = isinstance(value, functions.Native) and value.name.rpartition(".")[2] in _TYPES
    return is_builtin or isinstance(value, Hint | classes.Class)


def union_of(run: Run, a: object, b: object) -> Hint | None:
    """`a | b`, if those are types."""
    is_named = any(opaques.name_of(run, x) and y is None for x, y in ((a, b), (b, a)))
    return Hint(UNION, (a, b)) if _is_type(a) or _is_type(b) or is_named else None


def subscripted(run: Run, value: object, key: object) -> Hint | None:
    """`value[key]`, if the value is a generic type such as `list`."""
    if isinstance(value, functions.Native) and value.name.rpartition(".")[2] in _GENERIC_TYPES:
        return Hint(value.name, key if isinstance(key, tuple) else (key,), value)
    return None


def tensors_in(hint: object) -> Iterator[TensorHint]:
    if isinstance(hint, TensorHint):
        yield hint
    elif isinstance(hint, Hint) and hint.origin != "collections.abc.Callable":
        for argument in hint.arguments:
            yield from tensors_in(argument)


def has_shapes(hint: object) -> bool:
    return any(not tensor.is_bare for tensor in tensors_in(hint))


def with_type_parameters(run: Run, node: ast.AST, scope: Scope) -> Scope:
    """The scope in which the annotations of `def f[T](...)` or of `class C[T]` are read."""
    parameters = getattr(node, "type_params", None)
    if not parameters:
        return scope
    inner = Scope(run, Body(Counter(parameter.name for parameter in parameters)), scope)
    inner.is_captured = True
    for parameter in parameters:
        is_tuple = type(parameter).__name__ == "TypeVarTuple"
        inner.fields[parameter.name] = TypeVariable(parameter.name, is_tuple=is_tuple)
    return inner


def _deferred(run: Run) -> dict[Source, list[ast.stmt]]:
    return {}


def defer_imports(run: Run, block: list[ast.stmt]) -> None:
    """Keep the block of an `if TYPE_CHECKING:`, to run when an annotation needs a name from it."""
    run.state(_deferred).setdefault(run.frame.source, []).extend(block)


def read(run: Run, node: ast.expr, scope: Scope, source: Source | None = None) -> object:
    """Evaluate an annotation. Only a malformed tensor type is reported."""
    frame, place, guard, exits = run.frame, run.node, run.guard, run.exits
    run.frame, run.guard, run.exits = Frame(source or frame.source, scope), Guard.UNDECIDED, []
    hint: object = Opaque()
    try:
        with run.quietly() as problems, suppress(Stop):
            hint = _resolve(run, _evaluate(run, node), node, depth=0)
    finally:
        run.frame, run.node, run.guard, run.exits = frame, place, guard, exits
    run.state(malformed).extend(p for p in problems if p.code.startswith("tensor-"))
    return hint


def malformed(run: Run) -> list[Problem]:
    """An annotation is read once, so its problems must outlast any path that is discarded."""
    return []


def _evaluate(run: Run, node: ast.expr) -> object:
    scope, block = run.frame.scope, run.state(_deferred).get(run.frame.source)
    if block:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        body = body_of(ast.Module(block, []))
        if any(name in body.bindings and scope.load(run, name) is MISSING for name in names):
            run.frame.scope = Scope(run, body, scope)
            statements.run_block(run, block)
    return expressions.evaluate(run, node)


def _resolve(run: Run, hint: object, place: ast.expr, depth: int) -> object:
    """Evaluate the annotations that are quoted, at any depth."""
    if isinstance(hint, str) and depth < 4:
        try:
            tree = ast.parse(hint.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            return Opaque()
        for node in ast.walk(tree):
            ast.copy_location(node, place)
        return _resolve(run, _evaluate(run, tree), place, depth + 1)
    if type(hint) is Hint and hint.arguments and hint.origin != "typing.Literal":
        resolved = tuple(_resolve(run, argument, place, depth) for argument in hint.arguments)
        return Hint(hint.origin, resolved, hint.base)
    if isinstance(hint, containers.List):
        return tuple(_resolve(run, item, place, depth) for item in hint.get(run))
    return hint
