"""The cross entropy of rows of logits. An item is a row.

The arguments are the rows' size, the label to ignore, the result, the logits and the int64 labels.
A label that is out of range is skipped, and the caller reports it.
"""

import math

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    Lanes,
    load,
    minus,
    over,
    plus,
    repeat,
    repeat_bits,
    repeat_element,
    store,
    sum_lanes,
    times,
)
from gradten._backend.cpu.kernels.memory import argument, data, word
from gradten._backend.cpu.kernels.softmax import RUN, larger, largest_lane, logarithm, weight


@compiled
def weigh(x: int, size: int, out: int) -> tuple[Lanes, Lanes]:
    """The largest logit, and the sum of the weights. They are written to `out`, unless it is 0."""
    lowest, zero = repeat(-math.inf), repeat(0.0)
    top, total = lowest, zero
    for i in range(0, size, LANES):
        top = larger(load(x + i * ITEM, size - i, lowest), top)
    top = largest_lane(top)
    for first in range(0, size, RUN * LANES):
        run = zero
        for i in range(first, min(first + RUN * LANES, size), LANES):
            term = weight(load(x + i * ITEM, size - i, lowest), top)
            run = plus(run, term)
            if out:
                store(out + i * ITEM, size - i, term)
        total = plus(total, run)
    return top, sum_lanes(total)


def losses(job: int, start: int, stop: int) -> int:
    size = argument(job, 0)
    for row in range(start, stop):
        x, label = data(argument(job, 3)) + row * size * ITEM, word(data(argument(job, 4)), row)
        loss = repeat(0.0)
        if label != argument(job, 1) and 0 <= label < size:
            top, total = weigh(x, size, 0)
            loss = plus(minus(top, repeat_element(x + label * ITEM)), logarithm(total))
        store(data(argument(job, 2)) + row * ITEM, 1, loss)
    return 0


def logit_gradients(job: int, start: int, stop: int) -> int:
    """One more argument is the gradient at each row's loss, as float64."""
    size, zero = argument(job, 0), repeat(0.0)
    for row in range(start, stop):
        out, label = data(argument(job, 2)) + row * size * ITEM, word(data(argument(job, 4)), row)
        counted = label != argument(job, 1) and 0 <= label < size
        share = repeat_bits(argument(job, 5)) if counted else zero
        _, total = weigh(data(argument(job, 3)) + row * size * ITEM, size, out)
        if counted:
            store(out + label * ITEM, 1, minus(repeat_element(out + label * ITEM), total))
        factor = over(share, total)
        for i in range(0, size, LANES):
            store(out + i * ITEM, size - i, times(load(out + i * ITEM, size - i, zero), factor))
    return 0
