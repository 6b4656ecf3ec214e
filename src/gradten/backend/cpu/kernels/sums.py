"""One level of a tree of sums along the middle of `[outer, size, inner]`."""

from gradten.backend.cpu.kernels.lanes import ITEM, LANES, load, plus, repeat, store, sum_lanes
from gradten.backend.cpu.kernels.memory import argument, data


def partial_sums(job: int, start: int, stop: int) -> int:
    """Sum runs of the middle dim. An item is a run, and gives `inner` elements of the result.

    The arguments are `size`, `inner`, the length of a run, the result and `x`.
    """
    size, inner, run = argument(job, 0), argument(job, 1), argument(job, 2)
    runs, zero = (size + run - 1) // run, repeat(0.0)
    for item in range(start, stop):
        first = item % runs * run
        length = min(run, size - first)
        out = data(argument(job, 3)) + item * inner * ITEM
        x = data(argument(job, 4)) + (item // runs * size + first) * inner * ITEM
        if inner == 1:
            total = zero
            for i in range(0, length, LANES):
                total = plus(total, load(x + i * ITEM, length - i, zero))
            store(out, 1, sum_lanes(total))
        else:
            for i in range(0, inner, LANES):
                total = zero
                for row in range(length):
                    total = plus(total, load(x + (row * inner + i) * ITEM, inner - i, zero))
                store(out + i * ITEM, inner - i, total)
    return 0
