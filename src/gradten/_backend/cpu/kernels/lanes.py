"""SIMD vectors of floats, as values of compiled code.

LLVM's loop vectoriser gives up on a maximum that may meet NaN, on a sum whose order matters, and
on an output that is also an input. Explicit vectors need no fast-math flag for any of those, and
they fix the order of every sum. A vector spans several registers, whose work then overlaps.
"""

# Numba's extension API has few annotations.
# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import TypeAlias, cast

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from gradten._backend.cpu.kernels.bridge import (
    I32,
    I64,
    Emitter,
    F,
    gives_nothing,
    llvm_call,
    pointer,
    register,
)
from gradten._backend.cpu.kernels.precision import DTYPE

SINGLE = DTYPE == "float32"
ITEM = 4 if SINGLE else 8
VECTOR_BYTES = 128
LANES = VECTOR_BYTES // ITEM

REAL = ir.FloatType() if SINGLE else ir.DoubleType()
REALS = ir.VectorType(REAL, LANES)
INTEGERS = ir.VectorType(ir.IntType(8 * ITEM), LANES)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_SUFFIX = f"v{LANES}f{8 * ITEM}"

Operand: TypeAlias = "Lanes | float"


class Lanes:
    """A vector of floats, integers or truth values. Each operation on it writes IR."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def like(self, other: Operand) -> "Lanes":
        """`other`, with a number repeated in this vector's type."""
        if isinstance(other, Lanes):
            return other
        kind = self.value.type
        number = other if kind == INTEGERS else float(other)
        return Lanes(self.builder, ir.Constant(kind, [number] * LANES))

    def _binary(self, on_reals: str, on_integers: str, other: Operand) -> "Lanes":
        emit = getattr(self.builder, on_integers if self.value.type == INTEGERS else on_reals)
        return Lanes(self.builder, emit(self.value, self.like(other).value))

    def _compare(self, relation: str, other: Operand) -> "Lanes":
        truth = self.builder.fcmp_ordered(relation, self.value, self.like(other).value)
        return Lanes(self.builder, truth)

    def __add__(self, other: Operand) -> "Lanes":
        return self._binary("fadd", "add", other)

    def __sub__(self, other: Operand) -> "Lanes":
        return self._binary("fsub", "sub", other)

    def __mul__(self, other: Operand) -> "Lanes":
        return self._binary("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> "Lanes":
        return self._binary("fdiv", "sdiv", other)

    def __and__(self, other: Operand) -> "Lanes":
        return Lanes(self.builder, self.builder.and_(self.value, self.like(other).value))

    def __or__(self, other: Operand) -> "Lanes":
        return Lanes(self.builder, self.builder.or_(self.value, self.like(other).value))

    def __lshift__(self, count: int) -> "Lanes":
        return Lanes(self.builder, self.builder.shl(self.value, self.like(count).value))

    def __rshift__(self, count: int) -> "Lanes":
        return Lanes(self.builder, self.builder.lshr(self.value, self.like(count).value))

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __invert__(self) -> "Lanes":
        ones = ir.Constant(self.value.type, [1] * LANES)
        return Lanes(self.builder, self.builder.xor(self.value, ones))

    def __lt__(self, other: Operand) -> "Lanes":
        return self._compare("<", other)

    def __le__(self, other: Operand) -> "Lanes":
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> "Lanes":
        return self._compare(">", other)

    def equals(self, other: Operand) -> "Lanes":
        return self._compare("==", other)

    def select(self, then: "Lanes", otherwise: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.select(self.value, then.value, otherwise.value))

    def at_least(self, bound: Operand) -> "Lanes":
        """The larger value, in one instruction: NaN here is kept, and NaN in `bound` ignored."""
        return (self < bound).select(self.like(bound), self)

    def at_most(self, bound: Operand) -> "Lanes":
        return (self > bound).select(self.like(bound), self)

    def intrinsic(self, name: str, *others: Operand) -> "Lanes":
        values = [self.like(operand).value for operand in (self, *others)]
        return Lanes(
            self.builder, llvm_call(self.builder, f"llvm.{name}.{_SUFFIX}", REALS, *values)
        )

    def fma(self, factor: Operand, term: Operand) -> "Lanes":
        """`self * factor + term`, fused where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def bits(self) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, INTEGERS))

    def reals(self) -> "Lanes":
        """The inverse of `bits`."""
        return Lanes(self.builder, self.builder.bitcast(self.value, REALS))

    def widened(self) -> "Lanes":
        """The same values in float64, for `+`, `-` and `*`."""
        return Lanes(self.builder, self.builder.fpext(self.value, DOUBLES)) if SINGLE else self

    def narrowed(self) -> "Lanes":
        """The inverse of `widened`."""
        return Lanes(self.builder, self.builder.fptrunc(self.value, REALS)) if SINGLE else self

    def rarely(self, then: Callable[[], "Lanes"], otherwise: "Lanes") -> "Lanes":
        """`select` with a costly `then`, which runs only if some lane needs it."""
        builder, mask = self.builder, ir.IntType(LANES)
        skipping = builder.block
        needed = builder.icmp_signed("!=", builder.bitcast(self.value, mask), mask(0))
        with builder.if_then(needed, likely=False):
            mixed, mixing = self.select(then(), otherwise), builder.block
        result = builder.phi(REALS)
        result.add_incoming(otherwise.value, skipping)
        result.add_incoming(mixed.value, mixing)
        return Lanes(builder, result)

    def fold(self, combine: Callable[["Lanes", "Lanes"], "Lanes"]) -> "Lanes":
        """All lanes combined pairwise, in every lane."""
        result, distance = self, LANES // 2
        while distance:
            order = ir.Constant(ir.VectorType(I32, LANES), [i ^ distance for i in range(LANES)])
            partners = self.builder.shuffle_vector(result.value, result.value, order)
            result, distance = combine(result, Lanes(self.builder, partners)), distance // 2
        return Lanes(
            self.builder, _splat(self.builder, self.builder.extract_element(result.value, I32(0)))
        )


class _LanesType(types.Type):
    """`Lanes` in Numba's type system."""


LANES_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, REALS))


def lifted(function: F) -> F:
    """Let compiled code call a function of `Lanes`, which is inlined there."""

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return cast(Lanes, function(*(Lanes(builder, value) for value in values))).value

    register(function, LANES_TYPE, emit)
    return function


def _gives_lanes(emit: Emitter) -> Callable[..., Lanes]:
    register(emit, LANES_TYPE, emit)
    return cast(Callable[..., Lanes], emit)


def _splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, LANES), None))


def _first(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """Truth in the lanes before `count`, which must fit 32 bits."""
    positions = ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))
    return builder.icmp_signed("<", positions, _splat(builder, builder.trunc(count, I32)))


@_gives_lanes
def repeat(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """A float64 in every lane."""
    return _splat(builder, builder.fptrunc(number, REAL) if SINGLE else number)


@_gives_lanes
def repeat_bits(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """The float64 with these bits in every lane."""
    number = builder.bitcast(bits, ir.DoubleType())
    return _splat(builder, builder.fptrunc(number, REAL) if SINGLE else number)


@_gives_lanes
def repeat_element(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return _splat(builder, builder.load(pointer(builder, address, REAL), align=1))


@_gives_lanes
def splice(builder: ir.IRBuilder, count: ir.Value, head: ir.Value, tail: ir.Value) -> ir.Value:
    """The first `count` lanes of `head`, and the others of `tail`."""
    return builder.select(_first(builder, count), head, tail)


def _gives_float(emit: Emitter) -> Callable[..., float]:
    register(emit, types.float64, emit)
    return cast(Callable[..., float], emit)


@_gives_float
def element_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """One element, as a float64."""
    element = builder.load(pointer(builder, address, REAL), align=1)
    return builder.fpext(element, ir.DoubleType()) if SINGLE else element


@_gives_float
def total_of(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The sum of the lanes, as a float64."""
    total = builder.extract_element(sum_lanes(Lanes(builder, vector)).value, I32(0))
    return builder.fpext(total, ir.DoubleType()) if SINGLE else total


@_gives_float
def float_of_bits(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.bitcast(bits, ir.DoubleType())


@gives_nothing
def put_element(builder: ir.IRBuilder, address: ir.Value, number: ir.Value) -> None:
    element = builder.fptrunc(number, REAL) if SINGLE else number
    builder.store(element, pointer(builder, address, REAL), align=1)


@gives_nothing
def copy_element(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    element = builder.load(pointer(builder, source, REAL), align=1)
    builder.store(element, pointer(builder, target, REAL), align=1)


@_gives_lanes
def load(builder: ir.IRBuilder, address: ir.Value, count: ir.Value, rest: ir.Value) -> ir.Value:
    """Read up to `count` elements, and no memory past them; `rest` fills the other lanes."""
    source = pointer(builder, address, REALS)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (full, part):
        with full:
            whole, whole_block = builder.load(source, align=1), builder.block
        with part:
            operands = source, I32(1), _first(builder, count), rest
            some = llvm_call(builder, f"llvm.masked.load.{_SUFFIX}.p0", REALS, *operands)
            some_block = builder.block
    result = builder.phi(REALS)
    result.add_incoming(whole, whole_block)
    result.add_incoming(some, some_block)
    return result


@gives_nothing
def store(builder: ir.IRBuilder, address: ir.Value, count: ir.Value, value: ir.Value) -> None:
    """Write up to `count` elements."""
    target = pointer(builder, address, REALS)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (full, part):
        with full:
            builder.store(value, target, align=1)
        with part:
            operands = value, target, I32(1), _first(builder, count)
            llvm_call(builder, f"llvm.masked.store.{_SUFFIX}.p0", ir.VoidType(), *operands)


@lifted
def plus(a: Lanes, b: Lanes) -> Lanes:
    return a + b


@lifted
def minus(a: Lanes, b: Lanes) -> Lanes:
    return a - b


@lifted
def times(a: Lanes, b: Lanes) -> Lanes:
    return a * b


@lifted
def over(a: Lanes, b: Lanes) -> Lanes:
    return a / b


@lifted
def multiply_add(a: Lanes, b: Lanes, term: Lanes) -> Lanes:
    return a.fma(b, term)


@lifted
def sum_lanes(a: Lanes) -> Lanes:
    return a.fold(plus)
