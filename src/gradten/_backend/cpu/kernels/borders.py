"""Padding row-major volumes `[volume, depth, height, width]` with their own elements."""

from gradten._backend.protocol import Array

from .lanes import copy_element
from .memory import data_of, load_int, size_of
from .records import Job
from .registers import REGISTER_LANES, copy_register
from .target import ITEMSIZE


class BordersJob(Job):
    """An item is a plane of the result."""

    before: int
    """The number of new elements at the start of each row."""
    deep: Array
    down: Array
    across: Array
    """Where each plane, each row and each new element of a row comes from, as int64."""
    result: Array
    x: Array


def add_borders(job: BordersJob, start: int, stop: int) -> None:
    depth, height, width = size_of(job.x, -3), size_of(job.x, -2), size_of(job.x, -1)
    planes, rows, border = size_of(job.deep, -1), size_of(job.down, -1), size_of(job.across, -1)
    before, down, across = job.before, data_of(job.down), data_of(job.across)
    for item in range(start, stop):
        plane = item // planes * depth + load_int(data_of(job.deep), item % planes)
        out = data_of(job.result) + item * rows * (width + border) * ITEMSIZE
        for row in range(rows):
            source = data_of(job.x) + (plane * height + load_int(down, row)) * width * ITEMSIZE
            for i in range(0, width, REGISTER_LANES):
                copy_register(out + (before + i) * ITEMSIZE, source + i * ITEMSIZE, width - i)
            for i in range(border):
                at = i if i < before else i + width
                copy_element(out + at * ITEMSIZE, source + load_int(across, i) * ITEMSIZE)
            out += (width + border) * ITEMSIZE
