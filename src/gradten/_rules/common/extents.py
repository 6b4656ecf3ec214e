"""How many elements a slice takes.

A bound outside its dim is clamped, as in Python. So `x[:n]` of a dim `t` has `min(n, t)` elements.

Where sizes are symbolic, the start of a slice is assumed to lie within the dim, and not behind the
stop, unless the opposite is certain. So `x[1:]` has `t - 1` elements, and `x[i : i + 1]` has one.
The checker assumes the same of every difference of sizes: that it is not negative.
"""

from math import lcm

from gradten._rules.common.shapes import BoundsError, as_int, exceeds
from gradten._rules.common.values import Slice
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import (
    Atom,
    Extremum,
    Poly,
    Quotient,
    Size,
    Var,
    add,
    at_most,
    floor_divide,
    may_be_one,
    minimum,
    multiply,
    subtract,
    terms_of,
    variable,
)
from gradten._spec.spec import Axis, Item, Spec
from gradten.errors import ArgumentError, ShapeError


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
    if isinstance(atom, Extremum):
        return all(from_end(operand) is False for operand in atom.operands)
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
    size = axis.size
    if (
        isinstance(size, int)
        and isinstance(step, int)
        and isinstance(part.start, int | None)
        and isinstance(part.stop, int | None)
    ):
        if step < 0:
            return len(range(size)[part.start : part.stop : step])
        # Unlike `range`, arithmetic keeps the formula of a traced int.
        span = _clamp(part.stop, size, size) - _clamp(part.start, 0, size)
        return max(0, (span + step - 1) // step)
    if from_end(step) is not False:
        is_whole = part.start is None and part.stop is None
        return _count_steps(size, -step) if is_whole and isinstance(step, int) else None
    first = 0 if part.start is None else offset(start, size)
    last = size if part.stop is None else offset(stop, size)
    if from_end(start):
        first = _at_least_zero(first)
    return _count_steps(_length(first, last, size), step)


def _clamp(bound: int | None, default: int, size: int) -> int:
    if bound is None:
        return default
    return max(size + bound, 0) if bound < 0 else min(bound, size)


def _length(first: Size, last: Size, size: Size) -> Size:
    """How many of the positions from `first` up to `last` lie in a dim of `size`."""
    if at_most(last, first) or at_most(size, first):
        return 0
    length = subtract(last, first)
    if length == 1 or _is_within(last, size):
        return length
    return minimum(length, subtract(size, first))


def _is_within(last: Size, size: Size) -> bool:
    """Whether `last <= size` is certain. A quotient such as `2 * (d // 3)` is not rounded down."""
    if at_most(last, size):
        return True
    if not isinstance(last, Poly):
        return False
    # A denominator that is a variable is at least 1.
    quotients = [
        (factor, atom, atom.denominator if isinstance(atom.denominator, int) else 1)
        for (atom, *others), factor in (term for term in last.terms if term[0])
        if isinstance(atom, Quotient) and not others and factor > 0 and _is_size(atom)
    ]
    scale = lcm(*(denominator for _, _, denominator in quotients))
    bound = multiply(scale, last)
    for factor, atom, denominator in quotients:
        rounded = multiply(scale * factor, variable(atom))
        exact = multiply(scale * factor // denominator, atom.numerator)
        bound = add(subtract(bound, rounded), exact)
    return at_most(bound, multiply(scale, size))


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


def _at_least_zero(start: Size) -> Size:
    """`max(start, 0)`, if that can be told."""
    if not isinstance(start, Poly):
        return None if start is None else max(start, 0)
    return start if all(factor > 0 for _, factor in terms_of(start)) else None


def _count_steps(length: Size, step: Size) -> Size:
    if isinstance(step, int):
        return floor_divide(add(length, step - 1), step)
    whole = floor_divide(length, step)
    return whole if multiply(whole, step) == length else None
