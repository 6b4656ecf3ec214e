"""The maxima of windows and their places, in flattened volumes `[batch, volume, place]`.

Along each dim, a table `[window, 2]` of int64 has the first place that a window sees and the place
after its last. Each lane has a volume, so the pieces of a row are first transposed into the
workspace. A *line* is the windows that differ only in their place across.
"""

import math

from gradten._backend.protocol import Array

from .codegen import inline
from .convolution import Triple
from .lanes import (
    LANES,
    VECTOR_BYTES,
    Lanes,
    lanes_function,
    load,
    load_element,
    repeat,
    store,
    store_element,
)
from .memory import (
    call_address,
    data_of,
    load_int,
    prefetch,
    size_of,
    store_int,
    stride_of,
    zero_bytes,
)
from .records import CACHE_LINE, Job
from .target import ITEMSIZE, PANEL_BYTES

RUN = 128
"""The most windows of a line that are searched together, and the most entries of a piece."""

_MOST_PREFETCHED = 1 << 19


@lanes_function
def if_better(value: Lanes, best: Lanes, last: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """`then` where `value` replaces `best`. One NaN replaces another only where `last` is 1."""
    is_better = (value > best) | (~value.equals(value) & (best.equals(best) | (last > 0)))
    return is_better.select(then, otherwise)


class MaximaJob(Job):
    """An item is one of so many `parts` of the lines of `LANES` volumes of one batch entry.

    Only `x` may have any strides.
    """

    parts: int
    run_length: int
    copy_block: int
    sizes: Triple
    dilation: Triple
    deep: Array
    down: Array
    across: Array
    result: Array
    places: Array | None
    x: Array
    gradient: Array | None


@inline
def search_row(
    job: MaximaJob,
    x: int,
    ahead: int,
    volumes: int,
    row: int,
    first: int,
    count: int,
    workspace: int,
) -> None:
    """Let `count` windows from the `first` see the row that starts at the place `row`.

    Meanwhile memory is prefetched from `ahead`, unless that is 0, at one vector for each place.
    """
    across, step = data_of(job.across) + 16 * first, job.dilation.across
    low, high = job.sizes.across, 0
    for k in range(count):
        low, high = min(low, load_int(across, 2 * k)), max(high, load_int(across, 2 * k + 1))
    piece, last = workspace + 2 * RUN * VECTOR_BYTES, repeat(0.0 if job.gradient else 1.0)
    for start in range(low, high, RUN):
        stop = min(start + RUN, high)
        call_address(
            job.copy_block, piece, VECTOR_BYTES, PANEL_BYTES,
            x + (row + start) * stride_of(job.x, -1), stride_of(job.x, -1), stride_of(job.x, -2),
            stop - start, volumes,
        )  # fmt: skip
        for k in range(count):
            at, end = load_int(across, 2 * k), min(load_int(across, 2 * k + 1), stop)
            if at < start < end:
                at += (start - at + step - 1) // step * step
            state = workspace + k * VECTOR_BYTES
            best, found = load(state), load(state + RUN * VECTOR_BYTES)
            while start <= at < end:
                value = load(piece + (at - start) * VECTOR_BYTES)
                found = if_better(value, best, last, repeat(float(row + at)), found)
                best = if_better(value, best, last, value, best)
                if ahead:
                    for line in range(0, VECTOR_BYTES, CACHE_LINE):
                        prefetch(ahead + (row + at) * VECTOR_BYTES + line)
                at += step
            store(state, best)
            store(state + RUN * VECTOR_BYTES, found)


def locate_maxima(job: MaximaJob, start: int, stop: int, workspace: int) -> None:
    """Store each window's first maximum or last NaN, and if there are `places` its place.

    With a gradient, add each window's at its first maximum, or first NaN, to zeros shaped like `x`.
    The workspace holds the maxima of a run, their places, and a piece of a row.
    """
    width, dilation = job.sizes.across, job.dilation
    area, found = job.sizes.down * width, workspace + RUN * VECTOR_BYTES
    deep, down, across = data_of(job.deep), data_of(job.down), data_of(job.across)
    rows, columns = size_of(job.down, -2), size_of(job.across, -2)
    lines, volume_bytes = size_of(job.deep, -2) * rows, size_of(job.x, -1) * ITEMSIZE
    out, windows, share = data_of(job.result), lines * columns, lines // job.parts
    for item in range(start, stop):
        block, part = divmod(item, job.parts)
        entry, block = divmod(block, (size_of(job.x, -2) + LANES - 1) // LANES)
        x = data_of(job.x) + entry * stride_of(job.x, -3) + block * LANES * stride_of(job.x, -2)
        # The processor does not foresee the lanes' reads, so the next ones are fetched in order.
        block_bytes, entry_bytes = LANES * volume_bytes, stride_of(job.x, -3)
        span = entry_bytes if stride_of(job.x, -2) == ITEMSIZE else block_bytes
        ahead = data_of(job.x) + entry * entry_bytes + block * block_bytes + span
        ahead *= 0 < span <= _MOST_PREFETCHED
        top = entry * size_of(job.x, -2) + block * LANES
        volumes = min(LANES, size_of(job.x, -2) - block * LANES)
        if job.gradient:
            zero_bytes(out + top * volume_bytes, volumes * volume_bytes)
        for line in range(part * share, (part + 1) * share):
            i, j = divmod(line, rows)
            front, back = load_int(deep, 2 * i) * area, load_int(deep, 2 * i + 1) * area
            upper, lower = load_int(down, 2 * j) * width, load_int(down, 2 * j + 1) * width
            for first in range(0, columns, job.run_length):
                count = min(job.run_length, columns - first)
                for k in range(count):
                    left = load_int(across, 2 * (first + k))
                    is_empty = left >= load_int(across, 2 * (first + k) + 1)
                    is_empty |= front >= back or upper >= lower
                    origin = -1 if is_empty else front + upper + left
                    store(workspace + k * VECTOR_BYTES, repeat(-math.inf))
                    store(found + k * VECTOR_BYTES, repeat(float(origin)))
                for plane in range(front, back, dilation.deep * area):
                    for row in range(plane + upper, plane + lower, dilation.down * width):
                        search_row(job, x, ahead, volumes, row, first, count, workspace)
                window = top * windows + line * columns + first
                if not job.gradient:
                    call_address(
                        job.copy_block, out + window * ITEMSIZE, windows * ITEMSIZE, PANEL_BYTES,
                        workspace, ITEMSIZE, VECTOR_BYTES, volumes, count,
                    )  # fmt: skip
                for lane in range(volumes):
                    at, source = window + lane * windows, found + lane * ITEMSIZE
                    if job.places:
                        places = data_of(job.places)
                        for k in range(count):
                            store_int(places, at + k, int(load_element(source + k * VECTOR_BYTES)))
                    if job.gradient:
                        terms = data_of(job.gradient) + at * ITEMSIZE
                        for k in range(count):
                            place = int(load_element(source + k * VECTOR_BYTES))
                            if place >= 0:
                                target = out + (top + lane) * volume_bytes + place * ITEMSIZE
                                term = load_element(terms + k * ITEMSIZE)
                                store_element(target, load_element(target) + term)
