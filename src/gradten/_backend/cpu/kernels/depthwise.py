"""Convolutions in which each channel has its own filter, with a *plane* in each lane.

A plane is one channel of one image. An item takes `LANES` planes, and transposes a *band* of their
rows at a time into a *frame*, which has a vector for each entry, including those of the padding.
"""

from gradten._backend.protocol import Array
from gradten._backend.windows import Track

from .lanes import LANES, VECTOR_BYTES, load, multiply_add, repeat, store
from .memory import call_address, data_of, load_int, size_of, zero_bytes
from .records import Job
from .target import ITEMSIZE, PANEL_BYTES


class DepthwiseJob(Job):
    """Every array is row-major, and has the planes along its first dim."""

    copy_block: int
    to_filters: bool
    """Whether `filters` is the result, as the gradient for each plane. Else `responses` is."""
    down: Track
    across: Track
    band_rows: int
    frame_row: int
    frame_bytes: int
    taps: Array
    windows: Array
    """The offsets in a frame of the taps and of a band's windows, as int64, with 3 to spare."""
    images: Array
    filters: Array
    responses: Array


def convolve(job: DepthwiseJob, start: int, stop: int, workspace: int) -> None:
    """The workspace holds the frame, the filters and a band's responses."""
    down, across, copy_block = job.down, job.across, job.copy_block
    taps, image_bytes = down.taps * across.taps, down.size * across.size * ITEMSIZE
    plane_bytes, filter_bytes = down.windows * across.windows * ITEMSIZE, taps * ITEMSIZE
    weights = workspace + job.frame_bytes
    band = weights + (taps + 3) * VECTOR_BYTES
    zero_bytes(workspace, job.frame_bytes)
    for item in range(start, stop):
        top = item * LANES
        planes, filters = min(LANES, size_of(job.images, -3) - top), data_of(job.filters)
        filters += top * filter_bytes
        if job.to_filters:
            zero_bytes(weights, (taps + 3) * VECTOR_BYTES)
        else:
            call_address(
                copy_block, weights, VECTOR_BYTES, PANEL_BYTES,
                filters, ITEMSIZE, filter_bytes, taps, planes,
            )  # fmt: skip
        for first in range(0, down.windows, job.band_rows):
            rows = min(job.band_rows, down.windows - first)
            for row in range((rows - 1) * down.stride + (down.taps - 1) * down.dilation + 1):
                y, into = first * down.stride - down.padding + row, workspace + row * job.frame_row
                if 0 <= y < down.size:
                    source = data_of(job.images) + top * image_bytes + y * across.size * ITEMSIZE
                    call_address(
                        copy_block, into + across.padding * VECTOR_BYTES, VECTOR_BYTES, PANEL_BYTES,
                        source, ITEMSIZE, image_bytes, across.size, planes,
                    )  # fmt: skip
                elif rows < down.windows:
                    zero_bytes(into, job.frame_row)
            windows = rows * across.windows
            responses = data_of(job.responses) + top * plane_bytes
            responses += first * across.windows * ITEMSIZE
            # The gradient of the filters is the same sum, with the taps and windows exchanged.
            outer, count, out = data_of(job.windows), windows, band
            inner, depth, factors = data_of(job.taps), taps, weights
            if job.to_filters:
                outer, count, out, inner, depth, factors = inner, depth, factors, outer, count, out
                call_address(
                    copy_block, band, VECTOR_BYTES, PANEL_BYTES,
                    responses, ITEMSIZE, plane_bytes, windows, planes,
                )  # fmt: skip
            for i in range(0, count, 4):
                x0, x1 = workspace + load_int(outer, i), workspace + load_int(outer, i + 1)
                x2, x3 = workspace + load_int(outer, i + 2), workspace + load_int(outer, i + 3)
                s0 = s1 = s2 = s3 = repeat(0.0)
                for k in range(depth):
                    at, factor = load_int(inner, k), load(factors + k * VECTOR_BYTES)
                    s0 = multiply_add(load(x0 + at), factor, s0)
                    s1 = multiply_add(load(x1 + at), factor, s1)
                    s2 = multiply_add(load(x2 + at), factor, s2)
                    s3 = multiply_add(load(x3 + at), factor, s3)
                for total in s0, s1, s2, s3:
                    store(out, total + load(out) if job.to_filters else total)
                    out += VECTOR_BYTES
            if not job.to_filters:
                call_address(
                    copy_block, responses, plane_bytes, PANEL_BYTES,
                    band, ITEMSIZE, VECTOR_BYTES, planes, windows,
                )  # fmt: skip
        if job.to_filters:
            call_address(
                copy_block, filters, filter_bytes, PANEL_BYTES,
                weights, ITEMSIZE, VECTOR_BYTES, planes, taps,
            )  # fmt: skip
