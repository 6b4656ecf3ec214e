"""The sum over the paths of connectionist temporal classification, and its gradient.

All numbers are logarithms of probabilities. A path moves on by 0, 1 or 2 states at each time.
`alpha[t, s]` covers the paths that are in state `s` after `t` frames, and `beta[s]` the ways from
there to the end. Each of their rows has two more entries of minus infinity, so that a load of the
neighbouring states needs no test.
"""

import math

from gradten._backend.protocol import Array

from .codegen import inline
from .elementary import exp, exp_nonpositive, log, maximum, minimum
from .lanes import (
    LANES,
    Lanes,
    first_lane,
    lanes_function,
    load,
    repeat,
    repeat_element,
    store,
    store_element,
)
from .memory import data_of, load_int, size_of
from .records import Job
from .target import ITEMSIZE


class PathsJob(Job):
    """An item is a sequence of the batch. The arrays are row-major."""

    emitted: Array
    """`[time, batch, states]`."""
    skips: Array
    """`[batch, states]`: 0 where a path may arrive from two states back, else minus infinity."""
    frames: Array
    lengths: Array
    alpha: Array
    """Room for `[batch, time + 1, states + 2]`."""
    totals: Array
    gradient: Array | None
    """If it is given, the gradient at `emitted` is written to `result`, which holds zeros."""
    result: Array | None


@lanes_function
def log_sum(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    top = maximum(a, maximum(b, c))
    shift = (abs(top) < math.inf).select(top, top.like(0))
    first, second, third = (exp_nonpositive((x - shift).at_most(0)) for x in (a, b, c))
    return top.equals(math.inf).select(top, log(first + second + third) + shift)


@inline
def fill_row(row: int, size: int) -> None:
    for s in range(0, size, LANES):
        store(row + s * ITEMSIZE, repeat(-math.inf), size - s)


def sum_paths(job: PathsJob, start: int, stop: int) -> None:
    times, states = size_of(job.emitted, -3), size_of(job.emitted, -1)
    frame, row = size_of(job.emitted, -2) * states * ITEMSIZE, (states + 2) * ITEMSIZE
    never, pad = repeat(-math.inf), 2 * ITEMSIZE
    for item in range(start, stop):
        frames = load_int(data_of(job.frames), item)
        size, offset = 2 * load_int(data_of(job.lengths), item) + 1, item * states * ITEMSIZE
        emitted, skips = data_of(job.emitted) + offset, data_of(job.skips) + offset
        alpha = data_of(job.alpha) + item * (times + 1) * row
        fill_row(alpha, size + 2)
        store_element(alpha + pad, 0.0)
        for t in range(frames):
            store(alpha + (t + 1) * row, never, 2)
            for s in range(0, size, LANES):
                at, count = s * ITEMSIZE, size - s
                old = alpha + t * row + at
                jumps = load(old, count) + load(skips + at, count)
                ways = log_sum(load(old + pad, count), load(old + ITEMSIZE, count), jumps)
                store(old + row + pad, ways + load(emitted + t * frame + at, count), count)
        ends = alpha + frames * row + size * ITEMSIZE
        total = log_sum(repeat_element(ends), repeat_element(ends + ITEMSIZE), never)
        store(data_of(job.totals) + item * ITEMSIZE, total, 1)
        if not job.gradient or first_lane(total) == -math.inf:
            continue
        # `beta` takes the place of the first row of `alpha`, and its padding comes last.
        beta, gradient = alpha, repeat_element(data_of(job.gradient) + item * ITEMSIZE)
        fill_row(beta, size + 2)
        store(beta + max(size - 2, 0) * ITEMSIZE, repeat(0.0), min(size, 2))
        for t in range(frames - 1, -1, -1):
            for s in range(0, size, LANES):
                at, count = s * ITEMSIZE, size - s
                later = load(beta + at, count)
                # A share is at most 1, but the rounding of huge scores could make it overflow.
                log_share = load(alpha + (t + 1) * row + pad + at, count) + later - total
                share = exp(minimum(log_share, repeat(0.0)))
                store(data_of(job.result) + offset + t * frame + at, share * gradient, count)
                store(beta + at, later + load(emitted + t * frame + at, count), count)
            for s in range(0, size, LANES):
                at, count = s * ITEMSIZE, size - s
                jumps = load(beta + at + pad, count) + load(skips + at + pad, count - 2)
                ways = log_sum(load(beta + at, count), load(beta + at + ITEMSIZE, count), jumps)
                store(beta + at, ways, count)
