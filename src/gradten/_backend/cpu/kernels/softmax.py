"""Softmax, its logarithm and their gradients, along the middle of `[outer, size, inner]`.

An item is a line of vectors. If `inner` is 1, that is one row, and its lanes are combined at the
end. Otherwise it is a strip of columns, with one lane for each.
"""

import math

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.elementary import exp, exp_nonpositive, log
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    VECTOR_BYTES,
    Lanes,
    lifted,
    load,
    plus,
    repeat,
    store,
    sum_lanes,
    times,
)
from gradten._backend.cpu.kernels.memory import argument, data

# Sums are taken over runs of this many vectors first, so that long lines stay accurate.
RUN = 256


@compiled
def line(item: int, size: int, inner: int) -> tuple[int, int, int, int, int]:
    """The line's offset, step and length. Vector `k` of it has `valid - k * shrink` lanes."""
    if inner == 1:
        return item * size * ITEM, VECTOR_BYTES, (size + LANES - 1) // LANES, size, LANES
    strips = (inner + LANES - 1) // LANES
    column = item % strips * LANES
    return (item // strips * size * inner + column) * ITEM, inner * ITEM, size, inner - column, 0


@lifted
def larger(x: Lanes, top: Lanes) -> Lanes:
    """A NaN is skipped here; it reaches every result through the sum."""
    return top.at_least(x)


@lifted
def largest_lane(top: Lanes) -> Lanes:
    return top.fold(larger)


@lifted
def weight(x: Lanes, top: Lanes) -> Lanes:
    return exp_nonpositive(x - top)


@lifted
def inverse(total: Lanes) -> Lanes:
    return total.like(1) / total


@lifted
def logarithm(total: Lanes) -> Lanes:
    return log(total)


@lifted
def log_probability(x: Lanes, top: Lanes, log_total: Lanes) -> Lanes:
    return x - top - log_total


@lifted
def softmax_gradient(gradient: Lanes, y: Lanes, total: Lanes) -> Lanes:
    return (gradient - total) * y


@lifted
def log_softmax_gradient(gradient: Lanes, y: Lanes, total: Lanes) -> Lanes:
    return gradient - exp(y) * total


def forward(job: int, start: int, stop: int) -> int:
    """The arguments are `size`, `inner`, whether to take the logarithm, the result and `x`."""
    size, inner, take_log = argument(job, 0), argument(job, 1), argument(job, 2)
    zero, lowest = repeat(0.0), repeat(-math.inf)
    for item in range(start, stop):
        offset, step, length, valid, shrink = line(item, size, inner)
        out, x = data(argument(job, 3)) + offset, data(argument(job, 4)) + offset
        top, total = lowest, zero
        for k in range(length):
            top = larger(load(x + k * step, valid - k * shrink, lowest), top)
        if inner == 1:
            top = largest_lane(top)
        for first in range(0, length, RUN):
            run = zero
            for k in range(first, min(first + RUN, length)):
                term = weight(load(x + k * step, valid - k * shrink, lowest), top)
                run = plus(run, term)
                if not take_log:
                    store(out + k * step, valid - k * shrink, term)
            total = plus(total, run)
        if inner == 1:
            total = sum_lanes(total)
        if take_log:
            total = logarithm(total)
            for k in range(length):
                at, count = k * step, valid - k * shrink
                store(out + at, count, log_probability(load(x + at, count, zero), top, total))
        else:
            total = inverse(total)
            for k in range(length):
                at, count = k * step, valid - k * shrink
                store(out + at, count, times(load(out + at, count, zero), total))
    return 0


def backward(job: int, start: int, stop: int) -> int:
    """As `forward` with `y` for `x`; then the gradient, and 0 if that is one vector, else 1."""
    size, inner, take_log = argument(job, 0), argument(job, 1), argument(job, 2)
    moves, zero = argument(job, 6), repeat(0.0)
    for item in range(start, stop):
        offset, step, length, valid, shrink = line(item, size, inner)
        out, y = data(argument(job, 3)) + offset, data(argument(job, 4)) + offset
        gradient = data(argument(job, 5)) + offset * moves
        total = zero
        for first in range(0, length, RUN):
            run = zero
            for k in range(first, min(first + RUN, length)):
                at, count = k * step, valid - k * shrink
                term = load(gradient + at * moves, count, zero)
                run = plus(run, term if take_log else times(term, load(y + at, count, zero)))
            total = plus(total, run)
        if inner == 1:
            total = sum_lanes(total)
        for k in range(length):
            at, count = k * step, valid - k * shrink
            term, value = load(gradient + at * moves, count, zero), load(y + at, count, zero)
            if take_log:
                store(out + at, count, log_softmax_gradient(term, value, total))
            else:
                store(out + at, count, softmax_gradient(term, value, total))
    return 0
