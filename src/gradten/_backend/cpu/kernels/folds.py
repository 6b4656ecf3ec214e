"""Sums and extremes along the middle dim of a row-major `[outer, size, inner]`.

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
    lanes_function,
    load,
    multiply_add,
    repeat,
    repeat_element,
    store,
    sum_lanes,
)
from .memory import data_of
from .records import Job
from .target import ITEMSIZE


class FoldJob(Job):
    """An item is a run, and gives `inner` elements of the result."""

    size: int
    inner: int
    run_length: int
    result: Array
    x: Array


def _make_fold(
    include: Callable[[Lanes, Lanes], Lanes], fold_lanes: Callable[[Lanes], Lanes], identity: float
) -> Callable[[FoldJob, int, int], None]:
    """A kernel whose totals start at `identity`, and grow by `include(x, total)`."""

    def fold(job: FoldJob, start: int, stop: int) -> None:
        size, inner, run_length = job.size, job.inner, job.run_length
        runs, neutral = (size + run_length - 1) // run_length, repeat(identity)
        for item in range(start, stop):
            first = item % runs * run_length
            length = min(run_length, size - first)
            out = data_of(job.result) + item * inner * ITEMSIZE
            x = data_of(job.x) + (item // runs * size + first) * inner * ITEMSIZE
            if inner == 1:
                total = neutral
                for i in range(0, length, LANES):
                    total = include(load(x + i * ITEMSIZE, length - i, neutral), total)
                store(out, fold_lanes(total), 1)
            else:
                for i in range(0, inner, LANES):
                    total = neutral
                    for row in range(length):
                        at = x + (row * inner + i) * ITEMSIZE
                        total = include(load(at, inner - i, neutral), total)
                    store(out + i * ITEMSIZE, total, inner - i)

    return fold


# Numba's cache identifies these functions by name, so they cannot be lambdas.
@lanes_function
def add(x: Lanes, total: Lanes) -> Lanes:
    return x + total


@lanes_function
def add_square(x: Lanes, total: Lanes) -> Lanes:
    return x.fma(x, total)


@lanes_function
def maximum_of_lanes(x: Lanes) -> Lanes:
    return x.fold(maximum)


@lanes_function
def minimum_of_lanes(x: Lanes) -> Lanes:
    return x.fold(minimum)


fold_sum = _make_fold(add, sum_lanes, 0.0)
fold_squares = _make_fold(add_square, sum_lanes, 0.0)
fold_amax = _make_fold(maximum, maximum_of_lanes, -math.inf)
fold_amin = _make_fold(minimum, minimum_of_lanes, math.inf)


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
