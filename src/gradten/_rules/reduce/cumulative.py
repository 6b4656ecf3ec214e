"""Rules for `diff`, `cumsum`, `cumprod`, `cummax` and `logcumsumexp`."""

from gradten._rules.common.operands import float_function, require_dtype
from gradten._rules.common.selection import find_axis, or_unchecked, shape_along
from gradten._rules.common.shapes import as_count
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import UNKNOWN
from gradten._rules.reduce.sorting import Pair, sort
from gradten._rules.reduce.sum_mean import sum_
from gradten._rules.shape.joining import cat
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, subtract
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import ShapeError


@rule
def diff(
    input: Spec, prepend: object = None, append: object = None, dim: object = UNKNOWN, n: object = 1
) -> Spec:
    parts = [x for x in (prepend, input, append) if x is not None]
    joined = cat.function(tuple(parts), dim)
    require_dtype(joined, dtypes.NUMBERS - {dtypes.uint8})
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


@rule
def logcumsumexp(input: Spec, dim: object) -> Spec:
    return float_function(input).shaped(shape_along(input.shape, dim))
