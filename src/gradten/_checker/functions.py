"""Functions as values, and the binding of arguments to their parameters."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias

from gradten._checker import calls, classes, containers, escaping, integers, joining, sequences
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.sources import FunctionNode, Source, body_of
from gradten._checker.values import MORE_KEYWORDS, Items, Keywords, Many, Opaque, Stored, Value

if TYPE_CHECKING:
    from gradten._checker.classes import Class
    from gradten._checker.contracts.signatures import Contract


class Function(Stored):
    """A function of the project. `defaults` holds the default values, by parameter."""

    type_names = ("types.FunctionType", "collections.abc.Callable")
    is_own_key = True

    def __init__(
        self, source: Source, node: FunctionNode, scope: Scope, defaults: Mapping[str, object]
    ) -> None:
        super().__init__(node)
        self.source, self.node, self.scope, self.defaults = source, node, scope, defaults
        self.short_name = "<lambda>" if isinstance(node, ast.Lambda) else node.name
        self.annotation_scope = scope
        self.owner: Class | None = None
        """The class in whose body the function is defined."""
        self.takes_self = False
        self.is_class_method = False
        self.is_checked = False
        """Whether a call attaches the signature's words to the dims, as under `@gt.checked`."""
        self.has_escaped = False
        """Whether code that is not followed has been given the function."""
        self.is_cached = False
        """Whether calls with equal arguments share their result, as under `functools.cache`."""
        self.contract: Contract | None = None
        self.overloads: list[Function] = []

    @property
    def name(self) -> str:
        return f"{self.owner.name}.{self.short_name}" if self.owner else self.short_name

    @property
    def is_constructor(self) -> bool:
        return self.short_name in ("__init__", "__post_init__")

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call_function(run, self, arguments, keywords)

    def attribute(self, run: Run, name: str) -> object:
        if name == "cache_clear":
            for key in [key for key in self.fields if isinstance(key, tuple)]:
                run.heap.set(self, key, MISSING)
        stored = run.heap.get(self, name)
        if stored is MISSING:
            # Only `def` can be decorated, and a decorator may give a function attributes.
            is_plain = not getattr(self.node, "decorator_list", ()) and not name.startswith("_")
            if is_plain and not self.has_escaped and not run.project.is_assigned(name):
                return MISSING
            return self.short_name if name == "__name__" else Opaque()
        return stored

    def is_complete(self, run: Run, name: str) -> bool:
        return not run.proof

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        run.heap.set(self, name, value)
        return None

    def forget(self, run: Run) -> Items:
        """Unknown code may call the function, so forget what a call would change."""
        held, self.has_escaped = [], True
        for name in body_of(self.node).outer_changes:
            held.append(value := self.scope.load(run, name))
            is_assigned = name in body_of(self.node).globals | body_of(self.node).nonlocals
            if is_assigned and value is not MISSING:
                self.scope.store(run, name, Opaque(why="a callback may have assigned it"))
        return (*held, *(() if run.modes.get(escaping.BY_PROJECT) else self._callees(run)))

    def _callees(self, run: Run) -> Iterator[object]:
        """The project's functions and methods that the body calls by the names of outer scopes."""
        body = body_of(self.node)
        for callee in (call.func for call in body.calls):
            method = getattr(callee, "attr", "")
            if method == "backward":
                table.hooks.use_unknown(run, Opaque(), method)
            root = callee.value if isinstance(callee, ast.Attribute) else callee
            if isinstance(root, ast.Name) and root.id not in body.bindings:
                value = self.scope.load(run, root.id)
                if isinstance(value, Function) or (
                    isinstance(value, classes.Instance) and not method
                ):
                    yield value
                elif isinstance(value, classes.Instance) and method:
                    member = value.cls.lookup(run, method)
                    yield from (member, value) if isinstance(member, Function) else ()

    def describe(self, run: Run) -> str:
        return "function"


class Native(Value):
    """A function of a library, whose `model` takes the run and the arguments of a call.

    If the model does not take the arguments, or returns `NotImplemented`, the call is unknown.
    The model is called once for each option of an argument, unless it `takes_options`. Only a model
    that `takes_unknowns` gets a `Many` among the arguments, or `MORE_KEYWORDS` among the keywords.
    """

    type_names = ("collections.abc.Callable",)

    def __init__(
        self,
        name: str,
        model: Callable[..., object],
        takes_options: bool = False,
        takes_unknowns: bool = False,
    ) -> None:
        self.name, self.model = name, model
        self.takes_options, self.takes_unknowns = takes_options, takes_unknowns

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call_native(run, self, arguments, keywords)

    def attribute(self, run: Run, name: str) -> object:
        if name == "__name__":
            return self.name.rpartition(".")[2]
        # `dict.get(own, key)` takes an instance of a subclass too.
        base = table.as_base(run, self)
        if isinstance(base, Stored) and name in base.fields and name != "fromkeys":
            return base.fields[name]
        return table.member(run, self.name, name)

    def describe(self, run: Run) -> str:
        return "function"


class Method(Value):
    """A function with its first argument."""

    __slots__ = ("function", "receiver")
    type_names = ("types.MethodType", "collections.abc.Callable")

    def __init__(self, function: object, receiver: object) -> None:
        self.function, self.receiver = function, receiver

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call(run, self.function, (self.receiver, *arguments), keywords)

    def attribute(self, run: Run, name: str) -> object:
        if isinstance(self.function, Native) and not name.startswith("__"):
            return MISSING
        return self.receiver if name == "__self__" else Opaque()

    def forget(self, run: Run) -> Items:
        return self.function, self.receiver

    def join(self, other: object, joiner: joining.Joiner) -> object:
        is_same = isinstance(other, Method) and other.memo_key(joiner.run) == self.memo_key(
            joiner.run
        )
        return self if is_same else NotImplemented

    def memo_key(self, run: Run) -> Hashable:
        return id(self.function), self.receiver

    def describe(self, run: Run) -> str:
        return "method"


class Descriptor(Value):
    """A class member that is wrapped in `property`, `staticmethod` or the like, as `kind` says."""

    def __init__(self, kind: str, function: object, setter: object = None) -> None:
        self.kind, self.function, self.setter = kind, function, setter

    def attribute(self, run: Run, name: str) -> object:
        if name == "setter":
            return Native(name, lambda run, setter: Descriptor(self.kind, self.function, setter))
        return Native(name, lambda run, _: self) if name == "deleter" else Opaque()

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call(run, self.function, arguments, keywords)


class BindingError(Exception):
    """Why some arguments do not fit a function's parameters. The text has `{}` for its name."""


Bound: TypeAlias = dict[str, object]
"""The arguments by parameter. `*args` has a tuple, and `**kwargs` has `Keywords`."""


def parameters_of(declared: ast.arguments) -> list[ast.arg]:
    starred = [declared.vararg, *declared.kwonlyargs, declared.kwarg]
    return [*declared.posonlyargs, *declared.args, *filter(None, starred)]


def default_nodes(declared: ast.arguments) -> dict[str, ast.expr]:
    positional = [*declared.posonlyargs, *declared.args]
    pairs = zip(
        positional[len(positional) - len(declared.defaults) :], declared.defaults, strict=True
    )
    named = zip(declared.kwonlyargs, declared.kw_defaults, strict=True)
    return {parameter.arg: node for parameter, node in (*pairs, *named) if node}


def bind(
    run: Run,
    declared: ast.arguments,
    optional: Mapping[str, object],
    arguments: Items,
    keywords: Keywords,
) -> Bound:
    """The arguments that were passed, by parameter. Those in `optional` may be left out."""
    positional = [parameter.arg for parameter in (*declared.posonlyargs, *declared.args)]
    bound: Bound = {}
    rest = arguments
    for name in positional:
        if not rest or (type(rest[0]) is Many and name in keywords):
            break
        if type(rest[0]) is Many:
            is_sure = name not in optional or integers.at_most(run, 1, sequences.length(rest))
            first, rest = sequences.take_first(run, rest)
            bound[name] = first if is_sure else Opaque()
        else:
            bound[name], rest = rest[0], rest[1:]
    if declared.vararg:
        bound[declared.vararg.arg] = rest
    elif rest and sequences.is_exact(arguments):
        raise BindingError("Too many arguments for {}")
    if keywords or declared.kwarg:
        _bind_keywords(declared, positional, keywords, bound)
    for name in (*positional, *(parameter.arg for parameter in declared.kwonlyargs)):
        if name not in bound and MORE_KEYWORDS in keywords:
            bound[name] = Opaque(label=name, why="it may come from keywords that are not known")
        elif name not in bound and name not in optional:
            kind = "positional" if name in positional else "named"
            raise BindingError(f'Missing {kind} argument "{name}" in call to {{}}')
    return bound


def _bind_keywords(
    declared: ast.arguments, positional: list[str], keywords: Keywords, bound: Bound
) -> None:
    named = positional[len(declared.posonlyargs) :] + [each.arg for each in declared.kwonlyargs]
    others: Keywords = {}
    for name, value in keywords.items():
        if name in named:
            if name in bound:
                raise BindingError(f'{{}} gets multiple values for keyword argument "{name}"')
            bound[name] = value
        elif declared.kwarg:
            others[name] = value
        elif name != MORE_KEYWORDS:
            raise BindingError(f'Unexpected keyword argument "{name}" for {{}}')
    if declared.kwarg:
        bound[declared.kwarg.arg] = others


def keywords_to_dict(run: Run, keywords: Keywords) -> containers.Dict:
    pairs: dict[object, object] = {k: v for k, v in keywords.items() if k != MORE_KEYWORDS}
    return containers.Dict(run, pairs, keywords.get(MORE_KEYWORDS, MISSING))
