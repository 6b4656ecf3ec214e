"""Interpolating images or volumes at given places, as `Resampling` describes it.

A *corner* is one of the entries that a place reads. The corners and their weights are found once
for a block of places, and then serve every channel. All arrays are row-major.
"""

import math
from collections.abc import Callable

import numpy as np

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import load_element, store_element
from .memory import data_of, load_int, size_of, store_int, zero_bytes
from .records import Job
from .target import ITEMSIZE

BLOCK = 256
"""The places in a block."""

# The free constant of cubic convolution, as PyTorch has it.
_SLOPE = -0.75


class GridJob(Job):
    copy_block: int
    """The address of that function, for the kernels of `grid_channels`."""
    depth: int
    height: int
    width: int
    channel_bytes: int
    x: Array
    """The images or volumes, or their gradient."""
    samples: Array
    """The result `[batch, channel, point]`, or its gradient."""
    deep: Array
    down: Array
    across: Array
    """The places along each dim. Images do not use the first."""


@inline
def tap(place: float, size: int, taps: int, which: int) -> tuple[int, float, float]:
    """One tap along one dim: its entry or else -1, its weight, and the slope of that weight."""
    # Beyond these bounds every tap is outside. NaN is kept, and spoils the weight.
    place = -3.0 if place < -3 else size + 2.0 if place > size + 2 else place
    before = np.rint(place) if taps == 1 else np.floor(place)
    shift = which - (taps - 1) // 2
    entry, past = (math.trunc(before) if before == before else 0) + shift, place - before
    away, sign = (past - shift, 1.0) if shift <= 0 else (shift - past, -1.0)
    if taps == 1:
        weight, slope = 1 + 0 * past, 0.0
    elif taps == 2:
        weight, slope = 1 - away, -1.0
    elif shift == 0 or shift == 1:
        weight = ((_SLOPE + 2) * away - (_SLOPE + 3)) * away * away + 1
        slope = (3 * (_SLOPE + 2) * away - 2 * (_SLOPE + 3)) * away
    else:
        weight = _SLOPE * (away - 1) * (away - 2) * (away - 2)
        slope = _SLOPE * (away - 2) * (3 * away - 4)
    return entry if 0 <= entry < size else -1, weight, sign * slope


@inline
def find_corners(
    job: GridJob, rank: int, taps: int, slopes: bool, first: int, count: int, table: int
) -> None:
    """Write a row for each corner of each place: its offset, then its weight or its 3 slopes."""
    depth, height, width = job.depth, job.height, job.width
    deep, down, across = data_of(job.deep), data_of(job.down), data_of(job.across)
    for at in range(first * ITEMSIZE, (first + count) * ITEMSIZE, ITEMSIZE):
        z, y, x = load_element(deep + at), load_element(down + at), load_element(across + at)
        for i in range(taps if rank == 3 else 1):
            plane, w_z, s_z = tap(z, depth, taps, i) if rank == 3 else (0, 1.0, 0.0)
            for j in range(taps):
                row, w_y, s_y = tap(y, height, taps, j)
                for k in range(taps):
                    column, w_x, s_x = tap(x, width, taps, k)
                    offset = ((plane * height + row) * width + column) * ITEMSIZE
                    store_int(table, 0, offset if (plane | row | column) >= 0 else -1)
                    if slopes:
                        store_element(table + 8, s_z * w_y * w_x)
                        store_element(table + 16, w_z * s_y * w_x)
                        store_element(table + 24, w_z * w_y * s_x)
                    else:
                        store_element(table + 8, w_z * w_y * w_x)
                    table += 32 if slopes else 16


@inline
def corner_value(plane: int, row: int) -> float:
    offset = load_int(row, 0)
    return load_element(plane + offset) if offset >= 0 else 0.0


class InputGradientJob(GridJob):
    """An item is a group of channels of one image, so no two threads add to one entry."""

    group_size: int


class PlacesGradientJob(GridJob):
    """An item is a block of one image's places."""

    result: Array


def _kernels(rank: int, taps: int) -> tuple[Callable[..., None], ...]:
    corners = taps**rank

    def resample(job: GridJob, start: int, stop: int, workspace: int) -> None:
        """An item is a block of one image's places."""
        channels, points = size_of(job.samples, -2), size_of(job.samples, -1)
        blocks, plane_bytes = (points + BLOCK - 1) // BLOCK, job.channel_bytes
        for item in range(start, stop):
            image, first = item // blocks, item % blocks * BLOCK
            count = min(BLOCK, points - first)
            find_corners(job, rank, taps, False, image * points + first, count, workspace)
            for channel in range(image * channels, (image + 1) * channels):
                plane, row = data_of(job.x) + channel * plane_bytes, workspace
                out = data_of(job.samples) + (channel * points + first) * ITEMSIZE
                for point in range(count):
                    total = 0.0
                    for _ in range(corners):
                        total += corner_value(plane, row) * load_element(row + 8)
                        row += 16
                    store_element(out + point * ITEMSIZE, total)

    def to_input(job: InputGradientJob, start: int, stop: int, workspace: int) -> None:
        channels, points, size = size_of(job.samples, -2), size_of(job.samples, -1), job.group_size
        groups, plane_bytes = (channels + size - 1) // size, job.channel_bytes
        for item in range(start, stop):
            image = item // groups
            low = image * channels + item % groups * size
            high = min(low + size, (image + 1) * channels)
            zero_bytes(data_of(job.x) + low * plane_bytes, (high - low) * plane_bytes)
            for first in range(0, points, BLOCK):
                count = min(BLOCK, points - first)
                find_corners(job, rank, taps, False, image * points + first, count, workspace)
                for channel in range(low, high):
                    plane, row = data_of(job.x) + channel * plane_bytes, workspace
                    gradient = data_of(job.samples) + (channel * points + first) * ITEMSIZE
                    for point in range(count):
                        share = load_element(gradient + point * ITEMSIZE)
                        for _ in range(corners):
                            offset = load_int(row, 0)
                            if offset >= 0:
                                term = share * load_element(row + 8)
                                store_element(plane + offset, load_element(plane + offset) + term)
                            row += 16

    def to_places(job: PlacesGradientJob, start: int, stop: int, workspace: int) -> None:
        channels, points = size_of(job.samples, -2), size_of(job.samples, -1)
        blocks, plane_bytes = (points + BLOCK - 1) // BLOCK, job.channel_bytes
        dim_bytes = points * ITEMSIZE
        for item in range(start, stop):
            image, first = item // blocks, item % blocks * BLOCK
            count = min(BLOCK, points - first)
            find_corners(job, rank, taps, True, image * points + first, count, workspace)
            out = data_of(job.result) + (image * rank * points + first) * ITEMSIZE
            for dim in range(rank):
                zero_bytes(out + dim * dim_bytes, count * ITEMSIZE)
            for channel in range(image * channels, (image + 1) * channels):
                plane, row = data_of(job.x) + channel * plane_bytes, workspace
                gradient = data_of(job.samples) + (channel * points + first) * ITEMSIZE
                for at in range(0, count * ITEMSIZE, ITEMSIZE):
                    deep = down = across = 0.0
                    for _ in range(corners):
                        value = corner_value(plane, row)
                        deep += value * load_element(row + 8)
                        down += value * load_element(row + 16)
                        across += value * load_element(row + 24)
                        row += 32
                    share = load_element(gradient + at)
                    for dim in range(rank):
                        slope = across if dim == rank - 1 else down if dim == rank - 2 else deep
                        total = out + dim * dim_bytes + at
                        store_element(total, load_element(total) + share * slope)

    return resample, to_input, to_places


# Each name ends in the rank and the number of taps.
resample_2_1, to_input_2_1, to_places_2_1 = _kernels(2, 1)
resample_2_2, to_input_2_2, to_places_2_2 = _kernels(2, 2)
resample_2_4, to_input_2_4, to_places_2_4 = _kernels(2, 4)
resample_3_1, to_input_3_1, to_places_3_1 = _kernels(3, 1)
resample_3_2, to_input_3_2, to_places_3_2 = _kernels(3, 2)
