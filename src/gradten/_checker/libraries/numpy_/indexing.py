"""Reading and assigning parts of an array."""

from __future__ import annotations

import ast
from typing import NamedTuple

from gradten._checker import integers, sequences
from gradten._checker.heap import MISSING
from gradten._checker.libraries.arrays import Array, ArrayOrScalar, Contents
from gradten._checker.libraries.numpy_ import dtypes
from gradten._checker.libraries.numpy_.operands import (
    Data,
    Refused,
    Shape,
    Unknown,
    axis_argument,
    broadcast,
    cannot_stretch,
    differ,
    fitting,
    function,
    make,
    new_shape,
    read,
    read_or_unknown,
    result,
    scalar,
    show,
    with_numbers,
    with_size,
)
from gradten._checker.libraries.spans import Span
from gradten._checker.run import Guard, Run
from gradten._checker.values import Items, Many, Opaque, ShapeTuple, Slice
from gradten._spec import sizes
from gradten._spec.sizes import Size, is_python_int, show_size

_WHOLE = Slice(None, None, None)


def _index_error(message: str, unless: Guard = Guard.HUSHED) -> Refused:
    return Refused(message, "index", ("IndexError", "LookupError"), unless)


def slice_length(run: Run, size: Size, start: object, stop: object, step: object) -> Size:
    first, last, stride = (integers.as_size(run, part) for part in (start, stop, step))
    pairs = (first, start), (last, stop), (stride, step)
    if any(number is None and part is not None for number, part in pairs) or stride == 0:
        return None
    if isinstance(size, int) and all(isinstance(x, int | None) for x in (first, last, stride)):
        return len(range(*slice(first, last, stride).indices(size)))
    stride = 1 if step is None else stride
    if start is None and stop is None and stride in (1, -1):
        return size
    if size is None or not isinstance(stride, int) or stride < 0:
        return None

    def clamp(index: Size) -> Size:
        if integers.at_most(run, 0, index):
            return integers.extremum(run, "min", (index, size))
        is_inside = integers.at_most(run, index, -1) and integers.at_most(
            run, 0, sizes.add(size, index)
        )
        return sizes.add(size, index) if is_inside else None

    low, high = 0 if first is None else clamp(first), size if last is None else clamp(last)
    is_ordered = integers.at_most(run, low, high) or first is None or last is None
    if not is_ordered and not (
        integers.at_most(run, 0, first) and integers.at_most(run, first, last)
    ):
        return None
    return sizes.floor_divide(sizes.add(sizes.subtract(high, low), stride - 1), stride)


class _Selection(NamedTuple):
    dims: Shape | None
    indices: list[Data]
    """The arrays in the key. With any of those, reading makes a copy."""
    is_whole: bool = False
    is_shuffle: bool = False
    """Whether the key is one array of random positions, which may be any of the array's."""


def _read_part(run: Run, part: object) -> object:
    if part is None or part is ... or isinstance(part, Slice):
        return part
    if isinstance(part, bool | Many) or (isinstance(part, Opaque) and part.kind is not int):
        raise Unknown
    if integers.is_int(part):
        return integers.as_size(run, part)
    data = read(run, part)
    if data.dtype in dtypes.FLOATS and (data.source or isinstance(part, float)):
        raise _index_error(
            "only integers, slices and arrays of integers or bools are valid indices"
        )
    if not data.dims or data.dtype not in ("bool", *dtypes.INTEGERS):
        raise Unknown
    return data


def _width(part: object) -> int:
    """How many axes a part of a key takes."""
    if isinstance(part, Data) and part.dtype == "bool":
        return len(part.shape)
    return 0 if part is None or part is ... else 1


def _check_position(run: Run, index: Size, axis: int, size: Size) -> None:
    is_past = integers.at_most(run, size, index)
    if is_past or integers.at_most(run, sizes.add(index, size), -1):
        # A loop may be left before its index gets this far.
        key = getattr(run.node, "slice", run.node)
        is_literal = not any(isinstance(node, ast.Name) for node in ast.walk(key))
        where = f"for axis {axis} with size {show_size(size)}"
        unless = Guard.HUSHED if is_literal else Guard.UNDECIDED
        raise _index_error(f"index {show_size(index)} is out of bounds {where}", unless)


def _check_positions(index: Data, axis: int, size: Size) -> None:
    span = index.span
    if span and span.reach != "none" and isinstance(size, int) and span.high >= size:
        verb = "is" if span.reach == "some" or span.low == span.high else "may be drawn, and is"
        raise _index_error(
            f"index {span.high} {verb} out of bounds for axis {axis} with size {size}"
        )


def _select(run: Run, shape: Shape | None, key: object) -> _Selection:
    parts = [_read_part(run, part) for part in (key if isinstance(key, tuple) else (key,))]
    indices = [part for part in parts if isinstance(part, Data)]
    if shape is None:
        if not indices and not any(part is None or isinstance(part, Slice) for part in parts):
            raise Unknown
        return _Selection(None, indices)
    used = sum(map(_width, parts))
    if used > len(shape):
        counts = f"array is {len(shape)}-dimensional, but {used} were indexed"
        raise _index_error(f"too many indices for array: {counts}")
    if sum(part is ... for part in parts) > 1:
        raise Unknown
    dims: list[Size] = []
    shapes: list[Shape] = []
    places: list[int] = []
    axis = insertion = 0
    for place, part in enumerate(parts if any(x is ... for x in parts) else (*parts, ...)):
        width = len(shape) - used if part is ... else _width(part)
        own = shape[axis : axis + width]
        if part is None or part is ...:
            dims += (1,) if part is None else own
        elif isinstance(part, Slice):
            dims.append(slice_length(run, own[0], *part.parts))
        else:
            insertion = insertion if places else len(dims)
            places.append(place)
            shapes.append(_index_shape(run, part, axis, own))
        axis += width
    try:
        chosen = broadcast(run, *shapes) or ()
    except Refused:
        listed = " ".join(show(each) for each in shapes if each)
        message = f"indexing arrays could not be broadcast together with shapes {listed}"
        raise _index_error(message) from None
    if places and places[-1] - places[0] >= len(places):
        insertion = 0
    if 0 not in chosen:
        _check_arrays(parts, shape, used)
    dims[insertion:insertion] = chosen
    is_whole = all(
        x is None or x is ... or getattr(x, "parts", None) == _WHOLE.parts for x in parts
    )
    is_shuffle = (
        len(parts) == len(indices) == 1
        and isinstance(shape[0], int)
        and indices[0].span == Span(0, shape[0] - 1, "each", True)
    )
    return _Selection(tuple(dims), indices, is_whole, is_shuffle)


def _check_arrays(parts: list[object], shape: Shape, used: int) -> None:
    axis = 0
    for part in parts:
        if isinstance(part, Data) and part.dtype != "bool":
            _check_positions(part, axis, shape[axis])
        axis += len(shape) - used if part is ... else _width(part)


def _index_shape(run: Run, part: object, axis: int, own: Shape) -> Shape:
    """The shape of the positions that an int, an array of ints or a mask stands for."""
    if not isinstance(part, Data):
        _check_position(run, integers.as_size(run, part), axis, own[0])
        return ()
    if part.dtype != "bool":
        return part.shape
    for place, (size, given) in enumerate(zip(own, part.shape, strict=True), axis):
        if differ(run, size, given) and given != 0:
            raise _index_error(
                f"boolean index did not match indexed array along axis {place}; size of axis is "
                f"{show_size(size)} but size of corresponding boolean axis is {show_size(given)}"
            )
    return (None,)


def _contents_of_part(data: Data, selection: _Selection) -> Contents:
    span = data.span
    if selection.is_whole or span is None:
        return data.contents if selection.is_whole else Contents(most=data.contents.most)
    if selection.is_shuffle and span.reach == "some" and len(data.shape) == 1:
        return Contents(span._replace(reach="each"))
    # An index that was computed from the values may avoid the largest ones.
    is_blind = all(index.span and index.span.reach != "none" for index in selection.indices)
    return Contents(span.of_part() if is_blind else span.as_bound())


@function("ndarray.__getitem__")
def _get_item(run: Run, own: Array, key: object) -> object:
    data = read(run, own)
    if data.dims is None and all(map(integers.is_int, key if isinstance(key, tuple) else (key,))):
        own.forget(run)
        return ArrayOrScalar(data.dtype)
    selection = _select(run, data.dims, key)
    contents = _contents_of_part(data, selection)
    if own.dtype and (numbers := own.numbers(run)):
        if is_python_int(key) and -len(numbers) <= key < len(numbers):
            return scalar(run, own.dtype, numbers[key])
        if isinstance(key, Slice) and (known := key.known()):
            return with_numbers(make(selection.dims, own.dtype, contents, own), numbers[known])
    has_dots = any(part is ... for part in (key if isinstance(key, tuple) else (key,)))
    if selection.dims == () and not has_dots:
        return result(run, (), data.dtype, contents)
    return make(selection.dims, data.dtype, contents, None if selection.indices else own)


def _span_after_write(old: Span | None, new: Span | None, selection: _Selection) -> Span | None:
    if selection.is_whole or old is None or new is None:
        return new if selection.is_whole else None
    is_written = selection.dims is not None and all(
        isinstance(x, int) and x for x in selection.dims
    )
    # An array of positions may name one element twice, and only the last value then stays.
    is_kept = is_written and (not selection.indices or new.low == new.high)
    reaches = is_kept and new.high >= old.high and new.reach != "none"
    return Span(min(old.low, new.low), max(old.high, new.high), "some" if reaches else "none")


@function("ndarray.__setitem__")
def _set_item(run: Run, own: Array, key: object, value: object) -> None:
    old = own.span(run)
    own.note_write(run)
    selection = _select(run, own.dims, key)
    data = read_or_unknown(run, value) if own.dtype and value is not MISSING else Data(None, None)
    if selection.dims is not None and data.dims and cannot_stretch(run, data.dims, selection.dims):
        shapes = f"from shape {show(data.dims)} into shape {show(selection.dims)}"
        raise Refused(f"could not broadcast input array {shapes}")
    span = _span_after_write(old, fitting(data.span, own.dtype).span, selection)
    if span:
        own.note_write(run, span)


@function("ndarray.<items>")
def rows(run: Run, own: Array) -> Items:
    data = read(run, own)
    if own.dtype and (numbers := own.numbers(run)):
        return tuple(scalar(run, own.dtype, number) for number in numbers)
    if not data.dims:
        own.forget(run)
        return sequences.unknown_items(run, Opaque(why="the shape of its array is not known"))
    contents = _contents_of_part(data, _Selection(data.dims[1:], []))
    row = (
        make(data.dims[1:], data.dtype, contents, own)
        if data.dims[1:]
        else result(run, (), data.dtype, contents)
    )
    count = shape_of(run, own)[0]
    return (Many(row, integers.as_size(run, count)),) if count != 0 else ()


def shape_of(run: Run, own: Array) -> Items:
    """`own.shape`, in which a size that is not known is a variable."""
    if own.sizes is None:
        if own.dims is None:
            own.sizes = ShapeTuple(sequences.unknown_items(run, Opaque(int)))
        else:
            own.sizes = ShapeTuple(integers.known_or_some(run, size) for size in own.dims)
    return own.sizes


@function("take", is_method=True)
def _take(run: Run, a: object, indices: object, axis: object = None) -> object:
    data, index = read(run, a), read(run, indices)
    dims = index.shape
    if axis is not None:
        dims = with_size(data.shape, axis_argument(axis, len(data.shape)), *dims)
    return result(run, dims, data.sure_dtype, _contents_of_part(data, _Selection(dims, [index])))


@function("unravel_index")
def _unravel(run: Run, indices: object, shape: object) -> object:
    if (dims := new_shape(run, shape)) is None:
        raise Unknown
    return tuple(result(run, read(run, indices).shape, "int64") for _ in dims)


@function("take_along_axis")
def _take_along_axis(run: Run, arr: object, indices: object, axis: object = -1) -> object:
    data, index = read(run, arr), read(run, indices)
    place = axis_argument(axis, len(data.shape))
    if len(index.shape) != len(data.shape):
        raise Refused("`indices` and `arr` must have the same number of dimensions")
    dims = broadcast(run, with_size(data.shape, place, 1), index.shape)
    return make(dims, data.dtype, data.span and data.span.as_bound())
