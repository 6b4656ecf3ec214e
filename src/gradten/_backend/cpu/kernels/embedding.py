"""Looking up rows of a table `[rows, width]` by int64 indices, and the gradient of the table.

The elements of a row are adjacent. The kernels skip a bad index, and the caller reports it.
"""

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import LANES, load, multiply_add, repeat_element, store
from .memory import copy_bytes, data_of, exchange, load_int, prefetch, stride_of, zero_bytes
from .records import CACHE_LINE, Job
from .target import ITEMSIZE

# The processor cannot foresee which rows are looked up. So the start of the row that is needed so
# many lookups later is prefetched.
AHEAD, PREFETCHED_BYTES = 8, 512
# A table of up to this size stays in the caches, and a prefetch would only cost time.
CACHED_BYTES = 1 << 22


@inline
def prefetch_row(row: int, row_bytes: int) -> None:
    for at in range(0, min(row_bytes + CACHE_LINE - 1, PREFETCHED_BYTES), CACHE_LINE):
        prefetch(row + at)


class LookupJob(Job):
    """An item is a lookup. Rows are copied as bytes, so the table may have any dtype."""

    rows: int
    row_bytes: int
    met_bad_index: int
    """The address of an int64, which is set to 1 at a bad index."""
    result: Array
    table: Array
    indices: Array


def copy_rows(job: LookupJob, start: int, stop: int) -> None:
    rows, row_bytes, stride = job.rows, job.row_bytes, stride_of(job.table, -2)
    out, table, indices = data_of(job.result), data_of(job.table), data_of(job.indices)
    prefetches = rows * row_bytes > CACHED_BYTES
    for item in range(start, stop):
        if prefetches and item + AHEAD < stop:
            prefetch_row(table + load_int(indices, item + AHEAD) * stride, row_bytes)
        row = load_int(indices, item)
        if 0 <= row < rows:
            copy_bytes(out + item * row_bytes, table + row * stride, row_bytes)
        else:
            exchange(job.met_bad_index, 1)


class LookupBackwardJob(Job):
    """An item is a row of the result, so threads never share a row, and each is summed in order."""

    lookups: int
    width: int
    gradient_stride: int
    """The stride from one lookup's row of the gradient to the next."""
    result: Array
    base: Array | None
    """What the rows are added to, if that is not zero. It may be the result itself."""
    gradient: Array
    indices: Array


def add_rows(job: LookupBackwardJob, start: int, stop: int) -> None:
    lookups, width, stride = job.lookups, job.width, job.gradient_stride
    out, gradient, indices = data_of(job.result), data_of(job.gradient), data_of(job.indices)
    first, length = start * width * ITEMSIZE, (stop - start) * width * ITEMSIZE
    if not job.base:
        zero_bytes(out + first, length)
    elif data_of(job.base) != out:
        copy_bytes(out + first, data_of(job.base) + first, length)
    for lookup in range(lookups):
        if length > CACHED_BYTES and lookup + AHEAD < lookups:
            later = load_int(indices, lookup + AHEAD)
            if start <= later < stop:
                prefetch_row(out + later * width * ITEMSIZE, width * ITEMSIZE)
        row = load_int(indices, lookup)
        if start <= row < stop:
            target, source = out + row * width * ITEMSIZE, gradient + lookup * stride
            for i in range(0, width, LANES):
                at, count = i * ITEMSIZE, width - i
                store(target + at, load(target + at, count) + load(source + at, count), count)


class BagsJob(Job):
    """An item is a row of the result, as for `add_rows`. The caller has checked the `rows`."""

    lookups: int
    width: int
    result: Array
    table: Array
    weights: Array
    rows: Array
    targets: Array


def sum_lookups(job: BagsJob, start: int, stop: int) -> None:
    width, row_bytes = job.width, job.width * ITEMSIZE
    out, table, weights = data_of(job.result), data_of(job.table), data_of(job.weights)
    rows, targets = data_of(job.rows), data_of(job.targets)
    zero_bytes(out + start * row_bytes, (stop - start) * row_bytes)
    for lookup in range(job.lookups):
        bag = load_int(targets, lookup)
        if start <= bag < stop:
            target, source = out + bag * row_bytes, table + load_int(rows, lookup) * row_bytes
            weight = repeat_element(weights + lookup * ITEMSIZE)
            for i in range(0, width, LANES):
                at, count = i * ITEMSIZE, width - i
                total = multiply_add(load(source + at, count), weight, load(target + at, count))
                store(target + at, total, count)
