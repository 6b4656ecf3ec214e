"""Unification: what two kinds that must be equal have in common."""

from gradten._spec.kinds import CUDA, Device
from gradten._spec.sizes import MarkedInt, Poly, Size, is_opaque, may_be_one
from gradten._spec.spec import ANY_NAME, Axis, Loose, Name, SlicedName


def names_clash(a: Name, b: Name) -> bool:
    """Whether both are names and differ. An unnamed or sliced dim fits any name."""
    if isinstance(a, SlicedName) or isinstance(b, SlicedName):
        return False
    return isinstance(a, str) and isinstance(b, str) and a != b


def unify_names(a: Name, b: Name) -> Name:
    """The name of the dim that results from merging two dims whose names do not clash."""
    for name in (b, a) if isinstance(a, SlicedName) and type(b) is str else (a, b):
        if isinstance(name, str):
            return name
    if isinstance(a, Loose) and isinstance(b, Loose) and a != b:
        return ANY_NAME
    return a or b


def unify_sizes(a: Size, b: Size) -> Size:
    """The more informative of two sizes that agree."""
    if isinstance(a, Poly) and isinstance(b, Poly) and a != b:
        return min(a, b, key=lambda size: (is_opaque(size), may_be_one(size), len(str(size))))
    if isinstance(a, MarkedInt) and a == b:
        return a
    return b if a is None or isinstance(b, int) else a


def unify_axes(a: Axis, b: Axis) -> Axis:
    return Axis(unify_names(a.name, b.name), unify_sizes(a.size, b.size))


def devices_clash(a: Device | None, b: Device | None) -> bool:
    if isinstance(a, CUDA) and isinstance(b, CUDA) and None in (a.index, b.index):
        return False
    return a is not b and a is not None and b is not None and a != b


def unify_devices(a: Device | None, b: Device | None) -> Device | None:
    """The more informative of two devices that do not clash."""
    return a if b is None or (isinstance(a, CUDA) and a.index is not None) else b
