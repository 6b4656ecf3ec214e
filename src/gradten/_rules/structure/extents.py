"""How many elements a slice takes.

A bound outside its dim is refused where Python would clamp it, so that `x[a:b]` has `b - a`
elements. Only a start that counts from the end is clamped: `x[-n:]` means "at most the last n".
"""

from gradten._rules.structure.common import BoundsError, as_int, exceeds
from gradten._rules.values import Slice, Unknown
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import (
    Atom,
    Poly,
    Size,
    Var,
    add,
    floor_divide,
    may_be_one,
    multiply,
    subtract,
    terms_of,
)
from gradten._spec.spec import Axis, Item, Spec
from gradten.errors import ArgumentError, ShapeError

_RAGGED = "a slice never comes up short: end it at min(stop, size), or use .split(n) for batches"


def from_end(index: Size) -> bool | None:
    """Whether an index counts from the end, or `None` if that cannot be told.

    A size such as `t - 1` does not. Its negation `-n` does, except that `-0` is the start.
    """
    if not isinstance(index, Poly):
        return None if index is None else index < 0
    varying = [(monomial, factor) for monomial, factor in index.terms if monomial]
    if not all(_is_size(atom) for monomial, _ in varying for atom in monomial):
        return None
    if any(factor > 0 for _, factor in varying):
        return False
    plain = all(isinstance(atom, Var) for monomial, _ in varying for atom in monomial)
    return True if plain and dict(index.terms).get((), 0) < 0 else None


def _is_size(atom: Atom) -> bool:
    return isinstance(atom, Var) or from_end(atom.numerator) is from_end(atom.denominator) is False


def check_index(index: Size, axis: Axis) -> None:
    if exceeds(add(index, 1), axis.size) or exceeds(multiply(-1, index), axis.size):
        raise BoundsError(f"index {index} is out of range for {show_item(axis)}")


def offset(index: Size, size: Size) -> Size:
    """`index`, counted from the start of a dim of `size`."""
    backwards = from_end(index)
    return None if backwards is None else add(size, index) if backwards else index


def slice_size(part: Slice, axis: Axis) -> Size:
    start, stop, step = (_bound(value) for value in (part.start, part.stop, part.step))
    if part.step is None:
        step = 1
    if step == 0:
        raise ArgumentError("a slice's step cannot be 0")
    if from_end(step) is not False:
        return _reversed_size(part, step, axis.size)
    first = 0 if part.start is None else offset(start, axis.size)
    last = axis.size if part.stop is None else offset(stop, axis.size)
    if from_end(start):
        first = _clamped(first)
    shown = ":".join("" if value is None else _show(value) for value in (part.start, part.stop))
    if exceeds(last, axis.size) or exceeds(first, axis.size) or exceeds(0, last):
        remedy = _RAGGED if exceeds(last, axis.size) else None
        raise BoundsError(f"the slice {shown} does not fit {show_item(axis)}", remedy=remedy)
    if exceeds(first, last):
        raise BoundsError(f"the slice {shown} of {show_item(axis)} ends before it starts")
    return _stepped(subtract(last, first), step)


def _is_plural(item: Item) -> bool:
    return isinstance(item, Axis) and item.size not in (1, None) and not may_be_one(item.size)


def _bound(value: object) -> Size:
    # A tensor of one element serves as a bound through `__index__`.
    if isinstance(value, Spec) and any(map(_is_plural, value.shape)):
        raise ShapeError(
            f"a slice's bound must be an int, got a tensor of shape {show_shape(value.shape)}",
            remedy="for its length, use .size(dim)",
        )
    return None if value is None or isinstance(value, Spec) else as_int("a slice's bound", value)


def _show(value: object) -> str:
    return "?" if isinstance(value, Unknown | Spec) else str(value)


def _clamped(start: Size) -> Size:
    """`max(start, 0)`, if that can be told."""
    if not isinstance(start, Poly):
        return None if start is None else max(start, 0)
    return start if all(factor > 0 for _, factor in terms_of(start)) else None


def _stepped(length: Size, step: Size) -> Size:
    if isinstance(step, int):
        return floor_divide(add(length, step - 1), step)
    whole = floor_divide(length, step)
    return whole if multiply(whole, step) == length else None


def _reversed_size(part: Slice, step: Size, size: Size) -> Size:
    """A slice that runs backwards clamps its bounds, as Python's does."""
    if not isinstance(step, int):
        return None
    if part.start is None and part.stop is None:
        return _stepped(size, -step)
    start, stop = part.start, part.stop
    if isinstance(size, int) and isinstance(start, int | None) and isinstance(stop, int | None):
        return len(range(size)[start:stop:step])
    return None
