"""Finding where the maxima of windows lie, in row-major volumes `[volume, depth, height, width]`.

Along each dim, a table `[window, 2]` of int64 has the first place that a window sees and the place
after its last.
"""

import math

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import emitter
from .convolution import Triple
from .lanes import load_element, store_element
from .memory import data_of, load_int, size_of, store_int, zero_bytes
from .records import Job
from .target import ITEMSIZE


@emitter(int)
def if_greater(builder: ir.IRBuilder, *arguments: ir.Value) -> ir.Value:
    """`then if a > b else otherwise`, without a branch, which would often be mispredicted."""
    a, b, then, otherwise = arguments
    choice = builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


class MaximaJob(Job):
    """An item is a volume."""

    dilation: Triple
    deep: Array
    down: Array
    across: Array
    result: Array
    x: Array
    gradient: Array | None


def locate_maxima(job: MaximaJob, start: int, stop: int) -> None:
    """Store the place of each window's first maximum, or last NaN, as int64.

    With a gradient, add each window's at its first maximum, or first NaN, to zeros shaped like `x`.
    """
    height, width, dilation = size_of(job.x, -2), size_of(job.x, -1), job.dilation
    deep, down, across = data_of(job.deep), data_of(job.down), data_of(job.across)
    planes, rows, columns = size_of(job.deep, -2), size_of(job.down, -2), size_of(job.across, -2)
    volume_bytes = size_of(job.x, -3) * height * width * ITEMSIZE
    gradient, step = data_of(job.gradient) if job.gradient else 0, dilation.across
    down_step, deep_step = dilation.down * width, dilation.deep * height * width
    for volume in range(start, stop):
        x, out = data_of(job.x) + volume * volume_bytes, data_of(job.result)
        if gradient:
            out += volume * volume_bytes
            zero_bytes(out, volume_bytes)
        window = volume * planes * rows * columns
        for i in range(planes):
            front = load_int(deep, 2 * i) * height * width
            back = load_int(deep, 2 * i + 1) * height * width
            for j in range(rows):
                top, bottom = load_int(down, 2 * j) * width, load_int(down, 2 * j + 1) * width
                for k in range(columns):
                    left, right = load_int(across, 2 * k), load_int(across, 2 * k + 1)
                    best, found, undefined, plane = -math.inf, front + top + left, -1, front
                    while plane < back:
                        row = plane + top
                        while row < plane + bottom:
                            at = row + left
                            while at < row + right:
                                value = load_element(x + at * ITEMSIZE)
                                found = if_greater(value, best, at, found)
                                best = value if value > best else best
                                if value != value and (undefined < 0 or not gradient):
                                    undefined = at
                                at += step
                            row += down_step
                        plane += deep_step
                    found = found if undefined < 0 else undefined
                    if not gradient:
                        store_int(out, window, found)
                    elif front < back and top < bottom and left < right:
                        term = load_element(gradient + window * ITEMSIZE)
                        target = out + found * ITEMSIZE
                        store_element(target, load_element(target) + term)
                    window += 1
