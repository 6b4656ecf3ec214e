"""Gathering and scattering along one axis, by int64 indices.

The *table* is the array that the indices point into. The *values* are what is read from it or
written to it. They and the indices are `[outer, rows, columns]`, with any strides. The kernels
skip a bad index, and the caller reports it.
"""

from collections.abc import Callable

from llvmlite import ir

from gradten._backend.protocol import Array

from .codegen import I64, emitter, inline
from .elementary import maximum, minimum
from .lanes import LANES, copy_element, load, load_element, store, store_element
from .memory import data_of, exchange, load_int, size_of, store_int, stride_of
from .records import Job
from .target import ITEMSIZE

_GATHER, _PUT, _SUM, _PROD, _AMAX, _AMIN, _COUNT = range(7)


class AlongJob(Job):
    """An item is a block of the values. For a scatter, no two blocks reach one place."""

    block_rows: int
    block_columns: int
    size: int
    """The size of the table's indexed axis."""
    met_bad_index: int
    """The address of an int64, which is set to 1 at a bad index."""
    table: Array
    """`[outer, size, columns]`. Its last stride is 0 if the columns run along the indexed axis."""
    values: Array
    indices: Array


@emitter(int)
def is_below(builder: ir.IRBuilder, index: ir.Value, size: ir.Value) -> ir.Value:
    """`0 <= index < size`, in one comparison."""
    return builder.zext(builder.icmp_unsigned("<", index, size), I64)


@emitter(int)
def larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The larger index, where a negative one counts as larger than any other."""
    return builder.select(builder.icmp_unsigned(">", a, b), a, b)


@inline
def move_element(how: int, place: int, at: int) -> None:
    if how == _GATHER:
        copy_element(at, place)
    elif how == _PUT:
        copy_element(place, at)
    elif how == _COUNT:
        store_int(place, 0, load_int(place, 0) + load_int(at, 0))
    else:
        old, new = load_element(place), load_element(at)
        if how == _SUM:
            new += old
        elif how == _PROD:
            new *= old
        elif how == _AMAX:
            new = new if (new > old) | (new != new) else old
        else:
            new = new if (new < old) | (new != new) else old
        store_element(place, new)


@inline
def move_row(how: int, place: int, at: int, count: int) -> None:
    """`move_element` for adjacent elements."""
    for i in range(0, count, LANES):
        entries, values, left = place + i * ITEMSIZE, at + i * ITEMSIZE, count - i
        if how == _GATHER:
            store(values, load(entries, left), left)
            continue
        new = load(values, left)
        if how == _SUM:
            new = load(entries, left) + new
        elif how == _PROD:
            new = load(entries, left) * new
        elif how == _AMAX:
            new = maximum(new, load(entries, left))
        elif how == _AMIN:
            new = minimum(new, load(entries, left))
        store(entries, new, left)


def _kernel(how: int) -> Callable[[AlongJob, int, int], None]:
    def along(job: AlongJob, start: int, stop: int) -> None:
        table, values, indices, size = job.table, job.values, job.indices, job.size
        rows, columns = size_of(values, -2), size_of(values, -1)
        height, width = job.block_rows, job.block_columns
        stacks, strips = (rows + height - 1) // height, (columns + width - 1) // width
        pick, table_step = stride_of(table, -2), stride_of(table, -1)
        value_row, value_step = stride_of(values, -2), stride_of(values, -1)
        index_row, index_step = stride_of(indices, -2), stride_of(indices, -1)
        moves_rows = how != _COUNT and index_step == 0 and table_step == value_step == ITEMSIZE
        is_dense = table_step == 0 and index_step == 8 and pick == ITEMSIZE
        table_at, values_at, indices_at = data_of(table), data_of(values), data_of(indices)
        table_outer, values_outer = stride_of(table, -3), stride_of(values, -3)
        indices_outer = stride_of(indices, -3)
        if rows * columns == 1:
            # One value for each outer position, as when labels pick from the rows of a matrix.
            for outer in range(start, stop):
                index = load_int(indices_at + outer * indices_outer, 0)
                if 0 <= index < size:
                    place = table_at + outer * table_outer + index * pick
                    move_element(how, place, values_at + outer * values_outer)
                else:
                    exchange(job.met_bad_index, 1)
            return
        for item in range(start, stop):
            outer, top, left = item, 0, 0
            if stacks * strips > 1:
                outer = item // strips // stacks
                top, left = item // strips % stacks * height, item % strips * width
            count = min(width, columns - left)
            origin = table_at + outer * table_outer + left * table_step
            first = values_at + outer * values_outer + left * value_step
            chosen = indices_at + outer * indices_outer + left * index_step
            for row in range(top, min(rows, top + height)):
                at, entry = first + row * value_row, chosen + row * index_row
                done = 0
                # Along a dense row, one test serves four indices.
                while is_dense and done + 4 <= count:
                    a, b = load_int(entry, done), load_int(entry, done + 1)
                    c, d = load_int(entry, done + 2), load_int(entry, done + 3)
                    if not is_below(larger(larger(a, b), larger(c, d)), size):
                        break
                    value = at + done * value_step
                    move_element(how, origin + a * ITEMSIZE, value)
                    move_element(how, origin + b * ITEMSIZE, value + value_step)
                    move_element(how, origin + c * ITEMSIZE, value + 2 * value_step)
                    move_element(how, origin + d * ITEMSIZE, value + 3 * value_step)
                    done += 4
                for i in range(done, 1 if moves_rows else count):
                    index = load_int(entry + i * index_step, 0)
                    if not is_below(index, size):
                        exchange(job.met_bad_index, 1)
                    elif moves_rows:
                        move_row(how, origin + index * pick, at, count)
                    else:
                        place = origin + index * pick + i * table_step
                        move_element(how, place, at + i * value_step)

    return along


gather, scatter_put, scatter_sum, scatter_prod, scatter_amax, scatter_amin = map(_kernel, range(6))
scatter_count = _kernel(_COUNT)
"""The sum for int64."""
