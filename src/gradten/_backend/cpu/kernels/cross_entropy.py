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
from .target import ITEMSIZE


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
        top = larger(load(x + i * ITEMSIZE, size - i, lowest), top)
    top = largest_lane(top)
    for first in range(0, size, SUM_VECTORS * LANES):
        run_total = repeat(0.0)
        for i in range(first, min(first + SUM_VECTORS * LANES, size), LANES):
            term = exp_nonpositive(load(x + i * ITEMSIZE, size - i, lowest) - top)
            run_total += term
            if out:
                store(out + i * ITEMSIZE, term, size - i)
        total += run_total
    return top, sum_lanes(total)


def forward(job: LossJob, start: int, stop: int) -> None:
    """The result has the loss of each row."""
    size = job.size
    for row in range(start, stop):
        x, label = data_of(job.logits) + row * size * ITEMSIZE, load_int(data_of(job.labels), row)
        loss = repeat(0.0)
        if label != job.ignore_index and 0 <= label < size:
            top, total = sum_exponentials(x, size, 0)
            loss = top - repeat_element(x + label * ITEMSIZE) + log(total)
        store(data_of(job.result) + row * ITEMSIZE, loss, 1)


def backward(job: LossBackwardJob, start: int, stop: int) -> None:
    """The result is the gradient of the logits."""
    size = job.size
    for row in range(start, stop):
        out, label = data_of(job.result) + row * size * ITEMSIZE, load_int(data_of(job.labels), row)
        counted = label != job.ignore_index and 0 <= label < size
        gradient = repeat(job.gradient) if counted else repeat(0.0)
        _, total = sum_exponentials(data_of(job.logits) + row * size * ITEMSIZE, size, out)
        if counted:
            store(out + label * ITEMSIZE, repeat_element(out + label * ITEMSIZE) - total, 1)
        factor = gradient / total
        for i in range(0, size, LANES):
            store(out + i * ITEMSIZE, load(out + i * ITEMSIZE, size - i) * factor, size - i)
