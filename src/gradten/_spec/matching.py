"""Matching tensors against a signature: the checker and `@checked` share this code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gradten._spec import dtypes
from gradten._spec.expressions import Malformed, NoSize, evaluate
from gradten._spec.kinds import Dense
from gradten._spec.patterns import Pattern, Scoping, declared_size
from gradten._spec.printing import count, show_dtype, show_item, show_shape
from gradten._spec.sizes import Size, Var, agree, as_variable, show_size, substitute, variable
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    UNCHECKED,
    Axis,
    Computed,
    Dims,
    Group,
    Item,
    Loose,
    Name,
    Spec,
    Stretchy,
    split,
    trailing,
)
from gradten._spec.unify import (
    devices_clash,
    names_clash,
    unify_axes,
    unify_devices,
    unify_names,
    unify_sizes,
)
from gradten.errors import DeviceError, DTypeError, GradientError, LayoutError, ShapeError

ADD_DECORATOR = "decorate the function with @gt.checked, which attaches a signature's names"


def check_kinds(wanted: Spec, actual: Spec) -> None:
    """Refuse `actual` if its gradient, layout, device or dtype cannot be the wanted one."""
    if None not in (wanted.gradient, actual.gradient) and wanted.gradient != actual.gradient:
        if wanted.gradient:
            raise GradientError("expected a tensor with a gradient, got one without")
        raise GradientError(
            "expected a tensor without a gradient, got one with", remedy="use .detach()"
        )
    if wanted.layout and actual.layout and wanted.layout is not actual.layout:
        word, other = ("dense", "sparse") if wanted.layout is Dense else ("sparse", "dense")
        raise LayoutError(
            f"expected a {word} tensor, got a {other} one", remedy=f"use .to_{word}()"
        )
    if devices_clash(wanted.device, actual.device):
        raise DeviceError(f"expected device {wanted.device}, got {actual.device}")
    if not wanted.dtype & actual.dtype:
        raise DTypeError(f"expected {show_dtype(wanted.dtype)}, got {show_dtype(actual.dtype)}")


def narrow_kinds(a: Spec, b: Spec) -> Spec:
    """The shape of `a`, with all that either of two compatible specs knows of the other kinds."""
    return Spec(
        b.gradient if a.gradient is None else a.gradient,
        a.layout or b.layout,
        unify_devices(a.device, b.device),
        a.dtype & b.dtype,
        a.shape,
    )


def align(pattern: Dims, shape: Dims) -> tuple[list[tuple[Axis, Axis]], Dims]:
    """Pair each axis of `pattern` with a dim of `shape`. Also give the dims left for its group."""
    head, group, tail = split(pattern)
    front, unknown, back = split(shape)
    wanted, known = len(head) + len(tail), len(front) + len(back)
    if unknown is None:
        if known < wanted or (group is None and known > wanted):
            least = "at least " if group else ""
            raise ShapeError(f"expected {least}{count(wanted, 'dim')}, got {known}")
        rest = front[len(head) : known - len(tail)]
        return list(
            zip(head + tail, front[: len(head)] + front[known - len(tail) :], strict=True)
        ), rest
    hidden = Axis(None if unknown.nameless else ANY_NAME, None)
    if group is None:
        if known > wanted:
            raise ShapeError(f"expected {count(wanted, 'dim')}, got at least {known}")
        return list(zip(head, front + (hidden,) * (wanted - known) + back, strict=True)), ()
    # If the pattern's axes reach into the unknown dims, those left for its group are unknown too.
    first = front[: len(head)] + (ANY_AXIS,) * (len(head) - len(front))
    last = (ANY_AXIS,) * (len(tail) - len(back)) + back[max(len(back) - len(tail), 0) :]
    middle: Dims = (Group(),)
    if len(front) >= len(head) and len(back) >= len(tail):
        middle = shape[len(head) : len(shape) - len(tail)]
    return list(zip(head + tail, first + last, strict=True)), middle


def check_placement(pairs: Iterable[tuple[Name, Axis]], exempt_letters: bool) -> None:
    """Refuse a dim that has one of the signature's words as its name, but is at another word."""
    words = [(word_of(name), axis) for name, axis in pairs]
    placed = {word for word, axis in words if word == axis.name or axis.name == ANY_NAME}
    wanted = {word for word, _ in words if word and not (exempt_letters and len(word) == 1)}
    for _, axis in words:
        if isinstance(axis.name, str) and axis.name in wanted - placed:
            raise ShapeError(
                f"the dim named {axis.name!r} is not where that word stands",
                remedy="transpose the tensor, or rename the dim if the order is right",
            )


def word_of(name: Name) -> str | None:
    """The name of a dim, or else the word that a signature has for it."""
    return name.word if isinstance(name, Loose) else name


class Bindings:
    """What a signature's variables stand for in one call.

    A variable is *free* to be bound if it has no scope or is among `free`. Others stay as they are.
    """

    def __init__(self, free: Iterable[Var] = ()) -> None:
        self._free = frozenset(free)
        self.sizes: dict[Var, Size] = {}
        self.names: dict[Var, Name] = {}
        self.groups: dict[Var, Dims] = {}
        self.kinds: dict[Var, Spec] = {}
        self.stretched: dict[Var, tuple[Dims, ...]] = {}
        """The dims that each `#*group` has met, which must broadcast together."""
        self.filled: dict[str, str] = {}
        """Each size with braces, such as `{width}+1`, as the arguments of the call fill it in."""
        self.fresh: str | None = None
        """The scope in which a word that meets an unchecked size becomes a new variable."""

    def copy(self) -> Bindings:
        other = Bindings(self._free)
        other.sizes, other.names = dict(self.sizes), dict(self.names)
        other.groups, other.kinds = dict(self.groups), dict(self.kinds)
        other.stretched, other.filled = dict(self.stretched), dict(self.filled)
        other.fresh = self.fresh
        return other

    def is_free(self, var: Var) -> bool:
        return not var.scope or var in self._free

    def size(self, size: Size) -> Size:
        """A pattern's size in the caller's terms; unchecked if a variable is not bound."""
        return substitute(size, self._value_of)

    def _value_of(self, var: Var) -> Size:
        return self.sizes.get(var) if self.is_free(var) else variable(var)

    def bind(self, pattern: Pattern, actual: Spec, *, result: bool = False) -> None:
        """Match all but the arithmetic, which `settle` checks once every variable is bound.

        The dim names of a `result` are local to the function, so they bind no names for the caller.
        """
        check_kinds(pattern.spec, actual)
        self._bind_kinds(pattern, actual)
        pairs, rest = align(pattern.spec.shape, actual.shape)
        check_placement(((wanted.name, axis) for wanted, axis in pairs), not result)
        for wanted, axis in pairs:
            var = as_variable(wanted.size)
            if var and self.is_free(var) and not wanted.or_one:
                self.bind_size(var, axis.size, show_item(axis))
        if not result:
            self._bind_names(pairs)
        elif pattern.scoping is not Scoping.LOCAL:
            _check_exports(pairs, strictly=pattern.scoping is Scoping.PLAIN)
        if (group := split(pattern.spec.shape)[1]) and group.var:
            self._bind_group(group.var, rest, result)

    def bind_size(self, var: Var, size: Size, shown: str) -> None:
        known = self.sizes.get(var)
        if not agree(known, size) and show_size(known) == var.name:
            raise ShapeError(f"expected {var.name}, got {shown}")
        if not agree(known, size):
            raise ShapeError(f"{var.name} is {show_size(known)}, got {shown}")
        if self.fresh and size is None and var not in self.sizes:
            size = variable(Var(var.name, self.fresh))
        self.sizes[var] = unify_sizes(known, size)

    def settle(self, pattern: Pattern, actual: Spec) -> None:
        """Check the literal and computed sizes of a tensor that `bind` has accepted."""
        pairs, rest = align(pattern.spec.shape, actual.shape)
        if isinstance(group := split(pattern.spec.shape)[1], Stretchy):
            self._settle_stretchy(group.target, rest)
        for wanted, axis in pairs:
            if wanted.or_one:
                if axis.size in (1, None):
                    continue
                if (var := as_variable(wanted.size)) and var not in self.sizes:
                    self.sizes[var] = axis.size
            if isinstance(wanted, Computed):
                self._settle_computed(wanted.text, axis)
                continue
            size = self.size(wanted.size)
            if agree(size, axis.size):
                continue
            if size == wanted.size:
                raise ShapeError(f"expected size {show_size(size)}, got {show_item(axis)}")
            raise ShapeError(f"{wanted.size} is {show_size(size)}, got {show_item(axis)}")

    def _settle_computed(self, text: str, axis: Axis) -> None:
        if "{" in text and text not in self.filled:
            return  # Only a checked call knows the values of its arguments.
        try:
            size = evaluate(self.filled.get(text, text), self._value_of)
        except NoSize as problem:
            raise ShapeError(f"{text} {problem}") from None
        except Malformed:
            size = None
        if size is None and text in self.filled:
            raise ShapeError(f"{text} is {self.filled[text]!r}, which is no size")
        if not agree(size, axis.size):
            raise ShapeError(f"{text} is {show_size(size)}, got {show_item(axis)}")

    def _settle_stretchy(self, var: Var, dims: Dims) -> None:
        if var in self.groups:
            _check_stretches(var, dims, self.groups[var])
        met = self.stretched.get(var, ())
        if dims in met:
            return
        for other in met:
            pairs = zip(reversed(trailing(dims)), reversed(trailing(other)), strict=False)
            if any(1 not in (a.size, b.size) and not agree(a.size, b.size) for a, b in pairs):
                raise ShapeError(
                    f"#*{var.name} is {show_shape(dims)},"
                    f" which does not broadcast with {show_shape(other)}"
                )
        self.stretched[var] = (*met, dims)

    def _bind_kinds(self, pattern: Pattern, actual: Spec) -> None:
        for kind, var in pattern.links:
            if self.is_free(var):
                self.bind_kind(var, replace(UNCHECKED, **{kind: getattr(actual, kind)}))

    def bind_kind(self, var: Var, kind: Spec) -> None:
        """Bind a type variable to one kind, the only one that is known in the spec `kind`."""
        known = self.kinds.get(var, UNCHECKED)
        check_kinds(known, kind)
        self.kinds[var] = narrow_kinds(known, kind)

    def _bind_names(self, pairs: list[tuple[Axis, Axis]]) -> None:
        seen: dict[Var, list[Name]] = {}
        for wanted, axis in pairs:
            if names_clash(wanted.name, axis.name):
                raise ShapeError(f"expected a dim named {wanted.name!r}, got {show_item(axis)}")
            if not isinstance(wanted.name, Loose):
                continue
            var = wanted.name.link or (Var(wanted.name.word) if wanted.name.word else None)
            if var and not (wanted.or_one and axis.size == 1):
                may_stretch = wanted.or_one and axis.size is None
                seen.setdefault(var, []).append(ANY_NAME if may_stretch else axis.name)
        for var, names in seen.items():
            name, known = _common_name(names), self.names.get(var)
            if names_clash(known, name):
                raise ShapeError(
                    f"{var.name} is named {known!r} in one argument and {name!r} in another"
                )
            self.names[var] = unify_names(known, name)

    def _bind_group(self, var: Var, dims: Dims, result: bool) -> None:
        known = self.groups.get(var) if self.is_free(var) else (Group(var),)
        if known is None:
            for stretchy in self.stretched.get(var, ()):
                _check_stretches(var, stretchy, dims)
            self.groups[var] = tuple(map(without_name, dims)) if result else dims
            return
        merged = _unify_dims(known, tuple(map(without_name, dims)) if result else dims)
        if merged is None:
            raise ShapeError(f"*{var.name} is {show_shape(known)}, got {show_shape(dims)}")
        if not result:
            self.groups[var] = merged

    def instantiate(self, pattern: Pattern) -> Spec:
        """What the caller knows of a result that was declared as `pattern`."""
        spec = pattern.spec
        for _, var in pattern.links:
            known = self.kinds.get(var, UNCHECKED)
            if known.dtype & spec.dtype or known.dtype == dtypes.ALL:
                spec = narrow_kinds(spec, known)
        return spec.shaped(self._result_dims(pattern))

    def _result_dims(self, pattern: Pattern) -> Iterator[Item]:
        known = pattern.scoping is not Scoping.PLAIN
        for item in pattern.spec.shape:
            if isinstance(item, Axis):
                size = None if item.or_one else declared_size(item, self._value_of)
                yield Axis(self._result_name(item.name, known), size)
            elif isinstance(item, Stretchy):
                yield Group()
            elif item.var is None or not self.is_free(item.var):
                yield item
            else:
                dims = self.groups.get(item.var, (Group(nameless=item.nameless),))
                yield from (dims if known else map(with_any_name, dims))

    def _result_name(self, name: Name, known: bool) -> Name:
        if isinstance(name, str):
            return name
        if not known:
            return ANY_NAME
        if name is None:
            return None
        if name.link:
            return self.names.get(name.link, ANY_NAME)
        return self.names.get(Var(name.word)) if name.word else ANY_NAME


def _check_stretches(var: Var, dims: Dims, target: Dims) -> None:
    """Refuse the dims of a `#*group` if they certainly do not broadcast to those of `*group`."""
    pairs = zip(reversed(trailing(dims)), reversed(trailing(target)), strict=False)
    too_many = split(target)[1] is None and sum(isinstance(i, Axis) for i in dims) > len(target)
    if too_many or any(a.size != 1 and not agree(a.size, b.size) for a, b in pairs):
        raise ShapeError(
            f"*{var.name} is {show_shape(target)}, to which {show_shape(dims)} does not broadcast"
        )


def _check_exports(pairs: list[tuple[Axis, Axis]], strictly: bool) -> None:
    """Check a result's dim names. Without `@checked`, the tensor must already have them."""
    for wanted, axis in pairs:
        if not isinstance(wanted.name, str) or axis.name in (wanted.name, ANY_NAME):
            continue
        if isinstance(axis.name, str):
            raise ShapeError(f"expected a dim named {wanted.name!r}, got {show_item(axis)}")
        if strictly:
            raise ShapeError(f"nothing names the dim {wanted.name!r}", remedy=ADD_DECORATOR)


def _common_name(names: list[Name]) -> Name:
    """An argument's name for a variable. If it has several, as [row, col] for "n n", none wins."""
    if len({name for name in names if isinstance(name, str)}) > 1:
        return None
    if len(names) > 1 and any(isinstance(name, Loose) for name in names):
        return ANY_NAME
    return next((name for name in names if name), None)


def without_name(item: Item) -> Item:
    return Axis(None, item.size) if isinstance(item, Axis) else Group(item.var, nameless=True)


def with_any_name(item: Item) -> Item:
    return Axis(ANY_NAME, item.size) if isinstance(item, Axis) else Group(item.var)


def _unify_dims(a: Dims, b: Dims) -> Dims | None:
    """The dims that `a` and `b` both describe, or `None` if they differ."""
    groups = [group for dims in (a, b) if (group := split(dims)[1])]
    if groups and all(group.var for group in groups):
        layout = [[item.var for item in dims if isinstance(item, Group)] for dims in (a, b)]
        if layout[0] != layout[1] or len(a) != len(b):
            return None
    if split(b)[1] == Group() or (split(a)[1] is None and split(b)[1] is not None):
        a, b = b, a
    try:
        pairs, rest = align(a, b)
    except ShapeError:
        return None
    if any(names_clash(x.name, y.name) or not agree(x.size, y.size) for x, y in pairs):
        return None
    head, group, _ = split(a)
    if group and group.var and (other := split(rest)[1]) and other.var:
        rest = (Group(group.var, group.nameless and other.nameless),)
    elif group and not group.nameless:
        rest = tuple(i if isinstance(i, Axis) and i.name else with_any_name(i) for i in rest)
    axes = [unify_axes(x, y) for x, y in pairs]
    return (*axes[: len(head)], *rest, *axes[len(head) :])


def unify_shapes(a: Dims, b: Dims) -> Dims:
    """The shape of two tensors that must have the same dims, without broadcasting."""
    shape = _unify_dims(a, b)
    if shape is None:
        raise ShapeError(f"shapes differ: {show_shape(a)} and {show_shape(b)}")
    return shape
