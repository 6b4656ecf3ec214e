"""Sums, products and extremes along the middle dim of `[outer, size, inner]`.

A kernel computes one level of a tree. It cuts the middle dim into runs, and *folds* each run into
one entry, which gives `[outer, runs, inner]`. The caller repeats that until one run is left. The
tree keeps sums accurate, and its shape does not depend on the number of threads.

If `inner` is 1, the vectors lie along the run, and their lanes are combined at the end. Otherwise
each lane folds one column.
"""

import math
from collections.abc import Callable

from gradten._backend.protocol import Array

from .elementary import maximum, minimum
from .lanes import (
    LANES,
    Lanes,
    first_lane,
    lanes_function,
    load,
    multiply_add,
    repeat,
    repeat_element,
    store,
    store_element,
    sum_lanes,
)
from .memory import SCRATCH_BYTES, data_of, scratch
from .records import Job
from .stored import load_stored
from .target import ITEMSIZE, STORED_SIZE

STRIP_COLUMNS = SCRATCH_BYTES // ITEMSIZE
ROWS_AT_ONCE = 16
"""The processor foresees the reads of so many rows side by side."""

_Step = Callable[[Lanes, Lanes], Lanes]


class FoldJob(Job):
    """An item is a run of a row-major `x`, and gives `inner` elements of the result."""

    size: int
    inner: int
    run_length: int
    result: Array
    x: Array


class TotalsJob(FoldJob):
    """An item is a strip of a run, of up to `STRIP_COLUMNS` columns.

    Only the elements along the last dim of `x` need be adjacent, or if `inner` is 1, along its
    middle dim. They may be 16-bit floats, whose totals are float32.
    """

    divisor: float
    """What each total is divided by."""
    outer_stride: int
    row_stride: int


def _make_fold(
    include: _Step, join: _Step, fold_lanes: Callable[[Lanes], Lanes], identity: float
) -> Callable[[TotalsJob, int, int], None]:
    """A kernel whose totals start at `identity`, and grow by `include(x, total)`.

    `join` combines two totals.
    """

    def fold(job: TotalsJob, start: int, stop: int) -> None:
        size, inner, run_length, divisor = job.size, job.inner, job.run_length, job.divisor
        runs, neutral = (size + run_length - 1) // run_length, repeat(identity)
        strips, step = (inner + STRIP_COLUMNS - 1) // STRIP_COLUMNS, job.row_stride
        result, source, outer_stride = data_of(job.result), data_of(job.x), job.outer_stride
        totals = scratch()
        for item in range(start, stop):
            run, outer, first, column = item, item, 0, 0
            if runs * strips > 1:
                run, column = item // strips, item % strips * STRIP_COLUMNS
                outer, first = run // runs, run % runs * run_length
            length = min(run_length, size - first)
            out = result + (run * inner + column) * ITEMSIZE
            x = source + outer * outer_stride + first * step + column * STORED_SIZE
            if inner == 1:
                total, whole = neutral, length & -LANES
                for i in range(0, whole, LANES):
                    total = include(load_stored(x + i * STORED_SIZE, LANES), total)
                if whole < length:
                    rest = load_stored(x + whole * STORED_SIZE, length - whole, neutral)
                    total = include(rest, total)
                number = first_lane(fold_lanes(total))
                store_element(out, number if divisor == 1 else number / divisor)
                continue
            width = min(STRIP_COLUMNS, inner - column)
            for top in range(0, length, ROWS_AT_ONCE):
                bottom = min(top + ROWS_AT_ONCE, length)
                for i in range(0, width, LANES):
                    total, at = neutral, i * ITEMSIZE
                    for row in range(top, bottom):
                        term = load_stored(x + row * step + i * STORED_SIZE, width - i, neutral)
                        total = include(term, total)
                    if top:
                        total = join(total, load(totals + at))
                    if bottom < length:
                        store(totals + at, total)
                    else:
                        total = total if divisor == 1 else total / repeat(divisor)
                        store(out + at, total, width - i)

    return fold


@lanes_function
def add(x: Lanes, total: Lanes) -> Lanes:
    return x + total


@lanes_function
def multiply(x: Lanes, total: Lanes) -> Lanes:
    return x * total


@lanes_function
def product_of_lanes(x: Lanes) -> Lanes:
    return x.fold(multiply)


@lanes_function
def add_square(x: Lanes, total: Lanes) -> Lanes:
    return x.fma(x, total)


@lanes_function
def maximum_of_lanes(x: Lanes) -> Lanes:
    return x.fold(maximum)


@lanes_function
def minimum_of_lanes(x: Lanes) -> Lanes:
    return x.fold(minimum)


@lanes_function
def add_integers(x: Lanes, total: Lanes) -> Lanes:
    """The sum of vectors whose bits are those of integers."""
    return (x.bits() + total.bits()).reals()


@lanes_function
def sum_of_integers(x: Lanes) -> Lanes:
    return x.fold(add_integers)


fold_integers = _make_fold(add_integers, add_integers, sum_of_integers, 0.0)
fold_sum = _make_fold(add, add, sum_lanes, 0.0)
fold_squares = _make_fold(add_square, add, sum_lanes, 0.0)
fold_prod = _make_fold(multiply, multiply, product_of_lanes, 1.0)
fold_amax = _make_fold(maximum, maximum, maximum_of_lanes, -math.inf)
fold_amin = _make_fold(minimum, minimum, minimum_of_lanes, math.inf)


class DeviationsJob(FoldJob):
    squares: Array
    """A second result."""
    centres: Array
    """`[outer, inner]`."""


def fold_deviations(job: DeviationsJob, start: int, stop: int) -> None:
    """Sum `x - centres` into the result, and its square into `squares`."""
    size, inner, run_length = job.size, job.inner, job.run_length
    runs, zero = (size + run_length - 1) // run_length, repeat(0.0)
    for item in range(start, stop):
        first = item % runs * run_length
        length = min(run_length, size - first)
        totals_out = data_of(job.result) + item * inner * ITEMSIZE
        squares_out = data_of(job.squares) + item * inner * ITEMSIZE
        x = data_of(job.x) + (item // runs * size + first) * inner * ITEMSIZE
        centres = data_of(job.centres) + item // runs * inner * ITEMSIZE
        if inner == 1:
            centre, total, squares = repeat_element(centres), zero, zero
            for i in range(0, length, LANES):
                gap = load(x + i * ITEMSIZE, length - i, centre) - centre
                total, squares = total + gap, multiply_add(gap, gap, squares)
            store(totals_out, sum_lanes(total), 1)
            store(squares_out, sum_lanes(squares), 1)
        else:
            for i in range(0, inner, LANES):
                centre, total, squares = load(centres + i * ITEMSIZE, inner - i), zero, zero
                for row in range(length):
                    gap = load(x + (row * inner + i) * ITEMSIZE, inner - i) - centre
                    total, squares = total + gap, multiply_add(gap, gap, squares)
                store(totals_out + i * ITEMSIZE, total, inner - i)
                store(squares_out + i * ITEMSIZE, squares, inner - i)
