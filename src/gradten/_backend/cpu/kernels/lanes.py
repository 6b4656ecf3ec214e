"""SIMD vectors of floats, as values of compiled code. Each position in a vector is a *lane*.

LLVM's loop vectoriser gives up on a maximum that may meet NaN, on a sum whose order matters, and
on an output that is also an input. Explicit vectors need no fast-math flag for any of those, and
they fix the order of every sum. A vector is 128 bytes on every processor. It spans several
registers, whose work then overlaps.

A loop needs no separate code for its last, partial vector: `load` and `store` take the number of
elements that are left, and touch no memory beyond those.
"""

import operator
from collections.abc import Callable
from typing import TypeAlias, cast

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from .codegen import (
    I32,
    NUMBA_TYPES,
    F,
    branch_on_count,
    effect,
    emitter,
    leading_mask,
    llvm_call,
    pointer,
    read_vector,
    register,
    splat,
    type_suffix,
    write_vector,
)
from .target import ITEMSIZE, REAL, SINGLE

VECTOR_BYTES = 128
LANES = VECTOR_BYTES // ITEMSIZE

SUM_VECTORS = 256
"""A long sum stays accurate if it is first taken over runs of this many vectors."""

REALS = ir.VectorType(REAL, LANES)
INTEGERS = ir.VectorType(ir.IntType(8 * ITEMSIZE), LANES)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(REALS, None)

LanesLike: TypeAlias = "Lanes | float"
_Operator: TypeAlias = Callable[["Lanes", LanesLike], "Lanes"]


def _instruction(name: str, on_integers: str | None = None) -> _Operator:
    """An operator of `Lanes` that calls the IR builder's method `name`."""

    def apply(a: "Lanes", b: LanesLike) -> "Lanes":
        emit = getattr(a.builder, (on_integers or name) if a.value.type == INTEGERS else name)
        return Lanes(a.builder, emit(a.value, a.like(b).value))

    return apply


def _comparison(relation: str) -> _Operator:
    return lambda a, b: Lanes(a.builder, a.builder.fcmp_ordered(relation, a.value, a.like(b).value))


class Lanes:
    """A vector of floats, integers or truth values, while a kernel is being compiled.

    Each operation writes IR. Kernels themselves see only vectors of floats, with `+`, `-`, `*` and
    `/` between them; the other methods are for a `lanes_function`.
    """

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def like(self, other: LanesLike) -> "Lanes":
        """`other` as a vector. A number is repeated in every lane, with this vector's type."""
        if isinstance(other, Lanes):
            return other
        kind = self.value.type
        number = other if kind == INTEGERS else float(other)
        return Lanes(self.builder, ir.Constant(kind, [number] * LANES))

    __add__ = _instruction("fadd", on_integers="add")
    __sub__ = _instruction("fsub", on_integers="sub")
    __mul__, __truediv__ = _instruction("fmul"), _instruction("fdiv")
    __mod__ = _instruction("frem")
    __and__, __or__ = _instruction("and_"), _instruction("or_")
    __lshift__, __rshift__ = _instruction("shl"), _instruction("lshr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, equals = _comparison(">"), _comparison("==")

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs")

    def __rsub__(self, number: float) -> "Lanes":
        return self.like(number) - self

    def __rtruediv__(self, number: float) -> "Lanes":
        return self.like(number) / self

    def is_set(self) -> "Lanes":
        """Whether each of these integers is other than 0."""
        return Lanes(self.builder, self.builder.icmp_signed("!=", self.value, self.like(0).value))

    def __invert__(self) -> "Lanes":
        ones = ir.Constant(self.value.type, [1] * LANES)
        return Lanes(self.builder, self.builder.xor(self.value, ones))

    def select(self, then: "Lanes", otherwise: "Lanes") -> "Lanes":
        """`then` in the lanes where this vector is true, and `otherwise` in the rest."""
        return Lanes(self.builder, self.builder.select(self.value, then.value, otherwise.value))

    def at_least(self, bound: LanesLike) -> "Lanes":
        """The larger value, in one instruction. NaN in `self` is kept, and in `bound` ignored."""
        return (self < bound).select(self.like(bound), self)

    def at_most(self, bound: LanesLike) -> "Lanes":
        return (self > bound).select(self.like(bound), self)

    def intrinsic(self, name: str, *others: LanesLike) -> "Lanes":
        """Apply one of LLVM's functions of floats, such as `sqrt`."""
        values = [self.like(operand).value for operand in (self, *others)]
        name = f"llvm.{name}.{type_suffix(REALS)}"
        return Lanes(self.builder, llvm_call(self.builder, name, REALS, *values))

    def fma(self, factor: LanesLike, term: LanesLike) -> "Lanes":
        """`self * factor + term`, fused where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def bits(self) -> "Lanes":
        """The same bits, as integers."""
        return Lanes(self.builder, self.builder.bitcast(self.value, INTEGERS))

    def reals(self) -> "Lanes":
        """The inverse of `bits`."""
        return Lanes(self.builder, self.builder.bitcast(self.value, REALS))

    def widen(self) -> "Lanes":
        """The same values in float64, for `+`, `-` and `*`."""
        return Lanes(self.builder, self.builder.fpext(self.value, DOUBLES)) if SINGLE else self

    def narrow(self) -> "Lanes":
        """The inverse of `widen`."""
        return Lanes(self.builder, self.builder.fptrunc(self.value, REALS)) if SINGLE else self

    def select_lazily(self, then: Callable[[], "Lanes"], otherwise: "Lanes") -> "Lanes":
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

    def repeat_while(
        self, condition: Callable[["Lanes"], "Lanes"], step: Callable[["Lanes"], "Lanes"]
    ) -> "Lanes":
        """Apply `step` to this vector for as long as `condition` holds in some lane."""
        builder, mask = self.builder, ir.IntType(LANES)
        before = builder.block
        test, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        value = builder.phi(REALS)
        value.add_incoming(self.value, before)
        holds = builder.bitcast(condition(Lanes(builder, value)).value, mask)
        builder.cbranch(builder.icmp_signed("!=", holds, mask(0)), body, end)
        builder.position_at_end(body)
        value.add_incoming(step(Lanes(builder, value)).value, builder.block)
        builder.branch(test)
        builder.position_at_end(end)
        return Lanes(builder, value)

    def fold(self, combine: Callable[["Lanes", "Lanes"], "Lanes"]) -> "Lanes":
        """Combine all the lanes pairwise, and repeat the result in every lane."""
        result, distance = self, LANES // 2
        while distance:
            order = ir.Constant(ir.VectorType(I32, LANES), [i ^ distance for i in range(LANES)])
            partners = self.builder.shuffle_vector(result.value, result.value, order)
            result, distance = combine(result, Lanes(self.builder, partners)), distance // 2
        first = self.builder.extract_element(result.value, I32(0))
        return Lanes(self.builder, splat(self.builder, first, LANES))


class _LanesType(types.Type):
    """`Lanes` in Numba's type system."""


NUMBA_TYPES[Lanes] = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, REALS))


def lanes_function(function: F, *operands: type) -> F:
    """Let compiled code call a function of `Lanes`.

    The function is plain Python that runs during the compilation, and its IR is put in place of
    the call. So it may loop over constants, or call any other function of `Lanes`.
    """

    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        return cast(Lanes, function(*(Lanes(builder, value) for value in values))).value

    register(function, Lanes, emit, *operands)
    return function


for _name in "add", "sub", "mul", "truediv":
    lanes_function(getattr(operator, _name), Lanes, Lanes)
    lanes_function(getattr(operator, f"i{_name}"), Lanes, Lanes)


def _to_element(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    return builder.fptrunc(number, REAL) if SINGLE else number


def _to_float64(builder: ir.IRBuilder, element: ir.Value) -> ir.Value:
    return builder.fpext(element, ir.DoubleType()) if SINGLE else element


def read_element(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Write the IR that loads one element, from an address that need not be aligned."""
    return builder.load(pointer(builder, address, REAL), align=1)


@emitter(Lanes)
def repeat(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """A float in every lane."""
    return splat(builder, _to_element(builder, number), LANES)


@emitter(Lanes)
def repeat_element(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The element at `address` in every lane."""
    return splat(builder, read_element(builder, address), LANES)


@emitter(Lanes)
def splice(builder: ir.IRBuilder, count: ir.Value, head: ir.Value, tail: ir.Value) -> ir.Value:
    """The first `count` lanes of `head`, and the others of `tail`."""
    return builder.select(leading_mask(builder, count, LANES), head, tail)


@emitter(float)
def first_lane(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return _to_float64(builder, builder.extract_element(vector, I32(0)))


@emitter(float)
def load_element(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return _to_float64(builder, read_element(builder, address))


@effect
def store_element(builder: ir.IRBuilder, address: ir.Value, number: ir.Value) -> None:
    builder.store(_to_element(builder, number), pointer(builder, address, REAL), align=1)


@effect
def copy_element(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    builder.store(read_element(builder, source), pointer(builder, target, REAL), align=1)


@emitter(Lanes)
def load(
    builder: ir.IRBuilder, address: ir.Value, count: ir.Value | None = None, rest: ir.Value = _ZEROS
) -> ir.Value:
    """Read a vector, or at most `count` elements. `rest` fills the other lanes."""
    if count is None:
        return read_vector(builder, address, rest)
    masks = branch_on_count(builder, count, LANES)
    branches = [(read_vector(builder, address, rest, mask), builder.block) for mask in masks]
    result = builder.phi(REALS)
    for vector, block in branches:
        result.add_incoming(vector, block)
    return result


@effect
def store(
    builder: ir.IRBuilder, address: ir.Value, vector: ir.Value, count: ir.Value | None = None
) -> None:
    """Write a vector, or at most `count` of its elements."""
    for mask in [None] if count is None else branch_on_count(builder, count, LANES):
        write_vector(builder, address, vector, mask)


@lanes_function
def multiply_add(a: Lanes, b: Lanes, term: Lanes) -> Lanes:
    """`a * b + term`, fused where the processor can."""
    return a.fma(b, term)


@lanes_function
def sum_lanes(x: Lanes) -> Lanes:
    """The sum of the lanes, in every lane."""
    return x.fold(operator.add)


@lanes_function
def larger(x: Lanes, top: Lanes) -> Lanes:
    """A step of a running maximum `top`, which ignores NaN in `x` and so takes one instruction."""
    return top.at_least(x)


@lanes_function
def largest_lane(x: Lanes) -> Lanes:
    """The largest of lanes that hold no NaN, in every lane."""
    return x.fold(larger)
