"""Softmax, log-softmax and their gradients, along the middle of a row-major `[outer, size, inner]`.

An item is a *line* of vectors. If `inner` is 1, a line is one row, and its lanes are combined after
each pass. Otherwise a line runs down a strip of columns, with one lane for each column.

The forward kernel passes over a line three times: for its maximum, for the sum of the exponentials,
and for the result. The maximum ignores NaN, which reaches every result through the sum.
"""

import math

from gradten._backend.protocol import Array

from .codegen import inline
from .elementary import exp, exp_nonpositive, log
from .lanes import (
    LANES,
    SUM_VECTORS,
    VECTOR_BYTES,
    larger,
    largest_lane,
    load,
    repeat,
    store,
    sum_lanes,
)
from .memory import data_of
from .records import Job
from .target import ITEMSIZE


class LineJob(Job):
    """What softmax has in common with its gradient."""

    size: int
    inner: int
    log: bool
    result: Array


class SoftmaxJob(LineJob):
    x: Array


class SoftmaxBackwardJob(LineJob):
    y: Array
    """The result of the forward kernel."""
    gradient: Array
    varies: bool
    """If this is false, the gradient is the same everywhere, and only one vector is given."""


@inline
def locate_line(item: int, size: int, inner: int) -> tuple[int, int, int, int, int]:
    """A line's `offset` and `step` in bytes, its `length` in vectors, `valid` and `shrink`.

    Vector `k` of the line has at most `valid - k * shrink` elements.
    """
    if inner == 1:
        return item * size * ITEMSIZE, VECTOR_BYTES, (size + LANES - 1) // LANES, size, LANES
    strips = (inner + LANES - 1) // LANES
    column = item % strips * LANES
    offset = (item // strips * size * inner + column) * ITEMSIZE
    return offset, inner * ITEMSIZE, size, inner - column, 0


def forward(job: SoftmaxJob, start: int, stop: int) -> None:
    size, inner, take_log, lowest = job.size, job.inner, job.log, repeat(-math.inf)
    for item in range(start, stop):
        offset, step, length, valid, shrink = locate_line(item, size, inner)
        out, x = data_of(job.result) + offset, data_of(job.x) + offset
        top, total = lowest, repeat(0.0)
        for k in range(length):
            top = larger(load(x + k * step, valid - k * shrink, lowest), top)
        if inner == 1:
            top = largest_lane(top)
        for first in range(0, length, SUM_VECTORS):
            run_total = repeat(0.0)
            for k in range(first, min(first + SUM_VECTORS, length)):
                term = exp_nonpositive(load(x + k * step, valid - k * shrink, lowest) - top)
                run_total += term
                if not take_log:
                    store(out + k * step, term, valid - k * shrink)
            total += run_total
        if inner == 1:
            total = sum_lanes(total)
        if take_log:
            log_total = log(total)
            for k in range(length):
                at, count = k * step, valid - k * shrink
                store(out + at, load(x + at, count) - top - log_total, count)
        else:
            reciprocal = repeat(1.0) / total
            for k in range(length):
                at, count = k * step, valid - k * shrink
                store(out + at, load(out + at, count) * reciprocal, count)


def backward(job: SoftmaxBackwardJob, start: int, stop: int) -> None:
    """The result is `(g - sum(g * y)) * y`, or for the logarithm `g - exp(y) * sum(g)`."""
    size, inner, take_log, varies = job.size, job.inner, job.log, job.varies
    for item in range(start, stop):
        offset, step, length, valid, shrink = locate_line(item, size, inner)
        out, y = data_of(job.result) + offset, data_of(job.y) + offset
        gradient, total = data_of(job.gradient) + offset * varies, repeat(0.0)
        for first in range(0, length, SUM_VECTORS):
            run_total = repeat(0.0)
            for k in range(first, min(first + SUM_VECTORS, length)):
                at, count = k * step, valid - k * shrink
                g = load(gradient + at * varies, count)
                run_total += g if take_log else g * load(y + at, count)
            total += run_total
        if inner == 1:
            total = sum_lanes(total)
        for k in range(length):
            at, count = k * step, valid - k * shrink
            g, value = load(gradient + at * varies, count), load(y + at, count)
            if take_log:
                store(out + at, g - exp(value) * total, count)
            else:
                store(out + at, (g - total) * value, count)
