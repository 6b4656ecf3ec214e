"""The loop of a pointwise formula over one tile, with each array read or written in its own dtype.

The loop is written directly as IR, which compiles in about half the time that Numba's loops take.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .codegen import (
    I32,
    I64,
    count_to,
    effect,
    leading_mask,
    llvm_call,
    pointer,
    read_vector,
    splat,
    stream_vector,
    type_suffix,
    write_vector,
)
from .integers import Integers
from .lanes import LANES, VECTOR_BYTES, Lanes
from .target import REGISTER_BYTES

_BYTE, _FLOAT, _DOUBLE = ir.IntType(8), ir.FloatType(), ir.DoubleType()
_FLOATS = {"float32": _FLOAT, "float64": _DOUBLE}
_BITS = {"bool": 8, "float16": 16, "bfloat16": 16, "float32": 32, "float64": 64}


def _bits(dtype: str) -> int:
    return _BITS.get(dtype) or int(dtype.lstrip("uint"))


def _vector(dtype: str, lanes: int) -> ir.VectorType:
    """The type in memory. That of a 16-bit float is an integer."""
    return ir.VectorType(_FLOATS.get(dtype) or ir.IntType(_bits(dtype)), lanes)


def _all(kind: ir.Type, number: float) -> ir.Value:
    assert isinstance(kind, ir.VectorType)
    return kind([number] * kind.count)


def _widen_half(builder: ir.IRBuilder, x: ir.Value, dtype: str, lanes: int) -> ir.Value:
    floats, words = _vector("float32", lanes), _vector("int32", lanes)
    if dtype == "float16":
        return builder.fpext(builder.bitcast(x, ir.VectorType(ir.HalfType(), lanes)), floats)
    return builder.bitcast(builder.shl(builder.zext(x, words), _all(words, 16)), floats)


def _round_to_half(builder: ir.IRBuilder, x: ir.Value, dtype: str, lanes: int) -> ir.Value:
    halves, words = _vector(dtype, lanes), _vector("int32", lanes)
    if dtype == "float16":
        return builder.bitcast(builder.fptrunc(x, ir.VectorType(ir.HalfType(), lanes)), halves)
    bits, sixteen = builder.bitcast(x, words), _all(words, 16)
    is_odd = builder.and_(builder.lshr(bits, sixteen), _all(words, 1))
    rounded = builder.add(builder.add(bits, _all(words, 0x7FFF)), is_odd)
    rounded = builder.select(builder.fcmp_unordered("!=", x, x), _all(words, 0x7FC00000), rounded)
    return builder.trunc(builder.lshr(rounded, sixteen), halves)


def _truncate(builder: ir.IRBuilder, x: ir.Value, bits: int, lanes: int) -> ir.Value:
    """Floats as integers. As on x86, a float that does not fit gives the most negative integer."""
    kind, limit = ir.VectorType(ir.IntType(bits), lanes), 2 ** (bits - 1)
    size = llvm_call(builder, f"llvm.fabs.{type_suffix(x.type)}", x.type, x)
    fits = builder.fcmp_ordered("<", size, _all(x.type, float(limit)))
    return builder.select(fits, builder.fptosi(x, kind), _all(kind, -limit))


def convert(builder: ir.IRBuilder, x: ir.Value, source: str, target: str, lanes: int) -> ir.Value:
    """The vector `x` of the dtype `source` in the dtype `target`, as NumPy converts."""
    kind = _vector(target, lanes)
    if source == target:
        return x
    if source.endswith("float16"):
        return convert(builder, _widen_half(builder, x, source, lanes), "float32", target, lanes)
    if target.endswith("float16"):
        return _round_to_half(builder, convert(builder, x, source, "float32", lanes), target, lanes)
    if "bool" in (source, target):
        compare = builder.fcmp_unordered if source in _FLOATS else builder.icmp_signed
        one = _all(kind, 1.0 if target in _FLOATS else 1)
        return builder.select(compare("!=", x, ir.Constant(x.type, None)), one, kind(None))
    grows, is_signed = _bits(target) > _bits(source), not source.startswith("u")
    if source in _FLOATS and target in _FLOATS:
        return builder.fpext(x, kind) if grows else builder.fptrunc(x, kind)
    if source in _FLOATS:
        bits = max(32, _bits(target))
        return convert(builder, _truncate(builder, x, bits, lanes), f"int{bits}", target, lanes)
    if target in _FLOATS:
        return builder.sitofp(x, kind) if is_signed else builder.uitofp(x, kind)
    if grows:
        return builder.sext(x, kind) if is_signed else builder.zext(x, kind)
    return builder.trunc(x, kind)


class _Elements:
    """One array's tile, as `tiles.describe` gave it."""

    def __init__(self, builder: ir.IRBuilder, table: ir.Value, dtype: str, lanes: int) -> None:
        self.builder, self.lanes, self.itemsize = builder, lanes, _bits(dtype) // 8
        self.address, self.row, self.step = (_entry(builder, table, i, I64) for i in range(3))
        self.zeros = _vector(dtype, lanes)(None)
        # Without an instruction for them, masked accesses become a long chain of branches.
        self.masks = REGISTER_BYTES == 64 or (REGISTER_BYTES == 32 and self.itemsize >= 4)
        if not self.masks:
            self.spare = cgutils.alloca_once_value(builder, self.zeros)

    def at(self, row: ir.Value, column: ir.Value) -> ir.Value:
        add, mul = self.builder.add, self.builder.mul
        return add(add(self.address, mul(row, self.row)), mul(column, self.step))

    def read_some(self, address: ir.Value, count: ir.Value) -> ir.Value:
        builder = self.builder
        if self.masks:
            mask = leading_mask(builder, count, self.lanes)
            return read_vector(builder, address, self.zeros, mask)
        spare = builder.bitcast(self.spare, _BYTE.as_pointer())
        cgutils.raw_memcpy(builder, spare, pointer(builder, address, _BYTE), count, self.itemsize)
        return builder.load(self.spare)

    def write_all(self, address: ir.Value, value: ir.Value, streams: ir.Value) -> None:
        builder, align = self.builder, min(self.lanes * self.itemsize, 64)
        is_aligned = builder.icmp_signed("==", builder.and_(address, I64(align - 1)), I64(0))
        is_streamed = builder.and_(builder.icmp_signed("!=", streams, I64(0)), is_aligned)
        with builder.if_else(is_streamed) as (past_caches, usual):
            with past_caches:
                stream_vector(builder, address, value, align)
            with usual:
                write_vector(builder, address, value)

    def write_some(self, address: ir.Value, value: ir.Value, count: ir.Value) -> None:
        builder = self.builder
        if self.masks:
            write_vector(builder, address, value, leading_mask(builder, count, self.lanes))
            return
        builder.store(value, self.spare)
        spare = builder.bitcast(self.spare, _BYTE.as_pointer())
        cgutils.raw_memcpy(builder, pointer(builder, address, _BYTE), spare, count, self.itemsize)


def _entry(builder: ir.IRBuilder, table: ir.Value, index: int, kind: ir.Type) -> ir.Value:
    return builder.load(builder.gep(pointer(builder, table, kind), [I32(index)]))


def _read_all(
    builder: ir.IRBuilder, streams: Sequence[_Elements], places: Sequence[ir.Value], count: ir.Value
) -> list[ir.Value]:
    pairs = list(zip(streams, places, strict=True))
    is_full = builder.icmp_signed(">=", count, I64(streams[0].lanes))
    with builder.if_else(is_full, likely=True) as (full, part):
        with full:
            whole = [read_vector(builder, place, stream.zeros) for stream, place in pairs]
            whole_block = builder.block
        with part:
            some = [stream.read_some(place, count) for stream, place in pairs]
            some_block = builder.block
    values: list[ir.Value] = []
    for first, second in zip(whole, some, strict=True):
        value = builder.phi(first.type)
        value.add_incoming(first, whole_block)
        value.add_incoming(second, some_block)
        values.append(value)
    return values


def formula_loop(
    element: Callable[..., Any], operands: Sequence[str | None], compute: str, result: str
) -> Callable[..., None]:
    """A function for compiled code, which is the `loop` of a `TileJob`.

    `element` computes the formula on vectors of the dtype `compute`. An operand is an array's
    dtype, or `None` for a number.
    """
    dtypes = [result, *filter(None, operands)]
    is_float = compute in _FLOATS
    lanes = LANES if is_float else 8 * VECTOR_BYTES // max(map(_bits, [compute, *dtypes]))

    def emit(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        table, fields, rows, columns, streams = arguments
        target, *sources = (
            _Elements(builder, builder.add(table, I64(24 * i)), dtype, lanes)
            for i, dtype in enumerate(dtypes)
        )

        def typed(x: ir.Value, dtype: str) -> Lanes | Integers:
            x = convert(builder, x, dtype, compute, lanes)
            return Lanes(builder, x) if is_float else Integers(builder, x, compute[0] != "u")

        given, kind = ("float64", _DOUBLE) if is_float else ("int64", I64)
        numbers = {
            i: typed(splat(builder, _entry(builder, fields, 1 + i, kind), lanes), given)
            for i, dtype in enumerate(operands)
            if dtype is None
        }
        with count_to(builder, rows) as row, count_to(builder, columns, lanes) as column:
            count = builder.sub(columns, column)
            read = _read_all(builder, sources, [each.at(row, column) for each in sources], count)
            values = [typed(read.pop(0), d) if d else numbers[i] for i, d in enumerate(operands)]
            value = convert(builder, element(*values).value, compute, result, lanes)
            is_full = builder.icmp_signed(">=", count, I64(lanes))
            with builder.if_else(is_full, likely=True) as (full, part):
                with full:
                    target.write_all(target.at(row, column), value, streams)
                with part:
                    target.write_some(target.at(row, column), value, count)

    return effect(emit)
