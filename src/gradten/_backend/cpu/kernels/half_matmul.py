"""The general matrix product of 16-bit floats, which are read where they lie and summed in float32.

Blocks of the operands are packed as *pairs*: a 32-bit word holds two consecutive terms of a sum.
Words are copied and transposed like float32s, and a processor with bfloat16 instructions multiplies
them as they are. Elsewhere each row of pairs is then split into two rows of float32s. Strides are
named as in `blocks`.
"""

from llvmlite import ir

from .codegen import I32, I64, effect, pointer, read_vector, write_vector
from .formula_loops import convert
from .lanes import LANES, load
from .matmul import STRIP_ROWS, ProductJob, locate_block
from .memory import call_address, prefetch, size_of, stride_of
from .registers import PANEL_COLUMNS, REGISTER_LANES
from .stored import read_halves, store_stored
from .target import DTYPE, ITEMSIZE, MULTIPLIES_PAIRS, PANEL_BYTES, STORED_SIZE

# How many rows of a packed block one pair of terms takes.
PAIR_ROWS = 1 if MULTIPLIES_PAIRS else 2
# The processor does not foresee short pieces of rows that lie far apart, so a copy prefetches them.
ROWS_AHEAD = 8

_HALF = ir.IntType(16)
_WORDS, _HALVES = ir.VectorType(I32, REGISTER_LANES), ir.VectorType(_HALF, REGISTER_LANES)
_SIXTEEN = _WORDS([16] * REGISTER_LANES)


class HalfProductJob(ProductJob):
    """`multiply` is the function for pairs if the processor has one, and else that for float32."""

    pack: int
    """The address of `pack`."""


@effect
def pair_rows(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Fill a register with pairs, from at most so many elements of each of two rows."""
    target, first, first_count, second, second_count = arguments
    low, high = (
        builder.zext(read_halves(builder, row, count, REGISTER_LANES), _WORDS)
        for row, count in ((first, first_count), (second, second_count))
    )
    write_vector(builder, target, builder.or_(low, builder.shl(high, _SIXTEEN)))


@effect
def copy_half(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, kept: ir.Value) -> None:
    """Copy one element, or write 0 in its place unless `kept`."""
    bits = builder.load(pointer(builder, source, _HALF), align=1)
    bits = builder.select(builder.icmp_signed("!=", kept, I64(0)), bits, _HALF(0))
    builder.store(bits, pointer(builder, target, _HALF), align=1)


@effect
def split_pairs(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> None:
    """Widen the register of pairs at `first`, into that place and into `second`."""
    pairs = read_vector(builder, first, _WORDS(None))
    for target, words in (first, pairs), (second, builder.lshr(pairs, _SIXTEEN)):
        halves = builder.trunc(words, _HALVES)
        write_vector(builder, target, convert(builder, halves, DTYPE, "float32", REGISTER_LANES))


def pack(
    copy_block: int, target: int, target_row: int, target_panel: int,
    source: int, source_row: int, source_step: int,
    depth: int, columns: int,
) -> None:  # fmt: skip
    """Copy `[depth, columns]` into panels for `multiply`. An odd depth gets a row of zeros."""
    pair_row, pairs, done = PAIR_ROWS * target_row, (depth + 1) // 2, 0
    if source_step == STORED_SIZE:
        for pair in range(pairs):
            into, first = target + pair * pair_row, source + 2 * pair * source_row
            for j in range(0, columns, REGISTER_LANES):
                at = j // PANEL_COLUMNS * target_panel + j % PANEL_COLUMNS * ITEMSIZE
                out_of, count = first + j * STORED_SIZE, columns - j
                prefetch(out_of + (ROWS_AHEAD + j // REGISTER_LANES % 2) * source_row)
                others = count if 2 * pair + 1 < depth else 0
                pair_rows(into + at, out_of, count, out_of + source_row, others)
        done = pairs
    elif source_row == STORED_SIZE:
        done = depth // 2
        call_address(
            copy_block, target, pair_row, target_panel, source, ITEMSIZE, source_step, done, columns
        )
    for row in range(2 * done, 2 * pairs):
        into = target + row // 2 * pair_row + row % 2 * STORED_SIZE
        out_of = source + min(row, depth - 1) * source_row
        for j in range(columns):
            at = j // PANEL_COLUMNS * target_panel + j % PANEL_COLUMNS * ITEMSIZE
            copy_half(into + at, out_of + j * source_step, depth - row)
    if not MULTIPLIES_PAIRS:
        for first in range(0, columns, PANEL_COLUMNS):
            width = min(PANEL_COLUMNS, columns - first) * ITEMSIZE
            for pair in range(pairs):
                into = target + first // PANEL_COLUMNS * target_panel + pair * pair_row
                for at in range(into, into + width, REGISTER_LANES * ITEMSIZE):
                    split_pairs(at, at + target_row)


def multiply_blocks(job: HalfProductJob, start: int, stop: int, workspace: int) -> None:
    """The workspace holds a strip of `a`, a block of `b`, and the sums. The depth is even."""
    multiply, copy_block, most_depth = job.multiply, job.copy_block, job.block_depth
    c_row, k = size_of(job.c, -1) * STORED_SIZE, size_of(job.a, -1)
    a_row, a_step = stride_of(job.a, -2), stride_of(job.a, -1)
    b_row, b_step = stride_of(job.b, -2), stride_of(job.b, -1)
    most_steps, sums_row = most_depth // 2 * PAIR_ROWS, job.block_columns * ITEMSIZE
    right = workspace + most_steps * STRIP_ROWS * ITEMSIZE
    all_sums = right + most_steps * sums_row
    for item in range(start, stop):
        c, a, b, bias, rows, columns = locate_block(job, item)
        for first in range(0, k, most_depth):
            depth = min(most_depth, k - first)
            steps = (depth + 1) // 2 * PAIR_ROWS
            call_address(
                job.pack, copy_block, right, PANEL_BYTES, steps * PANEL_BYTES,
                b + first * b_row, b_row, b_step, depth, columns,
            )  # fmt: skip
            for row in range(0, rows, STRIP_ROWS):
                height, left = min(STRIP_ROWS, rows - row), a + row * a_row + first * a_step
                left_row, left_step = a_row, ITEMSIZE
                if not MULTIPLIES_PAIRS or a_step != STORED_SIZE or depth % 2:
                    left_row, left_step = ITEMSIZE, STRIP_ROWS * ITEMSIZE
                    call_address(
                        job.pack, copy_block, workspace, left_step, PANEL_BYTES,
                        left, a_step, a_row, depth, height,
                    )  # fmt: skip
                    left = workspace
                # If all terms are taken at once, every strip can use the same memory for its sums.
                sums = all_sums + (row * sums_row if k > most_depth else 0)
                call_address(
                    multiply, sums, sums_row, sums if first else bias, sums_row if first else 0,
                    left, left_row, left_step, right, PANEL_BYTES, steps * PANEL_BYTES,
                    height, columns, steps,
                )  # fmt: skip
                for i in range(height if first + depth == k else 0):
                    into, out_of = c + (row + i) * c_row, sums + i * sums_row
                    for j in range(0, columns, LANES):
                        total = load(out_of + j * ITEMSIZE, columns - j)
                        store_stored(into + j * STORED_SIZE, total, columns - j)
