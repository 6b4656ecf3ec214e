"""Rules for the operations in `_ops/reduce/cumulative.py`."""

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import floats_or_complex, require_fit
from gradten._rules.common.operands import (
    ARITHMETIC,
    float_function,
    inexact_function,
    require_dtype,
)
from gradten._rules.common.selection import Undecided, axis_at, find_axis, or_unchecked, shape_along
from gradten._rules.common.shapes import as_count
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import UNKNOWN, Unknown, check_number
from gradten._rules.reduce.sorting import Pair, sort
from gradten._rules.reduce.sum_mean import sum_
from gradten._rules.shape.joining import cat
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Size, subtract
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import ArgumentError, ShapeError


@rule
def diff(
    input: Spec, prepend: object = None, append: object = None, dim: object = UNKNOWN, n: object = 1
) -> Spec:
    parts = [x for x in (prepend, input, append) if x is not None]
    joined = cat.function(tuple(parts), dim)
    require_dtype(joined, ARITHMETIC)
    return joined.shaped(_shorter(joined.shape, dim, as_count("n", n, 1)))


@or_unchecked
def _shorter(shape: Dims, dim: object, amount: Size) -> Dims:
    index, axis = find_axis(shape, dim)
    size = subtract(axis.size, amount)
    if isinstance(size, int) and size < 0:
        raise ShapeError(f"n is {amount}, but the dim holds only {show_item(axis)}")
    return (*shape[:index], Axis(axis.name, size), *shape[index + 1 :])


def _running_total(input: Spec, dim: object, dtype: object = None) -> Spec:
    return sum_.function(input, dtype=dtype).shaped(shape_along(input.shape, dim))


cumsum = register("cumsum", _running_total)
cumprod = register("cumprod", _running_total)


@rule
def cummax(input: Spec, dim: object) -> Pair:
    return sort.function(input, dim)


cummin = register("cummin", cummax.function)


@rule
def trapezoid(y: Spec, x: object = None, dx: object = 1, dim: object = UNKNOWN) -> Spec:
    check_number("dx", dx)
    if not isinstance(x, Spec):
        return sum_.function(inexact_function(y), dim)
    if dx != 1 and not isinstance(dx, Unknown):
        raise ArgumentError("x and dx are both given", remedy="leave dx out")
    return sum_.function(floats_or_complex(y, x).shaped(_sampled_shape(y, x, dim)), dim)


@or_unchecked
def _sampled_shape(y: Spec, x: Spec, dim: object) -> Dims:
    if x.rank is None or y.rank is None:
        raise Undecided
    if x.rank not in (1, y.rank):
        raise ShapeError(f"x must be a vector or have the rank of y, got {show_shape(x.shape)}")
    index, axis = find_axis(y.shape, dim)
    require_fit(
        "the samples and their positions", axis, axis_at(x.shape, index if x.rank > 1 else 0)
    )
    return y.shape if x.rank == 1 else broadcast(y.shape, x.shape)


@rule
def logcumsumexp(input: Spec, dim: object) -> Spec:
    return float_function(input).shaped(shape_along(input.shape, dim))
