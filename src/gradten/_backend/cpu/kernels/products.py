"""Batches of matrix products. An item is one block of one result.

The arguments are the addresses of `multiply` and `copy_block`, a block's rows, columns and depth,
the row-major result, `a`, `b`, and a bias for each column or 0. The batch dims broadcast.
"""

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    load,
    multiply_add,
    plus,
    repeat,
    repeat_element,
    store,
    sum_lanes,
)
from gradten._backend.cpu.kernels.memory import (
    argument,
    call_address,
    copy_bytes,
    data,
    rank_of,
    size_of,
    stride_of,
    zero_bytes,
)
from gradten._backend.cpu.kernels.precision import PANEL_BYTES
from gradten._backend.cpu.kernels.registers import PANEL, SPAN, TALL

# How many rows of `a` are copied at once, if a row's elements are not adjacent.
STRIP = 8 * TALL


@compiled
def matrix(array: int, result: int, index: int) -> int:
    """The address of the matrix in `array` that makes the one at `index` in `result`."""
    address = data(array)
    for dim in range(3, rank_of(array) + 1):
        size = size_of(result, -dim)
        if size_of(array, -dim) > 1:
            address += index % size * stride_of(array, -dim)
        index //= size
    return address


@compiled
def block(job: int, item: int) -> tuple[int, int, int, int, int, int]:
    """The addresses of the item's part of the result, `a`, `b` and the bias, and its sizes."""
    height, width = argument(job, 2), argument(job, 3)
    c, a, b, bias = argument(job, 5), argument(job, 6), argument(job, 7), argument(job, 8)
    m, n = size_of(c, -2), size_of(c, -1)
    down, across = (m + height - 1) // height, (n + width - 1) // width
    index, row, column = (
        item // across // down,
        item // across % down * height,
        item % across * width,
    )
    return (
        data(c) + ((index * m + row) * n + column) * ITEM,
        matrix(a, c, index) + row * stride_of(a, -2),
        matrix(b, c, index) + column * stride_of(b, -1),
        data(bias) + column * ITEM if bias else 0,
        min(height, m - row),
        min(width, n - column),
    )


def product(job: int, start: int, stop: int, workspace: int) -> int:
    multiply, copy, run = argument(job, 0), argument(job, 1), argument(job, 4)
    left, right = argument(job, 6), argument(job, 7)
    c_row, k = size_of(argument(job, 5), -1) * ITEM, size_of(left, -1)
    a_row, a_step = stride_of(left, -2), stride_of(left, -1)
    b_row, b_step = stride_of(right, -2), stride_of(right, -1)
    packed = workspace + run * STRIP * ITEM
    for item in range(start, stop):
        c, a, b, base, rows, columns = block(job, item)
        base_row = 0
        for first in range(0, k, run):
            depth, panels = min(run, k - first), b + first * b_row
            if rows <= TALL and b_step == ITEM and columns % SPAN == 0:
                # Each element of `b` is used once, so a copy would not pay.
                step, panel = b_row, PANEL_BYTES
            else:
                step, panel = PANEL_BYTES, depth * PANEL_BYTES
                call_address(copy, packed, step, panel, panels, b_row, b_step, depth, columns)
                panels = packed
            for row in range(0, rows, STRIP):
                height, strip = min(STRIP, rows - row), a + row * a_row + first * a_step
                down, along = a_row, a_step
                if a_step != ITEM and columns > PANEL:
                    down, along = ITEM, STRIP * ITEM
                    call_address(
                        copy, workspace, along, PANEL_BYTES, strip, a_step, a_row, depth, height
                    )
                    strip = workspace
                call_address(
                    multiply, c + row * c_row, c_row, base + row * base_row, base_row,
                    strip, down, along, panels, step, panel, height, columns, depth,
                )  # fmt: skip
            base, base_row = c, c_row
    return 0


def dots(job: int, start: int, stop: int) -> int:
    """For few rows, if they and the columns of `b` have adjacent elements. Memory sets the pace."""
    left, zero = argument(job, 6), repeat(0.0)
    c_row, k = size_of(argument(job, 5), -1) * ITEM, size_of(left, -1)
    a_row, b_step = stride_of(left, -2), stride_of(argument(job, 7), -1)
    for item in range(start, stop):
        c, a, b, bias, rows, columns = block(job, item)
        # Four columns at a time, far apart: several long streams are read fastest.
        quarter = (columns + 3) // 4
        for j0 in range(quarter):
            j1, j2 = min(j0 + quarter, columns - 1), min(j0 + 2 * quarter, columns - 1)
            j3 = min(j0 + 3 * quarter, columns - 1)
            for row in range(rows):
                s0 = s1 = s2 = s3 = zero
                for i in range(0, k, LANES):
                    x, at = load(a + row * a_row + i * ITEM, k - i, zero), b + i * ITEM
                    s0 = multiply_add(x, load(at + j0 * b_step, k - i, zero), s0)
                    s1 = multiply_add(x, load(at + j1 * b_step, k - i, zero), s1)
                    s2 = multiply_add(x, load(at + j2 * b_step, k - i, zero), s2)
                    s3 = multiply_add(x, load(at + j3 * b_step, k - i, zero), s3)
                for j, sums in (j0, s0), (j1, s1), (j2, s2), (j3, s3):
                    total = sum_lanes(sums)
                    if bias:
                        total = plus(total, repeat_element(bias + j * ITEM))
                    store(c + row * c_row + j * ITEM, 1, total)
    return 0


def sweep(job: int, start: int, stop: int) -> int:
    """For few rows and one matrix `b`, whose rows have adjacent elements and are read in order.

    An item is a run of those rows, and gives one term of the result `[item, rows, columns]`. The
    arguments are only the length of a run, that result, `a`, `b`, and the bias or 0.
    """
    run, left, right, bias = argument(job, 0), argument(job, 2), argument(job, 3), argument(job, 4)
    m, k, n, zero = size_of(left, -2), size_of(left, -1), size_of(right, -1), repeat(0.0)
    a_step, b_row = stride_of(left, -1), stride_of(right, -2)
    for item in range(start, stop):
        out, first = data(argument(job, 1)) + item * m * n * ITEM, item * run
        zero_bytes(out, m * n * ITEM)
        for row in range(m if bias and not item else 0):
            copy_bytes(out + row * n * ITEM, data(bias), n * ITEM)
        quarter, end = min(run, k - first) // 4, min(first + run, k)
        for row_of_b in range(first, first + quarter):
            b, apart = data(right) + row_of_b * b_row, quarter * b_row
            for row in range(m):
                a, c = (
                    data(left) + row * stride_of(left, -2) + row_of_b * a_step,
                    out + row * n * ITEM,
                )
                x0, x1 = repeat_element(a), repeat_element(a + quarter * a_step)
                x2 = repeat_element(a + 2 * quarter * a_step)
                x3 = repeat_element(a + 3 * quarter * a_step)
                for i in range(0, n, LANES):
                    at = b + i * ITEM
                    total = multiply_add(x0, load(at, n - i, zero), load(c + i * ITEM, n - i, zero))
                    total = multiply_add(x1, load(at + apart, n - i, zero), total)
                    total = multiply_add(x2, load(at + 2 * apart, n - i, zero), total)
                    total = multiply_add(x3, load(at + 3 * apart, n - i, zero), total)
                    store(c + i * ITEM, n - i, total)
        for row_of_b in range(first + 4 * quarter, end):
            b = data(right) + row_of_b * b_row
            for row in range(m):
                x0 = repeat_element(data(left) + row * stride_of(left, -2) + row_of_b * a_step)
                for i in range(0, n, LANES):
                    at = out + (row * n + i) * ITEM
                    term = load(b + i * ITEM, n - i, zero)
                    store(at, n - i, multiply_add(x0, term, load(at, n - i, zero)))
    return 0
