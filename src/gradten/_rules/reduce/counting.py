"""Rules for the operations in `_ops/reduce/counting.py`."""

from dataclasses import replace

from gradten._rules.common.fitting import exactly
from gradten._rules.common.operands import (
    as_indices,
    combine,
    float_function,
    require_dense,
    require_dtype,
    require_ordered,
)
from gradten._rules.common.shapes import as_count
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag, as_size, check_number
from gradten._rules.reduce.any_all import reduced_truth
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError

_DEPENDS_ON_VALUES = (Axis(None, None),)


@rule
def bincount(input: Spec, weights: object = None, minlength: object = 0) -> Spec:
    require_dense(input)
    require_dtype(input, dtypes.INTEGERS)
    as_size(minlength)
    dims = exactly(input.shape, 1, "input", remedy="flatten it first")
    if weights is None:
        return as_indices(input).shaped(_DEPENDS_ON_VALUES)
    if not isinstance(weights, Spec):
        return Spec(device=input.device, shape=_DEPENDS_ON_VALUES)
    require_dtype(weights, dtypes.FLOATS, "weights")
    unify_shapes(dims, exactly(weights.shape, 1, "weights"))
    kinds = combine(as_indices(input), weights, dtype=weights.dtype)
    return kinds.shaped(_DEPENDS_ON_VALUES)


@rule
def unique(
    input: Spec,
    sorted: object = True,
    return_inverse: object = False,
    return_counts: object = False,
) -> Spec | tuple[Spec, ...] | None:
    require_dense(input)
    require_ordered(input)
    as_flag("sorted", sorted)
    wanted = as_flag("return_inverse", return_inverse), as_flag("return_counts", return_counts)
    if None in wanted:
        return None
    values = replace(input, gradient=False, shape=_DEPENDS_ON_VALUES)
    extras = [as_indices(x) for x, flag in zip((input, values), wanted, strict=True) if flag]
    return (values, *extras) if extras else values


@rule
def count_nonzero(input: Spec, dim: object = None) -> Spec:
    return as_indices(reduced_truth(input, dim))


@rule
def histc(input: Spec, bins: object = 100, min: object = 0, max: object = 0) -> Spec:
    check_number("min", min)
    check_number("max", max)
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise ArgumentError(f"min is greater than max: {min} > {max}")
    shape = (Axis(None, as_count("bins", bins, 1)),)
    return replace(float_function(input), gradient=False, shape=shape)
