"""The innermost steps of matrix products, on vectors as wide as the processor's registers.

A product is fast only while all its sums stay in registers. `Lanes` spans several registers, so
these emitters count registers themselves. The part of a result that is summed at once is a *tile*:
up to `TILE_ROWS` rows by `PANEL_COLUMNS` columns.
"""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from .codegen import (
    I64,
    branch_on_count,
    effect,
    leading_mask,
    llvm_call,
    read_vector,
    splat,
    transpose_vectors,
    type_suffix,
    write_vector,
)
from .lanes import read_element
from .stored import add_pair_products
from .target import ITEMSIZE, MULTIPLIES_PAIRS, PANEL_BYTES, REAL, REGISTER_BYTES

REGISTER_LANES = REGISTER_BYTES // ITEMSIZE
PANEL_COLUMNS = PANEL_BYTES // ITEMSIZE
# A second, shorter tile wastes less work on the last rows of a matrix.
TILE_ROWS, SHORT_TILE_ROWS = 6, 2

_REGISTER = ir.VectorType(REAL, REGISTER_LANES)
_ZEROS = ir.Constant(_REGISTER, None)


def _mask(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return leading_mask(builder, count, REGISTER_LANES)


def _read(builder: ir.IRBuilder, address: ir.Value, mask: ir.Value | None = None) -> ir.Value:
    return read_vector(builder, address, _ZEROS, mask)


def _row_addresses(
    builder: ir.IRBuilder, base: ir.Value, stride: ir.Value, count: ir.Value, height: int
) -> list[ir.Value]:
    """The addresses of `height` rows. Rows past `count` repeat the last, which spares a branch."""
    rows = [base]
    for row in range(1, height):
        step = builder.select(builder.icmp_signed(">", count, I64(row)), stride, I64(0))
        rows.append(builder.add(rows[-1], step))
    return rows


def _forbid_unrolling(builder: ir.IRBuilder, branch: ir.Instruction) -> None:
    """Keep LLVM from unrolling the loop that `branch` repeats."""
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    # A loop's metadata must start with a reference to itself, which can only be added afterwards.
    node = builder.module.add_metadata(["rolled"])
    node.operands = node, hint
    branch.set_metadata("llvm.loop", node)


def _multiply_add(builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
    """With bfloat16 instructions, an element of either factor is a pair: see `half_matmul`."""
    if MULTIPLIES_PAIRS:
        return add_pair_products(builder, *operands)
    return llvm_call(builder, f"llvm.fmuladd.{type_suffix(_REGISTER)}", _REGISTER, *operands)


def emit_tile(
    builder: ir.IRBuilder,
    height: int,
    registers: int,
    *arguments: ir.Value,
    at_each_term: Callable[[ir.Value], object] = id,
) -> None:
    """`multiply_tile` for a tile of `height` rows, each of which fills so many registers.

    `at_each_term` may emit further code into the loop. It is given the term's index.
    """
    c, c_row, base, base_row, a, a_row, a_step, b, b_row, rows, columns, depth = arguments
    places = [(i, j) for i in range(height) for j in range(registers)]
    sums = {place: cgutils.alloca_once_value(builder, _ZEROS) for place in places}
    lefts = _row_addresses(builder, a, a_row, rows, height)
    with cgutils.for_range(builder, depth) as loop:
        along, right = builder.mul(loop.index, a_step), builder.mul(loop.index, b_row)
        right = builder.add(b, right)
        at_each_term(loop.index)
        rights = [
            _read(builder, builder.add(right, I64(j * REGISTER_BYTES))) for j in range(registers)
        ]
        for i, left in enumerate(lefts):
            factor = splat(builder, read_element(builder, builder.add(left, along)), REGISTER_LANES)
            for j in range(registers):
                operands = factor, rights[j], builder.load(sums[i, j])
                builder.store(_multiply_add(builder, *operands), sums[i, j])
        latch = builder.block
    # In an unrolled loop each step would get its own pointers to the rows, and spill them.
    _forbid_unrolling(builder, latch.terminator)

    last = registers - 1
    edge = _mask(builder, builder.sub(columns, I64(last * REGISTER_LANES)))
    with builder.if_then(builder.icmp_signed("!=", base, I64(0))):
        sources = _row_addresses(builder, base, base_row, rows, height)
        for i, j in places:
            at = builder.add(sources[i], I64(j * REGISTER_BYTES))
            term = _read(builder, at, edge if j == last else None)
            builder.store(builder.fadd(builder.load(sums[i, j]), term), sums[i, j])
    targets = _row_addresses(builder, c, c_row, rows, height)

    def write(column: int, mask: ir.Value | None) -> None:
        for i, target in enumerate(targets):
            at = builder.add(target, I64(column * REGISTER_BYTES))
            write_vector(builder, at, builder.load(sums[i, column]), mask)

    for j in range(last):
        write(j, None)
    # Some processors are slow to store under a mask.
    whole = builder.icmp_signed(">=", columns, I64(registers * REGISTER_LANES))
    with builder.if_else(whole) as (full, part):
        with full:
            write(last, None)
        with part:
            write(last, edge)


@effect
def multiply_tile(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """`blocks.multiply` for one tile, with the same arguments except `b_panel`.

    There is code for each height and width of tile, and a switch picks the smallest that fits.
    """
    *_, rows, columns, _ = arguments
    needed = builder.sdiv(builder.add(columns, I64(REGISTER_LANES - 1)), I64(REGISTER_LANES))
    short = builder.icmp_signed("<=", rows, I64(SHORT_TILE_ROWS))
    end = builder.append_basic_block()
    switch = builder.switch(builder.select(short, builder.neg(needed), needed), end)
    for registers in range(1, PANEL_COLUMNS // REGISTER_LANES + 1):
        for height, case in (TILE_ROWS, registers), (SHORT_TILE_ROWS, -registers):
            block = builder.append_basic_block()
            switch.add_case(I64(case), block)
            builder.position_at_end(block)
            emit_tile(builder, height, registers, *arguments)
            builder.branch(end)
    builder.position_at_end(end)


@effect
def transpose_square(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Transpose up to `REGISTER_LANES` squared elements. `rows` and `columns` are the target's."""
    target, target_row, source, source_row, rows, columns = arguments
    sources = _row_addresses(builder, source, source_row, columns, REGISTER_LANES)
    fill = [builder.icmp_signed(">=", size, I64(REGISTER_LANES)) for size in (rows, columns)]
    with builder.if_else(builder.and_(*fill), likely=True) as (full, part):
        with full:
            for i, row in enumerate(
                transpose_vectors(builder, [_read(builder, at) for at in sources])
            ):
                write_vector(builder, builder.add(target, builder.mul(target_row, I64(i))), row)
        with part:
            inside, edge = _mask(builder, rows), _mask(builder, columns)
            results = transpose_vectors(builder, [_read(builder, at, inside) for at in sources])
            # Surplus rows have the address of the last true row, which must be written after them.
            targets = _row_addresses(builder, target, target_row, rows, REGISTER_LANES)
            for at, row in reversed(list(zip(targets, results, strict=True))):
                write_vector(builder, at, row, edge)


@effect
def copy_register(
    builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value
) -> None:
    """Copy `REGISTER_LANES` elements, or `count` if that is fewer."""
    for mask in branch_on_count(builder, count, REGISTER_LANES):
        write_vector(builder, target, _read(builder, source, mask), mask)
