"""The innermost steps of matrix products, on vectors as wide as the processor's registers.

A product is fast only while all its sums stay in registers, so these are counted: `Lanes` would
span too many of them.
"""

# Numba's extension API has few annotations.
# mypy: allow-untyped-calls

from llvmlite import ir
from numba.core import cgutils

from gradten._backend.cpu.kernels.bridge import I32, I64, gives_nothing, llvm_call, pointer
from gradten._backend.cpu.kernels.lanes import ITEM, REAL
from gradten._backend.cpu.kernels.precision import PANEL_BYTES, REGISTER_BYTES

SPAN = REGISTER_BYTES // ITEM
PANEL = PANEL_BYTES // ITEM
TALL, SHORT = 6, 2
"""The rows of a tile, which is up to `PANEL` columns wide."""

_REGISTER = ir.VectorType(REAL, SPAN)
_POSITIONS = ir.VectorType(I32, SPAN)
_KIND = f"v{SPAN}f{8 * ITEM}"
_NOTHING = ir.Constant(_REGISTER, None)


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    blank = ir.Constant(ir.VectorType(value.type, SPAN), None)
    first = builder.insert_element(blank, value, I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(_POSITIONS, None))


def _leading(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    limit = _spread(builder, builder.trunc(count, I32))
    return builder.icmp_signed("<", ir.Constant(_POSITIONS, list(range(SPAN))), limit)


def _read(builder: ir.IRBuilder, address: ir.Value, mask: ir.Value | None = None) -> ir.Value:
    source = pointer(builder, address, _REGISTER)
    if mask is None:
        return builder.load(source, align=1)
    operands = source, I32(1), mask, _NOTHING
    return llvm_call(builder, f"llvm.masked.load.{_KIND}.p0", _REGISTER, *operands)


def _write(
    builder: ir.IRBuilder, address: ir.Value, value: ir.Value, mask: ir.Value | None = None
) -> None:
    target = pointer(builder, address, _REGISTER)
    if mask is None:
        builder.store(value, target, align=1)
    else:
        operands = value, target, I32(1), mask
        llvm_call(builder, f"llvm.masked.store.{_KIND}.p0", ir.VoidType(), *operands)


def _rows_from(
    builder: ir.IRBuilder, base: ir.Value, stride: ir.Value, count: ir.Value, height: int
) -> list[ir.Value]:
    """The addresses of `height` rows. Those past `count` repeat the last, which spares a branch."""
    rows = [base]
    for row in range(1, height):
        step = builder.select(builder.icmp_signed(">", count, I64(row)), stride, I64(0))
        rows.append(builder.add(rows[-1], step))
    return rows


def _keep_rolled(builder: ir.IRBuilder, branch: ir.Instruction) -> None:
    """Forbid unrolling the loop that `branch` repeats."""
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    # A loop's node must start with itself, which llvmlite can only be told afterwards.
    node = builder.module.add_metadata(["rolled"])
    node.operands = node, hint
    branch.set_metadata("llvm.loop", node)


def _tile(builder: ir.IRBuilder, height: int, registers: int, *arguments: ir.Value) -> None:
    c, c_row, base, base_row, a, a_row, a_step, b, b_step, rows, columns, depth = arguments
    places = [(i, j) for i in range(height) for j in range(registers)]
    sums = {place: cgutils.alloca_once_value(builder, _NOTHING) for place in places}
    lefts = _rows_from(builder, a, a_row, rows, height)
    with cgutils.for_range(builder, depth) as loop:
        along, right = builder.mul(loop.index, a_step), builder.mul(loop.index, b_step)
        right = builder.add(b, right)
        rights = [
            _read(builder, builder.add(right, I64(j * REGISTER_BYTES))) for j in range(registers)
        ]
        for i, left in enumerate(lefts):
            element = builder.load(pointer(builder, builder.add(left, along), REAL), align=1)
            factor = _spread(builder, element)
            for j in range(registers):
                operands = factor, rights[j], builder.load(sums[i, j])
                total = llvm_call(builder, f"llvm.fmuladd.{_KIND}", _REGISTER, *operands)
                builder.store(total, sums[i, j])
        latch = builder.block
    # Unrolled, each step would get its own pointers to the rows, and they would be spilled.
    _keep_rolled(builder, latch.terminator)

    last = registers - 1
    edge = _leading(builder, builder.sub(columns, I64(last * SPAN)))
    with builder.if_then(builder.icmp_signed("!=", base, I64(0))):
        sources = _rows_from(builder, base, base_row, rows, height)
        for i, j in places:
            at = builder.add(sources[i], I64(j * REGISTER_BYTES))
            term = _read(builder, at, edge if j == last else None)
            builder.store(builder.fadd(builder.load(sums[i, j]), term), sums[i, j])
    targets = _rows_from(builder, c, c_row, rows, height)

    def write(column: int, mask: ir.Value | None) -> None:
        for i, target in enumerate(targets):
            at = builder.add(target, I64(column * REGISTER_BYTES))
            _write(builder, at, builder.load(sums[i, column]), mask)

    for j in range(last):
        write(j, None)
    # Some processors are slow to store under a mask.
    with builder.if_else(builder.icmp_signed(">=", columns, I64(registers * SPAN))) as (full, part):
        with full:
            write(last, None)
        with part:
            write(last, edge)


@gives_nothing
def tile(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """`multiply` in `blocks`, without `b_panel`, for up to `TALL` rows and `PANEL` columns."""
    *_, rows, columns, _ = arguments
    needed = builder.sdiv(builder.add(columns, I64(SPAN - 1)), I64(SPAN))
    short = builder.icmp_signed("<=", rows, I64(SHORT))
    end = builder.append_basic_block()
    switch = builder.switch(builder.select(short, builder.neg(needed), needed), end)
    for registers in range(1, PANEL // SPAN + 1):
        for height, case in (TALL, registers), (SHORT, -registers):
            block = builder.append_basic_block()
            switch.add_case(I64(case), block)
            builder.position_at_end(block)
            _tile(builder, height, registers, *arguments)
            builder.branch(end)
    builder.position_at_end(end)


def _transposed(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    half = SPAN // 2
    orders = [
        ir.Constant(_POSITIONS, [first + i // 2 + i % 2 * SPAN for i in range(SPAN)])
        for first in (0, half)
    ]
    for _ in range(SPAN.bit_length() - 1):
        rows = [
            builder.shuffle_vector(rows[i], rows[i + half], order)
            for i in range(half)
            for order in orders
        ]
    return rows


@gives_nothing
def turn(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Transpose up to `SPAN` by `SPAN` elements; `rows` and `columns` are the target's."""
    target, target_row, source, source_row, rows, columns = arguments
    sources = _rows_from(builder, source, source_row, columns, SPAN)
    whole = builder.and_(*(builder.icmp_signed(">=", n, I64(SPAN)) for n in (rows, columns)))
    with builder.if_else(whole, likely=True) as (full, part):
        with full:
            for i, row in enumerate(_transposed(builder, [_read(builder, at) for at in sources])):
                _write(builder, builder.add(target, builder.mul(target_row, I64(i))), row)
        with part:
            inside, edge = _leading(builder, rows), _leading(builder, columns)
            turned = _transposed(builder, [_read(builder, at, inside) for at in sources])
            # Last row first, so that the true last one overwrites its repetitions.
            targets = _rows_from(builder, target, target_row, rows, SPAN)
            for at, row in reversed(list(zip(targets, turned, strict=True))):
                _write(builder, at, row, edge)


@gives_nothing
def move(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value) -> None:
    """Copy up to `SPAN` elements."""
    with builder.if_else(builder.icmp_signed(">=", count, I64(SPAN)), likely=True) as (full, part):
        with full:
            _write(builder, target, _read(builder, source))
        with part:
            mask = _leading(builder, count)
            _write(builder, target, _read(builder, source, mask), mask)
