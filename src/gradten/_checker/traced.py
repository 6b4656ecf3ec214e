"""Ints that remember how they were computed. `gradten annotate` tells equal sizes apart by them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from gradten._spec import sizes
from gradten._spec.sizes import MarkedInt, Poly, Size


def _formula_of(number: int) -> Size:
    return number.formula if isinstance(number, TracedInt) else int(number)


class TracedInt(MarkedInt):
    """An int that behaves as any other, and has a `formula` in the sizes that it came from."""

    formula: Poly

    def __new__(cls, value: int, formula: Poly) -> Self:
        made = super().__new__(cls, value)
        made.formula = formula
        return made

    def __add__(self, other: int) -> int:
        return _combine(int.__add__, sizes.add, self, other)

    def __radd__(self, other: int) -> int:
        return _combine(int.__add__, sizes.add, other, self)

    def __sub__(self, other: int) -> int:
        return _combine(int.__sub__, sizes.subtract, self, other)

    def __rsub__(self, other: int) -> int:
        return _combine(int.__sub__, sizes.subtract, other, self)

    def __mul__(self, other: int) -> int:
        return _combine(int.__mul__, sizes.multiply, self, other)

    def __rmul__(self, other: int) -> int:
        return _combine(int.__mul__, sizes.multiply, other, self)

    def __floordiv__(self, other: int) -> int:
        return _combine(int.__floordiv__, sizes.floor_divide, self, other)

    def __rfloordiv__(self, other: int) -> int:
        return _combine(int.__floordiv__, sizes.floor_divide, other, self)

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self - self // other * other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other - other // self * self

    def __neg__(self) -> int:
        return self * -1


def _combine(
    plain: Callable[[int, int], int], symbolic: Callable[[Size, Size], Size], a: int, b: int
) -> int:
    if not (isinstance(a, int) and isinstance(b, int)):
        return plain(0, b if isinstance(a, int) else a)  # `NotImplemented`, as for any int.
    value, formula = plain(a, b), symbolic(_formula_of(a), _formula_of(b))
    return TracedInt(value, formula) if isinstance(formula, Poly) else value
