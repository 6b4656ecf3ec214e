"""The product of a few dozen rows with a large weight, as in `linear` for a short sentence.

The general kernel would spend as long on copying the weight `b` into panels as on multiplying, and
cannot do both at once. These kernels read the weight once, where it lies, and fetch its next part
from memory while they multiply the present one. So no packed copy of a weight has to be kept.

A weight's gradient uses each element of its operands few times too, and so takes `stream_rows`.
"""

from functools import partial

from llvmlite import ir

from .codegen import I32, I64, effect, llvm_call, pointer
from .lanes import LANES, repeat_element, store
from .matmul import ProductJob, locate_block
from .memory import call_address, size_of, stride_of, zero_bytes
from .records import CACHE_LINE
from .registers import REGISTER_LANES, emit_tile
from .target import ITEMSIZE, PANEL_BYTES, REGISTER_BYTES

# The rows and the most registers of a tile. Its sums and its factors must fit in the registers.
HEIGHT, MOST_REGISTERS = (8, 3) if REGISTER_BYTES == 64 else (6, 2)
# So many columns of the result are gathered before they are transposed into their place.
STRIP = 48
# The bytes that every tile but a last, narrow one fetches for each term.
FETCHED = 2 * REGISTER_BYTES


def _fetch(
    builder: ir.IRBuilder, start: ir.Value, step: ir.Value, size: int, term: ir.Value
) -> None:
    """Ask for `size` bytes in the second-level cache, which awaits more lines than the first."""
    address = builder.add(start, builder.mul(term, step))
    for offset in range(0, size, CACHE_LINE):
        line = pointer(builder, builder.add(address, I64(offset)), ir.IntType(8))
        llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))


@effect
def multiply_fetching(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """`multiply_tile` for whole registers. At its term `i`, it fetches `ahead + i * ahead_step`."""
    ahead, ahead_step, *operands, registers, depth = arguments
    end = builder.append_basic_block()
    switch = builder.switch(registers, end)
    for count in range(1, MOST_REGISTERS + 1):
        block = builder.append_basic_block()
        switch.add_case(I64(count), block)
        builder.position_at_end(block)
        fetch = partial(_fetch, builder, ahead, ahead_step, count * REGISTER_BYTES)
        columns = I64(count * REGISTER_LANES)
        emit_tile(builder, HEIGHT, count, *operands, columns, depth, at_each_term=fetch)
        builder.branch(end)
    builder.position_at_end(end)


def stream_columns(job: ProductJob, start: int, stop: int, workspace: int) -> None:
    """For a `b` whose columns have adjacent elements, this computes `c.T = b.T @ a.T`.

    The workspace holds `a.T`, and after that a strip of `c.T`.
    """
    m, k, c_row = size_of(job.a, -2), size_of(job.a, -1), size_of(job.c, -1) * ITEMSIZE
    b_step, most_depth = stride_of(job.b, -1), job.block_depth
    registers = (m + REGISTER_LANES - 1) // REGISTER_LANES
    passes, width = (registers + MOST_REGISTERS - 1) // MOST_REGISTERS, registers * REGISTER_BYTES
    strip, ahead_step, copied = workspace + k * width, HEIGHT * ITEMSIZE // passes, 0
    for item in range(start, stop):
        c, a, b, bias, _, columns = locate_block(job, item)
        if a != copied:
            copied = a
            if m % REGISTER_LANES:
                # The lanes past the last row reach no result, but subnormals there would be slow.
                zero_bytes(workspace, k * width)
            call_address(
                job.copy_block, workspace, width, PANEL_BYTES,
                a, stride_of(job.a, -1), stride_of(job.a, -2), k, m,
            )  # fmt: skip
        for left in range(0, columns, STRIP):
            count = min(STRIP, columns - left)
            for j in range(count if bias else 0):
                term = repeat_element(bias + (left + j) * ITEMSIZE)
                for i in range(0, registers * REGISTER_LANES, LANES):
                    store(strip + j * width + i * ITEMSIZE, term, registers * REGISTER_LANES - i)
            for j in range(0, count, HEIGHT):
                weights = b + (left + j) * b_step
                ahead = weights + 2 * HEIGHT * b_step
                for first in range(0, k, most_depth):
                    depth = min(most_depth, k - first)
                    for part in range(passes):
                        begin, end = part * registers // passes, (part + 1) * registers // passes
                        sums = strip + j * width + begin * REGISTER_BYTES
                        multiply_fetching(
                            ahead, ahead_step, sums, width, sums if bias or first else 0, width,
                            weights + first * ITEMSIZE, b_step, ITEMSIZE,
                            workspace + first * width + begin * REGISTER_BYTES, width,
                            min(HEIGHT, count - j), end - begin, depth,
                        )  # fmt: skip
                        ahead += depth * ahead_step
            call_address(
                job.copy_block, c + left * ITEMSIZE, c_row, PANEL_BYTES,
                strip, ITEMSIZE, width, m, count,
            )  # fmt: skip


def stream_rows(job: ProductJob, start: int, stop: int) -> None:
    """For a `b` whose rows have adjacent elements, and fill whole registers."""
    k, c_row, most_depth = size_of(job.a, -1), size_of(job.c, -1) * ITEMSIZE, job.block_depth
    a_row, a_step, b_row = stride_of(job.a, -2), stride_of(job.a, -1), stride_of(job.b, -2)
    for item in range(start, stop):
        # The first terms of each sum are added to the bias, and the later ones to `c`.
        c, a, b, base, rows, columns = locate_block(job, item)
        base_row, registers, spare = 0, columns // REGISTER_LANES, (rows - 1) // HEIGHT
        for first in range(0, k, most_depth):
            for register in range(0, registers, MOST_REGISTERS):
                at = register * REGISTER_BYTES
                right = b + first * b_row + at
                for row in range(0, rows, HEIGHT):
                    ahead, ahead_step = right + most_depth * b_row, b_row
                    # One tile in a column suffices to fetch `b`. Others fetch a transposed `a`.
                    part = (register // MOST_REGISTERS * spare + row // HEIGHT - 1) * FETCHED
                    if row and a_row == ITEMSIZE and part < rows * ITEMSIZE:
                        ahead, ahead_step = a + (first + most_depth) * a_step + part, a_step
                    multiply_fetching(
                        ahead, ahead_step, c + row * c_row + at, c_row,
                        base + row * base_row + at if base else 0, base_row,
                        a + row * a_row + first * a_step, a_row, a_step, right, b_row,
                        min(HEIGHT, rows - row), min(MOST_REGISTERS, registers - register),
                        min(most_depth, k - first),
                    )  # fmt: skip
            base, base_row = c, c_row
