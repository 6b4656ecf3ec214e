"""What the plugin knows of values that are not tensors, beyond their types.

These are the values that rules take, and a few more kinds that rules never see. Since none is
kept in a type, a size stays a plain `int` to mypy, and cannot cause an error in other code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

from gradten._rules.common.values import (
    UNKNOWN,
    Entries,
    Repeated,
    Slice,
    UncheckedDim,
    Unknown,
    number_type,
)
from gradten._spec import spec as specs
from gradten._spec.sizes import Poly, Size, Var, substitute, variable
from gradten._spec.spec import Axis, Group, Item, Spec

Pairs: TypeAlias = tuple[tuple[Size, Size], ...]
Substitution: TypeAlias = Callable[[Var], Size]

SOME_INT = Unknown(int)
_MAX_OPTIONS = 8


@dataclass(frozen=True, slots=True)
class Object:
    """A module or a config. `given` has its constructor's arguments, if they are known."""

    cls: str
    given: tuple[tuple[str, object], ...] | None = None

    def get(self, name: str) -> object:
        return dict(self.given or ()).get(name, UNKNOWN)


@dataclass(frozen=True, slots=True)
class Live(Object):
    """One that exists in a notebook's kernel. What it holds overrules its constructor's text."""

    attributes: tuple[tuple[str, object], ...] = ()
    words: tuple[tuple[str, Size], ...] = ()


@dataclass(frozen=True, slots=True)
class Either:
    """One of several objects of different classes."""

    options: tuple[Object, ...]


@dataclass(frozen=True, slots=True)
class Returns:
    """A function whose result is known."""

    result: object


@dataclass(frozen=True, slots=True)
class Test:
    """A condition, with the sizes that are equal if it holds, and if it does not."""

    if_true: Pairs = ()
    if_false: Pairs = ()


def is_size(value: object) -> bool:
    return type(value) is int or isinstance(value, Poly)


def as_size(value: object) -> Size:
    return value if isinstance(value, int | Poly) and not isinstance(value, bool) else None


def of_size(size: Size) -> object:
    return SOME_INT if size is None else size


def items_of(value: object) -> Iterator[object]:
    """What a sequence may hold."""
    if isinstance(value, Repeated):
        yield value.item
    elif isinstance(value, tuple):
        yield from (item.item if isinstance(item, Repeated) else item for item in value)
    else:
        yield UNKNOWN


def nested(value: object) -> object:
    """`value` as one item of a sequence, where a bare `Repeated` would stand for many."""
    return (value,) if isinstance(value, Repeated) else value


def is_exact(value: object) -> bool:
    """Whether `value` is a sequence of known length."""
    return isinstance(value, tuple) and not any(isinstance(item, Repeated) for item in value)


def transform(value: object, leaf: Callable[[object], object]) -> object:
    """`value` with `leaf` applied to everything in it that is no container."""
    match value:
        case tuple():
            return tuple(transform(item, leaf) for item in value)
        case Repeated(item, group):
            return Repeated(transform(item, leaf), group)
        case Entries(pairs):
            return Entries(tuple((key, transform(item, leaf)) for key, item in pairs))
        case Slice(start, stop, step):
            return Slice(*(transform(part, leaf) for part in (start, stop, step)))
        case UncheckedDim(dim):
            return UncheckedDim(transform(dim, leaf))
    return leaf(value)


def leaves(value: object) -> list[object]:
    found: list[object] = []
    transform(value, found.append)
    return found


def for_rule(value: object) -> object:
    """`value` in the terms that rules know."""

    def plain(leaf: object) -> object:
        if isinstance(leaf, Test):
            return Unknown(bool)
        return UNKNOWN if isinstance(leaf, Object | Either | Returns) else leaf

    return transform(value, plain)


def substituted(value: object, value_of: Substitution) -> object:
    """`value` with the variables in all its sizes replaced."""

    def pairs(equal: Pairs) -> Pairs:
        return tuple((substitute(a, value_of), substitute(b, value_of)) for a, b in equal)

    def instance(obj: Object) -> Object:
        if obj.given is None:
            return obj
        return Object(obj.cls, tuple((key, substituted(v, value_of)) for key, v in obj.given))

    def visit(leaf: object) -> object:
        match leaf:
            case Poly():
                return of_size(substitute(leaf, value_of))
            case Spec():
                return substituted_spec(leaf, value_of)
            case Object():
                return instance(leaf)
            case Either(options):
                return Either(tuple(map(instance, options)))
            case Test(if_true, if_false):
                return Test(pairs(if_true), pairs(if_false))
        return leaf

    return transform(value, visit)


def substituted_spec(spec: Spec, value_of: Substitution) -> Spec:
    """A group keeps its variable only if that stands for itself."""

    def visit(item: Item) -> Item:
        if isinstance(item, Axis):
            if not isinstance(item.size, Poly):
                return item
            size = substitute(item.size, value_of)
            return item if size == item.size else replace(item, size=size)
        kept = item.var is None or value_of(item.var) == variable(item.var)
        return item if kept else Group(None, item.nameless)

    return spec.shaped(map(visit, spec.shape))


def join(values: Iterable[object], zeroable: frozenset[Var] = frozenset()) -> object:
    """What holds for each of `values`.

    The variables in `zeroable` are 0 when an optional argument is absent. Two sizes that are equal
    then, such as `t` and `past+t`, come from the two sides of a test for `None`.
    """
    options = list(values)
    return reduce(lambda a, b: _join(a, b, zeroable), options) if options else UNKNOWN


def _join(a: object, b: object, zeroable: frozenset[Var]) -> object:
    if type(a) is type(b) and a == b:
        return a
    if a is None or b is None:
        other = b if a is None else a
        optional = any(isinstance(leaf, Spec | Object | Either) for leaf in leaves(other))
        return other if optional else UNKNOWN
    if isinstance(a, Spec) and isinstance(b, Spec):
        return _join_specs(a, b, zeroable)
    if is_size(a) and is_size(b):
        return of_size(_absorb(as_size(a), as_size(b), zeroable))
    if isinstance(a, Object | Either) and isinstance(b, Object | Either):
        return _join_objects([*_options(a), *_options(b)])
    if isinstance(a, frozenset) and isinstance(b, frozenset):
        return a | b
    if isinstance(a, tuple) and isinstance(b, tuple) and is_exact(a + b) and len(a) == len(b):
        return tuple(_join(x, y, zeroable) for x, y in zip(a, b, strict=True))
    if isinstance(a, tuple | Repeated) and isinstance(b, tuple | Repeated):
        return Repeated(join([*items_of(a), *items_of(b)], zeroable))
    kinds = {_python_type(a), _python_type(b)}
    return Unknown(float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else None)


def _python_type(value: object) -> type | None:
    if isinstance(value, Test):
        return bool
    return str if isinstance(value, str) or value == Unknown(str) else number_type(value)


def _absorb(a: Size, b: Size, zeroable: frozenset[Var]) -> Size:
    for full, empty in ((a, b), (b, a)):
        if substitute(full, lambda var: 0 if var in zeroable else variable(var)) == empty:
            return full
    return None


def _join_specs(a: Spec, b: Spec, zeroable: frozenset[Var]) -> Spec:
    joined = specs.join((a, b))
    if not zeroable or not len(a.shape) == len(b.shape) == len(joined.shape):
        return joined
    return joined.shaped(
        Axis(item.name, _absorb(x.size, y.size, zeroable))
        if isinstance(item, Axis)
        and item.size is None
        and isinstance(x, Axis)
        and isinstance(y, Axis)
        else item
        for item, x, y in zip(joined.shape, a.shape, b.shape, strict=True)
    )


def _options(value: Object | Either) -> tuple[Object, ...]:
    return value.options if isinstance(value, Either) else (value,)


def _join_objects(objects: list[Object]) -> object:
    by_class: dict[str, Object] = {}
    for obj in objects:
        other = by_class.setdefault(obj.cls, obj)
        if other.given is None or obj.given is None:
            by_class[obj.cls] = Object(obj.cls)
        elif other != obj:
            names = dict(other.given) | dict(obj.given)
            given = tuple((name, join((other.get(name), obj.get(name)))) for name in names)
            by_class[obj.cls] = Object(obj.cls, given)
    options = tuple(by_class.values())
    if len(options) > _MAX_OPTIONS:
        return UNKNOWN
    return options[0] if len(options) == 1 else Either(options)


def is_loose(spec: Spec) -> bool:
    """Whether some size, or the number of dims, is unchecked."""
    return any((i.size if isinstance(i, Axis) else i.var) is None for i in spec.shape)
