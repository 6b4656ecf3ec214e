"""Convolution and max pooling of images `[batch, channel, height, width]`.

A *plane* is one channel of one image. A *tap* is one position within a window or a filter. Images
have any strides, and all other arrays are row-major.

The kernels first copy a plane into a *frame*. A frame includes the padding, and is split into
*phases*: smaller planes, of the entries whose row and column leave the same remainders when they
are divided by the strides. With a stride of 2, the padded row `0 a b c d 0` has the phases `0 b d`
and `a c 0`. So whatever the stride, one tap reads adjacent entries for neighbouring windows, at a
fixed offset from what the first tap reads, and no tap needs a check of bounds.
"""

import math

from llvmlite import ir

from gradten._backend.protocol import Array
from gradten._backend.windows import Track

from .codegen import (
    I32,
    I64,
    branch_on_count,
    effect,
    inline,
    leading_mask,
    pointer,
    read_vector,
    write_vector,
)
from .elementary import maximum
from .lanes import (
    LANES,
    VECTOR_BYTES,
    copy_element,
    load,
    multiply_add,
    read_element,
    repeat,
    repeat_element,
    store,
    sum_lanes,
)
from .memory import call_address, data_of, load_int, size_of, store_int, stride_of, zero_bytes
from .records import CACHE_LINE, Job
from .registers import REGISTER_LANES, copy_register
from .target import ITEMSIZE, PANEL_BYTES, REAL, REGISTER_BYTES


class WindowsJob(Job):
    down: Track
    across: Track


class FramedJob(WindowsJob):
    """A job on frames, each `[phases_down, phases_across, frame_rows, frame_columns]`."""

    phases_down: int
    phases_across: int
    frame_rows: int
    frame_columns: int
    frame_bytes: int
    offsets: Array
    """The offset of each tap in a frame, as int64."""
    fill_frame: int
    """The address of that function."""


@inline
def plane_address(images: Array, plane: int) -> int:
    channels = size_of(images, -3)
    image, channel = plane // channels, plane % channels
    return data_of(images) + image * stride_of(images, -4) + channel * stride_of(images, -3)


@effect
def add_element(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    total = builder.fadd(read_element(builder, target), read_element(builder, source))
    builder.store(total, pointer(builder, target, REAL), align=1)


@effect
def copy_alternate(
    builder: ir.IRBuilder, target: ir.Value, source: ir.Value, count: ir.Value
) -> None:
    """`copy_register`, of every second element of the source."""
    width = 2 * REGISTER_LANES
    mask = leading_mask(builder, builder.sub(builder.add(count, count), I64(1)), width)
    both = read_vector(builder, source, ir.Constant(ir.VectorType(REAL, width), None), mask)
    order = ir.VectorType(I32, REGISTER_LANES)(list(range(0, width, 2)))
    chosen = builder.shuffle_vector(both, both, order)
    for inside in branch_on_count(builder, count, REGISTER_LANES):
        write_vector(builder, target, chosen, inside)


def fill_frame(
    job: FramedJob, frame: int, images: Array, plane: int, first: int, for_maximum: int
) -> None:
    """Copy a plane into a frame, from the row of windows `first`. The padding is 0 or -inf."""
    down, across = job.down, job.across
    stride, columns = across.stride, job.frame_columns
    source, step = plane_address(images, plane), stride_of(images, -1) * stride
    padding, size = repeat(-math.inf if for_maximum else 0.0), job.frame_bytes // ITEMSIZE
    for i in range(0, size, LANES):
        store(frame + i * ITEMSIZE, padding, size - i)
    for phase in range(job.phases_down * job.phases_across):
        # The phase starts at row `top` and column `left` of the plane, perhaps in the padding.
        top = phase // job.phases_across - down.padding
        left = phase % job.phases_across - across.padding
        skipped = max(0, (stride - 1 - left) // stride)
        count = min(columns, (across.size - left + stride - 1) // stride) - skipped
        corner = source + (left + skipped * stride) * stride_of(images, -1)
        for row in range(job.frame_rows):
            y = top + (first + row) * down.stride
            if 0 <= y < down.size:
                target, origin = frame + skipped * ITEMSIZE, corner + y * stride_of(images, -2)
                if step == ITEMSIZE:
                    for i in range(0, count, REGISTER_LANES):
                        copy_register(target + i * ITEMSIZE, origin + i * ITEMSIZE, count - i)
                elif step == 2 * ITEMSIZE:
                    for i in range(0, count, REGISTER_LANES):
                        copy_alternate(target + i * ITEMSIZE, origin + i * step, count - i)
                else:
                    for i in range(count):
                        copy_element(target + i * ITEMSIZE, origin + i * step)
            frame += columns * ITEMSIZE


class FillJob(FramedJob):
    """An item is a plane."""

    frames: Array
    images: Array


def fill_frames(job: FillJob, start: int, stop: int) -> None:
    for plane in range(start, stop):
        frame = data_of(job.frames) + plane * job.frame_bytes
        call_address(job.fill_frame, job, frame, job.images, plane, 0, 0)


class ConvolutionJob(FramedJob):
    """An item is a block of the result: some filters of one group, at a run of windows.

    The windows are numbered through the whole batch, so a run may span several images.
    """

    multiply: int
    copy_block: int
    """The addresses of the functions in `blocks`."""
    block_filters: int
    block_windows: int
    block_depth: int
    """How many pairs of a channel and a tap are taken at a time."""
    groups: int
    result: Array
    frames: Array
    """The result of `fill_frames`."""
    filters: Array


def convolve(job: ConvolutionJob, start: int, stop: int, workspace: int) -> None:
    """Multiply the filters by *patches*, a matrix with a row for each channel and tap.

    A row of the patches has what that tap reads in each window of the run. It is copied from the
    frames in *pieces*, each within one row of windows.
    """
    height, width, most_depth = job.block_filters, job.block_windows, job.block_depth
    groups, out, filters = job.groups, job.result, job.filters
    offsets, taps = data_of(job.offsets), size_of(job.offsets, -1)
    across, frame_row = job.across.windows, job.frame_columns * ITEMSIZE
    area, frame_bytes = job.down.windows * across, job.frame_bytes
    windows, outputs, inputs = size_of(out, -4) * area, size_of(out, -3), size_of(filters, -3)
    group_size, k = outputs // groups, inputs * taps
    stacks, runs = (group_size + height - 1) // height, (windows + width - 1) // width
    # The workspace holds each piece's address and length as int64, the patches and their product.
    pieces, row_bytes = workspace, width * ITEMSIZE + CACHE_LINE
    patches = pieces + width * 2 * 8
    sums = patches + most_depth * row_bytes
    for item in range(start, stop):
        group, first = item // stacks // runs, item // stacks % runs * width
        top, columns = item % stacks * height, min(width, windows - first)
        rows, count, window = min(height, group_size - top), 0, first
        while window < first + columns:
            y, x = window % area // across, window % across
            length = min(across - x, first + columns - window)
            frame = data_of(job.frames) + (window // area * groups + group) * inputs * frame_bytes
            store_int(pieces, 2 * count, frame + y * frame_row + x * ITEMSIZE)
            store_int(pieces, 2 * count + 1, length * ITEMSIZE)
            window, count = window + length, count + 1
        top += group * group_size
        channel_offset = tap = 0
        for done in range(0, k, most_depth):
            depth = min(most_depth, k - done)
            for patch_row in range(patches, patches + depth * row_bytes, row_bytes):
                offset, into = channel_offset + load_int(offsets, tap), patch_row
                for piece in range(count):
                    source = load_int(pieces, 2 * piece) + offset
                    length = load_int(pieces, 2 * piece + 1)
                    # Whole registers are copied. The next piece overwrites the surplus.
                    for at in range(0, length, REGISTER_BYTES):
                        copy_register(into + at, source + at, REGISTER_LANES)
                    into += length
                tap += 1
                if tap == taps:
                    channel_offset, tap = channel_offset + frame_bytes, 0
            call_address(
                job.multiply, sums, row_bytes, sums if done else 0, row_bytes,
                data_of(filters) + (top * k + done) * ITEMSIZE, k * ITEMSIZE, ITEMSIZE,
                patches, row_bytes, PANEL_BYTES, rows, columns, depth,
            )  # fmt: skip
        # Each image of the run takes its own columns of the sums.
        window = first
        while window < first + columns:
            length = min(area - window % area, first + columns - window)
            at = ((window // area * outputs + top) * area + window % area) * ITEMSIZE
            call_address(
                job.copy_block, data_of(out) + at, area * ITEMSIZE, PANEL_BYTES,
                sums + (window - first) * ITEMSIZE, row_bytes, ITEMSIZE, rows, length,
            )  # fmt: skip
            window += length


class BandedJob(FramedJob):
    """A job whose frames cover only a *band* of rows of windows, and so stay in the cache."""

    band_rows: int
    result: Array
    images: Array


class SlideJob(BandedJob):
    """An item is a band of a plane of the result."""

    filters: Array | None
    """Filters that each see one channel."""


def slide(job: SlideJob, start: int, stop: int, workspace: int) -> None:
    """Each window's sum, weighted by one filter. Without filters, each window's maximum."""
    band_rows, out, images, filters = job.band_rows, job.result, job.images, job.filters
    offsets, taps = data_of(job.offsets), size_of(job.offsets, -1)
    down, across, columns = job.down.windows, job.across.windows, job.frame_columns
    bands, channels = (down + band_rows - 1) // band_rows, size_of(out, -3)
    # The workspace holds a frame, and after that the results, laid out like one of its phases.
    to_results = job.frame_bytes + VECTOR_BYTES
    for item in range(start, stop):
        plane, first = item // bands, item % bands * band_rows
        source, rows = plane // (channels // size_of(images, -3)), min(band_rows, down - first)
        call_address(job.fill_frame, job, workspace, images, source, first, filters == 0)
        # One loop covers all the rows. It also computes the columns past the last window.
        for at in range(workspace, workspace + rows * columns * ITEMSIZE, VECTOR_BYTES):
            if filters:
                total, weights = repeat(0.0), data_of(filters) + plane % channels * taps * ITEMSIZE
                for tap in range(taps):
                    x = load(at + load_int(offsets, tap))
                    total = multiply_add(x, repeat_element(weights + tap * ITEMSIZE), total)
            else:
                total = load(at)
                for tap in range(1, taps):
                    total = maximum(load(at + load_int(offsets, tap)), total)
            store(at + to_results, total)
        for row in range(rows):
            target = data_of(out) + (plane * down + first + row) * across * ITEMSIZE
            results = workspace + to_results + row * columns * ITEMSIZE
            for i in range(0, across, REGISTER_LANES):
                copy_register(target + i * ITEMSIZE, results + i * ITEMSIZE, across - i)


class SlideBackwardJob(BandedJob):
    """An item is a filter."""

    responses: Array
    """The gradient at the result of `slide`."""


def slide_to_filters(job: SlideBackwardJob, start: int, stop: int, workspace: int) -> None:
    """The gradient of the filters of `slide`."""
    band_rows, images, responses = job.band_rows, job.images, job.responses
    offsets, taps = data_of(job.offsets), size_of(job.offsets, -1)
    down, across, columns = job.down.windows, job.across.windows, job.frame_columns
    channels = size_of(responses, -3)
    for channel in range(start, stop):
        out = data_of(job.result) + channel * taps * ITEMSIZE
        zero_bytes(out, taps * ITEMSIZE)
        for plane in range(channel, size_of(responses, -4) * channels, channels):
            source = plane // (channels // size_of(images, -3))
            for first in range(0, down, band_rows):
                call_address(job.fill_frame, job, workspace, images, source, first, 0)
                gradient = data_of(responses) + (plane * down + first) * across * ITEMSIZE
                for tap in range(taps):
                    total, origin = repeat(0.0), workspace + load_int(offsets, tap)
                    for row in range(min(band_rows, down - first)):
                        for i in range(0, across, LANES):
                            g = load(gradient + (row * across + i) * ITEMSIZE, across - i)
                            x = load(origin + (row * columns + i) * ITEMSIZE, across - i)
                            total = multiply_add(g, x, total)
                    at = out + tap * ITEMSIZE
                    store(at, repeat_element(at) + sum_lanes(total), 1)


class OverlapJob(WindowsJob):
    """An item is a plane. This kernel uses no frames, and the patches may have any strides."""

    result: Array
    patches: Array


def overlap_add(job: OverlapJob, start: int, stop: int) -> None:
    down, across, patches = job.down, job.across, job.patches
    plane_bytes, channels = down.size * across.size * ITEMSIZE, size_of(patches, -6)
    step, out_step = stride_of(patches, -1), across.stride * ITEMSIZE
    for plane in range(start, stop):
        out = data_of(job.result) + plane * plane_bytes
        origin = data_of(patches) + plane % channels * stride_of(patches, -6)
        origin += plane // channels * stride_of(patches, -3)
        zero_bytes(out, plane_bytes)
        for tap in range(down.taps * across.taps):
            u, v = divmod(tap, across.taps)
            left = v * across.dilation - across.padding
            first = max(0, -(left // across.stride))
            count = min(across.windows, -((left - across.size) // across.stride)) - first
            corner = origin + u * stride_of(patches, -5) + v * stride_of(patches, -4) + first * step
            for row in range(down.windows):
                y = row * down.stride + u * down.dilation - down.padding
                if not 0 <= y < down.size:
                    continue
                target = out + (y * across.size + left) * ITEMSIZE + first * out_step
                source = corner + row * stride_of(patches, -2)
                if step == out_step == ITEMSIZE:
                    for i in range(0, count, LANES):
                        at, n = i * ITEMSIZE, count - i
                        store(target + at, load(target + at, n) + load(source + at, n), n)
                else:
                    for i in range(count):
                        add_element(target + i * out_step, source + i * step)
