"""Convolution and pooling, on *frames* of the images.

A frame is a plane with its padding, split by the remainders of the strides into several smaller
planes. In it, what one tap reads for neighbouring windows is adjacent, whatever the stride, and
lies a fixed offset from what the first tap reads.

The first arguments are a `Layout`. Results are row-major, and images have any strides.
"""

import math

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.elementary import maximum
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    Lanes,
    copy_element,
    element_at,
    lifted,
    load,
    multiply_add,
    plus,
    put_element,
    repeat,
    repeat_element,
    store,
    sum_lanes,
)
from gradten._backend.cpu.kernels.memory import (
    argument,
    call_address,
    data,
    put_word,
    size_of,
    stride_of,
    word,
    zero_bytes,
)
from gradten._backend.cpu.kernels.precision import PANEL_BYTES
from gradten._backend.cpu.kernels.registers import SPAN, move

# Each dim has its track, the number of remainders, and the size of the smaller planes.
SIZE, TAPS, STRIDE, PADDING, DILATION, WINDOWS, PHASES, EXTENT = range(8)
ACROSS = 8
# The address of `draw`, the taps' offsets as an int64 array, and then the kernel's own.
DRAW, OFFSETS, OWN = range(16, 19)


@compiled
def plane_of(images: int, index: int) -> int:
    channels = size_of(images, -3)
    image, channel = index // channels, index % channels
    return data(images) + image * stride_of(images, -4) + channel * stride_of(images, -3)


@compiled
def frame_bytes(job: int) -> int:
    height = argument(job, PHASES) * argument(job, EXTENT)
    return height * argument(job, ACROSS + PHASES) * argument(job, ACROSS + EXTENT) * ITEM


def draw(job: int, frame: int, images: int, index: int, first: int, lowest: int) -> int:
    """Frame a plane from the row of windows `first`. The border is 0, or the `lowest` float."""
    stride, pitch = argument(job, ACROSS + STRIDE), argument(job, ACROSS + EXTENT)
    source, step = plane_of(images, index), stride_of(images, -1) * stride
    border, size = repeat(-math.inf if lowest else 0.0), frame_bytes(job) // ITEM
    for i in range(0, size, LANES):
        store(frame + i * ITEM, size - i, border)
    for phase in range(argument(job, PHASES) * argument(job, ACROSS + PHASES)):
        y = phase // argument(job, ACROSS + PHASES) - argument(job, PADDING)
        x = phase % argument(job, ACROSS + PHASES) - argument(job, ACROSS + PADDING)
        begin = max(0, (stride - 1 - x) // stride)
        count = min(pitch, (argument(job, ACROSS + SIZE) - x + stride - 1) // stride) - begin
        left = source + (x + begin * stride) * stride_of(images, -1)
        for row in range(argument(job, EXTENT)):
            down = y + (first + row) * argument(job, STRIDE)
            if 0 <= down < argument(job, SIZE):
                target, origin = frame + begin * ITEM, left + down * stride_of(images, -2)
                if step == ITEM:
                    for i in range(0, count, SPAN):
                        move(target + i * ITEM, origin + i * ITEM, count - i)
                else:
                    for i in range(count):
                        copy_element(target + i * ITEM, origin + i * step)
            frame += pitch * ITEM
    return 0


def draw_all(job: int, start: int, stop: int) -> int:
    """An item is a plane. The arguments are the frames and the images."""
    for index in range(start, stop):
        frame = data(argument(job, OWN)) + index * frame_bytes(job)
        call_address(argument(job, DRAW), job, frame, argument(job, OWN + 1), index, 0, 0)
    return 0


def convolve(job: int, start: int, stop: int, workspace: int) -> int:
    """An item is some filters of one group, at a run of places that may span several images.

    The arguments are the addresses of `multiply` and `copy_block`, an item's filters and places,
    the most channels and taps at a time, the groups, the result, the frames and the filters.
    """
    height, width, run = argument(job, OWN + 2), argument(job, OWN + 3), argument(job, OWN + 4)
    groups, out, filters = argument(job, OWN + 5), argument(job, OWN + 6), argument(job, OWN + 8)
    offsets, taps = data(argument(job, OFFSETS)), size_of(argument(job, OFFSETS), -1)
    across, pitch = argument(job, ACROSS + WINDOWS), argument(job, ACROSS + EXTENT) * ITEM
    area, frame = argument(job, WINDOWS) * across, frame_bytes(job)
    places, outputs, inputs = size_of(out, -4) * area, size_of(out, -3), size_of(filters, -3)
    each, k = outputs // groups, inputs * taps
    stacks, runs = (each + height - 1) // height, (places + width - 1) // width
    # Each piece of the run is within a row of windows: where it starts in a frame, and its length.
    pieces, row = workspace, width * ITEM + 64
    patches = pieces + width * 16
    sums = patches + run * row
    for item in range(start, stop):
        group, first = item // stacks // runs, item // stacks % runs * width
        top, columns = item % stacks * height, min(width, places - first)
        rows, count, place = min(height, each - top), 0, first
        while place < first + columns:
            y, x = place % area // across, place % across
            length = min(across - x, first + columns - place)
            origin = (place // area * groups + group) * inputs * frame + y * pitch + x * ITEM
            put_word(pieces, 2 * count, data(argument(job, OWN + 7)) + origin)
            put_word(pieces, 2 * count + 1, length * ITEM)
            place, count = place + length, count + 1
        top += group * each
        channel = tap = 0
        for done in range(0, k, run):
            depth = min(run, k - done)
            for target in range(patches, patches + depth * row, row):
                offset, into = channel + word(offsets, tap), target
                for piece in range(count):
                    source, length = word(pieces, 2 * piece) + offset, word(pieces, 2 * piece + 1)
                    # What is copied past the end of a piece gives way to the next.
                    for at in range(0, length, SPAN * ITEM):
                        move(into + at, source + at, SPAN)
                    into += length
                tap += 1
                if tap == taps:
                    channel, tap = channel + frame, 0
            call_address(
                argument(job, OWN), sums, row, sums if done else 0, row,
                data(filters) + (top * k + done) * ITEM, k * ITEM, ITEM,
                patches, row, PANEL_BYTES, rows, columns, depth,
            )  # fmt: skip
        place = first
        while place < first + columns:
            length = min(area - place % area, first + columns - place)
            target = data(out) + ((place // area * outputs + top) * area + place % area) * ITEM
            call_address(
                argument(job, OWN + 1), target, area * ITEM, PANEL_BYTES,
                sums + (place - first) * ITEM, row, ITEM, rows, length,
            )  # fmt: skip
            place += length
    return 0


@lifted
def greater(top: Lanes, x: Lanes) -> Lanes:
    return maximum(x, top)


def slide(job: int, start: int, stop: int, workspace: int) -> int:
    """Each window's maximum, or its sum weighted by one filter. An item is a band of a plane.

    The arguments are the rows in a band, the result, the images, and the filters or 0.
    """
    band, out, images = argument(job, OWN), argument(job, OWN + 1), argument(job, OWN + 2)
    offsets, taps = data(argument(job, OFFSETS)), size_of(argument(job, OFFSETS), -1)
    down, across = argument(job, WINDOWS), argument(job, ACROSS + WINDOWS)
    pitch, filters, zero = argument(job, ACROSS + EXTENT), argument(job, OWN + 3), repeat(0.0)
    bands, channels = (down + band - 1) // band, size_of(out, -3)
    for item in range(start, stop):
        plane, first = item // bands, item % bands * band
        source, rows = plane // (channels // size_of(images, -3)), min(band, down - first)
        call_address(argument(job, DRAW), job, workspace, images, source, first, filters == 0)
        # The rows are taken as one, gaps and all.
        for at in range(workspace, workspace + rows * pitch * ITEM, LANES * ITEM):
            if filters:
                total, weights = zero, data(filters) + plane % channels * taps * ITEM
                for tap in range(taps):
                    x = load(at + word(offsets, tap), LANES, zero)
                    total = multiply_add(x, repeat_element(weights + tap * ITEM), total)
            else:
                total = load(at, LANES, zero)
                for tap in range(1, taps):
                    total = greater(total, load(at + word(offsets, tap), LANES, zero))
            store(at + frame_bytes(job) + LANES * ITEM, LANES, total)
        results = workspace + frame_bytes(job) + LANES * ITEM
        for row in range(rows):
            target = data(out) + (plane * down + first + row) * across * ITEM
            for i in range(0, across, SPAN):
                move(target + i * ITEM, results + (row * pitch + i) * ITEM, across - i)
    return 0


def slide_to_filters(job: int, start: int, stop: int, workspace: int) -> int:
    """The adjoint of `slide` for fixed images. An item is a filter.

    The arguments are the rows in a band, the result, the images, and the row-major responses.
    """
    band, images, responses = argument(job, OWN), argument(job, OWN + 2), argument(job, OWN + 3)
    offsets, taps = data(argument(job, OFFSETS)), size_of(argument(job, OFFSETS), -1)
    down, across = argument(job, WINDOWS), argument(job, ACROSS + WINDOWS)
    pitch, channels, zero = argument(job, ACROSS + EXTENT), size_of(responses, -3), repeat(0.0)
    for channel in range(start, stop):
        out = data(argument(job, OWN + 1)) + channel * taps * ITEM
        zero_bytes(out, taps * ITEM)
        for plane in range(channel, size_of(responses, -4) * channels, channels):
            source = plane // (channels // size_of(images, -3))
            for first in range(0, down, band):
                call_address(argument(job, DRAW), job, workspace, images, source, first, 0)
                gradient = data(responses) + (plane * down + first) * across * ITEM
                for tap in range(taps):
                    total, origin = zero, workspace + word(offsets, tap)
                    for row in range(min(band, down - first)):
                        for i in range(0, across, LANES):
                            g = load(gradient + (row * across + i) * ITEM, across - i, zero)
                            x = load(origin + (row * pitch + i) * ITEM, across - i, zero)
                            total = multiply_add(g, x, total)
                    at = out + tap * ITEM
                    store(at, 1, plus(repeat_element(at), sum_lanes(total)))
    return 0


def route_to_maxima(job: int, start: int, stop: int) -> int:
    """An item is a plane. The arguments are the result, the images, the maxima and the gradient.

    All are row-major here, and there is no frame.
    """
    height, width = argument(job, SIZE), argument(job, ACROSS + SIZE)
    down, across = argument(job, WINDOWS), argument(job, ACROSS + WINDOWS)
    for plane in range(start, stop):
        out = data(argument(job, OWN)) + plane * height * width * ITEM
        image = data(argument(job, OWN + 1)) + plane * height * width * ITEM
        zero_bytes(out, height * width * ITEM)
        window = plane * down * across * ITEM
        for i in range(down):
            top = i * argument(job, STRIDE) - argument(job, PADDING)
            for j in range(across):
                left = j * argument(job, ACROSS + STRIDE) - argument(job, ACROSS + PADDING)
                largest, found = element_at(data(argument(job, OWN + 2)) + window), -1
                # Backwards, so that the first maximum is the last to be found.
                for u in range(argument(job, TAPS) - 1, -1, -1):
                    y = top + u * argument(job, DILATION)
                    for v in range(argument(job, ACROSS + TAPS) - 1, -1, -1):
                        x = left + v * argument(job, ACROSS + DILATION)
                        if 0 <= y < height and 0 <= x < width:
                            at = (y * width + x) * ITEM
                            value = element_at(image + at)
                            found = at if (value == largest) | (value != value) else found
                if found >= 0:
                    share = element_at(data(argument(job, OWN + 3)) + window)
                    put_element(out + found, element_at(out + found) + share)
                window += ITEM
    return 0
