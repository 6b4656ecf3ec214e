"""Rules for `softmax`, `softmin`, `log_softmax` and `gumbel_softmax`."""

from gradten._rules.common.fitting import check_positive
from gradten._rules.common.operands import float_function
from gradten._rules.common.selection import shape_along
from gradten._rules.common.table import comparing_sizes, register, rule
from gradten._rules.common.values import UNKNOWN, as_flag
from gradten._rules.convert.dtype_device import convert_input
from gradten._spec.spec import Spec


def _normalise(input: Spec, dim: object, dtype: object = None) -> Spec:
    input = float_function(convert_input(input, dtype))
    return input.shaped(shape_along(input.shape, dim))


softmax = comparing_sizes(register("softmax", _normalise))
softmin = register("softmin", _normalise)
log_softmax = comparing_sizes(register("log_softmax", _normalise))


@rule
def gumbel_softmax(
    logits: Spec, tau: object = 1.0, hard: object = False, dim: object = UNKNOWN
) -> Spec:
    check_positive("tau", tau)
    as_flag("hard", hard)
    return softmax.function(logits, dim)
