"""Layer norm and RMS norm of rows. A row's statistics are computed while it is in the cache.

The first arguments of such a kernel are the rows' size, whether to centre them, and then the size
and `eps` as float64.
"""

from gradten.backend.cpu.kernels.bridge import compiled
from gradten.backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    Lanes,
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
)
from gradten.backend.cpu.kernels.memory import argument, data, size_of, zero_bytes

# Sums are taken over runs of this many elements first, so that long rows stay accurate.
NORM_RUN = 256 * LANES


@lifted
def inverse_deviation(variance: Lanes, eps: Lanes) -> Lanes:
    return variance.like(1) / (variance + eps).intrinsic("sqrt")


@lifted
def projected(g: Lanes, unit: Lanes, shift: Lanes, slope: Lanes, scale: Lanes) -> Lanes:
    return (g - shift - unit * slope) * scale


@compiled
def statistics(job: int, x: int) -> tuple[Lanes, Lanes]:
    """What is taken off the row, and what it is then multiplied by."""
    size, count, zero = argument(job, 0), repeat_bits(argument(job, 2)), repeat(0.0)
    centre = squares = zero
    if argument(job, 1):
        for first in range(0, size, NORM_RUN):
            run = zero
            for i in range(first, min(first + NORM_RUN, size), LANES):
                run = plus(run, load(x + i * ITEM, size - i, zero))
            centre = plus(centre, run)
        centre = over(sum_lanes(centre), count)
    for first in range(0, size, NORM_RUN):
        run = zero
        for i in range(first, min(first + NORM_RUN, size), LANES):
            deviation = minus(load(x + i * ITEM, size - i, centre), centre)
            run = multiply_add(deviation, deviation, run)
        squares = plus(squares, run)
    return centre, inverse_deviation(over(sum_lanes(squares), count), repeat_bits(argument(job, 3)))


def normalize(job: int, start: int, stop: int) -> int:
    """An item is a row. The further arguments are the result, `x`, the weight and the bias."""
    size, zero = argument(job, 0), repeat(0.0)
    weight, bias = data(argument(job, 6)), data(argument(job, 7))
    for row in range(start, stop):
        out, x = (
            data(argument(job, 4)) + row * size * ITEM,
            data(argument(job, 5)) + row * size * ITEM,
        )
        centre, scale = statistics(job, x)
        for i in range(0, size, LANES):
            at, left = i * ITEM, size - i
            unit = times(minus(load(x + at, left, zero), centre), scale)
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
            offset = row * size * ITEM
            out, x = data(argument(job, 6)) + offset, data(argument(job, 7)) + offset
            gradient = data(argument(job, 9)) + offset
            centre, scale = statistics(job, x)
            shift = slope = zero
            for i in range(0, size, LANES):
                at, left = i * ITEM, size - i
                g = load(gradient + at, left, zero)
                unit = times(minus(load(x + at, left, centre), centre), scale)
                store(of_weight + at, left, multiply_add(g, unit, load(of_weight + at, left, zero)))
                store(of_bias + at, left, plus(g, load(of_bias + at, left, zero)))
                g = times(g, load(weight + at, left, zero))
                shift, slope = plus(shift, g), multiply_add(g, unit, slope)
            shift = over(sum_lanes(shift), count) if argument(job, 1) else zero
            slope = over(sum_lanes(slope), count)
            for i in range(0, size, LANES):
                at, left = i * ITEM, size - i
                g = times(load(gradient + at, left, zero), load(weight + at, left, zero))
                unit = times(minus(load(x + at, left, zero), centre), scale)
                store(out + at, left, projected(g, unit, shift, slope, scale))
    return 0


def normalize_planes(job: int, start: int, stop: int) -> int:
    """An item is a row of `[batch, channel, size]`, whose statistics are given.

    The arguments are the size, the result, `x`, and a table `[centre scale weight bias, channel]`.
    """
    size, table, zero = argument(job, 0), argument(job, 3), repeat(0.0)
    channels = size_of(table, -1)
    for row in range(start, stop):
        out, x = data(argument(job, 1)), data(argument(job, 2))
        entry, step = data(table) + row % channels * ITEM, channels * ITEM
        centre, scale = repeat_element(entry), repeat_element(entry + step)
        gain, shift = repeat_element(entry + 2 * step), repeat_element(entry + 3 * step)
        for i in range(0, size, LANES):
            at, left = (row * size + i) * ITEM, size - i
            unit = times(minus(load(x + at, left, zero), centre), scale)
            store(out + at, left, multiply_add(unit, gain, shift))
    return 0
