"""Layer norm and RMS norm of rows. A row's statistics are computed while it is in the cache.

The first arguments of such a kernel are the rows' size, whether to centre them, and then the size
and `eps` as float64.
"""

import math

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    SINGLE,
    Lanes,
    float_of_bits,
    lifted,
    load,
    minus,
    multiply_add,
    over,
    plus,
    repeat,
    repeat_bits,
    repeat_element,
    store,
    sum_lanes,
    times,
    total_of,
)
from gradten._backend.cpu.kernels.memory import argument, data, size_of, zero_bytes

# Sums are taken over runs of this many elements first, so that long rows stay accurate.
NORM_RUN = 256 * LANES
MOST_PASSES = 5
# The reciprocal of a smaller variance could overflow.
SMALLEST = 2.0**-1000
# A row whose variance is above `LARGEST` is multiplied by `SHRINK`, and measured again.
LARGEST, SHRINK = (2.0**120, 2.0**-90) if SINGLE else (2.0**1000, 2.0**-600)


@lifted
def projected(g: Lanes, unit: Lanes, shift: Lanes, slope: Lanes, scale: Lanes) -> Lanes:
    return (g - shift - unit * slope) * scale


@lifted
def standardized(x: Lanes, centre: Lanes, scale: Lanes, offset: Lanes) -> Lanes:
    return (x - centre).fma(scale, offset)


@compiled
def moments(job: int, x: int, centre: Lanes, factor: Lanes) -> tuple[float, float]:
    """The mean and the variance of `(x - centre) * factor`. Without centring, the mean is 0."""
    size, zero = argument(job, 0), repeat(0.0)
    total = squares = zero
    for first in range(0, size, NORM_RUN):
        run = run_of_squares = zero
        if argument(job, 1):
            for i in range(first, min(first + NORM_RUN, size), LANES):
                gap = times(minus(load(x + i * ITEM, size - i, centre), centre), factor)
                run, run_of_squares = plus(run, gap), multiply_add(gap, gap, run_of_squares)
        else:
            for i in range(first, min(first + NORM_RUN, size), LANES):
                gap = times(load(x + i * ITEM, size - i, zero), factor)
                run_of_squares = multiply_add(gap, gap, run_of_squares)
        total, squares = plus(total, run), plus(squares, run_of_squares)
    share = 1 / size
    mean = total_of(total) * share if argument(job, 1) else 0.0
    return mean, total_of(squares) * share - mean * mean


@compiled
def careful_statistics(job: int, x: int, centre: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`statistics`, for a row whose squares overflow, or whose first centre was too far off."""
    factor, residual, variance = 1.0, 0.0, 0.0
    for _ in range(MOST_PASSES):
        centre = plus(centre, repeat(residual / factor))
        residual, variance = moments(job, x, centre, repeat(factor))
        if not variance <= LARGEST and factor == 1:
            factor, residual = SHRINK, 0.0
        elif residual * residual <= variance:
            break
    if variance <= 0:
        factor = 1.0
    scale = 1 / math.sqrt(variance + float_of_bits(argument(job, 3)) * factor * factor)
    return centre, repeat(scale * factor), repeat(-residual * scale)


@compiled
def statistics(job: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    """The centre, scale and offset with which `standardized` normalizes the row.

    The row is read once, around the mean of its first vector. That is as accurate as the true
    mean, provided that it lies within a standard deviation of it. The offset makes up the rest.
    """
    size, zero = argument(job, 0), repeat(0.0)
    centre = zero
    if argument(job, 1):
        centre = sum_lanes(times(load(x, size, zero), repeat(1 / min(size, LANES))))
    residual, variance = moments(job, x, centre, repeat(1.0))
    if not residual * residual + SMALLEST <= variance <= LARGEST:
        better = plus(centre, repeat(residual if variance <= LARGEST else 0.0))
        return careful_statistics(job, x, better)
    variance += float_of_bits(argument(job, 3))
    # The root and the division then run side by side, which matters for short rows.
    scale = math.sqrt(variance) * (1 / variance)
    return centre, repeat(scale), repeat(-residual * scale)


def normalize(job: int, start: int, stop: int) -> int:
    """An item is a row. The further arguments are the result, `x`, the weight and the bias."""
    size, zero = argument(job, 0), repeat(0.0)
    weight, bias = data(argument(job, 6)), data(argument(job, 7))
    for row in range(start, stop):
        out, x = (
            data(argument(job, 4)) + row * size * ITEM,
            data(argument(job, 5)) + row * size * ITEM,
        )
        centre, scale, offset = statistics(job, x)
        centred = argument(job, 1)
        for i in range(0, size, LANES):
            at, left = i * ITEM, size - i
            unit = load(x + at, left, zero)
            unit = standardized(unit, centre, scale, offset) if centred else times(unit, scale)
            gain, shift = load(weight + at, left, zero), load(bias + at, left, zero)
            store(out + at, left, multiply_add(unit, gain, shift))
    return 0


def normalize_backward(job: int, start: int, stop: int) -> int:
    """An item is a run of rows, whose share of the weight's and the bias's gradient is summed.

    The further arguments are the number of rows, those in a run, the result, `x`, the weight,
    the gradient, and the sums `[item, 2, size]`.
    """
    size, count, zero = argument(job, 0), repeat_bits(argument(job, 2)), repeat(0.0)
    rows, run, weight = argument(job, 4), argument(job, 5), data(argument(job, 8))
    for item in range(start, stop):
        of_weight = data(argument(job, 10)) + item * 2 * size * ITEM
        of_bias = of_weight + size * ITEM
        zero_bytes(of_weight, 2 * size * ITEM)
        for row in range(item * run, min(rows, (item + 1) * run)):
            start_of_row = row * size * ITEM
            out, x = data(argument(job, 6)) + start_of_row, data(argument(job, 7)) + start_of_row
            gradient = data(argument(job, 9)) + start_of_row
            centre, scale, offset = statistics(job, x)
            shift = slope = zero
            for i in range(0, size, LANES):
                at, left = i * ITEM, size - i
                g = load(gradient + at, left, zero)
                unit = standardized(load(x + at, left, centre), centre, scale, offset)
                store(of_weight + at, left, multiply_add(g, unit, load(of_weight + at, left, zero)))
                store(of_bias + at, left, plus(g, load(of_bias + at, left, zero)))
                g = times(g, load(weight + at, left, zero))
                shift, slope = plus(shift, g), multiply_add(g, unit, slope)
            shift = over(sum_lanes(shift), count) if argument(job, 1) else zero
            slope = over(sum_lanes(slope), count)
            for i in range(0, size, LANES):
                at, left = i * ITEM, size - i
                g = times(load(gradient + at, left, zero), load(weight + at, left, zero))
                unit = standardized(load(x + at, left, zero), centre, scale, offset)
                store(out + at, left, projected(g, unit, shift, slope, scale))
    return 0


def normalize_planes(job: int, start: int, stop: int) -> int:
    """An item is a row of `[batch, channel, size]`, whose statistics are given.

    The arguments are the size, the result, `x`, and a table `[5, channel]` of the centres,
    residuals, scales, weights and biases.
    """
    size, table, zero = argument(job, 0), argument(job, 3), repeat(0.0)
    channels = size_of(table, -1)
    for row in range(start, stop):
        out, x = data(argument(job, 1)), data(argument(job, 2))
        entry, step = data(table) + row % channels * ITEM, channels * ITEM
        centre, residual = repeat_element(entry), repeat_element(entry + step)
        scale = repeat_element(entry + 2 * step)
        gain, shift = repeat_element(entry + 3 * step), repeat_element(entry + 4 * step)
        # The residual is no larger than the spread, so it loses nothing as a part of the bias.
        shift = minus(shift, times(times(residual, scale), gain))
        for i in range(0, size, LANES):
            at, left = (row * size + i) * ITEM, size - i
            unit = times(minus(load(x + at, left, zero), centre), scale)
            store(out + at, left, multiply_add(unit, gain, shift))
    return 0
