"""Running sums along the middle dim of a row-major `[outer, size, inner]`.

Terms are added one by one, so the totals are kept in float64 for accuracy. If `inner` is 1, that
takes a scalar loop. Otherwise a strip of columns has its totals on the stack, one in each lane.
"""

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import effect, pointer, write_vector
from .lanes import DOUBLES, LANES, Lanes, load, load_element, store, store_element
from .memory import data_of, scratch
from .records import Job
from .target import ITEMSIZE

STRIP_COLUMNS = 256
TOTAL_BYTES = 8


class ScanJob(Job):
    """An item is a strip of up to `STRIP_COLUMNS` columns."""

    size: int
    inner: int
    reverse: bool
    result: Array
    x: Array


@effect
def clear_totals(builder: ir.IRBuilder, totals: ir.Value) -> None:
    """Totals start at -0.0, since adding that to a term keeps even the sign of a zero."""
    write_vector(builder, totals, ir.Constant(DOUBLES, [-0.0] * LANES))


@effect
def accumulate(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Add up to `count` elements from `source` to their totals, and write those to `target`."""
    totals, target, source, count = arguments
    terms = Lanes(builder, load(builder, source, count))  # type: ignore[arg-type]
    sums = Lanes(builder, builder.load(pointer(builder, totals, DOUBLES), align=1)) + terms.widen()
    write_vector(builder, totals, sums.value)
    store(builder, target, sums.narrow().value, count)


def cumsum(job: ScanJob, start: int, stop: int) -> None:
    size, inner, totals = job.size, job.inner, scratch()
    out, x = data_of(job.result), data_of(job.x)
    strips = (inner + STRIP_COLUMNS - 1) // STRIP_COLUMNS
    first_row, step = (size - 1, -inner * ITEMSIZE) if job.reverse else (0, inner * ITEMSIZE)
    for item in range(start, stop):
        column = item % strips * STRIP_COLUMNS
        row = ((item // strips * size + first_row) * inner + column) * ITEMSIZE
        if inner == 1:
            total = -0.0
            for _ in range(size):
                total += load_element(x + row)
                store_element(out + row, total)
                row += step
            continue
        width = min(STRIP_COLUMNS, inner - column)
        for i in range(0, width, LANES):
            clear_totals(totals + i * TOTAL_BYTES)
        for _ in range(size):
            for i in range(0, width, LANES):
                at = row + i * ITEMSIZE
                accumulate(totals + i * TOTAL_BYTES, out + at, x + at, width - i)
            row += step
