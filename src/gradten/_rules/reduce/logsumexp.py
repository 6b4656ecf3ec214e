"""The rule of `logsumexp`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.selection import require_dim
from gradten._rules.common.table import rule
from gradten._rules.reduce.sum_mean import mean
from gradten._spec.spec import Spec


@rule
def logsumexp(input: Spec, dim: object, keepdim: object = False) -> Spec:
    require_dim(dim)
    return mean.function(float_function(input), dim, keepdim)
