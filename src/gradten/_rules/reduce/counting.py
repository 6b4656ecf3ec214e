"""Rules for `bincount`, `unique` and `count_nonzero`."""

from dataclasses import replace

from gradten._rules.common.fitting import exactly
from gradten._rules.common.operands import as_indices, combine, require_dense, require_dtype
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag, as_size
from gradten._rules.reduce.any_all import reduced_truth
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.spec import Axis, Spec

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
