"""Contiguous pieces of an operand with any strides, so that pointwise kernels need know none."""

from gradten._backend.cpu.kernels.lanes import (
    ITEM,
    LANES,
    copy_element,
    repeat_element,
    store,
)
from gradten._backend.cpu.kernels.memory import copy_bytes, word


def stage(base: int, layout: int, start: int, count: int, buffer: int) -> int:
    """The address of `count` elements in a row, from the flat position `start`.

    They are copied to `buffer` unless they lie in a row already. `layout` holds the rank, then
    each dim's size and stride, innermost first.
    """
    rank, width, stride = word(layout, 0), word(layout, 1), word(layout, 2)
    row, column = (0, start) if rank == 1 else (start // width, start % width)
    done = 0
    while done < count:
        source, rest = base + column * stride, row
        for dim in range(1, rank - 1):
            size = word(layout, 2 * dim + 1)
            source += rest % size * word(layout, 2 * dim + 2)
            rest //= size
        source += rest * word(layout, 2 * rank)
        run, target = min(width - column, count - done), buffer + done * ITEM
        if stride == ITEM:
            if run == count:
                return source
            copy_bytes(target, source, run * ITEM)
        elif stride == 0:
            value = repeat_element(source)
            for i in range(0, run, LANES):
                store(target + i * ITEM, run - i, value)
        else:
            for i in range(run):
                copy_element(target + i * ITEM, source + i * stride)
        done, row, column = done + run, row + 1, 0
    return buffer
