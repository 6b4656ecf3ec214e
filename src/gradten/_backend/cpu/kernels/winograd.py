"""Convolutions with 3 x 3 filters and no stride, by Winograd's method.

A *tile* is 2 x 2 results, which see 4 x 4 entries. Sums and differences turn those entries into 16
*terms*, and likewise each filter. Multiplying the terms pair by pair and adding over the channels
takes 16 products in place of 36, and further sums turn the 16 totals into the tile. Along one dim:

    terms of the entries     d0 - d2,  d1 + d2,  d2 - d1,  d1 - d3
    terms of the filter      g0,  (g0 + g1 + g2) / 2,  (g0 - g1 + g2) / 2,  g2
    results from the totals  m0 + m1 + m2,  m1 - m2 - m3

Images here are row-major `[batch, height, width, channel]`. Tiles are numbered through the batch.
"""

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import LANES, first_lane, load, multiply_add, repeat, splice, store, sum_lanes
from .memory import call_address, data_of, load_int, size_of, store_int, zero_bytes
from .records import CACHE_LINE, Job
from .target import ITEMSIZE, PANEL_BYTES

MOST_TILES = 128
"""The most tiles that are taken at a time."""

MOST_CHANNELS = 512
"""The most channels of the images and of the responses."""

# The workspace starts with three tables, the channels of a place in the padding, a place that takes
# results outside the image, and the addresses of 16 entries and of 4 results for each tile.
_ROWS, _OFFSETS = 8 * MOST_CHANNELS, 16 * MOST_CHANNELS
_ZEROS, _DUMP, _ENTRIES = 24 * MOST_CHANNELS, 32 * MOST_CHANNELS, 40 * MOST_CHANNELS
_RESULTS = _ENTRIES + 8 * 16 * MOST_TILES
TERMS = _RESULTS + 8 * 4 * MOST_TILES
"""Where the terms start in the workspace."""


class TransposeJob(Job):
    """An item is a run of rows of one matrix of a row-major `[batch, rows, columns]`."""

    copy_block: int
    run_length: int
    result: Array
    x: Array


def transpose(job: TransposeJob, start: int, stop: int) -> None:
    rows, columns, length = size_of(job.x, -2), size_of(job.x, -1), job.run_length
    for item in range(start, stop):
        matrix, run = divmod(item, (rows + length - 1) // length)
        at, top = matrix * rows * columns, run * length
        call_address(
            job.copy_block,
            data_of(job.result) + (at + top) * ITEMSIZE, rows * ITEMSIZE, PANEL_BYTES,
            data_of(job.x) + (at + top * columns) * ITEMSIZE, ITEMSIZE, columns * ITEMSIZE,
            columns, min(length, rows - top),
        )  # fmt: skip


class TilesJob(Job):
    multiply: int
    locate: int
    entry_terms: int
    """The addresses of `multiply_gathered` and of the two functions below."""
    top: int
    left: int
    """The padding."""
    block_tiles: int
    block_filters: int
    entry_bytes: int
    total_bytes: int
    """What one term of one tile takes in the workspace, for all channels and for all filters."""
    terms: Array
    """The terms of the filters, `[16, channel, filter]`, with zeros up to a `COLUMN_UNIT`."""
    images: Array
    responses: Array


def locate(
    job: TilesJob, table: int, first: int, count: int, of_results: int, outside: int
) -> None:
    """List the addresses of the entries or results of some tiles."""
    x, side = (job.responses, 2) if of_results else (job.images, 4)
    top, left = (0, 0) if of_results else (job.top, job.left)
    height, width, step = size_of(x, -3), size_of(x, -2), size_of(x, -1) * ITEMSIZE
    down, across = (size_of(job.responses, -3) + 1) // 2, (size_of(job.responses, -2) + 1) // 2
    line, column = divmod(first, across)
    image, row = divmod(line, down)
    for _ in range(count):
        for y in range(2 * row - top, 2 * row - top + side):
            origin = data_of(x) + (image * height + y) * width * step
            for z in range(2 * column - left, 2 * column - left + side):
                inside = (y >= 0) & (y < height) & (z >= 0) & (z < width)
                store_int(table, 0, origin + z * step if inside else outside)
                table += 8
        column += 1
        if column == across:
            column, row = 0, row + 1
            if row == down:
                row, image = 0, image + 1


def entry_terms(job: TilesJob, out: int, apart: int, table: int, count: int, row: int) -> None:
    """One row of the terms of some tiles' entries, as four matrices `[tile, channel]`."""
    channels, sign = size_of(job.images, -1), repeat(1.0 if row == 1 else -1.0)
    upper, lower = table + 32 * (row if row < 3 else 1), table + 32 * (2, 2, 1, 3)[row]
    for _ in range(count):
        a0, a1, a2, a3 = (
            load_int(upper, 0),
            load_int(upper, 1),
            load_int(upper, 2),
            load_int(upper, 3),
        )
        b0, b1, b2, b3 = (
            load_int(lower, 0),
            load_int(lower, 1),
            load_int(lower, 2),
            load_int(lower, 3),
        )
        for i in range(0, channels, LANES):
            at, n = i * ITEMSIZE, channels - i
            d0 = multiply_add(load(b0 + at, n), sign, load(a0 + at, n))
            d1 = multiply_add(load(b1 + at, n), sign, load(a1 + at, n))
            d2 = multiply_add(load(b2 + at, n), sign, load(a2 + at, n))
            d3 = multiply_add(load(b3 + at, n), sign, load(a3 + at, n))
            store(out + at, d0 - d2)
            store(out + apart + at, d1 + d2)
            store(out + 2 * apart + at, d2 - d1)
            store(out + 3 * apart + at, d1 - d3)
        out, upper, lower = out + job.entry_bytes, upper + 128, lower + 128


@inline
def fill_table(table: int, count: int, first: int, step: int) -> None:
    for i in range(count):
        store_int(table, i, first + i * step)


@inline
def count_tiles(job: TilesJob) -> int:
    y = job.responses
    return size_of(y, -4) * ((size_of(y, -3) + 1) // 2) * ((size_of(y, -2) + 1) // 2)


class WinogradJob(TilesJob):
    """An item is a block of tiles."""

    bias: Array | None
    failed: Array
    """An int64 that is set if a result is not finite. The other results are then left undone."""


def convolve(job: WinogradJob, start: int, stop: int, workspace: int) -> None:
    channels, filters = size_of(job.images, -1), size_of(job.responses, -1)
    columns, total_bytes = size_of(job.terms, -1), job.total_bytes
    entries_apart = job.block_tiles * job.entry_bytes + CACHE_LINE
    apart = job.block_tiles * total_bytes + CACHE_LINE
    entries, totals = workspace + TERMS, workspace + TERMS + 4 * entries_apart
    zero_bytes(workspace + _ZEROS, MOST_CHANNELS * ITEMSIZE)
    fill_table(workspace + _OFFSETS, channels, 0, ITEMSIZE)
    bias, zero = data_of(job.bias) if job.bias else workspace + _ZEROS, repeat(0.0)
    for item in range(start, stop):
        if load_int(data_of(job.failed), 0):
            return
        first, probe = item * job.block_tiles, zero
        count = min(job.block_tiles, count_tiles(job) - first)
        call_address(job.locate, job, workspace + _ENTRIES, first, count, 0, workspace + _ZEROS)
        call_address(job.locate, job, workspace + _RESULTS, first, count, 1, workspace + _DUMP)
        for term in range(16):
            if term % 4 == 0:
                call_address(
                    job.entry_terms, job, entries, entries_apart, workspace + _ENTRIES, count,
                    term // 4,
                )  # fmt: skip
            fill_table(
                workspace + _ROWS, count, entries + term % 4 * entries_apart, job.entry_bytes
            )
            for j in range(0, columns, job.block_filters):
                fill_table(workspace, count, totals + term * apart + j * ITEMSIZE, total_bytes)
                call_address(
                    job.multiply, workspace, workspace + _ROWS, count, workspace + _OFFSETS,
                    channels, data_of(job.terms) + (term * channels * columns + j) * ITEMSIZE,
                    columns * ITEMSIZE, min(job.block_filters, columns - j), 0,
                )  # fmt: skip
        for half in range(2 * count):
            sign = repeat(-1.0 if half % 2 else 1.0)
            left = load_int(workspace + _RESULTS, 2 * half)
            right = load_int(workspace + _RESULTS, 2 * half + 1)
            for i in range(0, filters, LANES):
                at, n = totals + half // 2 * total_bytes + half % 2 * 4 * apart, filters - i
                at += i * ITEMSIZE
                m0 = multiply_add(load(at + 4 * apart) + load(at + 8 * apart), sign, load(at))
                at += apart
                m1 = multiply_add(load(at + 4 * apart) + load(at + 8 * apart), sign, load(at))
                at += apart
                m2 = multiply_add(load(at + 4 * apart) + load(at + 8 * apart), sign, load(at))
                at += apart
                m3 = multiply_add(load(at + 4 * apart) + load(at + 8 * apart), sign, load(at))
                shift = load(bias + i * ITEMSIZE, n)
                y0, y1 = m0 + (m1 + m2) + shift, m1 - m2 - m3 + shift
                store(left + i * ITEMSIZE, y0, n)
                store(right + i * ITEMSIZE, y1, n)
                probe = multiply_add(splice(n, y0 + y1, zero), zero, probe)
        if first_lane(sum_lanes(probe)) != 0:
            store_int(data_of(job.failed), 0, 1)


class WinogradFiltersJob(TilesJob):
    """An item is a row of the terms' gradient, summed over a run of the tiles.

    `terms` has a first dim for the runs, and the sums are added to it.
    """


def convolve_to_filters(job: WinogradFiltersJob, start: int, stop: int, workspace: int) -> None:
    channels, filters = size_of(job.images, -1), size_of(job.responses, -1)
    columns, runs, tiles = size_of(job.terms, -1), size_of(job.terms, -4), count_tiles(job)
    entries_apart = job.block_tiles * job.entry_bytes + CACHE_LINE
    apart, zero = job.block_tiles * job.total_bytes + CACHE_LINE, repeat(0.0)
    entries, totals = workspace + TERMS, workspace + TERMS + 4 * entries_apart
    zero_bytes(workspace + _ZEROS, MOST_CHANNELS * ITEMSIZE)
    fill_table(workspace + _OFFSETS, job.block_tiles, 0, job.entry_bytes)
    for item in range(start, stop):
        run, row = divmod(item, 4)
        of_upper, of_lower = repeat(1.0 if row < 3 else 0.0), repeat((0.0, 1.0, -1.0, -1.0)[row])
        end = tiles * (run + 1) // runs
        for first in range(tiles * run // runs, end, job.block_tiles):
            count, table = min(job.block_tiles, end - first), workspace + _RESULTS
            call_address(job.locate, job, workspace + _ENTRIES, first, count, 0, workspace + _ZEROS)
            call_address(job.locate, job, table, first, count, 1, workspace + _ZEROS)
            call_address(
                job.entry_terms, job, entries, entries_apart, workspace + _ENTRIES, count, row
            )
            for tile in range(count):
                a0, a1 = load_int(table, 4 * tile), load_int(table, 4 * tile + 1)
                b0, b1 = load_int(table, 4 * tile + 2), load_int(table, 4 * tile + 3)
                for i in range(0, filters, LANES):
                    at, n = i * ITEMSIZE, filters - i
                    y0 = multiply_add(load(a0 + at, n), of_upper, load(b0 + at, n) * of_lower)
                    y1 = multiply_add(load(a1 + at, n), of_upper, load(b1 + at, n) * of_lower)
                    at += totals + tile * job.total_bytes
                    store(at, y0)
                    store(at + apart, y0 + y1)
                    store(at + 2 * apart, y0 - y1)
                    store(at + 3 * apart, zero - y1)
            for term in range(4):
                fill_table(workspace + _ROWS, channels, entries + term * entries_apart, ITEMSIZE)
                out = data_of(job.terms) + (4 * item + term) * channels * columns * ITEMSIZE
                for j in range(0, columns, job.block_filters):
                    fill_table(workspace, channels, out + j * ITEMSIZE, columns * ITEMSIZE)
                    call_address(
                        job.multiply, workspace, workspace + _ROWS, channels, workspace + _OFFSETS,
                        count, totals + term * apart + j * ITEMSIZE, job.total_bytes,
                        min(job.block_filters, columns - j), 1,
                    )  # fmt: skip
