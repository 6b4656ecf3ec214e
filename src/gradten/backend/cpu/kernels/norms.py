"""Layer norm and RMS norm of rows. A row's statistics are computed while it is in the cache.

The first arguments of such a kernel are the rows' size, whether to centre them, and then the size
and `eps` as float64.
"""

from llvmlite import ir

from gradten.backend.cpu.kernels.bridge import I32, I64, compiled, gives_int
from gradten.backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    SINGLE,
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
MOST_PASSES = 5
# A row whose variance is above `LARGEST` is multiplied by `SHRINK`, and measured again.
LARGEST, SHRINK = (2.0**120, 2.0**-90) if SINGLE else (2.0**1000, 2.0**-600)


@lifted
def inverse_deviation(variance: Lanes, eps: Lanes) -> Lanes:
    return variance.like(1) / (variance + eps).intrinsic("sqrt")


@lifted
def projected(g: Lanes, unit: Lanes, shift: Lanes, slope: Lanes, scale: Lanes) -> Lanes:
    return (g - shift - unit * slope) * scale


@lifted
def standardized(x: Lanes, centre: Lanes, scale: Lanes, offset: Lanes) -> Lanes:
    return (x - centre).fma(scale, offset)


@gives_int
def at_most(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Whether `a <= b`, for vectors that each repeat one number."""
    holds = builder.extract_element(builder.fcmp_ordered("<=", a, b), I32(0))
    return builder.select(holds, I64(1), I64(0))


@compiled
def moments(job: int, x: int, centre: Lanes, factor: Lanes) -> tuple[Lanes, Lanes]:
    """The mean and the variance of `(x - centre) * factor`. Without centring, the mean is 0."""
    size, zero = argument(job, 0), repeat(0.0)
    share, total, squares = repeat(1 / size), zero, zero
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
    mean = times(sum_lanes(total), share) if argument(job, 1) else zero
    return mean, minus(times(sum_lanes(squares), share), times(mean, mean))


@compiled
def careful_statistics(job: int, x: int, centre: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`statistics`, for a row whose squares overflow, or whose first centre was too far off."""
    eps, zero, one = repeat_bits(argument(job, 3)), repeat(0.0), repeat(1.0)
    factor, residual, variance = one, zero, zero
    for _ in range(MOST_PASSES):
        centre = plus(centre, over(residual, factor))
        residual, variance = moments(job, x, centre, factor)
        if not at_most(variance, repeat(LARGEST)) and at_most(one, factor):
            factor, residual = repeat(SHRINK), zero
        elif at_most(times(residual, residual), variance):
            break
    if at_most(variance, zero):
        factor = one
    scale = inverse_deviation(variance, times(times(eps, factor), factor))
    return centre, times(scale, factor), times(minus(zero, residual), scale)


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
    in_range = at_most(variance, repeat(LARGEST))
    if not (in_range and at_most(times(residual, residual), variance)):
        return careful_statistics(job, x, plus(centre, residual) if in_range else centre)
    scale = inverse_deviation(variance, repeat_bits(argument(job, 3)))
    return centre, scale, times(minus(zero, residual), scale)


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
        for i in range(0, size, LANES):
            at, left = i * ITEM, size - i
            unit = standardized(load(x + at, left, zero), centre, scale, offset)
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
