"""Rules for `median` and `quantile`."""

from dataclasses import replace

from gradten._rules.common.operands import combine, float_function, require_dtype
from gradten._rules.common.selection import require_one_dim
from gradten._rules.common.table import rule
from gradten._rules.common.values import Unknown, as_choice, check_number
from gradten._rules.reduce.min_max import extreme, whole_or_along
from gradten._rules.reduce.sorting import Pair
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import ANY_SHAPE, UNCHECKED, Spec, split
from gradten.errors import ArgumentError, ShapeError


@rule
def median(input: Spec, dim: object = None, keepdim: object = False) -> Spec | Pair:
    require_dtype(input, dtypes.NUMBERS)
    if dim is None and input.dtype & dtypes.FLOATS:
        # The median of no floats is NaN.
        input = input.shaped(ANY_SHAPE)
    return whole_or_along(input, dim, keepdim)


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
