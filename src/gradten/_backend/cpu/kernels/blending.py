"""Weighted sums of the slices along one dim, as in resizing, average pooling and padding.

`x` is a row-major `[outer, size, inner]`, and the result is `[outer, count, inner]`. The weights
are a sparse matrix `[count, size]`, stored row by row. Every sum takes its terms in that order.
"""

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import LANES, VECTOR_BYTES, load, multiply_add, repeat, repeat_element, store
from .memory import call_address, data_of, load_int, size_of, stride_of
from .records import Job
from .target import ITEMSIZE, PANEL_BYTES

_FEW_TERMS, _CACHED_BYTES = 16, 1 << 23


class BlendJob(Job):
    run_length: int
    """An item covers a run of so many of the `count` results."""
    starts: Array
    """Where the terms of each result start in `places` and `weights`, and where the last end."""
    places: Array
    weights: Array
    result: Array
    x: Array


@inline
def blend_run(job: BlendJob, out: int, x: int, inner: int, first: int, end: int) -> None:
    """The results from `first` to `end`, for slices of `inner` adjacent elements."""
    starts, places, weights = data_of(job.starts), data_of(job.places), data_of(job.weights)
    slice_bytes = inner * ITEMSIZE
    is_uncached = inner > LANES and size_of(job.x, -3) * stride_of(job.x, -3) > _CACHED_BYTES
    for index in range(first, end):
        begin, stop = load_int(starts, index), load_int(starts, index + 1)
        # Adding to -0.0 keeps the sign of a zero that is only copied.
        zero = repeat(-0.0 if begin < stop else 0.0)
        # The processor does not foresee a walk across many slices, so those are added in turn.
        length = 1 if is_uncached and stop - begin > _FEW_TERMS else stop - begin + 1
        for low in range(begin, max(stop, begin + 1), length):
            for i in range(0, inner, LANES):
                total = zero if low == begin else load(out + i * ITEMSIZE, inner - i)
                for term in range(low, min(low + length, stop)):
                    value = load(x + load_int(places, term) * slice_bytes + i * ITEMSIZE, inner - i)
                    total = multiply_add(value, repeat_element(weights + term * ITEMSIZE), total)
                store(out + i * ITEMSIZE, total, inner - i)
        out += slice_bytes


def blend(job: BlendJob, start: int, stop: int) -> None:
    """An item is a run for one outer position."""
    size, count, inner = size_of(job.x, -2), size_of(job.result, -2), size_of(job.x, -1)
    for item in range(start, stop):
        outer, run = divmod(item, (count + job.run_length - 1) // job.run_length)
        first = run * job.run_length
        out = data_of(job.result) + (outer * count + first) * inner * ITEMSIZE
        x = data_of(job.x) + outer * size * inner * ITEMSIZE
        blend_run(job, out, x, inner, first, min(first + job.run_length, count))


class BlendRowsJob(BlendJob):
    copy_block: int
    spans: Array
    """`[run, 2]`: the first place that each run reads, and the number of places up to its last."""


def blend_rows(job: BlendRowsJob, start: int, stop: int, workspace: int) -> None:
    """`blend` where `inner` is 1. An item is a run for `LANES` rows, which are transposed."""
    size, count = size_of(job.x, -2), size_of(job.result, -2)
    for item in range(start, stop):
        block, run = divmod(item, size_of(job.spans, -2))
        top, first = block * LANES, run * job.run_length
        rows, end = min(LANES, size_of(job.x, -3) - top), min(first + job.run_length, count)
        left, width = (
            load_int(data_of(job.spans), 2 * run),
            load_int(data_of(job.spans), 2 * run + 1),
        )
        results = workspace + width * VECTOR_BYTES
        call_address(
            job.copy_block, workspace, VECTOR_BYTES, PANEL_BYTES,
            data_of(job.x) + (top * size + left) * ITEMSIZE, ITEMSIZE, size * ITEMSIZE, width, rows,
        )  # fmt: skip
        blend_run(job, results, workspace - left * VECTOR_BYTES, LANES, first, end)
        call_address(
            job.copy_block, data_of(job.result) + (top * count + first) * ITEMSIZE,
            count * ITEMSIZE, PANEL_BYTES, results, ITEMSIZE, VECTOR_BYTES, rows, end - first,
        )  # fmt: skip
