"""Tensors in mypy's types: finding them, reading them, and writing specs back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

from mypy.nodes import SymbolTableNode, TypeInfo
from mypy.types import (
    AnyType,
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    TypeAliasType,
    TypeOfAny,
    TypeVarId,
    TypeVarLikeType,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import CUDA, Device
from gradten._spec.patterns import Pattern
from gradten._spec.sizes import Poly, Var
from gradten._spec.spec import ANY_SHAPE, Group, Item, Loose, Name, Spec
from gradten.mypy import _names, _terms
from gradten.mypy._serial import dumps, dumps_size
from gradten.mypy._terms import Term

Lookup: TypeAlias = Callable[[str], SymbolTableNode | None]

_ACCOUNTED = TypeOfAny.implementation_artifact
_FORGOTTEN = TypeOfAny.special_form


def unchecked() -> AnyType:
    """The `Any` that the plugin writes. `--strict` has seen where it came from."""
    return AnyType(_ACCOUNTED)


def stands_for_none(type: Type) -> bool:
    """Whether this is the `Any` in the union of `x.grad` or `layer.bias`, or came of that."""
    proper = get_proper_type(type)
    source = proper.source_any or proper if isinstance(proper, AnyType) else None
    return source is not None and source.type_of_any in (_ACCOUNTED, TypeOfAny.from_error)


def as_tensor(type: Type | None) -> Instance | None:
    proper = get_proper_type(type)
    if isinstance(proper, TypeVarType):
        proper = get_proper_type(proper.upper_bound)
    is_tensor = isinstance(proper, Instance) and proper.type.fullname == _names.TENSOR
    return proper if is_tensor and isinstance(proper, Instance) else None


def members(type: Type) -> list[Type]:
    """The members of a union, or the type alone."""
    proper = get_proper_type(type)
    if isinstance(proper, UnionType):
        return [member for item in proper.items for member in members(item)]
    return [proper]


def map_tensors(
    type: Type,
    change: Callable[[Instance, bool], Type],
    *,
    records: bool = False,
    walked: bool = True,
) -> Type:
    """`type` with each tensor changed, but for those in callables and type variables.

    Those in named tuples count only with `records`: their words are not a signature's. `change`
    is also told whether `@checked` reaches that tensor at run time.
    """
    if isinstance(type, TypeAliasType) and (type.alias is None or type.is_recursive):
        return type
    proper = get_proper_type(type)
    if isinstance(proper, Instance):
        if proper.type.fullname == _names.TENSOR:
            return change(proper, walked)
        walked = walked and proper.type.fullname in _WALKED
        parts = [map_tensors(own, change, records=records, walked=walked) for own in proper.args]
        return type if _same(parts, proper.args) else proper.copy_modified(args=parts)
    if not isinstance(proper, UnionType | TupleType):
        return type
    if isinstance(proper, TupleType) and not (records or is_plain_tuple(proper)):
        return type
    parts = [map_tensors(item, change, records=records, walked=walked) for item in proper.items]
    if _same(parts, proper.items):
        return type
    if isinstance(proper, UnionType):
        return UnionType(list(dict.fromkeys(parts)), proper.line, proper.column)
    fallback = proper.partial_fallback
    fallback = fallback.copy_modified(args=[unchecked()] * len(fallback.args))
    return proper.copy_modified(items=parts, fallback=fallback)


_WALKED = {
    "builtins.list",
    "builtins.tuple",
    "builtins.dict",
    "typing.Sequence",
    "typing.MutableSequence",
    "typing.Mapping",
    "typing.MutableMapping",
}


def _same(new: Collection[Type], old: Collection[Type]) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))


def is_plain_tuple(type: TupleType) -> bool:
    return type.partial_fallback.type.fullname == "builtins.tuple"


def tensors_in(type: Type | None, *, records: bool = False) -> list[Instance]:
    found: list[Instance] = []

    def note(tensor: Instance, walked: bool) -> Type:
        found.append(tensor)
        return tensor

    if type is not None:
        map_tensors(type, note, records=records)
    return found


def is_bare(tensor: Instance) -> bool:
    return all(isinstance(get_proper_type(argument), AnyType) for argument in tensor.args)


def has_kinds(type: Type | None, *, records: bool = False) -> bool:
    """Whether `type` holds a tensor of which something is checked."""
    return not all(map(is_bare, tensors_in(type, records=records)))


def is_declared(tensor: Instance) -> bool:
    """Whether the shape is a shape string."""
    shape = get_proper_type(tensor.args[-1]) if tensor.args else None
    return isinstance(shape, Instance) and shape.type.name == "Declared"


def bare(tensor: Instance, walked: bool = True) -> Instance:
    """Of the same origin as a bare `Tensor` in an annotation, so `--strict` points out its uses."""
    return Instance(tensor.type, [AnyType(_FORGOTTEN)] * 5)


def unaccounted(tensor: Instance) -> Instance:
    """The same type, marked so that `--strict` points out its uses."""
    return tensor.copy_modified(args=[*tensor.args[:-1], _forgotten(tensor.args[-1])])


def _forgotten(type: Type) -> Type:
    proper = get_proper_type(type)
    if isinstance(proper, UnpackType):
        return UnpackType(_forgotten(proper.type))
    if isinstance(proper, Instance):
        return proper.copy_modified(args=[_forgotten(argument) for argument in proper.args])
    return AnyType(_FORGOTTEN) if isinstance(proper, AnyType) else proper


def erase(type: Type) -> Type:
    return map_tensors(type, bare, records=True)


def is_accounted(tensor: Instance) -> bool:
    """Whether the plugin wrote each unchecked part of the shape, or the user spelt it out."""
    shape = get_proper_type(tensor.args[-1])
    if isinstance(shape, AnyType):
        return shape.type_of_any == _ACCOUNTED
    if is_declared(tensor):
        pattern = pattern_of(tensor, "")
        return pattern.inside(None) == pattern.inside("any")
    return not any(map(_is_lost, _parts(shape)))


def _is_lost(part: Type) -> bool:
    """mypy's own join of two sizes is `int`, and of two shapes `object`."""
    proper = get_proper_type(part)
    if isinstance(proper, AnyType):
        return proper.type_of_any not in (_ACCOUNTED, TypeOfAny.explicit)
    return isinstance(proper, Instance) and proper.type.fullname in (
        "builtins.int",
        "builtins.object",
    )


def _parts(type: Type) -> Iterator[Type]:
    proper = get_proper_type(type)
    yield proper
    if isinstance(proper, UnpackType):
        yield from _parts(proper.type)
    elif isinstance(proper, Instance):
        # A dim's name has no bearing on its size.
        for argument in proper.args[proper.type.name == "Dim" :]:
            yield from _parts(argument)


def pattern_of(tensor: Instance, scope: str, free: Collection[TypeVarId] | None = None) -> Pattern:
    """The type variables among `free`, by default all, are free; the others are `scope`'s."""

    def term(type: Type) -> Term:
        proper = get_proper_type(type)
        if isinstance(proper, LiteralType):
            return Term(_terms.LITERAL, value=proper.value)
        if isinstance(proper, Instance):
            if not proper.type.fullname.startswith("gradten."):
                return _terms.ANY
            return Term(proper.type.name, tuple(map(term, proper.args)))
        if isinstance(proper, NoneType):
            return Term(_terms.NONE)
        if isinstance(proper, TypeVarLikeType):
            own = free is None or proper.id in free
            return Term(_terms.VARIABLE, value=Var(proper.name, "" if own else scope))
        if isinstance(proper, UnionType):
            return Term(_terms.UNION, tuple(map(term, proper.items)))
        if isinstance(proper, UnpackType):
            return Term(_terms.UNPACK, (term(proper.type),))
        return _terms.ANY

    return _terms.read_pattern(tuple(map(term, tensor.args)))


class Builder:
    """Makes types. Nothing is kept, since the daemon may replace any class."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup

    def info(self, fullname: str) -> TypeInfo | None:
        symbol = self._lookup(fullname) if "." in fullname else None
        return symbol.node if symbol and isinstance(symbol.node, TypeInfo) else None

    def instance(self, fullname: str, *arguments: Type) -> Instance:
        info = self.info(fullname)
        if info is None:
            raise LookupError(f"mypy has not loaded {fullname}")
        return Instance(info, list(arguments))

    def kind(self, name: str, *arguments: Type) -> Instance:
        return self.instance(f"{_names.KINDS}.{name}", *arguments)

    def literal(self, value: bool | int | str) -> LiteralType:
        return LiteralType(value, self.instance(f"builtins.{type(value).__name__}"))

    def tuple(self, items: list[Type]) -> TupleType:
        return TupleType(items, self.instance("builtins.tuple", unchecked()))

    def tensor(self, spec: Spec) -> Instance:
        gradient = {True: "WithGradient", False: "WithoutGradient", None: None}[spec.gradient]
        return self.instance(
            _names.TENSOR,
            self.kind(gradient) if gradient else unchecked(),
            self.kind(spec.layout.__name__) if spec.layout else unchecked(),
            self._device(spec.device),
            self.dtype(spec.dtype),
            unchecked()
            if spec.shape == ANY_SHAPE
            else self.kind("Shape", *map(self._item, spec.shape)),
        )

    def dtype(self, allowed: DTypes) -> Type:
        """The dtype, or the smallest family that holds them all."""
        if len(allowed) == 1:
            return self.instance(f"{_names.DTYPES}.{next(iter(allowed)).__name__}")
        family = next((name for name, own in dtypes.FAMILIES.items() if allowed <= own), None)
        return self.instance(f"{_names.DTYPES}.{family}") if family else unchecked()

    def _device(self, device: Device | None) -> Type:
        if isinstance(device, CUDA):
            index = unchecked() if device.index is None else self.literal(device.index)
            return self.kind("CUDA", index)
        return self.kind("CPU") if device else unchecked()

    def _item(self, item: Item) -> Type:
        # Never `*tuple[Any, ...]`: in a union, mypy would take [1, ...] for the same as [1].
        if isinstance(item, Group):
            return self.kind("Many", self.literal(dumps(item.var)), self.literal(item.nameless))
        size: Type = unchecked()
        if isinstance(item.size, Poly):
            size = self.kind("Symbolic", self.literal(dumps_size(item.size)))
        elif item.size is not None:
            size = self.literal(item.size)
        return self.kind("Dim", self._name(item.name), size)

    def _name(self, name: Name) -> Type:
        if isinstance(name, Loose):
            return self.literal(_terms.WORD + name.word) if name.word else unchecked()
        return NoneType() if name is None else self.literal(name)
