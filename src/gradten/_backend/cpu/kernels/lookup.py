"""Embedding, forward and backward.

These kernels skip a bad index, and the caller reports it.
"""

from gradten._backend.cpu.kernels.lanes import ITEM, LANES, load, plus, repeat, store
from gradten._backend.cpu.kernels.memory import (
    argument,
    copy_bytes,
    data,
    exchange,
    word,
    zero_bytes,
)


def copy_rows(job: int, start: int, stop: int) -> int:
    """An item is a lookup, in a table of any dtype.

    The arguments are the table's rows, their bytes and stride, the result, the table, the int64
    indices, and the address of a word to set at a bad index.
    """
    rows, row_bytes, stride = argument(job, 0), argument(job, 1), argument(job, 2)
    out, table, indices = data(argument(job, 3)), data(argument(job, 4)), data(argument(job, 5))
    for item in range(start, stop):
        row = word(indices, item)
        if 0 <= row < rows:
            copy_bytes(out + item * row_bytes, table + row * stride, row_bytes)
        else:
            exchange(argument(job, 6), 0, 1)
    return 0


def add_rows(job: int, start: int, stop: int) -> int:
    """An item is a row of the table, so threads never share one, and each is summed in order.

    The arguments are the number of lookups, the width, the gradient's row stride, the table, the
    gradient and the int64 indices.
    """
    lookups, width, stride = argument(job, 0), argument(job, 1), argument(job, 2)
    table, gradient = data(argument(job, 3)), data(argument(job, 4))
    indices, zero = data(argument(job, 5)), repeat(0.0)
    zero_bytes(table + start * width * ITEM, (stop - start) * width * ITEM)
    for lookup in range(lookups):
        row = word(indices, lookup)
        if start <= row < stop:
            target, source = table + row * width * ITEM, gradient + lookup * stride
            for i in range(0, width, LANES):
                at, count = i * ITEM, width - i
                total = plus(load(target + at, count, zero), load(source + at, count, zero))
                store(target + at, count, total)
    return 0
