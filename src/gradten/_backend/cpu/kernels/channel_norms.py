"""Batch, instance and group norm of a row-major `[batch, channel, size]`, by its own statistics.

A *row* is one channel of one example, and a *group* is the rows that share their statistics. An
item is a group, which is read once for its sums and again, from the cache, for its result. `norms`
explains the centre and the residual.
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
    load_element,
    multiply_add,
    repeat,
    store,
    store_element,
    sum_lanes,
)
from .memory import data_of, size_of
from .norms import LARGEST, MOST_PASSES, SHRINK
from .records import Job
from .target import ITEMSIZE


class GroupsJob(Job):
    size: int
    channels: int
    rows: int
    """The rows in one group."""
    row_step: int
    group_step: int
    """Row `i` of group `g` is row `g * group_step + i * row_step` of `x`."""
    result: Array
    x: Array
    weight: Array | None
    statistics: Array
    """`[4, group]`: the centres, residuals, standard deviations and scales."""


class NormalizeGroupsJob(GroupsJob):
    eps: float
    bias: Array | None


@inline
def measure_group(job: GroupsJob, x: int, centre: Lanes, factor: Lanes) -> tuple[float, float]:
    """The means of `(x - centre) * factor` and of its square."""
    size, total, squares, vectors = job.size, 0.0, 0.0, 0
    run_total = run_squares = repeat(0.0)
    for _ in range(job.rows):
        for i in range(0, size, LANES):
            gap = (load(x + i * ITEMSIZE, size - i, centre) - centre) * factor
            run_total, run_squares = run_total + gap, multiply_add(gap, gap, run_squares)
            vectors += 1
            if vectors % SUM_VECTORS == 0:
                total += first_lane(sum_lanes(run_total))
                squares += first_lane(sum_lanes(run_squares))
                run_total = run_squares = repeat(0.0)
        x += job.row_step * size * ITEMSIZE
    total += first_lane(sum_lanes(run_total))
    squares += first_lane(sum_lanes(run_squares))
    return total / (job.rows * size), squares / (job.rows * size)


def normalize(job: NormalizeGroupsJob, start: int, stop: int) -> None:
    size, channels = job.size, job.channels
    apart = size_of(job.statistics, -1) * ITEMSIZE
    for group in range(start, stop):
        x = data_of(job.x) + group * job.group_step * size * ITEMSIZE
        centre = sum_lanes(load(x, size) * repeat(1 / min(size, LANES)))
        factor, residual, variance = 1.0, 0.0, 0.0
        for _ in range(MOST_PASSES):
            centre += repeat(residual / factor)
            residual, squares = measure_group(job, x, centre, repeat(factor))
            variance = max(squares - residual * residual, 0.0)
            if factor == 1 and not 1 / math.sqrt(LARGEST) <= squares <= LARGEST:
                # The squares may have left the dtype's range, so the group is measured again.
                factor, residual = 1 / SHRINK if squares < 1 else SHRINK, 0.0
            elif not residual * residual > variance:
                break
        residual, deviation = residual / factor, math.sqrt(variance) / factor
        scale = 1 / math.hypot(deviation, math.sqrt(job.eps))
        entry = data_of(job.statistics) + group * ITEMSIZE
        store(entry, centre, 1)
        store_element(entry + apart, residual)
        store_element(entry + 2 * apart, deviation)
        store_element(entry + 3 * apart, scale)
        scales, offset = repeat(scale), repeat(-residual * scale)
        for index in range(job.rows):
            row = group * job.group_step + index * job.row_step
            channel = row % channels * ITEMSIZE
            weight = repeat(load_element(data_of(job.weight) + channel) if job.weight else 1.0)
            bias = repeat(load_element(data_of(job.bias) + channel) if job.bias else -0.0)
            x, out = data_of(job.x), data_of(job.result)
            for i in range(0, size, LANES):
                at, count = (row * size + i) * ITEMSIZE, size - i
                normal = multiply_add(load(x + at, count) - centre, scales, offset)
                store(out + at, multiply_add(normal, weight, bias), count)


class GroupsBackwardJob(GroupsJob):
    gradient: Array
    sums: Array
    """`[2, row]`: each row's terms of the gradients of the weight and of the bias."""


def normalize_backward(job: GroupsBackwardJob, start: int, stop: int) -> None:
    """With `g = gradient * weight`, this is `(g - mean(g) - normal * mean(g * normal)) * scale`."""
    size, channels = job.size, job.channels
    x, gradient, out = data_of(job.x), data_of(job.gradient), data_of(job.result)
    apart, all_rows = size_of(job.statistics, -1) * ITEMSIZE, job.items * job.rows
    for group in range(start, stop):
        entry = data_of(job.statistics) + group * ITEMSIZE
        centre, scale = repeat(load_element(entry)), repeat(load_element(entry + 3 * apart))
        offset, shift, slope = repeat(-load_element(entry + apart)) * scale, 0.0, 0.0
        for index in range(job.rows):
            row, total, along = group * job.group_step + index * job.row_step, 0.0, 0.0
            for first in range(0, size, SUM_VECTORS * LANES):
                run_total = run_along = repeat(0.0)
                for i in range(first, min(first + SUM_VECTORS * LANES, size), LANES):
                    at, count = (row * size + i) * ITEMSIZE, size - i
                    g = load(gradient + at, count)
                    normal = multiply_add(load(x + at, count, centre) - centre, scale, offset)
                    run_total, run_along = run_total + g, multiply_add(g, normal, run_along)
                total += first_lane(sum_lanes(run_total))
                along += first_lane(sum_lanes(run_along))
            store_element(data_of(job.sums) + row * ITEMSIZE, along)
            store_element(data_of(job.sums) + (all_rows + row) * ITEMSIZE, total)
            channel = row % channels * ITEMSIZE
            weight = load_element(data_of(job.weight) + channel) if job.weight else 1.0
            shift, slope = shift + total * weight, slope + along * weight
        shifts, slopes = repeat(-shift / (job.rows * size)), repeat(-slope / (job.rows * size))
        for index in range(job.rows):
            row = group * job.group_step + index * job.row_step
            channel = row % channels * ITEMSIZE
            gain = repeat(load_element(data_of(job.weight) + channel) if job.weight else 1.0)
            for i in range(0, size, LANES):
                at, count = (row * size + i) * ITEMSIZE, size - i
                g = multiply_add(load(gradient + at, count), gain, shifts)
                normal = multiply_add(load(x + at, count) - centre, scale, offset)
                store(out + at, multiply_add(normal, slopes, g) * scale, count)
