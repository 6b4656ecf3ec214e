"""Euclidean distances between rows, and their gradients, from the rows' differences.

A subtraction and a multiplication run side by side, so this costs little more than a matrix product
does, and nothing cancels. Arrays are row-major, with one batch dim. Nothing here guards against
squares that leave the range of the dtype.
"""

from gradten._backend.protocol import Array

from .lanes import (
    LANES,
    VECTOR_BYTES,
    Lanes,
    lanes_function,
    load,
    multiply_add,
    repeat,
    repeat_element,
    store,
)
from .memory import data_of, size_of, stride_of
from .records import Job
from .target import ITEMSIZE

ROWS_AT_ONCE = 4
RUN = 128
"""A long sum stays accurate if it is first taken over runs of this many terms."""


@lanes_function
def add_squared_gap(a: Lanes, b: Lanes, total: Lanes) -> Lanes:
    gap = a - b
    return gap.fma(gap, total)


@lanes_function
def root(x: Lanes) -> Lanes:
    return x.intrinsic("sqrt")


class DistancesJob(Job):
    """An item is `ROWS_AT_ONCE` rows of the result."""

    result: Array
    """`[batch, n, m]`."""
    a: Array
    """`[batch, n, width]`."""
    panels: Array
    """`[batch, panel, width, LANES]`, which holds the other operand with a row in each lane."""


def distances(job: DistancesJob, start: int, stop: int) -> None:
    n, m, width = size_of(job.result, -2), size_of(job.result, -1), size_of(job.a, -1)
    tiles, zero = (n + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE, repeat(0.0)
    a_row, out_row, panels = width * ITEMSIZE, m * ITEMSIZE, size_of(job.panels, -3)
    for item in range(start, stop):
        batch, top = item // tiles, item % tiles * ROWS_AT_ONCE
        # The last row stands in for those that are missing.
        second, third, fourth = min(1, n - 1 - top), min(2, n - 1 - top), min(3, n - 1 - top)
        a = data_of(job.a) + (batch * n + top) * a_row
        out = data_of(job.result) + (batch * n + top) * out_row
        b = data_of(job.panels) + batch * panels * width * VECTOR_BYTES
        for column in range(0, m, LANES):
            sum1 = sum2 = sum3 = sum4 = zero
            for first in range(0, width, RUN):
                run1 = run2 = run3 = run4 = zero
                for i in range(first, min(first + RUN, width)):
                    others, at = load(b), a + i * ITEMSIZE
                    run1 = add_squared_gap(others, repeat_element(at), run1)
                    run2 = add_squared_gap(others, repeat_element(at + second * a_row), run2)
                    run3 = add_squared_gap(others, repeat_element(at + third * a_row), run3)
                    run4 = add_squared_gap(others, repeat_element(at + fourth * a_row), run4)
                    b += VECTOR_BYTES
                sum1, sum2, sum3, sum4 = sum1 + run1, sum2 + run2, sum3 + run3, sum4 + run4
            at = out + column * ITEMSIZE
            store(at, root(sum1), m - column)
            store(at + second * out_row, root(sum2), m - column)
            store(at + third * out_row, root(sum3), m - column)
            store(at + fourth * out_row, root(sum4), m - column)


class PullsJob(Job):
    """An item is `ROWS_AT_ONCE` rows of the result."""

    result: Array
    a: Array
    """`[batch, n, width]`, as the result is."""
    b: Array
    """`[batch, m, width]`."""
    weights: Array
    """`[batch, n, m]`, with any strides."""


def weighted_gaps(job: PullsJob, start: int, stop: int) -> None:
    """Row `i` of the result is the sum of `weights[i, j] * (a[i] - b[j])`."""
    n, m, width = size_of(job.a, -2), size_of(job.b, -2), size_of(job.a, -1)
    tiles, zero, row = (n + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE, repeat(0.0), width * ITEMSIZE
    down, across = stride_of(job.weights, -2), stride_of(job.weights, -1)
    for item in range(start, stop):
        batch, top = item // tiles, item % tiles * ROWS_AT_ONCE
        second, third, fourth = min(1, n - 1 - top), min(2, n - 1 - top), min(3, n - 1 - top)
        weights = data_of(job.weights) + batch * stride_of(job.weights, -3) + top * down
        for i in range(0, width, LANES):
            a, count = data_of(job.a) + (batch * n + top) * row + i * ITEMSIZE, width - i
            b = data_of(job.b) + batch * m * row + i * ITEMSIZE
            a1, a2 = load(a, count), load(a + second * row, count)
            a3, a4 = load(a + third * row, count), load(a + fourth * row, count)
            sum1 = sum2 = sum3 = sum4 = zero
            for first in range(0, m, RUN):
                run1 = run2 = run3 = run4 = zero
                for j in range(first, min(first + RUN, m)):
                    other, at = load(b + j * row, count), weights + j * across
                    run1 = multiply_add(a1 - other, repeat_element(at), run1)
                    run2 = multiply_add(a2 - other, repeat_element(at + second * down), run2)
                    run3 = multiply_add(a3 - other, repeat_element(at + third * down), run3)
                    run4 = multiply_add(a4 - other, repeat_element(at + fourth * down), run4)
                sum1, sum2, sum3, sum4 = sum1 + run1, sum2 + run2, sum3 + run3, sum4 + run4
            out = data_of(job.result) + (batch * n + top) * row + i * ITEMSIZE
            store(out, sum1, count)
            store(out + second * row, sum2, count)
            store(out + third * row, sum3, count)
            store(out + fourth * row, sum4, count)
