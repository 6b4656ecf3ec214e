"""The walk over arrays of any strides, for copies and for pointwise formulas.

The arrays are cut into *tiles* of rows and columns, which stay in the cache. `traversal.py` chooses
the tiles. A formula's loop needs adjacent columns, so any other tile passes through a buffer.
"""

from gradten._backend.protocol import Array

from .codegen import inline
from .memory import call_address, data_of, load_int, store_int
from .records import Job, Record

VECTOR_ROOM = 256
"""The most bytes that a formula's loop reads from one operand at a time."""


class TileJob(Job):
    """An item is a tile. A subclass adds a field for the result, and one for each operand."""

    loop: int
    """The address of a formula's loop, or 0 to copy the one operand."""
    walk: Array


class TileWalk(Record):
    """After these fields come `rank` sizes, and then a `Member` for each array, the result first.

    The first dim is that of a tile's columns, and the second is that of its rows.
    """

    rank: int
    arrays: int
    tile_columns: int
    tile_rows: int
    joins_rows: bool
    """Whether the rows are so short that the loop should take a whole tile as one row."""
    buffer_bytes: int
    streams: int
    """Whether to write the result past the caches, unless the result is also an operand."""


class Member(Record):
    """After these fields come the array's `rank` strides."""

    field: int
    """Which of the job's added fields holds the array."""
    itemsize: int
    copy_tile: int
    """The address of a function from `tile_copies.py`, or 0 if the loop needs no buffer."""


JOB_BYTES, WALK_BYTES, MEMBER_BYTES = TileJob.nbytes, TileWalk.nbytes, Member.nbytes
job_at, walk_at, member_at = TileJob.reader(), TileWalk.reader(), Member.reader()


@inline
def describe(table: int, array: int, address: int, row_stride: int, step: int) -> None:
    """Tell the loop where an array's tile lies."""
    store_int(table, 3 * array, address)
    store_int(table, 3 * array + 1, row_stride)
    store_int(table, 3 * array + 2, step)


def visit_tiles(address: int, start: int, stop: int, workspace: int) -> None:
    """The kernel of a `TileJob` at `address`. The workspace holds a table, and then the buffers."""
    job, fields = job_at(address), address + JOB_BYTES
    walk, sizes = walk_at(data_of(job.walk)), data_of(job.walk) + WALK_BYTES
    rank, width, height = walk.rank, load_int(sizes, 0), load_int(sizes, 1)
    members, member_bytes = sizes + 8 * rank, MEMBER_BYTES + 8 * rank
    across = (width + walk.tile_columns - 1) // walk.tile_columns
    down = (height + walk.tile_rows - 1) // walk.tile_rows
    buffers = workspace + 64 * walk.arrays
    # Small tiles that follow each other along the third dim are copied without finding each.
    depth = load_int(sizes, 2) if job.loop == 0 and rank > 2 and across * down == 1 else 1
    tile = start
    while tile < stop:
        layers = min(depth - tile % depth, stop - tile)
        column, row = tile % across * walk.tile_columns, tile // across % down * walk.tile_rows
        columns, rows = min(walk.tile_columns, width - column), min(walk.tile_rows, height - row)
        target, target_row, target_step, streams = 0, 0, 0, walk.streams
        for array in range(walk.arrays):
            member = member_at(members + array * member_bytes)
            strides = members + array * member_bytes + MEMBER_BYTES
            step, row_stride, size = load_int(strides, 0), load_int(strides, 1), member.itemsize
            at = data_of(load_int(fields, member.field)) + column * step + row * row_stride
            rest = tile // (across * down)
            for dim in range(2, rank):
                at += rest % load_int(sizes, dim) * load_int(strides, dim)
                rest //= load_int(sizes, dim)
            if array == 0:
                target, target_row, target_step = at, row_stride, step
            elif at == target:
                streams = 0
            if member.copy_tile == 0:
                describe(workspace, array, at, row_stride, step)
                continue
            into, into_row, into_step = buffers + array * walk.buffer_bytes, columns * size, size
            copied_rows, copied_columns, loop_step = rows, columns, size
            if job.loop == 0:
                into, into_row, into_step = target, target_row, target_step
            elif step == 0 and not walk.joins_rows:
                # The loop reads one vector again and again.
                into_row, copied_columns, loop_step = VECTOR_ROOM, VECTOR_ROOM // size, 0
            if job.loop and row_stride == 0 and not walk.joins_rows:
                into_row, copied_rows = 0, 1
            for layer in range(layers if array else 0):
                if layer:
                    into, at = into + load_int(members + MEMBER_BYTES, 2), at + load_int(strides, 2)
                call_address(
                    member.copy_tile, into, into_row, into_step, at, row_stride, step,
                    copied_rows, copied_columns, streams if job.loop == 0 else 0,
                )  # fmt: skip
            describe(workspace, array, into, into_row, loop_step)
        tile += layers
        if job.loop:
            joined = rows if walk.joins_rows else 1
            result = member_at(members)
            direct = streams if result.copy_tile == 0 else 0
            call_address(job.loop, workspace, fields, rows // joined, columns * joined, direct)
            if result.copy_tile:
                call_address(
                    result.copy_tile, target, target_row, target_step,
                    buffers, columns * result.itemsize, result.itemsize, rows, columns, 0,
                )  # fmt: skip
