"""The kernels of `grids` for many channels, which lie in the lanes.

Here `x` is row-major with its channels last, so a corner is a run of adjacent elements. The samples
keep their channels first, and `LANES` channels of a block are transposed at a time.
"""

from collections.abc import Callable

from .grids import BLOCK, GridJob, InputGradientJob, PlacesGradientJob, find_corners
from .lanes import (
    LANES,
    VECTOR_BYTES,
    first_lane,
    load,
    load_element,
    multiply_add,
    repeat,
    repeat_element,
    store,
    store_element,
    sum_lanes,
)
from .memory import call_address, data_of, load_int, size_of, zero_bytes
from .target import ITEMSIZE, PANEL_BYTES

# The workspace holds a block's transposed samples, and then the table of its corners.
_TABLE = BLOCK * VECTOR_BYTES


def _kernels(rank: int, taps: int) -> tuple[Callable[..., None], ...]:
    corners = taps**rank

    def resample(job: GridJob, start: int, stop: int, workspace: int) -> None:
        channels, points = size_of(job.samples, -2), size_of(job.samples, -1)
        blocks = (points + BLOCK - 1) // BLOCK
        for item in range(start, stop):
            image, first = item // blocks, item % blocks * BLOCK
            count = min(BLOCK, points - first)
            find_corners(job, rank, taps, False, image * points + first, count, workspace + _TABLE)
            for low in range(0, channels, LANES):
                x = data_of(job.x) + image * channels * job.channel_bytes + low * ITEMSIZE
                row, n = workspace + _TABLE, min(LANES, channels - low)
                for point in range(count):
                    total = repeat(0.0)
                    for _ in range(corners):
                        offset = load_int(row, 0)
                        value = load(x + offset * channels, n) if offset >= 0 else repeat(0.0)
                        total, row = multiply_add(value, repeat_element(row + 8), total), row + 16
                    store(workspace + point * VECTOR_BYTES, total)
                out = data_of(job.samples) + ((image * channels + low) * points + first) * ITEMSIZE
                call_address(
                    job.copy_block, out, points * ITEMSIZE, PANEL_BYTES,
                    workspace, ITEMSIZE, VECTOR_BYTES, n, count,
                )  # fmt: skip

    def to_input(job: InputGradientJob, start: int, stop: int, workspace: int) -> None:
        """A group is `LANES` channels, and `x` starts as zeros."""
        channels, points = size_of(job.samples, -2), size_of(job.samples, -1)
        for item in range(start, stop):
            image, group = divmod(item, (channels + LANES - 1) // LANES)
            x = data_of(job.x) + image * channels * job.channel_bytes + group * VECTOR_BYTES
            n, channel = min(LANES, channels - group * LANES), image * channels + group * LANES
            for first in range(0, points, BLOCK):
                count, row = min(BLOCK, points - first), workspace + _TABLE
                find_corners(job, rank, taps, False, image * points + first, count, row)
                call_address(
                    job.copy_block, workspace, VECTOR_BYTES, PANEL_BYTES,
                    data_of(job.samples) + (channel * points + first) * ITEMSIZE,
                    ITEMSIZE, points * ITEMSIZE, count, n,
                )  # fmt: skip
                for point in range(count):
                    share = load(workspace + point * VECTOR_BYTES, n)
                    for _ in range(corners):
                        if load_int(row, 0) >= 0:
                            at = x + load_int(row, 0) * channels
                            store(at, multiply_add(share, repeat_element(row + 8), load(at, n)), n)
                        row += 16

    def to_places(job: PlacesGradientJob, start: int, stop: int, workspace: int) -> None:
        channels, points = size_of(job.samples, -2), size_of(job.samples, -1)
        blocks, dim_bytes = (points + BLOCK - 1) // BLOCK, points * ITEMSIZE
        for item in range(start, stop):
            image, first = item // blocks, item % blocks * BLOCK
            count = min(BLOCK, points - first)
            find_corners(job, rank, taps, True, image * points + first, count, workspace + _TABLE)
            out = data_of(job.result) + (image * rank * points + first) * ITEMSIZE
            for dim in range(rank):
                zero_bytes(out + dim * dim_bytes, count * ITEMSIZE)
            for low in range(0, channels, LANES):
                x = data_of(job.x) + image * channels * job.channel_bytes + low * ITEMSIZE
                row, n = workspace + _TABLE, min(LANES, channels - low)
                call_address(
                    job.copy_block, workspace, VECTOR_BYTES, PANEL_BYTES,
                    data_of(job.samples) + ((image * channels + low) * points + first) * ITEMSIZE,
                    ITEMSIZE, dim_bytes, count, n,
                )  # fmt: skip
                for point in range(count):
                    deep = down = across = repeat(0.0)
                    for _ in range(corners):
                        offset = load_int(row, 0)
                        value = load(x + offset * channels, n) if offset >= 0 else repeat(0.0)
                        deep = multiply_add(value, repeat_element(row + 8), deep)
                        down = multiply_add(value, repeat_element(row + 16), down)
                        across = multiply_add(value, repeat_element(row + 24), across)
                        row += 32
                    share = load(workspace + point * VECTOR_BYTES, n)
                    for dim in range(rank):
                        slope = across if dim == rank - 1 else down if dim == rank - 2 else deep
                        at = out + dim * dim_bytes + point * ITEMSIZE
                        term = first_lane(sum_lanes(share * slope))
                        store_element(at, load_element(at) + term)

    return resample, to_input, to_places


# Each name ends in the rank and the number of taps.
resample_2_1, to_input_2_1, to_places_2_1 = _kernels(2, 1)
resample_2_2, to_input_2_2, to_places_2_2 = _kernels(2, 2)
resample_2_4, to_input_2_4, to_places_2_4 = _kernels(2, 4)
resample_3_1, to_input_3_1, to_places_3_1 = _kernels(3, 1)
resample_3_2, to_input_3_2, to_places_3_2 = _kernels(3, 2)
