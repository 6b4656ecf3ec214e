"""Rules for `erf`, `erfc`, `erfinv`, `lgamma` and `logit`."""

from gradten._rules.common.operands import float_function
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import check_number
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

erf = register("erf", float_function)
erfc = register("erfc", float_function)
erfinv = register("erfinv", float_function)
lgamma = register("lgamma", float_function)


@rule
def logit(input: Spec, eps: object = None) -> Spec:
    if eps is not None:
        check_number("eps", eps)
    if isinstance(eps, int | float) and not 0 <= eps <= 0.5:
        raise ArgumentError(f"eps must be from 0 to 0.5, got {eps}")
    return float_function(input)
