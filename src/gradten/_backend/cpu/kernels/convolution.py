"""Convolutions of volumes `[batch, channel, depth, height, width]`, with the filters in the lanes.

An image is a volume of depth 1. The *source* is the operand that the windows slide over, with its
padding stored. `gathered` multiplies the windows where they lie, so strides and dilations are free.

The adjoint of a convolution with strides is several plain convolutions. Each gives one *phase* of
the result: the places whose coordinates leave the same remainders when divided by the strides. So
a result has a *period* along each dim, which is 1 unless the result is such an adjoint's.
"""

from typing import NamedTuple

from gradten._backend.protocol import Array

from .codegen import inline
from .gathered import COLUMN_UNIT
from .lanes import copy_element
from .memory import call_address, data_of, load_int, size_of, store_int, stride_of, zero_bytes
from .records import Job
from .target import ITEMSIZE, PANEL_BYTES

MOST_DEPTH = 256
"""The most terms of each sum that are taken at a time."""

MOST_ROWS = 1536
"""The most rows of a block of sums."""


class Triple(NamedTuple):
    """A number for each dim of a volume."""

    deep: int
    down: int
    across: int


class PadJob(Job):
    """An item is one channel of one volume. The result is row-major, and zero around `x`."""

    copy_block: int
    corner: int
    """Where `x` starts within a channel of the result, in bytes."""
    result: Array
    x: Array


def pad(job: PadJob, start: int, stop: int) -> None:
    out, x = job.result, job.x
    channels, channel_bytes = size_of(x, -4), stride_of(out, -4)
    for item in range(start, stop):
        target = data_of(out) + item * channel_bytes
        source = data_of(x) + item // channels * stride_of(x, -5)
        source += item % channels * stride_of(x, -4)
        zero_bytes(target, channel_bytes)
        for z in range(size_of(x, -3)):
            call_address(
                job.copy_block,
                target + job.corner + z * stride_of(out, -3), stride_of(out, -2), PANEL_BYTES,
                source + z * stride_of(x, -3), stride_of(x, -2), stride_of(x, -1),
                size_of(x, -2), size_of(x, -1),
            )  # fmt: skip


class GatherJob(Job):
    """What the two kernels share. *Places* are numbered through the whole batch."""

    multiply: int
    copy_block: int
    list_places: int
    """The addresses of `multiply_gathered`, of `copy_block` and of `list_places`."""
    places: Triple
    period: Triple
    steps: Triple
    """The bytes in the source from a window to the next one of its phase."""
    volume_bytes: int
    group_bytes: int
    """The strides of the source."""
    groups: int
    group_filters: int
    block_filters: int
    block_places: int
    offsets: Array
    """Where a window reads each channel and tap, as int64, for one phase after another."""
    result: Array
    source: Array


def list_places(
    job: GatherJob, windows: int, targets: int, sums: int, row_bytes: int,
    first: int, length: int, group: int, phase: int,
) -> int:  # fmt: skip
    """Among `length` places from `first`, count those of a phase, and fill two tables for them.

    `windows` gets their addresses in the source, and `targets` those of their rows in `sums`.
    """
    places, period, steps = job.places, job.period, job.steps
    line, x = divmod(first, places.across)
    plane, y = divmod(line, places.down)
    volume, z = divmod(plane, places.deep)
    phase, phase_x = divmod(phase, period.across)
    phase_z, phase_y = divmod(phase, period.down)
    source, count, done = data_of(job.source) + group * job.group_bytes, 0, 0
    while done < length:
        piece = min(places.across - x, length - done)
        if z % period.deep == phase_z and y % period.down == phase_y:
            i = (phase_x - x) % period.across
            window = source + volume * job.volume_bytes + z // period.deep * steps.deep
            window += y // period.down * steps.down + (x + i) // period.across * steps.across
            while i < piece:
                store_int(windows, count, window)
                store_int(targets, count, sums + (done + i) * row_bytes)
                i, count, window = i + period.across, count + 1, window + steps.across
        done, x, y = done + piece, 0, y + 1
        if y == places.down:
            y, z = 0, z + 1
            if z == places.deep:
                z, volume = 0, volume + 1
    return count


@inline
def locate_filters(job: GatherJob, item: int) -> tuple[int, int, int, int, int]:
    """What is left of `item`, its group, first filter and filters, and the columns of its sums."""
    rest, panel = divmod(item, (job.group_filters + job.block_filters - 1) // job.block_filters)
    top = panel * job.block_filters
    filters = min(job.block_filters, job.group_filters - top)
    columns = (filters + COLUMN_UNIT - 1) // COLUMN_UNIT * COLUMN_UNIT
    return rest // job.groups, rest % job.groups, top, filters, columns


class ConvolveJob(GatherJob):
    """An item is a block of the result: some filters of one group, at a run of places."""

    bounds: Array
    """Where each phase starts in `offsets`, and where the last ends, as int64."""
    entries: Array | None
    """Where each offset's weight lies in a filter. Without this table, the weights are adjacent."""
    filter_bytes: int
    """From one filter's weight to the next one's, within a group."""
    filters: Array
    bias: Array | None


def convolve(job: ConvolveJob, start: int, stop: int, workspace: int) -> None:
    volume = job.places.deep * job.places.down * job.places.across
    outputs, bounds, apart = job.groups * job.group_filters, data_of(job.bounds), job.filter_bytes
    windows, targets, weights = workspace, workspace + 8 * MOST_ROWS, workspace + 16 * MOST_ROWS
    sums = weights + MOST_DEPTH * PANEL_BYTES
    for item in range(start, stop):
        run, group, top, filters, columns = locate_filters(job, item)
        first, row_bytes = run * job.block_places, columns * ITEMSIZE
        length = min(job.block_places, size_of(job.result, -5) * volume - first)
        origin = data_of(job.filters) + group * stride_of(job.filters, -2) + top * apart
        top += group * job.group_filters
        if filters < columns:
            zero_bytes(weights, MOST_DEPTH * row_bytes)
        if job.bias:
            bias = data_of(job.bias) + top * ITEMSIZE
            zero_bytes(sums, length * row_bytes if filters < columns else 0)
            call_address(
                job.copy_block, sums, row_bytes, PANEL_BYTES, bias, 0, ITEMSIZE, length, filters
            )
        for phase in range(size_of(job.bounds, -1) - 1):
            count = call_address(
                job.list_places, job, windows, targets, sums, row_bytes, first, length, group, phase
            )
            begin, end = load_int(bounds, phase), load_int(bounds, phase + 1)
            # A phase without taps takes one step too, which stores its zeros.
            parts = max(1, (end - begin + MOST_DEPTH - 1) // MOST_DEPTH)
            for part in range(parts):
                done = begin + (end - begin) * part // parts
                depth = begin + (end - begin) * (part + 1) // parts - done
                if job.entries:
                    for k in range(depth):
                        entry = origin + load_int(data_of(job.entries), done + k)
                        for j in range(filters):
                            copy_element(weights + k * row_bytes + j * ITEMSIZE, entry + j * apart)
                else:
                    call_address(
                        job.copy_block, weights, row_bytes, PANEL_BYTES,
                        origin + done * ITEMSIZE, ITEMSIZE, apart, depth, filters,
                    )  # fmt: skip
                call_address(
                    job.multiply, targets, windows, count, data_of(job.offsets) + 8 * done, depth,
                    weights, row_bytes, columns, 1 if job.bias else part,
                )  # fmt: skip
        # Each volume of the run takes its own rows of the sums, transposed.
        place = first
        while place < first + length:
            piece = min(volume - place % volume, first + length - place)
            at = ((place // volume * outputs + top) * volume + place % volume) * ITEMSIZE
            call_address(
                job.copy_block, data_of(job.result) + at, volume * ITEMSIZE, PANEL_BYTES,
                sums + (place - first) * row_bytes, ITEMSIZE, row_bytes, filters, piece,
            )  # fmt: skip
            place += piece


class FiltersJob(GatherJob):
    """An item is a block of the weights' gradient, summed over a run of places.

    The result is `[run, filter, weight]`, and the caller adds the runs up.
    """

    block_weights: int
    responses: Array


def convolve_to_filters(job: FiltersJob, start: int, stop: int, workspace: int) -> None:
    volume = job.places.deep * job.places.down * job.places.across
    outputs, size = job.groups * job.group_filters, size_of(job.offsets, -1)
    targets, windows = workspace, workspace + 8 * MOST_ROWS
    unused, responses = windows + 8 * MOST_DEPTH, windows + 16 * MOST_DEPTH
    sums = responses + MOST_DEPTH * PANEL_BYTES
    for item in range(start, stop):
        rest, block = divmod(item, (size + job.block_weights - 1) // job.block_weights)
        run, group, top, filters, columns = locate_filters(job, rest)
        left, row_bytes = block * job.block_weights, columns * ITEMSIZE
        count, begin = min(job.block_weights, size - left), run * job.block_places
        end = min(begin + job.block_places, size_of(job.responses, -5) * volume)
        top += group * job.group_filters
        for i in range(count):
            store_int(targets, i, sums + i * row_bytes)
        if filters < columns:
            zero_bytes(responses, MOST_DEPTH * row_bytes)
        for first in range(begin, end, MOST_DEPTH):
            depth, place = min(MOST_DEPTH, end - first), first
            call_address(job.list_places, job, windows, unused, 0, 0, first, depth, group, 0)
            while place < first + depth:
                piece = min(volume - place % volume, first + depth - place)
                at = ((place // volume * outputs + top) * volume + place % volume) * ITEMSIZE
                call_address(
                    job.copy_block, responses + (place - first) * row_bytes, row_bytes, PANEL_BYTES,
                    data_of(job.responses) + at, ITEMSIZE, volume * ITEMSIZE, piece, filters,
                )  # fmt: skip
                place += piece
            call_address(
                job.multiply, targets, data_of(job.offsets) + 8 * left, count, windows, depth,
                responses, row_bytes, columns, first - begin,
            )  # fmt: skip
        at = ((run * outputs + top) * size + left) * ITEMSIZE
        call_address(
            job.copy_block, data_of(job.result) + at, size * ITEMSIZE, PANEL_BYTES,
            sums, ITEMSIZE, row_bytes, filters, count,
        )  # fmt: skip
