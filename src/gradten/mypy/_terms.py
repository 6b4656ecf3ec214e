"""Reading a tensor's five type arguments. They come as terms, from types or from printed text."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.grammar import parse_shape
from gradten._spec.kinds import CPU, CUDA, Dense, Device, Sparse
from gradten._spec.patterns import Pattern, Scoping
from gradten._spec.sizes import Poly, Size, Var, variable
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    KINDS,
    Axis,
    Dims,
    Group,
    Item,
    Loose,
    Name,
    Spec,
    join,
)
from gradten.mypy._serial import loads


class Term(NamedTuple):
    """A class by its short name, or one of the forms below, with its arguments."""

    head: str
    arguments: tuple[Term, ...] = ()
    value: object = None


ANY = Term("Any")
LITERAL, VARIABLE, UNION, UNPACK, NONE = "Literal", "TypeVar", "Union", "Unpack", "None"

WORD = "word "
"""Marks a name that is only a signature's word."""

_GRADIENTS = {"WithGradient": True, "WithoutGradient": False}
_LAYOUTS: dict[str, type[Dense] | type[Sparse]] = {"Dense": Dense, "Sparse": Sparse}
# The private bases are what mypy makes of a list of tensors with different dtypes.
_DTYPES: dict[str, DTypes] = {
    **{name: dtypes.only(dtype) for name, dtype in dtypes.BY_NAME.items()},
    **dtypes.FAMILIES,
    "_Float": dtypes.FLOATS,
    "_Signed": dtypes.SIGNED,
}
HEADS = {
    "gradient": set(_GRADIENTS),
    "layout": set(_LAYOUTS),
    "device": {"CPU", "CUDA"},
    "dtype": set(_DTYPES),
    "shape": {"Shape", "Declared"},
}
"""The classes that each kind takes."""


@lru_cache(1 << 14)
def read_pattern(kinds: tuple[Term, ...]) -> Pattern:
    """A type variable becomes a variable of that name, with the scope that its term gives."""
    gradient, layout, device, dtype, shape = [*kinds, *[ANY] * len(KINDS)][: len(KINDS)]
    spec = Spec(
        _GRADIENTS.get(gradient.head), _LAYOUTS.get(layout.head), _device(device), _dtype(dtype)
    )
    links = tuple(
        (kind, term.value)
        for kind, term in zip(KINDS[:-1], kinds, strict=False)
        if isinstance(term.value, Var)
    )
    if shape.head != "Declared":
        return Pattern(replace(spec, shape=_shape(shape)), Scoping.TYPED, links)
    text, scoping = (argument.value for argument in shape.arguments)
    if not isinstance(text, str) or not isinstance(scoping, str):
        return Pattern(spec, Scoping.TYPED, links)
    return Pattern(replace(spec, shape=parse_shape(text)), Scoping(scoping), links)


def _device(term: Term) -> Device | None:
    if term.head != "CUDA":
        return CPU() if term.head == "CPU" else None
    index = term.arguments[0].value if term.arguments else None
    return CUDA(index if isinstance(index, int) else None)


def _dtype(term: Term) -> DTypes:
    if term.head == UNION:
        return frozenset().union(*map(_dtype, term.arguments))
    return _DTYPES.get(term.head, dtypes.ALL)


def _shape(term: Term) -> Dims:
    if term.head == UNION:
        return join(Spec(shape=_shape(option)) for option in term.arguments).shape
    if isinstance(term.value, Var):
        return (Group(term.value),)
    if term.head != "Shape":
        return ANY_SHAPE
    items = tuple(map(_item, term.arguments))
    return items if sum(isinstance(item, Group) for item in items) < 2 else ANY_SHAPE


def _item(term: Term) -> Item:
    if term.head == "Dim":
        name, size = (*term.arguments, ANY, ANY)[:2]
        return Axis(_name(name), _size(size))
    if term.head == "Many":
        text, nameless = (argument.value for argument in term.arguments)
        var = loads(text) if isinstance(text, str) else None
        return Group(var if isinstance(var, Var) else None, nameless is True)
    if term.head == UNPACK:
        var = term.arguments[0].value
        return Group(var if isinstance(var, Var) else None)
    if isinstance(term.value, Var):
        return Axis(Loose(link=term.value), variable(term.value))
    return ANY_AXIS


def _name(term: Term) -> Name:
    if isinstance(term.value, Var):
        return Loose(link=term.value)
    if isinstance(term.value, str):
        return Loose(term.value.removeprefix(WORD)) if term.value.startswith(WORD) else term.value
    return None if term.head == NONE else ANY_NAME


def _size(term: Term) -> Size:
    if isinstance(term.value, Var):
        return variable(term.value)
    if term.head == "Symbolic" and isinstance(text := term.arguments[0].value, str):
        size = loads(text)
        return size if isinstance(size, Poly) else None
    return term.value if type(term.value) is int else None
