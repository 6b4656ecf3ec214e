"""The cross entropy of row-major logits `[rows, size]` with an int64 label for each row.

A row's loss is `top - x[label] + log(sum(exp(x - top)))`, where `top` is its largest logit. Its
gradient is the softmax of the row, less 1 at the label. A label that is out of range is treated as
ignored, and the caller reports it.
"""

import math

from gradten._backend.protocol import Array

from .codegen import inline
from .elementary import exp_nonpositive, log
from .lanes import (
    LANES,
    SUM_VECTORS,
    Lanes,
    larger,
    largest_lane,
    load,
    repeat,
    repeat_element,
    store,
    sum_lanes,
)
from .memory import data_of, load_int
from .records import Job
from .stored import load_stored, repeat_stored, store_stored
from .target import HALF, ITEMSIZE, STORED_SIZE


class LossJob(Job):
    """An item is a row."""

    size: int
    ignore_index: int
    result: Array
    logits: Array
    labels: Array


class LossBackwardJob(LossJob):
    gradient: float
    """The gradient at the loss of each row."""


@inline
def sum_exponentials(x: int, size: int, out: int) -> tuple[Lanes, Lanes]:
    """A row's `top`, and the sum of `exp(x - top)`. The terms go to `out`, unless that is 0."""
    top, total = repeat(-math.inf), repeat(0.0)
    lowest = top
    for i in range(0, size, LANES):
        top = larger(load_stored(x + i * STORED_SIZE, size - i, lowest), top)
    top = largest_lane(top)
    for first in range(0, size, SUM_VECTORS * LANES):
        run_total = repeat(0.0)
        for i in range(first, min(first + SUM_VECTORS * LANES, size), LANES):
            term = exp_nonpositive(load_stored(x + i * STORED_SIZE, size - i, lowest) - top)
            run_total += term
            if out:
                store(out + i * ITEMSIZE, term, size - i)
        total += run_total
    return top, sum_lanes(total)


def forward(job: LossJob, start: int, stop: int) -> None:
    """The result has the loss of each row."""
    size = job.size
    for row in range(start, stop):
        x = data_of(job.logits) + row * size * STORED_SIZE
        label = load_int(data_of(job.labels), row)
        loss = repeat(0.0)
        if label != job.ignore_index and 0 <= label < size:
            top, total = sum_exponentials(x, size, 0)
            loss = top - repeat_stored(x + label * STORED_SIZE) + log(total)
        store(data_of(job.result) + row * ITEMSIZE, loss, 1)


def backward(job: LossBackwardJob, start: int, stop: int) -> None:
    """The result is the gradient of the logits."""
    size = job.size
    for row in range(start, stop):
        row_start, label = row * size * STORED_SIZE, load_int(data_of(job.labels), row)
        out, x = data_of(job.result) + row_start, data_of(job.logits) + row_start
        counted = label != job.ignore_index and 0 <= label < size
        gradient = repeat(job.gradient) if counted else repeat(0.0)
        top, total = sum_exponentials(x, size, 0 if HALF else out)
        factor = gradient / total
        if HALF:
            # A 16-bit result cannot keep the terms exactly, so they are computed again.
            for i in range(0, size, LANES):
                term = exp_nonpositive(load_stored(x + i * STORED_SIZE, size - i, top) - top)
                store_stored(out + i * STORED_SIZE, term * factor, size - i)
            if counted:
                term = exp_nonpositive(repeat_stored(x + label * STORED_SIZE) - top)
                store_stored(out + label * STORED_SIZE, (term - total) * factor, 1)
            continue
        if counted:
            store(out + label * ITEMSIZE, repeat_element(out + label * ITEMSIZE) - total, 1)
        for i in range(0, size, LANES):
            store(out + i * ITEMSIZE, load(out + i * ITEMSIZE, size - i) * factor, size - i)
