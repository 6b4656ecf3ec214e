"""Layer norm and RMS norm of the rows of `[rows, size]`, and batch norm from given statistics.

Every array is row-major. A row is read once for its statistics, and again, from the cache, for its
result. The gradient computes the statistics again, and so needs none saved. The rows may hold
16-bit floats, but the weight, the bias and the sums are in the dtype that is computed with.

The mean and the variance come from one pass over the deviations from a *centre*, which is a guess
at the mean. That is as accurate as two passes, provided that the guess lies within a standard
deviation of the mean. The *residual* is the mean of the deviations: the error of the guess.
"""

import math

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import (
    LANES,
    SUM_VECTORS,
    Lanes,
    first_lane,
    load,
    multiply_add,
    repeat,
    repeat_element,
    store,
    sum_lanes,
)
from .memory import data_of, size_of, zero_bytes
from .records import Job
from .stored import load_stored, store_stored
from .target import ITEMSIZE, SINGLE, STORED_SIZE

MOST_PASSES = 5
# With a smaller variance, the squares may have underflowed. Unless `eps` hides that, the row is
# divided by `SHRINK`, and measured again.
SMALLEST = 2.0**-110 if SINGLE else 2.0**-1000
# A row whose variance is above `LARGEST` is multiplied by `SHRINK`, and measured again.
LARGEST, SHRINK = (2.0**120, 2.0**-90) if SINGLE else (2.0**1000, 2.0**-600)


class RowNormJob(Job):
    """What a norm of rows has in common with its gradient."""

    size: int
    centred: bool
    """Whether the mean is subtracted, as in layer norm."""
    eps: float
    result: Array
    x: Array
    weight: Array


@inline
def measure_row(job: RowNormJob, x: int, centre: Lanes, factor: Lanes) -> tuple[float, float]:
    """The mean and the variance of `(x - centre) * factor`. Without centring, the mean is 0."""
    size = job.size
    total = squares = repeat(0.0)
    for first in range(0, size, SUM_VECTORS * LANES):
        run_total = run_squares = repeat(0.0)
        end = min(first + SUM_VECTORS * LANES, size)
        if job.centred:
            for i in range(first, end, LANES):
                gap = (load_stored(x + i * STORED_SIZE, size - i, centre) - centre) * factor
                run_total, run_squares = run_total + gap, multiply_add(gap, gap, run_squares)
        else:
            for i in range(first, end, LANES):
                gap = load_stored(x + i * STORED_SIZE, size - i) * factor
                run_squares = multiply_add(gap, gap, run_squares)
        total, squares = total + run_total, squares + run_squares
    share = 1 / size
    mean = first_lane(sum_lanes(total)) * share if job.centred else 0.0
    return mean, first_lane(sum_lanes(squares)) * share - mean * mean


@inline
def careful_statistics(job: RowNormJob, x: int, centre: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`row_statistics`, for a row whose squares leave the range, or whose centre was far off."""
    factor, residual, variance = 1.0, 0.0, 0.0
    for _ in range(MOST_PASSES):
        centre += repeat(residual / factor)
        residual, variance = measure_row(job, x, centre, repeat(factor))
        if not variance <= LARGEST and factor == 1:
            factor, residual = SHRINK, 0.0
        elif variance + residual * residual + job.eps < SMALLEST and factor == 1:
            factor, residual = 1 / SHRINK, 0.0
        elif residual * residual <= variance:
            break
    if variance <= 0:
        factor = 1.0
    scale = 1 / math.sqrt(variance + job.eps * factor * factor)
    return centre, repeat(scale * factor), repeat(-residual * scale)


@inline
def row_statistics(job: RowNormJob, x: int) -> tuple[Lanes, Lanes, Lanes]:
    """The three numbers with which `(x - centre) * scale + offset` is the normalised row."""
    centre = repeat(0.0)
    if job.centred:
        # The first guess is the mean of the first vector.
        centre = sum_lanes(load_stored(x, job.size) * repeat(1 / min(job.size, LANES)))
    residual, variance = measure_row(job, x, centre, repeat(1.0))
    if not residual * residual + SMALLEST <= variance <= LARGEST:
        return careful_statistics(job, x, centre + repeat(residual if variance <= LARGEST else 0.0))
    variance += job.eps
    # Written so, the root and the division run side by side, which matters for short rows.
    scale = math.sqrt(variance) * (1 / variance)
    return centre, repeat(scale), repeat(-residual * scale)


class NormalizeJob(RowNormJob):
    """An item is a row."""

    bias: Array


def normalize(job: NormalizeJob, start: int, stop: int) -> None:
    size, weight, bias = job.size, data_of(job.weight), data_of(job.bias)
    for row in range(start, stop):
        row_start = row * size * STORED_SIZE
        out, x = data_of(job.result) + row_start, data_of(job.x) + row_start
        centre, scale, offset = row_statistics(job, x)
        centred = job.centred
        for i in range(0, size, LANES):
            at, place, count = i * ITEMSIZE, i * STORED_SIZE, size - i
            normal = load_stored(x + place, count)
            normal = multiply_add(normal - centre, scale, offset) if centred else normal * scale
            y = multiply_add(normal, load(weight + at, count), load(bias + at, count))
            store_stored(out + place, y, count)


class NormalizeBackwardJob(RowNormJob):
    """An item is a run of rows, and the result is the gradient of `x`."""

    rows: int
    run_length: int
    gradient: Array
    sums: Array
    """`[item, 2, size]`: each item's terms of the gradients of the weight and of the bias."""


def normalize_backward(job: NormalizeBackwardJob, start: int, stop: int) -> None:
    """With `g = gradient * weight`, this is `(g - mean(g) - normal * mean(g * normal)) * scale`."""
    size, rows, run_length, weight = job.size, job.rows, job.run_length, data_of(job.weight)
    divisor = repeat(float(size))
    for item in range(start, stop):
        weight_sums = data_of(job.sums) + item * 2 * size * ITEMSIZE
        bias_sums = weight_sums + size * ITEMSIZE
        zero_bytes(weight_sums, 2 * size * ITEMSIZE)
        for row in range(item * run_length, min(rows, (item + 1) * run_length)):
            row_start = row * size * STORED_SIZE
            out, x = data_of(job.result) + row_start, data_of(job.x) + row_start
            gradient = data_of(job.gradient) + row_start
            centre, scale, offset = row_statistics(job, x)
            shift = slope = repeat(0.0)
            for i in range(0, size, LANES):
                at, place, count = i * ITEMSIZE, i * STORED_SIZE, size - i
                g = load_stored(gradient + place, count)
                normal = multiply_add(load_stored(x + place, count, centre) - centre, scale, offset)
                weight_sum = multiply_add(g, normal, load(weight_sums + at, count))
                store(weight_sums + at, weight_sum, count)
                store(bias_sums + at, g + load(bias_sums + at, count), count)
                g *= load(weight + at, count)
                shift, slope = shift + g, multiply_add(g, normal, slope)
            shift = sum_lanes(shift) / divisor if job.centred else repeat(0.0)
            slope = sum_lanes(slope) / divisor
            for i in range(0, size, LANES):
                at, place, count = i * ITEMSIZE, i * STORED_SIZE, size - i
                g = load_stored(gradient + place, count) * load(weight + at, count)
                normal = multiply_add(load_stored(x + place, count) - centre, scale, offset)
                store_stored(out + place, (g - shift - normal * slope) * scale, count)


class ChannelNormJob(Job):
    """An item is a row of `[batch, channel, size]`."""

    size: int
    result: Array
    x: Array
    table: Array
    """`[5, channel]`: the centres, residuals, scales, weights and biases."""


def normalize_channels(job: ChannelNormJob, start: int, stop: int) -> None:
    size, table = job.size, job.table
    channels = size_of(table, -1)
    for row in range(start, stop):
        out, x = data_of(job.result), data_of(job.x)
        entry, step = data_of(table) + row % channels * ITEMSIZE, channels * ITEMSIZE
        centre, residual = repeat_element(entry), repeat_element(entry + step)
        scale = repeat_element(entry + 2 * step)
        weight, bias = repeat_element(entry + 3 * step), repeat_element(entry + 4 * step)
        # The residual is no larger than the spread, so folding it into the bias loses no accuracy.
        bias -= residual * scale * weight
        for i in range(0, size, LANES):
            at, count = (row * size + i) * ITEMSIZE, size - i
            normal = (load(x + at, count) - centre) * scale
            store(out + at, multiply_add(normal, weight, bias), count)
