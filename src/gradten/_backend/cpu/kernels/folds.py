"""One level of a tree of sums or extremes along the middle of `[outer, size, inner]`.

The text that compiles this part first sets `FOLD` to a key of `_FOLDS`.
"""

import math

from gradten._backend.cpu.kernels.elementary import maximum, minimum
from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    Lanes,
    lifted,
    load,
    minus,
    multiply_add,
    plus,
    repeat,
    repeat_element,
    store,
)
from gradten._backend.cpu.kernels.memory import argument, data

FOLD = globals().get("FOLD", "sum")
_FOLDS = {
    "sum": (plus, 0.0),
    "squares": (plus, 0.0),
    "amax": (maximum, -math.inf),
    "amin": (minimum, math.inf),
}
_combine, NEUTRAL = _FOLDS[FOLD]


@lifted
def include(total: Lanes, x: Lanes) -> Lanes:
    return x.fma(x, total) if FOLD == "squares" else _combine(x, total)


@lifted
def across_lanes(total: Lanes) -> Lanes:
    return total.fold(_combine)


def fold_runs(job: int, start: int, stop: int) -> int:
    """Fold runs of the middle dim. An item is a run, and gives `inner` elements of the result.

    The arguments are `size`, `inner`, the length of a run, the result and `x`.
    """
    size, inner, run = argument(job, 0), argument(job, 1), argument(job, 2)
    runs, neutral = (size + run - 1) // run, repeat(NEUTRAL)
    for item in range(start, stop):
        first = item % runs * run
        length = min(run, size - first)
        out = data(argument(job, 3)) + item * inner * ITEM
        x = data(argument(job, 4)) + (item // runs * size + first) * inner * ITEM
        if inner == 1:
            total = neutral
            for i in range(0, length, LANES):
                total = include(total, load(x + i * ITEM, length - i, neutral))
            store(out, 1, across_lanes(total))
        else:
            for i in range(0, inner, LANES):
                total = neutral
                for row in range(length):
                    total = include(total, load(x + (row * inner + i) * ITEM, inner - i, neutral))
                store(out + i * ITEM, inner - i, total)
    return 0


def fold_deviations(job: int, start: int, stop: int) -> int:
    """As `fold_runs` for sums, of the deviations from centres and also of their squares.

    The arguments are `size`, `inner`, the length of a run, the two results, `x`, and the centres
    `[outer, inner]`.
    """
    size, inner, run = argument(job, 0), argument(job, 1), argument(job, 2)
    runs, zero = (size + run - 1) // run, repeat(0.0)
    for item in range(start, stop):
        first = item % runs * run
        length = min(run, size - first)
        totals_out = data(argument(job, 3)) + item * inner * ITEM
        squares_out = data(argument(job, 4)) + item * inner * ITEM
        x = data(argument(job, 5)) + (item // runs * size + first) * inner * ITEM
        centres = data(argument(job, 6)) + item // runs * inner * ITEM
        if inner == 1:
            centre, total, squares = repeat_element(centres), zero, zero
            for i in range(0, length, LANES):
                gap = minus(load(x + i * ITEM, length - i, centre), centre)
                total, squares = plus(total, gap), multiply_add(gap, gap, squares)
            store(totals_out, 1, across_lanes(total))
            store(squares_out, 1, across_lanes(squares))
        else:
            for i in range(0, inner, LANES):
                centre, total, squares = load(centres + i * ITEM, inner - i, zero), zero, zero
                for row in range(length):
                    gap = minus(load(x + (row * inner + i) * ITEM, inner - i, zero), centre)
                    total, squares = plus(total, gap), multiply_add(gap, gap, squares)
                store(totals_out + i * ITEM, inner - i, total)
                store(squares_out + i * ITEM, inner - i, squares)
    return 0
