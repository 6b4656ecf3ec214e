"""Adjacent elements from an operand with any strides, so that a formula's kernel needs no strides.

The operand is seen as rows along its innermost dim. A piece that lies within one dense row is used
where it is, and any other piece is gathered into a buffer, row by row.
"""

from .lanes import LANES, copy_element, repeat_element, store
from .memory import copy_bytes, load_int
from .target import ITEMSIZE


def stage(base: int, sizes: int, rank: int, start: int, count: int, buffer: int) -> int:
    """The address of `count` adjacent elements of the operand at `base`, from position `start`.

    `sizes` is the address of its `rank` sizes as int64, innermost first. Its strides follow them.
    """
    strides = sizes + 8 * rank
    width, stride = load_int(sizes, 0), load_int(strides, 0)
    row, column = (0, start) if rank == 1 else (start // width, start % width)
    done = 0
    while done < count:
        source, rest = base + column * stride, row
        for dim in range(1, rank - 1):
            size = load_int(sizes, dim)
            source += rest % size * load_int(strides, dim)
            rest //= size
        source += rest * load_int(strides, rank - 1)
        length, target = min(width - column, count - done), buffer + done * ITEMSIZE
        if stride == ITEMSIZE:
            if length == count:
                return source
            copy_bytes(target, source, length * ITEMSIZE)
        elif stride == 0:
            value = repeat_element(source)
            for i in range(0, length, LANES):
                store(target + i * ITEMSIZE, value, length - i)
        else:
            for i in range(length):
                copy_element(target + i * ITEMSIZE, source + i * stride)
        done, row, column = done + length, row + 1, 0
    return buffer
