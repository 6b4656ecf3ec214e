"""Solving with triangles of middling size, with a right-hand side in each lane.

BLAS first copies a triangle into blocks, which at these sizes costs more than the solution. Here a
*panel* of `LANES` columns is copied to the workspace, where each of its rows is one vector.
"""

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import (
    LANES,
    VECTOR_BYTES,
    Lanes,
    load,
    multiply_add,
    repeat,
    repeat_element,
    store,
    store_element,
)
from .memory import call_address, data_of, load_int, size_of, store_int, stride_of, zero_bytes
from .records import Job
from .small_matrices import load_int32
from .target import ITEMSIZE, PANEL_BYTES, REGISTER_BYTES

# The sums of so many rows fit in the registers.
_ROWS = 4 if REGISTER_BYTES == 64 else 2


@inline
def load_panel(copy_block: int, panel: int, stack: Array, item: int, first: int) -> None:
    """Copy the columns from `first` on of a matrix of any strides. Spare lanes get zeros."""
    rows, columns = size_of(stack, -2), min(LANES, size_of(stack, -1) - first)
    if columns < LANES:
        zero_bytes(panel, rows * VECTOR_BYTES)
    source = data_of(stack) + item * stride_of(stack, -3) + first * stride_of(stack, -1)
    call_address(
        copy_block, panel, VECTOR_BYTES, PANEL_BYTES,
        source, stride_of(stack, -2), stride_of(stack, -1), rows, columns,
    )  # fmt: skip


@inline
def load_identity(panel: int, rows: int, first: int) -> None:
    zero_bytes(panel, rows * VECTOR_BYTES)
    for lane in range(min(LANES, rows - first)):
        store_element(panel + (first + lane) * VECTOR_BYTES + lane * ITEMSIZE, 1.0)


@inline
def store_panel(panel: int, stack: Array, item: int, first: int) -> None:
    """Copy a panel to the columns from `first` on of a row-major matrix."""
    target = data_of(stack) + item * stride_of(stack, -3) + first * ITEMSIZE
    for row in range(size_of(stack, -2)):
        vector = load(panel + row * VECTOR_BYTES)
        store(target + row * stride_of(stack, -2), vector, size_of(stack, -1) - first)


@inline
def swap_vectors(a: int, b: int) -> None:
    kept = load(a)
    store(a, load(b))
    store(b, kept)


@inline
def follow_pivots(panel: int, pivots: int, steps: int, backwards: bool) -> None:
    for step in range(steps):
        k = steps - 1 - step if backwards else step
        row = load_int32(pivots + 4 * k) - 1
        swap_vectors(panel + k * VECTOR_BYTES, panel + row * VECTOR_BYTES)


@inline
def finish_row(
    x: int, step: int, a: int, across: int, row: int, first: int, end: int, unit: bool, total: Lanes
) -> None:
    """Solve for a row, given the `total` of its terms in the columns before `first`."""
    for k in range(first, min(row, end)):
        total = multiply_add(repeat_element(a + k * across), load(x + k * step), total)
    store(x + row * step, load(x + row * step) - total)
    if not unit:
        store(x + row * step, load(x + row * step) / repeat_element(a + row * across))


@inline
def eliminate(
    x: int, step: int, a: int, down: int, across: int, size: int, end: int, unit: bool
) -> None:
    """Solve with the lower triangle `a`, of which only the columns before `end` count.

    The `size` rows of `x` are vectors that lie `step` bytes apart.
    """
    # The rows of a group share each load, and their sums do not wait for each other.
    for i in range(0, size, _ROWS):
        row0, row1 = a + i * down, a + min(i + 1, size - 1) * down
        row2, row3 = a + min(i + 2, size - 1) * down, a + min(i + 3, size - 1) * down
        sum0 = sum1 = sum2 = sum3 = repeat(0.0)
        for k in range(min(i, end)):
            known = load(x + k * step)
            sum0 = multiply_add(repeat_element(row0 + k * across), known, sum0)
            sum1 = multiply_add(repeat_element(row1 + k * across), known, sum1)
            if _ROWS == 4:
                sum2 = multiply_add(repeat_element(row2 + k * across), known, sum2)
                sum3 = multiply_add(repeat_element(row3 + k * across), known, sum3)
        for row in range(i, min(i + _ROWS, size)):
            finish_row(x, step, a + row * down, across, row, i, end, unit, sum0)
            sum0, sum1, sum2 = sum1, sum2, sum3


class SubstitutionJob(Job):
    """An item is a panel. `a` is a triangle, or with `pivots` the two triangles of an LU."""

    copy_block: int
    upper: bool
    unit: bool
    flipped: bool
    """Whether `a` is the transpose of the LU factors."""
    a: Array
    b: Array | None
    """Without right-hand sides, the result is the inverse."""
    pivots: Array | None
    result: Array


def solve(job: SubstitutionJob, start: int, stop: int, panel: int) -> None:
    size, panels = size_of(job.a, -1), (size_of(job.result, -1) + LANES - 1) // LANES
    for index in range(start, stop):
        item, first = index // panels, index % panels * LANES
        if job.b:
            load_panel(job.copy_block, panel, job.b, item, first)
        else:
            load_identity(panel, size, first)
        pivots = data_of(job.pivots) + 4 * item * size if job.pivots else 0
        if pivots and not job.flipped:
            follow_pivots(panel, pivots, size, False)
        for upper in range(0 if pivots else job.upper, 2 if pivots else job.upper + 1):
            # An upper triangle is a lower one, backwards.
            sign, last = 1 - 2 * upper, upper * (size - 1)
            down, across = stride_of(job.a, -2), stride_of(job.a, -1)
            a = data_of(job.a) + item * stride_of(job.a, -3) + last * (down + across)
            x, unit = panel + last * VECTOR_BYTES, upper == job.flipped if pivots else job.unit != 0
            eliminate(x, sign * VECTOR_BYTES, a, sign * down, sign * across, size, size, unit)
        if pivots and job.flipped:
            follow_pivots(panel, pivots, size, True)
        store_panel(panel, job.result, item, first)


class RowOrderJob(Job):
    """An item is a row of both row-major arrays."""

    pivots: Array
    result: Array


def order_rows(job: RowOrderJob, start: int, stop: int) -> None:
    rows, steps = size_of(job.result, -1), size_of(job.pivots, -1)
    for item in range(start, stop):
        order = data_of(job.result) + 8 * item * rows
        for row in range(rows):
            store_int(order, row, row)
        for row in range(steps):
            other = load_int32(data_of(job.pivots) + 4 * (item * steps + row)) - 1
            kept = load_int(order, row)
            store_int(order, row, load_int(order, other))
            store_int(order, other, kept)
