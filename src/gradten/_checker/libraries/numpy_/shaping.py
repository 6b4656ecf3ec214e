"""Functions that arrange the elements of one array in another way."""

from __future__ import annotations

from functools import partial

from gradten._checker import expressions, integers, sequences
from gradten._checker.libraries.numpy_.operands import (
    Refused,
    Shape,
    Unknown,
    axes_argument,
    axis_argument,
    cannot_stretch,
    differ,
    function,
    is_listed,
    make,
    new_shape,
    read,
    read_or_unknown,
    shape_argument,
    show,
    view,
    with_size,
)
from gradten._checker.libraries.spans import Span, span_of_parts
from gradten._checker.run import Run
from gradten._checker.values import Opaque
from gradten._spec import sizes
from gradten._spec.sizes import Size


def total_size(dims: Shape | None) -> Size:
    return None if dims is None else sizes.product(dims)


@function("reshape")
def _reshape(run: Run, a: object, shape: object, order: object = None) -> object:
    data, wanted = read_or_unknown(run, a), shape_argument(run, shape)
    if wanted is None:
        return view(data, None)
    total = total_size(data.dims)
    # A size that is not known may be -1.
    is_open = [not integers.at_most(run, 0, size) for size in wanted]
    free = [place for place, size in enumerate(wanted) if isinstance(size, int) and size < 0]
    if len(free) > 1:
        raise Refused("can only specify one unknown dimension")
    rest = sizes.product(size for place, size in enumerate(wanted) if place not in free)
    fits = not differ(run, total, rest) or any(is_open)
    if free and isinstance(total, int) and isinstance(rest, int):
        fits = rest != 0 and total % rest == 0
    if not fits:
        old = show(data.shape)
        raise Refused(f"cannot reshape array of shape {old} into shape {show(wanted)}")
    if free:
        return view(data, with_size(wanted, free[0], sizes.floor_divide(total, rest)))
    return view(data, (None if x else size for size, x in zip(wanted, is_open, strict=True)))


@function("ndarray.reshape")
def _reshape_method(run: Run, a: object, *shape: object, order: object = None) -> object:
    return _reshape(run, a, shape[0] if len(shape) == 1 else shape)


@function("ravel", is_method=True)
def _ravel(run: Run, a: object, order: object = None) -> object:
    data = read_or_unknown(run, a)
    return view(data, (total_size(data.dims),))


@function("ndarray.flatten")
def _flatten(run: Run, a: object, order: object = None) -> object:
    data = read(run, a)
    if isinstance(order, int):
        raise Refused("order must be str, not int", "arg-type", ("TypeError",))
    return make((total_size(data.dims),), data.dtype, data.contents)


@function("transpose", "permute_dims")
def transpose(run: Run, a: object, axes: object = None) -> object:
    data = read(run, a)
    if axes is None or data.dims is None:
        return view(data, data.dims and data.dims[::-1])
    listed = expressions.items_of(run, axes) if is_listed(axes) else (axes,)
    listed = sequences.spelled_out(run, listed)
    if not all(isinstance(axis, int) for axis in listed):
        return view(data, (None,) * len(data.dims))
    if len(listed) != len(data.dims):
        raise Refused(f"axes don't match array: {len(listed)} for shape {show(data.dims)}")
    return view(data, (data.dims[axis] for axis in axes_argument(run, listed, len(data.dims))))


@function("ndarray.transpose")
def _transpose_method(run: Run, a: object, *axes: object) -> object:
    return transpose(run, a, axes[0] if len(axes) == 1 else axes or None)


@function("swapaxes", is_method=True)
def swap_axes(run: Run, a: object, axis1: object, axis2: object) -> object:
    data = read(run, a)
    dims = list(data.shape)
    first, second = (axis_argument(axis, len(dims)) for axis in (axis1, axis2))
    dims[first], dims[second] = dims[second], dims[first]
    return view(data, dims)


@function("moveaxis")
def _move_axis(run: Run, a: object, source: object, destination: object) -> object:
    data = read(run, a)
    old, new = (axes_argument(run, axes, len(data.shape)) for axes in (source, destination))
    if len(old) != len(new):
        raise Unknown
    dims = [size for place, size in enumerate(data.shape) if place not in old]
    for to, origin in sorted(zip(new, old, strict=True)):
        dims.insert(to, data.shape[origin])
    return view(data, dims)


@function("expand_dims")
def _expand_dims(run: Run, a: object, axis: object) -> object:
    data = read_or_unknown(run, a)
    if data.dims is None:
        return view(data, None)
    listed = expressions.items_of(run, axis) if is_listed(axis) else (axis,)
    if not all(isinstance(each, int) for each in listed):
        raise Unknown
    rank = len(data.dims) + len(listed)
    axes, old = axes_argument(run, axis, rank), iter(data.dims)
    return view(data, [1 if place in axes else next(old) for place in range(rank)])


@function("squeeze", is_method=True)
def _squeeze(run: Run, a: object, axis: object = None) -> object:
    data = read(run, a)
    if not data.dims:
        raise Unknown
    if axis is None:
        is_known = all(size == 1 or differ(run, size, 1) for size in data.dims)
        return view(data, [size for size in data.dims if size != 1] if is_known else None)
    axes = axes_argument(run, axis, len(data.dims))
    if any(differ(run, data.dims[place], 1) for place in axes):
        raise Refused(
            f"cannot squeeze out an axis whose size is not one, of shape {show(data.dims)}"
        )
    return view(data, (size for place, size in enumerate(data.dims) if place not in axes))


def at_least(rank: int, dims: Shape) -> Shape:
    if rank == 3 and len(dims) < 3:
        return (*at_least(2, dims), 1)
    return (1,) * (rank - len(dims)) + dims


def _at_least(rank: int, run: Run, a: object) -> object:
    data = read_or_unknown(run, a)
    return view(data, None if data.dims is None else at_least(rank, data.dims))


for _rank in (1, 2, 3):
    function(f"atleast_{_rank}d")(partial(_at_least, _rank))


@function("broadcast_to")
def _broadcast_to(run: Run, array: object, shape: object) -> object:
    data, dims = read_or_unknown(run, array), new_shape(run, shape)
    old = data.dims
    if dims is not None and old and (len(old) > len(dims) or cannot_stretch(run, old, dims)):
        raise Refused(f"cannot broadcast shape {show(old)} to shape {show(dims)}")
    return view(data, dims)


@function("flip")
def _flip(run: Run, m: object, axis: object = None) -> object:
    data = read(run, m)
    if data.dims == ():
        raise Unknown
    if data.dims and isinstance(axis, int):
        axis_argument(axis, len(data.dims))
    return view(data, data.dims)


function("flipud")(lambda run, m: _flip(run, m, 0))
function("fliplr")(lambda run, m: _flip(run, m, 1))


@function("roll")
def _roll(run: Run, a: object, shift: object, axis: object = None) -> object:
    data = read(run, a)
    if data.dims and isinstance(axis, int):
        axis_argument(axis, len(data.dims))
    return make(data.dims, data.sure_dtype, data.contents)


@function("rot90")
def _rotate(run: Run, m: object, k: object = 1, axes: object = (0, 1)) -> object:
    data = read(run, m)
    places = axes_argument(run, axes, len(data.shape))
    if len(places) != 2:
        raise Unknown
    if isinstance(k, int):
        return swap_axes(run, m, *places) if k % 2 else view(data, data.dims)
    is_square = data.shape[places[0]] == data.shape[places[1]]
    return view(
        data, (x if is_square or n not in places else None for n, x in enumerate(data.shape))
    )


@function("tile")
def _tile(run: Run, A: object, reps: object) -> object:
    data, counts = read(run, A), new_shape(run, reps)
    if counts is None or data.dims is None:
        return make(None, data.sure_dtype, data.contents)
    rank = max(len(counts), len(data.dims))
    padded = [(1,) * (rank - len(each)) + each for each in (data.dims, counts)]
    return make(map(sizes.multiply, *padded), data.sure_dtype, data.contents)


@function("repeat", is_method=True)
def _repeat(run: Run, a: object, repeats: object, axis: object = None) -> object:
    data = read(run, a)
    dims = (total_size(data.dims),) if axis is None else data.shape
    place = 0 if axis is None else axis_argument(axis, len(dims))
    if integers.is_int(repeats):
        size = sizes.multiply(dims[place], integers.as_size(run, repeats))
        return make(with_size(dims, place, size), data.sure_dtype, data.contents)
    # An element may be repeated zero times.
    span = data.span and data.span.as_bound()
    return make(with_size(dims, place, None), data.sure_dtype, span)


def _pad_widths(run: Run, widths: object, rank: int) -> list[Size]:
    """How much each axis grows."""

    def listed(value: object) -> tuple[object, ...]:
        items = expressions.items_of(run, value) if is_listed(value) else (value,)
        return sequences.spelled_out(run, items)

    def growth(pair: object) -> Size:
        sides = [integers.as_size(run, x) if integers.is_int(x) else None for x in listed(pair)]
        return sizes.add(sides[0], sides[-1]) if 1 <= len(sides) <= 2 else None

    rows = listed(widths)
    if all(map(integers.is_int, rows)):
        return [growth(rows)] * rank
    if not all(map(is_listed, rows)):
        return [None] * rank
    if len(rows) == 2 and rank != 2 and all(len(listed(row)) == 1 for row in rows):
        return [None] * rank
    if len(rows) not in (1, rank):
        raise Refused(f"the pad widths are for {len(rows)} axes, and the array has {rank}")
    return [growth(row) for row in rows] * (rank // len(rows))


@function("pad")
def _pad(
    run: Run,
    array: object,
    pad_width: object,
    mode: object = "constant",
    *,
    constant_values: object = 0,
) -> object:
    data = read(run, array)
    if not data.dims or not isinstance(mode, str | Opaque):
        raise Unknown
    added = read_or_unknown(run, constant_values).span if mode == "constant" else None
    span: Span | None = span_of_parts([data.span, added and added.as_bound()])
    dims = map(sizes.add, data.dims, _pad_widths(run, pad_width, len(data.dims)))
    return make(dims, data.dtype, span)


@function("tril", "triu")
def _triangle(run: Run, m: object, k: object = 0) -> object:
    data = read(run, m)
    return make(data.dims * 2 if data.dims and len(data.dims) == 1 else data.dims, data.dtype)


@function("tril_indices", "triu_indices")
def _triangle_indices(run: Run, n: object, k: object = 0, m: object = None) -> object:
    count = integers.some_int(run)
    return make((count,), "int64"), make((count,), "int64")


@function("diagonal", is_method=True)
def _diagonal(run: Run, a: object) -> object:
    data = read(run, a)
    if len(data.shape) < 2 or None in data.shape[:2]:
        raise Unknown
    size = integers.extremum(run, "min", data.shape[:2])
    return make((*data.shape[2:], size), data.sure_dtype, None, data.source)


function("resize")(lambda run, a, shape: make(new_shape(run, shape), read(run, a).sure_dtype))


@function("diag")
def _diag(run: Run, v: object, k: object = 0) -> object:
    data = read(run, v)
    if len(data.shape) == 1:
        size = sizes.add(data.shape[0], abs(k) if isinstance(k, int) else None)
        return make((size, size), data.dtype)
    if len(data.shape) != 2:
        raise Unknown
    size = integers.extremum(run, "min", data.shape) if k == 0 and None not in data.shape else None
    return make((size,), data.dtype, None, data.source)


@function("lib.stride_tricks.sliding_window_view")
def _windows(run: Run, x: object, window_shape: object, axis: object = None) -> object:
    data, window = read(run, x), new_shape(run, window_shape)
    dims = list(data.shape)
    listed = expressions.items_of(run, axis) if is_listed(axis) else (axis,)
    axes = range(len(dims)) if axis is None else [axis_argument(a, len(dims)) for a in listed]
    if window is None or len(window) != len(axes):
        raise Unknown
    for place, size in zip(axes, window, strict=True):
        if integers.at_most(run, sizes.add(dims[place], 1), size):
            raise Refused("window shape cannot be larger than input array shape")
        dims[place] = sizes.add(sizes.subtract(dims[place], size), 1)
    return view(data, (*dims, *window))
