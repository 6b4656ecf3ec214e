"""Calling a routine of LAPACK or BLAS on each matrix of a batch. Every argument is an address."""

from gradten._backend.protocol import Array

from .codegen import inline
from .memory import call_address, data_of, load_int
from .records import Job

ARGUMENTS = 16
"""So many arguments are passed to every routine, which ignores those beyond its own."""


class RoutineJob(Job):
    """An item is a matrix."""

    routine: int
    table: Array
    """Three int64s for each argument: its address, its step from one item to the next, and 1 if the
    address counts from the start of the thread's workspace."""


@inline
def at(table: int, argument: int, item: int, workspace: int) -> int:
    start, step = load_int(table, 3 * argument), load_int(table, 3 * argument + 1)
    return start + step * item + load_int(table, 3 * argument + 2) * workspace


def call_each(job: RoutineJob, start: int, stop: int, workspace: int) -> None:
    t, w = data_of(job.table), workspace
    for i in range(start, stop):
        call_address(
            job.routine,
            at(t, 0, i, w), at(t, 1, i, w), at(t, 2, i, w), at(t, 3, i, w),
            at(t, 4, i, w), at(t, 5, i, w), at(t, 6, i, w), at(t, 7, i, w),
            at(t, 8, i, w), at(t, 9, i, w), at(t, 10, i, w), at(t, 11, i, w),
            at(t, 12, i, w), at(t, 13, i, w), at(t, 14, i, w), at(t, 15, i, w),
        )  # fmt: skip
