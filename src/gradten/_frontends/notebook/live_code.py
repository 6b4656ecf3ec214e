"""Live functions, classes, instances and annotations as the checker's values."""

from __future__ import annotations

import ast
import dataclasses
import sys
import typing
from abc import ABC, ABCMeta
from collections import Counter
from contextlib import suppress
from functools import cached_property
from types import (
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    NoneType,
    UnionType,
)
from typing import TYPE_CHECKING, Any

from gradten._annotations import hints as live_hints
from gradten._annotations.sizes import RECORDED
from gradten._checker import functions, operators
from gradten._checker.classes import OPEN, Class, Instance
from gradten._checker.contracts import declarations, hints
from gradten._checker.heap import MISSING
from gradten._checker.libraries import records
from gradten._checker.run import Site
from gradten._checker.scopes import Scope
from gradten._checker.sources import Body, Source
from gradten._checker.values import Opaque
from gradten._extending.decorators import Pointwise
from gradten._frontends.notebook.definitions import Mentions, find_words

if TYPE_CHECKING:
    from gradten._frontends.notebook.converting import Converter

EARLIER = "an earlier cell"
"""Where the notes of a message say that a live object was made."""

_METACLASSES = (type, ABCMeta, type(typing.Protocol))
_PLAIN_BASES = (object, ABC, typing.Generic, typing.Protocol)
# The library's classes whose instances are nothing but their attributes.
_RECORDS = ("gradten.Config", "typing.NamedTuple", "types.SimpleNamespace", "argparse.Namespace")
# These members are the bookkeeping of Python, of `abc` and of `nn.Module`.
_SKIPPED = frozenset({"_abc_impl", "_finished_class", "_unread_scope", "_is_protocol"})
# The modules whose wrappers leave the types of a call as they are.
_TRANSPARENT = (
    "gradten._annotations.",
    "gradten._compile.",
    "gradten._core.boundary",
    "gradten.nn.",
)
_OPERATIONS = ("gradten._extending.graph", "gradten.interop.")


class _Earlier(Source):
    def where(self, line: int) -> str:
        return EARLIER


def find_home(cls: Any) -> str:
    """The name of a class's module. The metaclass is not asked."""
    home = vars(type)["__module__"].__get__(cls)
    return home if isinstance(home, str) else ""


def read_attributes(live: object) -> dict[str, Any]:
    """The attributes that an object stores, in its slots and in its dict."""
    found = {}
    for cls in reversed(type(live).__mro__):
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if type(member) is MemberDescriptorType:
                with suppress(AttributeError):
                    found[name] = member.__get__(live)
    members = (vars(cls).get("__dict__") for cls in type(live).__mro__)
    getter = next(
        (x for x in members if type(x) in (GetSetDescriptorType, MemberDescriptorType)), 0
    )
    stored = typing.cast(Any, getter).__get__(live) if getter else {}
    return found | {name: each for name, each in dict.items(stored) if type(name) is str}


class CodeConverter:
    def __init__(self, converter: Converter) -> None:
        self._converter, self._run = converter, converter.run
        self._site = Site(_Earlier("", ""), ast.Pass())
        self._closures: dict[int, list[tuple[Scope, str]]] = {}
        """For each variable of a closure, the scopes that have a copy of it."""
        self._assigned: set[int] = set()
        self.functions: dict[functions.Function, str] = {}
        """The functions so far, each with the name of the class in whose body it stands."""

    def convert(self, live: Any) -> object:
        """The value, or `MISSING` if the object is not understood."""
        kind = type(live)
        if kind is FunctionType:
            return self._convert_function(live)
        if kind is Pointwise:
            return self._converter.call("gradten.pointwise", self._unwrap(live))
        if kind in (staticmethod, classmethod):
            return functions.Descriptor(kind.__name__, self._converter.convert(live.__func__))
        if kind is property:
            parts = map(self._converter.convert, (live.fget, live.fset))
            return functions.Descriptor("property", *parts)
        if kind is cached_property:
            return functions.Descriptor(kind.__name__, self._converter.convert(live.func))
        if (hint := self._convert_hint(live)) is not MISSING:
            return hint
        return self._convert_class(live) if issubclass(kind, type) else self._convert_instance(live)

    def _convert_hint(self, live: Any) -> object:
        kind, convert = type(live), self._converter.convert
        is_foreign = find_home(kind).startswith("jaxtyping") and issubclass(kind, type)
        if (kind is live_hints.Hint or is_foreign) and (pattern := live_hints.pattern_of(live)):
            text = getattr(live, "dim_str" if is_foreign else "text")
            is_bare = pattern == live_hints.ANY_TENSOR
            return hints.TensorHint(pattern, is_bare, "" if text is None else text or " ")
        if live is NoneType:
            return None
        if kind is typing.TypeVar:
            return hints.TypeVariable(live.__name__, convert(live.__bound__))
        if kind is typing.TypeVarTuple:
            return hints.TypeVariable(live.__name__, is_tuple=True)
        if kind is typing.ForwardRef:
            return live.__forward_arg__
        if kind not in (GenericAlias, UnionType) and find_home(kind) != "typing":
            return MISSING
        origin, arguments = typing.get_origin(live), tuple(map(convert, typing.get_args(live)))
        if origin in (typing.Union, UnionType):
            return hints.Hint(hints.UNION, arguments)
        if origin is None:
            return MISSING
        with self._run.quietly():
            return operators.subscript(self._run, convert(origin), arguments)

    def _convert_annotation(self, live: object, namespace: dict[str, Any]) -> object:
        if words := _find_quoted_words(live):
            self._converter.mention(namespace, Mentions(words, frozenset(), frozenset()))
        return self._converter.convert(live)

    def _convert_function(self, live: FunctionType) -> object:
        converter, run = self._converter, self._run
        if (outer := converter.scope_of(live.__globals__)) is None:
            return self._convert_wrapper(live) if "__wrapped__" in vars(live) else MISSING
        if (definition := converter.definitions.find(live.__code__)) is None:
            return MISSING
        source, node, mentions = definition
        run.project.sources[f"{source.path} {id(source)}"] = source
        converter.mention(live.__globals__, mentions)
        cells = dict(zip(live.__code__.co_freevars, live.__closure__ or (), strict=True))
        scope = self._make_scope(cells, outer) if cells else outer
        defaults: dict[str, object] = {}
        function = converter.remember(live, functions.Function(source, node, scope, defaults))
        self.functions[function] = live.__code__.co_qualname.rpartition(".")[0].rpartition(".")[2]

        parameters = live.__code__.co_varnames[: live.__code__.co_argcount]
        given = dict(zip(reversed(parameters), reversed(live.__defaults__ or ()), strict=False))
        for name, default in (given | (live.__kwdefaults__ or {})).items():
            defaults[name] = converter.convert(default)

        annotations = {f"<{name}>": each for name, each in _read_annotations(live).items()}
        function.annotation_scope = self._make_scope(annotations, scope)
        for name, each in annotations.items():
            function.annotation_scope.fields[name] = self._convert_annotation(
                each, live.__globals__
            )

        statements = (x for x in ast.walk(node) if isinstance(x, ast.Nonlocal)) if cells else ()
        nonlocals = {name for statement in statements for name in statement.names}
        for name, cell in cells.items():
            self._closures.setdefault(id(cell), []).append((scope, name))
            self._assigned |= {id(cell)} if name in nonlocals else set()
            with suppress(ValueError):
                converter.store(scope, name, cell.cell_contents)
        return function

    def _make_scope(self, variables: dict[str, Any], parent: Scope) -> Scope:
        scope = Scope(self._run, Body(Counter(variables.keys())), parent)
        scope.is_captured = True
        return scope

    def find_shared_variables(self) -> list[tuple[Scope, str]]:
        """The variables that one closure assigns and another reads."""
        shared = (self._closures[cell] for cell in self._assigned)
        return [place for places in shared if len(places) > 1 for place in places]

    def _unwrap(self, live: object) -> object:
        return self._converter.convert(vars(live)["__wrapped__"])

    def _convert_wrapper(self, live: FunctionType) -> object:
        """A library's decorator is applied anew, by its model."""
        home, call = live.__globals__.get("__name__", ""), self._converter.call
        if home.startswith(_OPERATIONS):
            return call("gradten.<custom operation>", self._unwrap(live))
        if home.startswith((*_TRANSPARENT, "gradten._extending.ruled")):
            if vars(live).get("_gradten_checked") is live:
                for function in self._list_layers(live):
                    function.is_checked = True
            return self._unwrap(live)
        if home == "gradten._core.autograd":
            mode = (live.__closure__ or ())[live.__code__.co_freevars.index("self")].cell_contents
            return call(f"gradten.{'enable' if mode._enabled else 'no'}_grad", self._unwrap(live))
        if live.__code__.co_qualname == "contextmanager.<locals>.helper":
            return call("contextlib.contextmanager", self._unwrap(live))
        return MISSING

    def _list_layers(self, live: Any) -> list[functions.Function]:
        """The user's functions that a member of a class or a decorated function consists of."""
        if type(live) is property:
            return self._list_layers(live.fget) + self._list_layers(live.fset)
        if type(live) in (staticmethod, classmethod, cached_property):
            return self._list_layers(live.func if type(live) is cached_property else live.__func__)
        if type(live) is not FunctionType:
            return []
        is_own = self._converter.scope_of(live.__globals__)
        value = self._converter.convert(live) if is_own else None
        own = [value] if isinstance(value, functions.Function) else []
        inner = vars(live).get("__wrapped__")
        return own + (self._list_layers(inner) if inner is not live else [])

    def _convert_class(self, live: Any) -> object:
        converter = self._converter
        if type(live) not in _METACLASSES or "__getattribute__" in vars(live):
            return MISSING
        if "_uncompiled" in vars(live):
            return converter.convert(vars(live)["_uncompiled"])
        is_record = live.__bases__ == (tuple,) and "_fields" in vars(live)
        if not (is_record or converter.is_own(find_home(live))):
            return MISSING
        if is_record:
            defaults = tuple(map(converter.convert, live._field_defaults.values()))
            cls = converter.call("collections.namedtuple", live.__name__, live._fields, defaults)
        else:
            bases = [converter.convert(x) for x in live.__bases__ if x not in _PLAIN_BASES]
            cls = Class(live.__name__, bases)
            cls.is_protocol = typing.Protocol in live.__bases__
        if not isinstance(cls, Class):
            return MISSING
        converter.remember(live, cls)
        converter.defer(lambda: self._fill_class(cls, live, is_record))
        return cls

    def _fill_class(self, cls: Class, live: Any, is_record: bool) -> None:
        converter, members = self._converter, dict(vars(live))
        for name, member in members.items():
            layers = self._list_layers(member)
            is_special = name.startswith("__") and name.endswith("__")
            is_slot = type(member) is MemberDescriptorType
            if layers or not (
                is_record or is_slot or name in _SKIPPED or (is_special and _is_automatic(member))
            ):
                cls.fields[name] = converter.convert(member)
            for function in layers:
                if self.functions[function] == live.__name__:
                    function.owner, function.takes_self = cls, type(member) is not staticmethod
                    function.is_class_method = type(member) is classmethod
        namespace = getattr(sys.modules.get(find_home(live)), "__dict__", {})
        if scope := converter.scope_of(namespace):
            for name, annotation in _read_annotations(live).items():
                hint = self._convert_annotation(annotation, namespace)
                holder = self._make_scope({"<hint>": hint}, scope)
                holder.fields["<hint>"] = hint
                node = ast.AnnAssign(ast.Name(name), ast.Name("<hint>", ast.Load()), None, 1)
                node = ast.fix_missing_locations(node)
                cls.declared[name] = declarations.Declaration(node, holder, self._site.source)
        if "__dataclass_fields__" in members:
            self._make_dataclass(cls, live)

    def _make_dataclass(self, cls: Class, live: Any) -> None:
        """An `InitVar` changes what the constructor does, so such a class gets no model of one."""
        fields = {field.name: field for field in dataclasses.fields(live)}
        if any("InitVar" in str(each.type) for each in live.__dataclass_fields__.values()):
            cls.fields.setdefault("__init__", Opaque())
            return
        cls.declared = {name: each for name, each in cls.declared.items() if name in fields}
        for name in cls.declared:
            field = fields[name]
            default, factory = (
                MISSING if each is dataclasses.MISSING else self._converter.convert(each)
                for each in (field.default, field.default_factory)
            )
            cls.fields[name] = records.Field(default, factory, field.init, field.kw_only)
        self._converter.call("dataclasses.dataclass", cls, init=live.__dataclass_params__.init)

    def _convert_instance(self, live: Any) -> object:
        kind, converter, run = type(live), self._converter, self._run
        if not isinstance(cls := converter.convert(kind), Class) or _has_own_lookup(kind):
            return MISSING
        instance = converter.remember(live, Instance(run, cls))
        instance.site = self._site
        converter.defer(lambda: self._fill_instance(instance, live))
        return instance

    def _fill_instance(self, instance: Instance, live: Any) -> None:
        converter, attributes = self._converter, read_attributes(live)
        if issubclass(type(live), tuple):
            names = getattr(type(live), "_fields", ())
            attributes |= dict(zip(names, tuple.__iter__(live), strict=False))
        if words := attributes.pop(RECORDED, None):
            declarations.record_words(self._run, instance, dict(words))
        base = next((x.dotted_name for x in instance.cls.mro if x.dotted_name), "")
        if base.startswith("gradten.nn."):
            converter.tensors.fill_module(instance, live, attributes)
            return
        if base.startswith("gradten.utils.data."):
            converter.tensors.fill_data_class(instance, attributes)
            return
        if base and base not in _RECORDS:
            # What an optimiser, a parser or the like holds is not what the checker's model holds.
            self._run.heap.set(instance, OPEN, True)
            return
        for name, each in attributes.items():
            converter.store(instance, name, each)

    def find_library_method(self, receiver: object, live: object) -> object:
        """The model of one of gradten's methods, bound to `receiver`, or `MISSING`."""
        if not isinstance(receiver, Instance) or type(live) is not FunctionType:
            return MISSING
        library = (cls for cls in receiver.cls.mro if cls.dotted_name)
        return next(
            (x.fields[live.__name__] for x in library if live.__name__ in x.fields), MISSING
        )


def _has_own_lookup(kind: type) -> bool:
    return any(type(vars(cls).get("__getattribute__")) is FunctionType for cls in kind.__mro__)


def _is_automatic(member: object) -> bool:
    """Whether Python or `dataclass` has put this special member into a class."""
    while type(member) is FunctionType and "__wrapped__" in vars(member):
        member = vars(member)["__wrapped__"]
    if type(member) is FunctionType:
        return "__create_fn__" in member.__code__.co_qualname or member.__module__ in (
            "dataclasses",
            "typing",
        )
    return type(member) not in (staticmethod, classmethod, property) and not callable(member)


def _find_quoted_words(annotation: object) -> frozenset[str]:
    """The names in the quoted parts of an annotation such as `list["Net"]`."""
    if type(annotation) is typing.ForwardRef:
        annotation = annotation.__forward_arg__
    if type(annotation) is str:
        return find_words(annotation)
    is_generic = find_home(type(annotation)) in ("typing", "types")
    parts = typing.get_args(annotation) if is_generic else ()
    return frozenset().union(*map(_find_quoted_words, parts))


def _read_annotations(live: Any) -> dict[str, object]:
    """From Python 3.14 on, an annotation is evaluated when it is first read, which may fail."""
    try:
        return dict(live.__annotations__)
    except Exception:
        return {}
