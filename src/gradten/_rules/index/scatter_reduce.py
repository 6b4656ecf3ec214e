"""Rules for `scatter_reduce` and `index_reduce`."""

from gradten._rules.common.operands import require_dtype
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_choice, as_flag
from gradten._rules.index.scatter import index_copy, scatter
from gradten._spec import dtypes
from gradten._spec.spec import Spec


def _check_reduction(input: Spec, reduce: object, include_self: object) -> None:
    how = as_choice("reduce", reduce, ("sum", "prod", "mean", "amax", "amin"))
    computes = how in ("sum", "prod", "mean")
    require_dtype(input, dtypes.FLOATS | dtypes.SIGNED if computes else dtypes.NUMBERS)
    as_flag("include_self", include_self)


@rule
def scatter_reduce(
    input: Spec, dim: object, index: Spec, src: Spec, reduce: object, include_self: object = True
) -> Spec:
    _check_reduction(input, reduce, include_self)
    return scatter.function(input, dim, index, src)


@rule
def index_reduce(
    input: Spec, dim: object, index: Spec, source: Spec, reduce: object, include_self: object = True
) -> Spec:
    _check_reduction(input, reduce, include_self)
    return index_copy.function(input, dim, index, source)
