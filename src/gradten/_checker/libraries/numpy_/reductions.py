"""Functions that work along an axis, and those whose result depends on the values."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import partial, reduce

from gradten._checker import expressions, integers, sequences
from gradten._checker.libraries.arrays import Array, ArrayOrScalar, Contents, Scalar
from gradten._checker.libraries.numpy_ import dtypes
from gradten._checker.libraries.numpy_.operands import (
    Data,
    Shape,
    Unknown,
    axes_argument,
    axis_argument,
    dtype_argument,
    flag,
    function,
    is_listed,
    make,
    numbers_of,
    read,
    result,
    scalar,
    with_numbers,
    with_size,
)
from gradten._checker.libraries.spans import Span
from gradten._checker.run import Run
from gradten._spec import sizes
from gradten._spec.sizes import Size

_Rule = Callable[[str | None], str | None]


def reduced_shape(run: Run, data: Data, axis: object, keepdims: object) -> Shape | None:
    if flag(keepdims) and data.dims is None:
        return None
    if axis is None and not keepdims:
        return ()
    rank = len(data.shape)
    axes = range(rank) if axis is None else axes_argument(run, axis, rank)
    kept = [(place, size) for place, size in enumerate(data.shape) if keepdims or place not in axes]
    return tuple(1 if place in axes else size for place, size in kept)


def _reduce(
    rule: _Rule,
    run: Run,
    a: object,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: object = False,
    ddof: object = 0,
) -> object:
    data = read(run, a)
    chosen = dtype_argument(run, dtype, rule(data.sure_dtype))
    if data.dims is None and axis is not None and not flag(keepdims):
        return ArrayOrScalar(chosen)
    return result(run, reduced_shape(run, data, axis, keepdims), chosen)


def _spread(dtype: str | None) -> str | None:
    return dtypes.real(dtypes.of_mean(dtype))


function("mean", "nanmean", "median", "nanmedian", is_method=True)(partial(_reduce, dtypes.of_mean))
function("std", "var", "nanstd", "nanvar", is_method=True)(partial(_reduce, _spread))
function("all", "any", is_method=True)(partial(_reduce, lambda dtype: dtype and "bool"))
function("ptp")(partial(_reduce, lambda dtype: dtype))


def _of_sizes(run: Run, a: object, made: object, combine: Callable[[Shape], Size]) -> object:
    """The result with its value, if it is made of a list of sizes, as in `np.prod(x.shape)`."""
    items = expressions.items_of(run, a) if is_listed(a) else numbers_of(run, a) or (a,)
    items = sequences.spelled_out(run, items)
    if isinstance(made, Scalar) and all(map(integers.is_int, items)):
        total = combine(tuple(integers.as_size(run, item) for item in items))
        if made.dtype == "float64" and not items and isinstance(total, int):
            return Scalar(run, made.dtype, Contents(), float(total))
        fits = not isinstance(total, int) or dtypes.holds("int64", total, total)
        if made.dtype == "int64" and fits:
            return Scalar(run, made.dtype, Contents(), total)
    return made


def _total(
    combine: Callable[[Shape], Size],
    run: Run,
    a: object,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: object = False,
) -> object:
    return _of_sizes(
        run, a, _reduce(dtypes.of_sum, run, a, axis, dtype, keepdims=keepdims), combine
    )


function("prod", is_method=True)(partial(_total, sizes.product))
function("sum", "nansum", is_method=True)(
    partial(_total, lambda x: reduce(sizes.add, x) if x else 0)
)


def _extreme(
    name: str, run: Run, a: object, axis: object = None, *, keepdims: object = False
) -> object:
    data = read(run, a)
    if data.dims is None and axis is not None and not flag(keepdims):
        return ArrayOrScalar(data.sure_dtype)
    dims = reduced_shape(run, data, axis, keepdims)
    if dims == () and data.dtype and data.span and data.contents.is_gapless:
        return scalar(run, data.dtype, data.span.high if name == "max" else data.span.low)
    made = result(run, dims, data.sure_dtype, data.span and data.span.as_bound())
    return _of_sizes(run, a, made, lambda x: integers.extremum(run, name, x) if x else None)


for _name in ("max", "min"):
    function(_name, f"a{_name}", f"nan{_name}", is_method=True)(partial(_extreme, _name))


@function("count_nonzero")
def _count_nonzero(run: Run, a: object, axis: object = None, *, keepdims: object = False) -> object:
    dims = reduced_shape(run, read(run, a), axis, keepdims)
    return integers.some_int(run) if dims == () else make(dims, "int64")


@function("average")
def _average(run: Run, a: object, axis: object = None, weights: object = None) -> object:
    data = read(run, a)
    usual = dtypes.of_mean(data.sure_dtype)
    dtype = usual if weights is None else dtypes.promote(usual, read(run, weights).sure_dtype)
    return result(run, reduced_shape(run, data, axis, False), dtype)


@function("percentile", "quantile", "nanpercentile", "nanquantile")
def _quantile(
    run: Run, a: object, q: object, axis: object = None, *, keepdims: object = False
) -> object:
    data = read(run, a)
    dims = reduced_shape(run, data, axis, keepdims)
    dtype = "float64" if data.sure_dtype == "float64" else None
    return result(run, None if dims is None else read(run, q).shape + dims, dtype)


def _along(data: Data, axis: object) -> tuple[Shape, int]:
    """The dims and the axis, for a function that flattens its operand if there is no axis."""
    if axis is None:
        return (_count(data),), 0
    return data.shape, axis_argument(axis, len(data.shape))


def _positions(count: Size, is_permutation: bool = False) -> Contents:
    if isinstance(count, int):
        return Contents(Span(0, count - 1, "some" if is_permutation else "none") if count else None)
    return Contents(most=sizes.subtract(count, 1))


@function("argmax", "argmin", "nanargmax", "nanargmin", is_method=True)
def _argmax(run: Run, a: object, axis: object = None, *, keepdims: object = False) -> object:
    data = read(run, a)
    dims, place = _along(data, axis)
    return result(run, reduced_shape(run, data, axis, keepdims), "int64", _positions(dims[place]))


@function("argsort", is_method=True)
def _argsort(
    run: Run, a: object, axis: object = -1, kind: object = None, *, stable: object = None
) -> object:
    dims, place = _along(read(run, a), axis)
    return make(dims, "int64", _positions(dims[place], is_permutation=True))


@function("sort")
def _sort(
    run: Run, a: object, axis: object = -1, kind: object = None, *, stable: object = None
) -> object:
    data = read(run, a)
    span = data.span and data.span._replace(
        reach="none" if data.span.reach == "each" else data.span.reach
    )
    return make(_along(data, axis)[0], data.sure_dtype, span)


function("argpartition", is_method=True)(lambda run, a, kth, axis=-1: _argsort(run, a, axis))
function("partition")(lambda run, a, kth, axis=-1: _sort(run, a, axis))


def accumulate(rule: _Rule, run: Run, a: object, axis: object = 0, dtype: object = None) -> Array:
    data = read(run, a)
    return make(_along(data, axis)[0], dtype_argument(run, dtype, rule(data.sure_dtype)))


def _cumulative(
    step: Callable[[int, int], int], run: Run, a: object, axis: object = None, dtype: object = None
) -> object:
    totals = tuple(itertools.accumulate(numbers_of(run, a) or (), step))
    return with_numbers(accumulate(dtypes.of_sum, run, a, axis, dtype), totals)


function("cumsum", is_method=True)(partial(_cumulative, operator.add))
function("cumprod", is_method=True)(partial(_cumulative, operator.mul))


@function("diff")
def _diff(run: Run, a: object, n: object = 1, axis: object = -1) -> object:
    data, count = read(run, a), integers.as_size(run, n)
    if count == 0:
        raise Unknown
    place = axis_argument(axis, len(data.shape))
    size = sizes.subtract(data.shape[place], count)
    size = (
        max(size, 0) if isinstance(size, int) else size if integers.at_most(run, 0, size) else None
    )
    return make(with_size(data.shape, place, size), data.dtype)


def _transform(is_real: bool, run: Run, a: object, n: object = None, axis: object = -1) -> object:
    data = read(run, a)
    place = axis_argument(axis, len(data.shape))
    size = data.shape[place] if n is None else integers.as_size(run, n)
    size = sizes.add(sizes.floor_divide(size, 2), 1) if is_real else size
    dtype = dtypes.promote(dtypes.of_mean(data.sure_dtype), "complex64")
    return make(with_size(data.shape, place, size), dtype)


function("fft.fft", "fft.ifft")(partial(_transform, False))
function("fft.rfft")(partial(_transform, True))


@function("nonzero", is_method=True)
def nonzero(run: Run, a: object) -> object:
    dims, count = read(run, a).shape, integers.some_int(run)
    return tuple(make((count,), "int64", _positions(size)) for size in dims)


@function("flatnonzero")
def _flat_nonzero(run: Run, a: object) -> object:
    return make((None,), "int64", _positions(_along(read(run, a), None)[0][0]))


function("argwhere")(lambda run, a: make((None, len(read(run, a).shape)), "int64"))


def _count(data: Data) -> Size:
    return None if data.dims is None else sizes.product(data.dims)


@function("unique")
def _unique(
    run: Run,
    ar: object,
    return_index: object = False,
    return_inverse: object = False,
    return_counts: object = False,
) -> object:
    data = read(run, ar)
    is_counted = data.span and data.contents.is_gapless and integers.at_most(run, 1, _count(data))
    count = (
        data.span.high - data.span.low + 1 if data.span and is_counted else integers.some_int(run)
    )
    values = make((count,), data.sure_dtype, data.span and data.span.as_bound())
    extras = (
        (return_index, (count,)),
        (return_inverse, data.dims or None),
        (return_counts, (count,)),
    )
    others = tuple(make(dims, "int64") for is_asked, dims in extras if flag(is_asked))
    return (values, *others) if others else values


function("setdiff1d")(lambda run, ar1, ar2: make((None,), read(run, ar1).sure_dtype))


@function("union1d", "intersect1d")
def _combine_sets(run: Run, ar1: object, ar2: object) -> object:
    return make((None,), dtypes.promote(read(run, ar1).sure_dtype, read(run, ar2).sure_dtype))


@function("bincount")
def _bincount(run: Run, x: object, weights: object = None, minlength: object = 0) -> object:
    span, least = read(run, x).span, integers.as_size(run, minlength)
    is_covered = span and integers.at_most(run, span.high + 1, least)
    return make((least if is_covered else None,), "int64" if weights is None else None)


@function("histogram")
def _histogram(
    run: Run, a: object, bins: object = 10, range: object = None, *, density: object = None
) -> object:
    count = integers.as_size(run, bins) if integers.is_int(bins) else None
    if is_listed(bins):
        count = sizes.subtract(sequences.length(expressions.items_of(run, bins)), 1)
    return make((count,), None if density else "int64"), make((sizes.add(count, 1),), None)
