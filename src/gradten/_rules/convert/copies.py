"""Rules for `clone` and `contiguous`."""

from gradten._rules.common.operands import require_dense
from gradten._rules.common.table import comparing_sizes, rule
from gradten._spec.spec import Spec


@comparing_sizes
@rule
def clone(input: Spec) -> Spec:
    return input


@rule
def contiguous(input: Spec) -> Spec:
    require_dense(input)
    return input
