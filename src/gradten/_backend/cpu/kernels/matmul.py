"""Batches of matrix products: `c = a @ b + bias`, with `a` `[..., m, k]` and `b` `[..., k, n]`.

The result is row-major, the operands have any strides, and their batch dims broadcast. Strides are
named as in `blocks`.

`multiply_blocks` is the general kernel. It copies a block of `b` into panels that stay in the
cache, and multiplies many rows of `a` by that block. If `a` has few rows, each element of `b` is
used only a few times and memory sets the pace. The other two kernels then read `b` where it lies:
`dot_columns` if its columns have adjacent elements, and `sweep_rows` if its rows have.

Those two also take 16-bit floats, for which `half_matmul` has the general kernel. The bias is
always in the dtype that is computed with.
"""

from gradten._backend.protocol import Array

from .blocks import BlockJob
from .codegen import inline
from .lanes import LANES, load, multiply_add, repeat, repeat_element, store, sum_lanes
from .memory import call_address, copy_bytes, data_of, rank_of, size_of, stride_of, zero_bytes
from .records import Job
from .registers import PANEL_COLUMNS, REGISTER_LANES, TILE_ROWS
from .stored import TERMS, add_products, load_stored, load_terms, repeat_stored, store_stored
from .target import ITEMSIZE, PANEL_BYTES, STORED_SIZE

# How many rows of `a` are copied at once, if a row's elements are not adjacent.
STRIP_ROWS = 8 * TILE_ROWS


class ProductJob(BlockJob):
    """An item is one block of one matrix of the result."""

    block_rows: int
    block_columns: int
    block_depth: int
    """How many terms of each sum are taken at a time."""
    c: Array
    a: Array
    b: Array
    bias: Array | None
    """A term for each column."""


@inline
def matrix_address(array: Array, result: Array, index: int) -> int:
    """The address of the matrix in `array` that goes into the matrix `index` of `result`."""
    address = data_of(array)
    for dim in range(3, rank_of(array) + 1):
        size = size_of(result, -dim)
        if size_of(array, -dim) > 1:
            address += index % size * stride_of(array, -dim)
        index //= size
    return address


@inline
def locate_block(job: ProductJob, item: int) -> tuple[int, int, int, int, int, int]:
    """The addresses of an item's part of `c`, `a`, `b` and the bias, and its rows and columns."""
    height, width = job.block_rows, job.block_columns
    m, n = size_of(job.c, -2), size_of(job.c, -1)
    down, across = (m + height - 1) // height, (n + width - 1) // width
    index = item // across // down
    row, column = item // across % down * height, item % across * width
    return (
        data_of(job.c) + ((index * m + row) * n + column) * STORED_SIZE,
        matrix_address(job.a, job.c, index) + row * stride_of(job.a, -2),
        matrix_address(job.b, job.c, index) + column * stride_of(job.b, -1),
        data_of(job.bias) + column * ITEMSIZE if job.bias else 0,
        min(height, m - row),
        min(width, n - column),
    )


def multiply_blocks(job: ProductJob, start: int, stop: int, workspace: int) -> None:
    """The workspace holds a strip of `a`, and after that a block of `b`."""
    multiply, copy_block, most_depth = job.multiply, job.copy_block, job.block_depth
    c_row, k = size_of(job.c, -1) * ITEMSIZE, size_of(job.a, -1)
    a_row, a_step = stride_of(job.a, -2), stride_of(job.a, -1)
    b_row, b_step = stride_of(job.b, -2), stride_of(job.b, -1)
    b_copy = workspace + most_depth * STRIP_ROWS * ITEMSIZE
    for item in range(start, stop):
        # The first terms of each sum are added to the bias, and the later ones to `c`.
        c, a, b, base, rows, columns = locate_block(job, item)
        base_row = 0
        for first in range(0, k, most_depth):
            depth, right = min(most_depth, k - first), b + first * b_row
            if rows <= TILE_ROWS and b_step == ITEMSIZE and columns % REGISTER_LANES == 0:
                # Each element of `b` is used once, so a copy would not pay.
                right_row, right_panel = b_row, PANEL_BYTES
            else:
                right_row, right_panel = PANEL_BYTES, depth * PANEL_BYTES
                call_address(
                    copy_block, b_copy, right_row, right_panel, right, b_row, b_step, depth, columns
                )
                right = b_copy
            for row in range(0, rows, STRIP_ROWS):
                height, left = min(STRIP_ROWS, rows - row), a + row * a_row + first * a_step
                left_row, left_step = a_row, a_step
                if a_step != ITEMSIZE and columns > PANEL_COLUMNS:
                    # The strip is read once for each panel, so a dense, transposed copy pays.
                    left_row, left_step = ITEMSIZE, STRIP_ROWS * ITEMSIZE
                    call_address(
                        copy_block, workspace, left_step, PANEL_BYTES,
                        left, a_step, a_row, depth, height,
                    )  # fmt: skip
                    left = workspace
                call_address(
                    multiply, c + row * c_row, c_row, base + row * base_row, base_row,
                    left, left_row, left_step, right, right_row, right_panel,
                    height, columns, depth,
                )  # fmt: skip
            base, base_row = c, c_row


def dot_columns(job: ProductJob, start: int, stop: int) -> None:
    """Each element of `c` is a dot product. The rows of `a` have adjacent elements too."""
    c_row, k = size_of(job.c, -1) * STORED_SIZE, size_of(job.a, -1)
    a_row, b_step = stride_of(job.a, -2), stride_of(job.b, -1)
    for item in range(start, stop):
        c, a, b, bias, rows, columns = locate_block(job, item)
        # Four columns that lie far apart are taken at once, as several long streams read fastest.
        quarter = (columns + 3) // 4
        for j0 in range(quarter):
            j1, j2 = min(j0 + quarter, columns - 1), min(j0 + 2 * quarter, columns - 1)
            j3 = min(j0 + 3 * quarter, columns - 1)
            for row in range(rows):
                s0 = s1 = s2 = s3 = repeat(0.0)
                for i in range(0, k, TERMS):
                    x = load_terms(a + row * a_row + i * STORED_SIZE, k - i)
                    at = b + i * STORED_SIZE
                    s0 = add_products(x, load_terms(at + j0 * b_step, k - i), s0)
                    s1 = add_products(x, load_terms(at + j1 * b_step, k - i), s1)
                    s2 = add_products(x, load_terms(at + j2 * b_step, k - i), s2)
                    s3 = add_products(x, load_terms(at + j3 * b_step, k - i), s3)
                for j, sums in (j0, s0), (j1, s1), (j2, s2), (j3, s3):
                    total = sum_lanes(sums)
                    if bias:
                        total += repeat_element(bias + j * ITEMSIZE)
                    store_stored(c + row * c_row + j * STORED_SIZE, total, 1)


class SweepJob(Job):
    """An item is a run of the rows of one matrix `b`, and gives one term of the product."""

    run_length: int
    terms: Array
    """`[item, m, n]`. The caller adds the terms up, and the first includes the bias."""
    a: Array
    b: Array
    bias: Array | None


def sweep_rows(job: SweepJob, start: int, stop: int) -> None:
    """Add each row of `b`, times an element of `a`, to each row of the term."""
    run_length, a, b, bias = job.run_length, job.a, job.b, job.bias
    m, k, n = size_of(a, -2), size_of(a, -1), size_of(b, -1)
    a_step, b_row = stride_of(a, -1), stride_of(b, -2)
    for item in range(start, stop):
        out, first = data_of(job.terms) + item * m * n * ITEMSIZE, item * run_length
        zero_bytes(out, m * n * ITEMSIZE)
        for row in range(m if bias and not item else 0):
            copy_bytes(out + row * n * ITEMSIZE, data_of(bias), n * ITEMSIZE)
        # As in `dot_columns`, four streams are read at once. The rows that are left over follow.
        quarter, end = min(run_length, k - first) // 4, min(first + run_length, k)
        for row_of_b in range(first, first + quarter):
            right, apart = data_of(b) + row_of_b * b_row, quarter * b_row
            for row in range(m):
                left = data_of(a) + row * stride_of(a, -2) + row_of_b * a_step
                c = out + row * n * ITEMSIZE
                x0, x1 = repeat_stored(left), repeat_stored(left + quarter * a_step)
                x2 = repeat_stored(left + 2 * quarter * a_step)
                x3 = repeat_stored(left + 3 * quarter * a_step)
                for i in range(0, n, LANES):
                    at = right + i * STORED_SIZE
                    total = multiply_add(x0, load_stored(at, n - i), load(c + i * ITEMSIZE, n - i))
                    total = multiply_add(x1, load_stored(at + apart, n - i), total)
                    total = multiply_add(x2, load_stored(at + 2 * apart, n - i), total)
                    total = multiply_add(x3, load_stored(at + 3 * apart, n - i), total)
                    store(c + i * ITEMSIZE, total, n - i)
        for row_of_b in range(first + 4 * quarter, end):
            right = data_of(b) + row_of_b * b_row
            for row in range(m):
                x0 = repeat_stored(data_of(a) + row * stride_of(a, -2) + row_of_b * a_step)
                for i in range(0, n, LANES):
                    at = out + (row * n + i) * ITEMSIZE
                    term = load_stored(right + i * STORED_SIZE, n - i)
                    store(at, multiply_add(x0, term, load(at, n - i)), n - i)
