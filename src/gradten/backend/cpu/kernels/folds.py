"""One level of a tree of sums or extremes along the middle of `[outer, size, inner]`.

The text that compiles this part first sets `FOLD` to a key of `_FOLDS`.
"""

import math

from gradten.backend.cpu.kernels.elementary import maximum, minimum
from gradten.backend.cpu.kernels.lanes import ITEM, LANES, Lanes, lifted, load, plus, repeat, store
from gradten.backend.cpu.kernels.memory import argument, data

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
