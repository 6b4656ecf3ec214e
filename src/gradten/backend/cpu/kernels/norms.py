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
def standardized(x: Lanes, centre: Lanes, residual: Lanes, scale: Lanes) -> Lanes:
    return (x - centre - residual) * scale


@gives_int
def at_most(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Whether `a <= b`, for vectors that each repeat one number."""
    return builder.zext(builder.extract_element(builder.fcmp_ordered("<=", a, b), I32(0)), I64)


@compiled
def moments(job: int, x: int, centre: Lanes, factor: Lanes) -> tuple[Lanes, Lanes]:
    """The mean and the variance of `x * factor - centre`. Without centring, the mean is 0."""
    size, count, zero = argument(job, 0), repeat_bits(argument(job, 2)), repeat(0.0)
    total = squares = zero
    shift, filler = minus(zero, centre), over(centre, factor)
    for first in range(0, size, NORM_RUN):
        run = run_of_squares = zero
        for i in range(first, min(first + NORM_RUN, size), LANES):
            gap = multiply_add(load(x + i * ITEM, size - i, filler), factor, shift)
            run, run_of_squares = plus(run, gap), multiply_add(gap, gap, run_of_squares)
        total, squares = plus(total, run), plus(squares, run_of_squares)
    mean = over(sum_lanes(total), count) if argument(job, 1) else zero
    return mean, minus(over(sum_lanes(squares), count), times(mean, mean))


@compiled
def statistics(job: int, x: int) -> tuple[Lanes, Lanes, Lanes]:
    """The row's mean, what rounding the mean lost, and what the deviations are multiplied by.

    The row is read around an estimate of its mean, until the estimate's error is small beside the
    spread. The first estimate is the mean of the first vector, which is nearly always enough.
    """
    size, eps, zero = argument(job, 0), repeat_bits(argument(job, 3)), repeat(0.0)
    centre = residual = variance = zero
    factor = repeat(1.0)
    if argument(job, 1):
        centre = sum_lanes(times(load(x, size, zero), repeat(1 / min(size, LANES))))
    for _ in range(MOST_PASSES):
        centre = plus(centre, residual)
        residual, variance = moments(job, x, centre, factor)
        if not at_most(variance, repeat(LARGEST)) and at_most(repeat(1.0), factor):
            factor = repeat(SHRINK)
            centre, residual = times(centre, factor), zero
        elif at_most(times(residual, residual), variance):
            break
    if at_most(repeat(1.0), factor) or at_most(variance, zero):
        scale = inverse_deviation(variance, eps)
    else:
        scale = times(inverse_deviation(variance, times(times(eps, factor), factor)), factor)
    return over(centre, factor), over(residual, factor), scale


def normalize(job: int, start: int, stop: int) -> int:
    """An item is a row. The further arguments are the result, `x`, the weight and the bias."""
    size, zero = argument(job, 0), repeat(0.0)
    weight, bias = data(argument(job, 6)), data(argument(job, 7))
    for row in range(start, stop):
        out, x = (
            data(argument(job, 4)) + row * size * ITEM,
            data(argument(job, 5)) + row * size * ITEM,
        )
        centre, residual, scale = statistics(job, x)
        for i in range(0, size, LANES):
            at, left = i * ITEM, size - i
            unit = standardized(load(x + at, left, zero), centre, residual, scale)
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
            centre, residual, scale = statistics(job, x)
            shift = slope = zero
            for i in range(0, size, LANES):
                at, left = i * ITEM, size - i
                g = load(gradient + at, left, zero)
                unit = standardized(load(x + at, left, centre), centre, residual, scale)
                store(of_weight + at, left, multiply_add(g, unit, load(of_weight + at, left, zero)))
                store(of_bias + at, left, plus(g, load(of_bias + at, left, zero)))
                g = times(g, load(weight + at, left, zero))
                shift, slope = plus(shift, g), multiply_add(g, unit, slope)
            shift = over(sum_lanes(shift), count) if argument(job, 1) else zero
            slope = over(sum_lanes(slope), count)
            for i in range(0, size, LANES):
                at, left = i * ITEM, size - i
                g = times(load(gradient + at, left, zero), load(weight + at, left, zero))
                unit = standardized(load(x + at, left, zero), centre, residual, scale)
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
        for i in range(0, size, LANES):
            at, left = (row * size + i) * ITEM, size - i
            unit = standardized(load(x + at, left, zero), centre, residual, scale)
            store(out + at, left, multiply_add(unit, gain, shift))
    return 0
