"""The innermost step of a convolution: a matrix product whose left operand is found by tables.

Element `[i, k]` of that operand lies at `rows[i] + offsets[k]`. With an address for each window
and an offset for each channel and tap, the operand is the matrix of all the windows, although that
matrix is never stored. With the two tables exchanged, the operand is its transpose.
"""

from llvmlite import ir
from numba.core import cgutils

from .codegen import I32, I64, effect, llvm_call, pointer, splat, type_suffix, write_vector
from .lanes import read_element
from .registers import PANEL_COLUMNS, REGISTER_LANES, TILE_ROWS, _forbid_unrolling
from .target import ITEMSIZE, REAL, REGISTER_BYTES

# Some processors take half the time for half of a 64-byte register.
COLUMN_UNIT = REGISTER_LANES // 2 if REGISTER_BYTES == 64 else REGISTER_LANES
"""The columns of a product are a multiple of this."""


def _emit_tile(builder: ir.IRBuilder, columns: int, *arguments: ir.Value) -> None:
    targets, rows, count, offsets, depth, b, b_row, adding = arguments
    kinds = {
        first: ir.VectorType(REAL, min(REGISTER_LANES, columns - first))
        for first in range(0, columns, REGISTER_LANES)
    }

    def entry(table: ir.Value, index: ir.Value) -> ir.Value:
        return builder.load(builder.gep(pointer(builder, table, I64), [index]))

    def read(address: ir.Value, first: int) -> ir.Value:
        at = builder.add(address, I64(first * ITEMSIZE))
        return builder.load(pointer(builder, at, kinds[first]), align=1)

    # Rows past `count` repeat the first, which spares a branch.
    indices = [
        builder.select(builder.icmp_signed(">", count, I64(i)), I64(i), I64(0))
        for i in range(TILE_ROWS)
    ]
    lefts = [pointer(builder, entry(rows, i), ir.IntType(8)) for i in indices]
    sums = {
        (i, first): cgutils.alloca_once_value(builder, ir.Constant(kind, None))
        for i in range(TILE_ROWS)
        for first, kind in kinds.items()
    }
    with cgutils.for_range(builder, depth) as loop:
        offset = entry(offsets, loop.index)
        right = builder.add(b, builder.mul(loop.index, b_row))
        rights = {first: read(right, first) for first in kinds}
        for i, left in enumerate(lefts):
            element = read_element(builder, builder.ptrtoint(builder.gep(left, [offset]), I64))
            whole = splat(builder, element, kinds[0].count)
            for first, kind in kinds.items():
                order = ir.VectorType(I32, kind.count)(list(range(kind.count)))
                factor = builder.shuffle_vector(whole, whole, order)
                operands = factor, rights[first], builder.load(sums[i, first])
                total = llvm_call(builder, f"llvm.fmuladd.{type_suffix(kind)}", kind, *operands)
                builder.store(total, sums[i, first])
        latch = builder.block
    _forbid_unrolling(builder, latch.terminator)
    results = [entry(targets, i) for i in indices]
    with builder.if_then(builder.icmp_signed("!=", adding, I64(0))):
        for (i, first), total in sums.items():
            builder.store(builder.fadd(builder.load(total), read(results[i], first)), total)
    for (i, first), total in sums.items():
        write_vector(builder, builder.add(results[i], I64(first * ITEMSIZE)), builder.load(total))


@effect
def _multiply_tile(builder: ir.IRBuilder, columns: ir.Value, *arguments: ir.Value) -> None:
    end = builder.append_basic_block()
    switch = builder.switch(columns, end)
    for case in range(COLUMN_UNIT, PANEL_COLUMNS + 1, COLUMN_UNIT):
        block = builder.append_basic_block()
        switch.add_case(I64(case), block)
        builder.position_at_end(block)
        _emit_tile(builder, case, *arguments)
        builder.branch(end)
    builder.position_at_end(end)


def multiply_gathered(
    targets: int, rows: int, count: int, offsets: int, depth: int,
    b: int, b_row: int, columns: int, adding: int,
) -> None:  # fmt: skip
    """Multiply `count` rows by `b`, which is `[depth, columns]` and at most a panel wide.

    `targets`, `rows` and `offsets` are tables of int64. Row `i` of the product is stored at
    `targets[i]`, or added to what is there.
    """
    for i in range(0, count, TILE_ROWS):
        _multiply_tile(
            columns, targets + 8 * i, rows + 8 * i, count - i, offsets, depth, b, b_row, adding
        )
