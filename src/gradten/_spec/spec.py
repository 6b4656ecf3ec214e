"""`Spec`: a tensor's five kinds, each as far as it is known. At run time all are known."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import CUDA, Device, Layout
from gradten._spec.sizes import Size, Var, agree, is_inexact


@dataclass(frozen=True, slots=True)
class Loose:
    """A dim name that is unchecked, so that it fits any name.

    `word` is what a signature calls the dim, if the signature does not attach that as its name.
    `link` is the type variable that stands for the name in a signature.
    """

    word: str | None = None
    link: Var | None = None


ANY_NAME = Loose()


class SlicedName(str):
    """The name of a dim that a slice has cut. It selects the dim, but gives way to another name.

    So a table of `max_len` positions that is cut to a sequence's length lines up with `seq`.
    """

    __slots__ = ()


Name: TypeAlias = str | Loose | None
"""A name, an unchecked one, or `None` for a dim that is known to have none."""


@dataclass(frozen=True, slots=True)
class Axis:
    """One dim. `or_one` is a signature's `#`, which also accepts a dim of size 1."""

    name: Name
    size: Size
    or_one: bool = False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Axis) or type(other) is not type(self):
            return False
        is_same_name = self.name == other.name and type(self.name) is type(other.name)
        return is_same_name and self.size == other.size and self.or_one == other.or_one

    def __hash__(self) -> int:
        return hash((self.name, self.size))


@dataclass(frozen=True, slots=True)
class Group:
    """Any number of dims: `*var`, or else unchecked ones. `nameless` ones have no dim names."""

    var: Var | None = None
    nameless: bool = False


@dataclass(frozen=True, slots=True)
class Computed(Axis):
    """In a signature, a dim such as `n/2` or `{self.width}`, whose size is no polynomial.

    Its `size` is `None`. Matching evaluates `text`, once the variables are bound.
    """

    text: str = ""


@dataclass(frozen=True, slots=True)
class Stretchy(Group):
    """In a signature, `#*target`: dims that broadcast to those of the group `target`.

    Its `var` is `None`, since the dims need not be those of any variable.
    """

    target: Var = field(kw_only=True)


Item: TypeAlias = Axis | Group
Dims: TypeAlias = tuple[Item, ...]
"""A shape. It holds at most one group."""

ANY_AXIS = Axis(ANY_NAME, None)
ANY_SHAPE: Dims = (Group(),)

KINDS = ("gradient", "layout", "device", "dtype", "shape")


@dataclass(frozen=True, slots=True)
class Spec:
    """The five kinds. Each defaults to unchecked."""

    gradient: bool | None = None
    layout: Layout | None = None
    device: Device | None = None
    dtype: DTypes = dtypes.ALL
    shape: Dims = ANY_SHAPE

    def __repr__(self) -> str:
        """A rule that quotes a bad argument prints this for a tensor."""
        from gradten._spec.printing import show  # That module imports this one.

        return f"a tensor {show(self)}"

    def shaped(self, shape: Iterable[Item]) -> Spec:
        """The same kinds with another shape."""
        return Spec(self.gradient, self.layout, self.device, self.dtype, tuple(shape))

    @property
    def rank(self) -> int | None:
        """The number of dims, if it is known."""
        return None if any(isinstance(item, Group) for item in self.shape) else len(self.shape)


UNCHECKED = Spec()


def split(shape: Dims) -> tuple[tuple[Axis, ...], Group | None, tuple[Axis, ...]]:
    """The axes before the group, the group, and the axes after it. With no group, all precede."""
    axes = tuple([item for item in shape if isinstance(item, Axis)])
    for index, item in enumerate(shape if len(axes) < len(shape) else ()):
        if isinstance(item, Group):
            return axes[:index], item, axes[index:]
    return axes, None, ()


def trailing(shape: Dims) -> tuple[Axis, ...]:
    """The axes whose position is known when counting from the right."""
    head, group, tail = split(shape)
    return tail if group else head


def join(specs: Iterable[Spec]) -> Spec:
    """What holds for each of `specs`: where they differ, the result is unchecked."""
    return reduce(_join, specs)


def _join(a: Spec, b: Spec) -> Spec:
    device = a.device if a.device == b.device else None
    if device is None and isinstance(a.device, CUDA) and isinstance(b.device, CUDA):
        device = CUDA()
    return Spec(
        a.gradient if a.gradient == b.gradient else None,
        a.layout if a.layout is b.layout else None,
        device,
        a.dtype | b.dtype,
        _join_shapes(a.shape, b.shape),
    )


def _join_shapes(a: Dims, b: Dims) -> Dims:
    if len(a) != len(b):
        return ANY_SHAPE
    items: list[Item] = []
    for x, y in zip(a, b, strict=True):
        if isinstance(x, Axis) and isinstance(y, Axis):
            vague = y.size is None or (x.size != y.size and any(map(is_inexact, (x.size, y.size))))
            size = x.size if not vague and agree(x.size, y.size) else None
            items.append(Axis(x.name if x.name == y.name else ANY_NAME, size))
        elif isinstance(x, Group) and isinstance(y, Group):
            items.append(Group(x.var if x.var == y.var else None, x.nameless and y.nameless))
        else:
            return ANY_SHAPE
    return tuple(items)
