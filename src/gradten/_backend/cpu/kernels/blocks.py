"""Products and copies of *blocks*: matrices that are small enough to stay in the cache.

A matrix is passed as its address and its strides. `x_row` is the stride from one row of `x` to the
next, and `x_step` the stride along a row.

A matrix *in panels* has its columns in groups of `PANEL_COLUMNS`. Within a panel the elements of a
row are adjacent, and the panels are `x_panel` bytes apart. If `x_panel` is `PANEL_BYTES`, this is
an ordinary row-major matrix.
"""

from .lanes import copy_element
from .memory import prefetch
from .records import CACHE_LINE, Job
from .registers import (
    PANEL_COLUMNS,
    REGISTER_LANES,
    SHORT_TILE_ROWS,
    TILE_ROWS,
    copy_register,
    multiply_tile,
    transpose_square,
)
from .target import ITEMSIZE

# The processor does not foresee short pieces of rows that lie far apart, so a copy prefetches them.
ROWS_AHEAD = 8


class BlockJob(Job):
    """A job with the addresses of this module's two functions, for `call_address`."""

    multiply: int
    copy_block: int


def multiply(
    c: int, c_row: int,
    base: int, base_row: int,
    a: int, a_row: int, a_step: int,
    b: int, b_row: int, b_panel: int,
    rows: int, columns: int, depth: int,
) -> None:  # fmt: skip
    """`c = base + a @ b`, where `base` may be `c`, or the address 0 for no such term.

    `a` is `[rows, depth]`, with any strides. `b` is `[depth, columns]` in panels, and its rows are
    read on to the end of a register. Each sum is taken in order, so its bits do not depend on how
    a product is cut into rows and columns.
    """
    row = 0
    while row < rows:
        height = min(rows - row, TILE_ROWS if rows - row > 2 * SHORT_TILE_ROWS else SHORT_TILE_ROWS)
        left, right, column = a + row * a_row, b, 0
        while column < columns:
            target = c + row * c_row + column * ITEMSIZE
            width = min(PANEL_COLUMNS, columns - column)
            term = (base + row * base_row + column * ITEMSIZE) * (base != 0)
            for i in range(height):
                for at in range(0, width * ITEMSIZE, CACHE_LINE):
                    prefetch(target + i * c_row + at)
            multiply_tile(
                target, c_row, term, base_row, left, a_row, a_step, right, b_row,
                height, width, depth,
            )  # fmt: skip
            right, column = right + b_panel, column + PANEL_COLUMNS
        row += height


def copy_block(
    target: int, target_row: int, target_panel: int,
    source: int, source_row: int, source_step: int,
    rows: int, columns: int,
) -> None:  # fmt: skip
    """Copy a matrix of any strides into panels."""
    if source_step == ITEMSIZE:
        for row in range(rows):
            into, out_of = target + row * target_row, source + row * source_row
            for j in range(0, columns, REGISTER_LANES):
                at = j // PANEL_COLUMNS * target_panel + j % PANEL_COLUMNS * ITEMSIZE
                prefetch(out_of + ROWS_AHEAD * source_row + j * ITEMSIZE)
                copy_register(into + at, out_of + j * ITEMSIZE, columns - j)
    elif source_row == ITEMSIZE:
        for j in range(0, columns, REGISTER_LANES):
            into = target + j // PANEL_COLUMNS * target_panel + j % PANEL_COLUMNS * ITEMSIZE
            for row in range(0, rows, REGISTER_LANES):
                out_of = source + j * source_step + row * ITEMSIZE
                for i in range(REGISTER_LANES, 2 * REGISTER_LANES):
                    prefetch(out_of + i * source_step)
                transpose_square(
                    into + row * target_row, target_row, out_of, source_step,
                    rows - row, columns - j,
                )  # fmt: skip
    else:
        for row in range(rows):
            for j in range(0, columns, PANEL_COLUMNS):
                into = target + row * target_row + j // PANEL_COLUMNS * target_panel
                out_of = source + row * source_row + j * source_step
                for i in range(min(PANEL_COLUMNS, columns - j)):
                    copy_element(into + i * ITEMSIZE, out_of + i * source_step)
