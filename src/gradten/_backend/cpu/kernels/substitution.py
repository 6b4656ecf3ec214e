"""Solving with a lower triangle for a few right-hand sides, with one of those in each lane.

BLAS first copies the triangle into blocks, which for few columns costs more than the solution.
"""

from gradten._backend.protocol import Array

from .codegen import inline
from .lanes import VECTOR_BYTES, Lanes, load, multiply_add, repeat, repeat_element, store
from .memory import data_of, size_of, stride_of
from .records import Job


class SubstitutionJob(Job):
    """An item is a matrix. The workspace gets a vector for each row of its solution."""

    unit: bool
    a: Array
    x: Array
    """The right-hand sides, in rows of at most `LANES` adjacent elements. They are overwritten."""


@inline
def finish_row(
    job: SubstitutionJob, item: int, solved: int, first: int, row: int, total: Lanes
) -> None:
    """Solve for a row, given the `total` of its terms in the columns before `first`."""
    if row < size_of(job.a, -1):
        x = data_of(job.x) + item * stride_of(job.x, -3) + row * stride_of(job.x, -2)
        a = data_of(job.a) + item * stride_of(job.a, -3) + row * stride_of(job.a, -2)
        width, across = size_of(job.x, -1), stride_of(job.a, -1)
        for k in range(first, row):
            total = multiply_add(
                repeat_element(a + k * across), load(solved + k * VECTOR_BYTES), total
            )
        own = solved + row * VECTOR_BYTES
        store(own, load(x, width) - total)
        if not job.unit:
            store(own, load(own) / repeat_element(a + row * across))
        store(x, load(own), width)


def substitute_rows(job: SubstitutionJob, start: int, stop: int, solved: int) -> None:
    size, down, across = size_of(job.a, -1), stride_of(job.a, -2), stride_of(job.a, -1)
    for item in range(start, stop):
        a = data_of(job.a) + item * stride_of(job.a, -3)
        # Four rows at a time share each load, and their sums do not wait for each other.
        for i in range(0, size, 4):
            row0, row1 = a + i * down, a + min(i + 1, size - 1) * down
            row2, row3 = a + min(i + 2, size - 1) * down, a + min(i + 3, size - 1) * down
            sum0 = sum1 = sum2 = sum3 = repeat(0.0)
            for k in range(i):
                known = load(solved + k * VECTOR_BYTES)
                sum0 = multiply_add(repeat_element(row0 + k * across), known, sum0)
                sum1 = multiply_add(repeat_element(row1 + k * across), known, sum1)
                sum2 = multiply_add(repeat_element(row2 + k * across), known, sum2)
                sum3 = multiply_add(repeat_element(row3 + k * across), known, sum3)
            finish_row(job, item, solved, i, i, sum0)
            finish_row(job, item, solved, i, i + 1, sum1)
            finish_row(job, item, solved, i, i + 2, sum2)
            finish_row(job, item, solved, i, i + 3, sum3)
