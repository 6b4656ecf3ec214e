"""SIMD vectors of integers of any width, for pointwise formulas."""

from collections.abc import Callable

from llvmlite import ir

_Operator = Callable[["Integers", "Integers"], "Integers"]


def _instruction(name: str) -> _Operator:
    return lambda a, b: a.holding(getattr(a.builder, name)(a.value, b.value))


def _comparison(relation: str) -> _Operator:
    def compare(a: "Integers", b: "Integers") -> "Integers":
        emit = a.builder.icmp_signed if a.is_signed else a.builder.icmp_unsigned
        return a.holding(emit(relation, a.value, b.value))

    return compare


class Integers:
    """A vector of integers or truth values, with the operators of `Lanes`. Sums wrap around."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, is_signed: bool) -> None:
        self.builder, self.value, self.is_signed = builder, value, is_signed

    def holding(self, value: ir.Value) -> "Integers":
        return Integers(self.builder, value, self.is_signed)

    def like(self, number: int) -> "Integers":
        """A number in every lane, with this vector's type."""
        kind = self.value.type
        assert isinstance(kind, ir.VectorType)
        return self.holding(kind([number] * kind.count))

    __add__, __sub__, __mul__ = _instruction("add"), _instruction("sub"), _instruction("mul")
    __and__, __or__, __xor__ = _instruction("and_"), _instruction("or_"), _instruction("xor")
    __lt__, __le__, equals = _comparison("<"), _comparison("<="), _comparison("==")

    def __neg__(self) -> "Integers":
        return self.like(0) - self

    def __abs__(self) -> "Integers":
        return (self < self.like(0)).select(-self, self)

    def __invert__(self) -> "Integers":
        """The negation of a truth value."""
        return self ^ self.like(1)

    def select(self, then: "Integers", otherwise: "Integers") -> "Integers":
        return self.holding(self.builder.select(self.value, then.value, otherwise.value))
