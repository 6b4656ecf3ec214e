"""Rules for `sum`, `mean`, `nansum` and `nanmean`."""

from dataclasses import replace

from gradten._rules.common.operands import require_dense, require_dtype
from gradten._rules.common.selection import reduced_shape
from gradten._rules.common.table import comparing_sizes, register, rule
from gradten._rules.convert.dtype_device import convert_input
from gradten._spec import dtypes
from gradten._spec.spec import Spec


@comparing_sizes
@rule
def sum_(input: Spec, dim: object = None, keepdim: object = False, dtype: object = None) -> Spec:
    require_dense(input)
    input = convert_input(input, dtype)
    total = input.dtype
    if dtype is None and total != dtypes.ALL:
        total = frozenset(d if d.is_inexact else dtypes.int64 for d in total)
    return replace(input, dtype=total, shape=reduced_shape(input.shape, dim, keepdim))


@comparing_sizes
@rule
def mean(input: Spec, dim: object = None, keepdim: object = False, dtype: object = None) -> Spec:
    require_dense(input)
    input = convert_input(input, dtype)
    require_dtype(input, dtypes.INEXACT)
    return input.shaped(reduced_shape(input.shape, dim, keepdim))


nansum = register("nansum", sum_.function)
nanmean = register("nanmean", mean.function)
