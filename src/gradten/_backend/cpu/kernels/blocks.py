"""Products and copies of blocks that fit the cache. Other kernels call these by address.

A matrix *in panels* has its columns in runs of `PANEL`: a run's elements are adjacent, and the
runs are `panel` bytes apart. With `PANEL_BYTES` for that, it is an ordinary row-major matrix.
"""

from gradten._backend.cpu.kernels.lanes import ITEM, copy_element
from gradten._backend.cpu.kernels.memory import prefetch
from gradten._backend.cpu.kernels.registers import PANEL, SHORT, SPAN, TALL, move, tile, turn

# The processor does not foresee short pieces of rows that lie far apart.
ROWS_AHEAD = 8


def multiply(
    c: int,
    c_row: int,
    base: int,
    base_row: int,
    a: int,
    a_row: int,
    a_step: int,
    b: int,
    b_row: int,
    b_panel: int,
    rows: int,
    columns: int,
    depth: int,
) -> int:
    """`c = base + a @ b`, where `base` may be `c`, or the address 0 for nothing.

    `a` has any strides. `b` is in panels, and its rows are read on to a whole register. Each sum
    is taken in order, so its bits do not depend on how a product is cut into rows and columns.
    """
    row = 0
    while row < rows:
        height = min(rows - row, TALL if rows - row > 2 * SHORT else SHORT)
        left, right, column = a + row * a_row, b, 0
        while column < columns:
            target, width = c + row * c_row + column * ITEM, min(PANEL, columns - column)
            start = (base + row * base_row + column * ITEM) * (base != 0)
            for i in range(height):
                for at in range(0, width * ITEM, 64):
                    prefetch(target + i * c_row + at)
            tile(
                target, c_row, start, base_row, left, a_row, a_step, right, b_row,
                height, width, depth,
            )  # fmt: skip
            right, column = right + b_panel, column + PANEL
        row += height
    return 0


def copy_block(
    target: int,
    target_row: int,
    target_panel: int,
    source: int,
    source_row: int,
    source_step: int,
    rows: int,
    columns: int,
) -> int:
    """Copy a matrix of any strides into panels."""
    if source_step == ITEM:
        for row in range(rows):
            into, out_of = target + row * target_row, source + row * source_row
            for j in range(0, columns, SPAN):
                at = j // PANEL * target_panel + j % PANEL * ITEM
                prefetch(out_of + ROWS_AHEAD * source_row + j * ITEM)
                move(into + at, out_of + j * ITEM, columns - j)
    elif source_row == ITEM:
        for j in range(0, columns, SPAN):
            into = target + j // PANEL * target_panel + j % PANEL * ITEM
            for row in range(0, rows, SPAN):
                out_of = source + j * source_step + row * ITEM
                for i in range(SPAN, 2 * SPAN):
                    prefetch(out_of + i * source_step)
                turn(
                    into + row * target_row, target_row, out_of, source_step,
                    rows - row, columns - j,
                )  # fmt: skip
    else:
        for row in range(rows):
            for j in range(0, columns, PANEL):
                into = target + row * target_row + j // PANEL * target_panel
                out_of = source + row * source_row + j * source_step
                for i in range(min(PANEL, columns - j)):
                    copy_element(into + i * ITEM, out_of + i * source_step)
    return 0
