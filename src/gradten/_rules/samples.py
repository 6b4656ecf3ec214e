"""Rules for describing samples: quantiles, differences, membership, and sums that skip NaN."""

from dataclasses import replace

from gradten._rules.activations import float_function
from gradten._rules.operands import combine, require_dense, require_dtype
from gradten._rules.reductions import mean, sum_
from gradten._rules.selection import axis_at, or_unchecked, position
from gradten._rules.statistics import extreme, require_one_dim
from gradten._rules.structure.common import as_count
from gradten._rules.structure.joining import cat
from gradten._rules.table import register, rule
from gradten._rules.values import UNKNOWN, Unknown, as_choice, as_flag, check_fits, check_number
from gradten._spec import dtypes
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Size, subtract
from gradten._spec.spec import ANY_SHAPE, UNCHECKED, Axis, Dims, Spec, split
from gradten.errors import ArgumentError, ShapeError

nansum = register("nansum", sum_.function)
nanmean = register("nanmean", mean.function)


@rule
def quantile(
    input: Spec,
    q: object,
    dim: object = None,
    keepdim: object = False,
    interpolation: object = "linear",
) -> Spec:
    float_function(input)
    require_one_dim(dim)
    as_choice("interpolation", interpolation, ("linear", "lower", "higher", "nearest", "midpoint"))
    result = extreme(input, dim, keepdim)
    if not isinstance(q, Spec):
        check_number("q", q)
        if isinstance(q, int | float) and not 0 <= q <= 1:
            raise ArgumentError(f"q must be between 0 and 1, got {q}", remedy="it is no percentage")
        if q != Unknown():
            return result
        q = UNCHECKED
    head, group, tail = split(q.shape)
    levels = (*head, *tail)
    if len(levels) > 1:
        raise ShapeError(f"q must be a number or a vector, got {show_shape(q.shape)}")
    # The levels only select, so no gradient reaches them.
    kinds = combine(input, replace(q, gradient=False))
    return kinds.shaped(ANY_SHAPE if group and not levels else (*levels, *result.shape))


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
    index = position(shape, dim)
    axis = axis_at(shape, index)
    size = subtract(axis.size, amount)
    if isinstance(size, int) and size < 0:
        raise ShapeError(f"n is {amount}, but the dim holds only {show_item(axis)}")
    return (*shape[:index], Axis(axis.name, size), *shape[index + 1 :])


@rule
def isin(
    elements: Spec, test_elements: object, assume_unique: object = False, invert: object = False
) -> Spec:
    require_dense(elements)
    as_flag("assume_unique", assume_unique)
    as_flag("invert", invert)
    kinds = elements
    if isinstance(test_elements, Spec):
        kinds = combine(elements, test_elements)
    else:
        check_number("test_elements", test_elements)
        check_fits(test_elements, elements.dtype)
    return replace(kinds, gradient=False, dtype=dtypes.BOOLS, shape=elements.shape)
