"""Rules for `any` and `all`."""

from dataclasses import replace

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import reduced_shape
from gradten._rules.common.table import register
from gradten._spec import dtypes
from gradten._spec.spec import Spec


def reduced_truth(input: Spec, dim: object = None, keepdim: object = False) -> Spec:
    require_dense(input)
    shape = reduced_shape(input.shape, dim, keepdim)
    return replace(input, gradient=False, dtype=dtypes.BOOLS, shape=shape)


any_ = register("any", reduced_truth)
all_ = register("all", reduced_truth)
