"""Joining several arrays into one, and splitting one into several."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradten._checker import calls, containers, expressions, integers, sequences
from gradten._checker.libraries import table
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.numpy_.indexing import slice_length
from gradten._checker.libraries.numpy_.operands import (
    Data,
    Part,
    Refused,
    Shape,
    Unknown,
    axis_argument,
    common_shape,
    dtype_argument,
    dtype_of_all,
    function,
    is_listed,
    make,
    promote,
    read,
    read_parts,
    show,
    span_of_all,
    with_size,
)
from gradten._checker.libraries.numpy_.shaping import at_least, total_size
from gradten._checker.run import Run
from gradten._checker.values import Many, Slice, Value
from gradten._spec import sizes
from gradten._spec.sizes import Size


def _parts(run: Run, arrays: object) -> list[Part]:
    if not is_listed(arrays) and not isinstance(arrays, Array):
        raise Unknown
    parts = read_parts(run, expressions.items_of(run, arrays))
    if not parts:
        raise Unknown
    return parts


def _reshaped(parts: list[Part], change: Callable[[Shape], Shape]) -> list[Part]:
    return [
        part
        if part.data.dims is None
        else part._replace(data=part.data._replace(dims=change(part.data.dims)))
        for part in parts
    ]


def _total(part: Part, size: Size) -> Size:
    """An opaque size may differ among the arrays that one part stands for."""
    return None if part.number != 1 and sizes.is_opaque(size) else sizes.multiply(size, part.number)


def _join(run: Run, parts: list[Part], axis: object, dtype: object = None) -> object:
    chosen, span = dtype_argument(run, dtype, dtype_of_all(parts)), span_of_all(parts)
    known = [part for part in parts if part.data.dims is not None]
    sure = [part.data.shape for part in known if part.is_sure]
    if sure and not all(sure):
        raise Refused("zero-dimensional arrays cannot be concatenated")
    if len(set(map(len, sure))) > 1:
        listed = " ".join(dict.fromkeys(map(show, sure)))
        raise Refused(f"all the input arrays must have the same number of dimensions: {listed}")
    ranks = {len(part.data.shape) for part in known}
    if len(ranks) != 1 or not isinstance(axis, int):
        return make(None, chosen, span)
    place = axis_argument(axis, ranks.pop())
    message = f"all the input array dimensions except for the concatenation axis {place} must match"
    others = common_shape(run, _reshaped(parts, lambda x: with_size(x, place, None)), message)
    total: Size = 0
    for part in parts:
        total = sizes.add(total, _total(part, part.data.dims[place] if part.data.dims else None))
    return make(others and with_size(others, place, total), chosen, span)


@function("concatenate", "concat")
def _concatenate(run: Run, arrays: object, axis: object = 0, *, dtype: object = None) -> object:
    parts = _parts(run, arrays)
    if axis is None:
        # A Python number takes the dtype of the arrays here.
        if any(part.data.is_weak for part in parts):
            raise Unknown
        parts = _reshaped(parts, lambda dims: (total_size(dims),))
    return _join(run, parts, axis or 0, dtype)


@function("append")
def _append(run: Run, arr: object, values: object, axis: object = None) -> object:
    parts = _parts(run, (arr, values))
    flat = _reshaped(parts, lambda dims: (total_size(dims),))
    return _join(run, flat, 0) if axis is None else _join(run, parts, axis)


@function("vstack")
def _vstack(run: Run, tup: object, *, dtype: object = None) -> object:
    return _join(run, _reshaped(_parts(run, tup), partial(at_least, 2)), 0, dtype)


@function("dstack")
def _dstack(run: Run, tup: object) -> object:
    return _join(run, _reshaped(_parts(run, tup), partial(at_least, 3)), 2)


@function("hstack")
def _hstack(run: Run, tup: object, *, dtype: object = None) -> object:
    parts = _reshaped(_parts(run, tup), partial(at_least, 1))
    first = next((part.data.dims for part in parts if part.data.dims), None)
    return _join(run, parts, None if first is None else int(len(first) > 1), dtype)


@function("column_stack")
def _column_stack(run: Run, tup: object, axis: int = 1) -> object:
    parts = _reshaped(_parts(run, tup), lambda x: x if len(x) > 1 else (total_size(x), 1))
    return _join(run, parts, axis)


@function("stack")
def _stack(run: Run, arrays: object, axis: object = 0, *, dtype: object = None) -> object:
    parts = _parts(run, arrays)
    inner = common_shape(run, parts, "all input arrays must have the same shape")
    dims = None
    if inner is not None and isinstance(axis, int):
        place = axis_argument(axis, len(inner) + 1)
        count = sequences.length(expressions.items_of(run, arrays))
        dims = (*inner[:place], count, *inner[place:])
    return make(dims, dtype_argument(run, dtype, dtype_of_all(parts)), span_of_all(parts))


def _piece(data: Data, place: int, size: Size) -> Array:
    span = data.span and data.span.of_part()
    return make(with_size(data.shape, place, size), data.dtype, span, data.source)


def _split(
    is_even: bool, run: Run, ary: object, indices_or_sections: object, axis: object = 0
) -> object:
    data, sections = read(run, ary), indices_or_sections
    place = axis_argument(axis, len(data.shape))
    size, piece = data.shape[place], partial(_piece, data, place)
    if is_listed(sections):
        cuts = sequences.spelled_out(run, expressions.items_of(run, sections))
        if sequences.is_exact(cuts):
            pairs = zip((None, *cuts), (*cuts, None), strict=True)
            lengths = (slice_length(run, size, start, stop, None) for start, stop in pairs)
            return containers.List(run, tuple(map(piece, lengths)))
    if not integers.is_int(sections):
        cut_dims = sections.dims if isinstance(sections, Array) else None
        count = sizes.add(cut_dims[0], 1) if cut_dims else None
        return containers.List(run, (Many(piece(None), integers.known_or_some(run, count, 1)),))
    count = integers.as_size(run, sections)
    if not isinstance(size, int) or not isinstance(count, int) or count <= 0:
        each = sizes.floor_divide(size, count) if is_even else None
        return containers.List(run, (Many(piece(each), integers.known_or_some(run, count, 1)),))
    each, rest = divmod(size, count)
    if rest and is_even:
        raise Refused(f"array split does not result in an equal division: {size} by {count}")
    runs = Many(piece(each + 1), rest), Many(piece(each), count - rest)
    items = tuple(many for many in runs if many.count)
    return containers.List(run, sequences.spelled_out(run, items, 16))


function("split")(partial(_split, True))
function("array_split")(partial(_split, False))
function("vsplit")(lambda run, ary, sections: _split(True, run, ary, sections))
function("hsplit")(
    lambda run, ary, sections: _split(True, run, ary, sections, int(len(read(run, ary).shape) > 1))
)


class _Shorthand(Value):
    """`np.r_` and its like, which take their operands between square brackets."""

    def __init__(self, name: str) -> None:
        self.name = name

    def subscript(self, run: Run, key: object) -> object:
        parts = key if isinstance(key, tuple) else (key,)
        return calls.call(run, table.lookup(run, f"numpy.<{self.name}>"), parts)


for _name in ("r_", "c_", "mgrid", "ogrid"):
    table.enter(f"numpy.{_name}", _Shorthand(_name))


def _join_weakly(join: Callable[[Run, object], object], run: Run, *operands: object) -> object:
    """Here a Python number takes the dtype of the arrays. A slice or a string is not followed."""
    dtype = promote(*(read(run, each) for each in operands))
    made = read(run, join(run, operands))
    return make(made.dims, dtype, made.contents)


function("<r_>")(
    partial(
        _join_weakly,
        lambda run, tup: _join(run, _reshaped(_parts(run, tup), partial(at_least, 1)), 0),
    )
)
function("<c_>")(partial(_join_weakly, partial(_column_stack, axis=-1)))


def _grid(is_open: bool, run: Run, *slices: object) -> object:
    axes = []
    for each in slices:
        if not isinstance(each, Slice) or each.parts[1] is None:
            raise Unknown
        start, stop, step = each.parts
        if isinstance(step, complex):
            axes.append(Data((int(abs(step)),), "float64"))
        else:
            bounds = (0 if start is None else start, stop, 1 if step is None else step)
            axes.append(read(run, calls.call(run, table.lookup(run, "numpy.arange"), bounds)))
    dims = tuple(axis.shape[0] for axis in axes)
    if is_open and len(dims) > 1:
        shapes = (with_size((1,) * len(dims), place, size) for place, size in enumerate(dims))
        return tuple(make(shape, promote(*axes)) for shape in shapes)
    return make((len(dims), *dims) if len(dims) > 1 else dims, promote(*axes))


function("<mgrid>")(partial(_grid, False))
function("<ogrid>")(partial(_grid, True))


def _grown(run: Run, arr: object, axis: object, growth: Size) -> object:
    data = read(run, arr)
    dims = (total_size(data.dims),) if axis is None else data.shape
    place = 0 if axis is None else axis_argument(axis, len(dims))
    return make(with_size(dims, place, sizes.add(dims[place], growth)), data.sure_dtype)


@function("delete")
def _delete(run: Run, arr: object, obj: object, axis: object = None) -> object:
    return _grown(run, arr, axis, -1 if integers.is_int(obj) else None)


@function("insert")
def _insert(run: Run, arr: object, obj: object, values: object, axis: object = None) -> object:
    is_one = integers.is_int(obj) and read(run, values).dims == ()
    return _grown(run, arr, axis, 1 if is_one else None)
