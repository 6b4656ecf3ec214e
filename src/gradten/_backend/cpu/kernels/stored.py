"""Elements as arrays store them: a 16-bit float is widened as it is read, and rounded as written.

A kernel that reaches its arrays through this module, in steps of `STORED_SIZE`, can also be loaded
for float16 and bfloat16. It then computes in float32, and needs no temporary arrays. For the wider
dtypes these functions are those of `lanes`.
"""

from llvmlite import ir
from numba.core import cgutils

from .codegen import (
    I32,
    I64,
    branch_on_count,
    effect,
    emitter,
    leading_mask,
    llvm_call,
    pointer,
    read_vector,
    splat,
    write_vector,
)
from .formula_loops import convert
from .lanes import INTEGERS, LANES, REALS, Lanes, load, multiply_add, repeat_element, store
from .target import DTYPE, HALF, MULTIPLIES_PAIRS, REGISTER_BYTES

_BYTE, _HALF = ir.IntType(8), ir.IntType(16)
# Without an instruction for them, masked accesses become a long chain of branches.
_MASKS = REGISTER_BYTES == 64

TERMS = 2 * LANES if MULTIPLIES_PAIRS else LANES
"""How many elements `load_terms` reads."""


def _copy_halves(
    builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value
) -> None:
    ends = pointer(builder, target, _BYTE), pointer(builder, source, _BYTE)
    cgutils.raw_memcpy(builder, *ends, count, 2)


def read_halves(builder: ir.IRBuilder, address: ir.Value, count: ir.Value, width: int) -> ir.Value:
    """The bits of `width` 16-bit floats, or of `count` if that is fewer, followed by zeros."""
    zeros, branches = ir.VectorType(_HALF, width)(None), []
    for mask in branch_on_count(builder, count, width):
        if mask is None or _MASKS:
            bits = read_vector(builder, address, zeros, mask)
        else:
            spare = cgutils.alloca_once_value(builder, zeros)
            _copy_halves(builder, builder.ptrtoint(spare, I64), address, count)
            bits = builder.load(spare)
        branches.append((bits, builder.block))
    result = builder.phi(zeros.type)
    for bits, block in branches:
        result.add_incoming(bits, block)
    return result


@emitter(Lanes)
def _load_halves(
    builder: ir.IRBuilder, address: ir.Value, count: ir.Value, rest: ir.Value | None = None
) -> ir.Value:
    x = convert(builder, read_halves(builder, address, count, LANES), DTYPE, "float32", LANES)
    if rest is None:
        return x
    count = builder.select(builder.icmp_signed("<", count, I64(LANES)), count, I64(LANES))
    return builder.select(leading_mask(builder, count, LANES), x, rest)


@effect
def _store_halves(builder: ir.IRBuilder, address: ir.Value, x: ir.Value, count: ir.Value) -> None:
    bits = convert(builder, x, "float32", DTYPE, LANES)
    for mask in branch_on_count(builder, count, LANES):
        if mask is None or _MASKS:
            write_vector(builder, address, bits, mask)
        else:
            spare = cgutils.alloca_once_value(builder, bits)
            _copy_halves(builder, address, builder.ptrtoint(spare, I64), count)


@emitter(Lanes)
def _repeat_half(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    bits = splat(builder, builder.load(pointer(builder, address, _HALF), align=1), LANES)
    return convert(builder, bits, DTYPE, "float32", LANES)


@emitter(Lanes)
def refresh_master(builder: ir.IRBuilder, master: ir.Value, stored: ir.Value) -> ir.Value:
    """The float32s of `master` that still round to `stored`, and `stored` in the other lanes."""
    halves = convert(builder, master, "float32", DTYPE, LANES)
    rounded = convert(builder, halves, DTYPE, "float32", LANES)
    same = builder.icmp_signed("==", *(builder.bitcast(x, INTEGERS) for x in (rounded, stored)))
    return builder.select(same, master, stored)


def _part(builder: ir.IRBuilder, x: ir.Value, first: int, count: int) -> ir.Value:
    order = ir.VectorType(I32, count)(list(range(first, first + count)))
    return builder.shuffle_vector(x, x, order)


def add_pair_products(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, sums: ir.Value) -> ir.Value:
    """Add to each lane of a register the products of the two bfloat16s in that lane of `a` and `b`.

    The instruction takes subnormal numbers for zeros.
    """
    words = ir.VectorType(I32, 16)
    pairs = builder.bitcast(a, words), builder.bitcast(b, words)
    return llvm_call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *pairs)


@emitter(Lanes)
def _load_pairs(builder: ir.IRBuilder, address: ir.Value, count: ir.Value) -> ir.Value:
    return builder.bitcast(read_halves(builder, address, count, TERMS), REALS)


@emitter(Lanes)
def _add_pairs(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
    low, high = (
        add_pair_products(builder, *(_part(builder, x, first, 16) for x in vectors))
        for first in (0, 16)
    )
    return builder.shuffle_vector(low, high, ir.VectorType(I32, LANES)(list(range(LANES))))


load_stored = _load_halves if HALF else load
"""`load_stored(address, count, rest)` reads at most `count` elements, and `rest` or 0 follows."""

store_stored = _store_halves if HALF else store
"""`store_stored(address, vector, count)` writes at most `count` elements."""

repeat_stored = _repeat_half if HALF else repeat_element
"""The element at an address, in every lane."""

load_terms = _load_pairs if MULTIPLIES_PAIRS else load_stored
"""As `load_stored`, for `TERMS` elements, in a form that only `add_products` can use."""

add_products = _add_pairs if MULTIPLIES_PAIRS else multiply_add
"""`add_products(a, b, sums)` is a step of a dot product, whose value is the sum of the lanes."""
