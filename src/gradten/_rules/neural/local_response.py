"""The rule of `local_response_norm`."""

from gradten._rules.common.fitting import around
from gradten._rules.common.operands import float_function
from gradten._rules.common.table import rule
from gradten._rules.common.values import check_number
from gradten._rules.neural.windows import whole_number
from gradten._spec.spec import Spec


@rule
def local_response_norm(
    input: Spec, size: object, alpha: object = 1e-4, beta: object = 0.75, k: object = 1.0
) -> Spec:
    around(input.shape, 3, 0, "input")
    whole_number("size", size, 1)
    for name, value in ("alpha", alpha), ("beta", beta), ("k", k):
        check_number(name, value)
    return float_function(input)
