"""Rules for the operations in `_ops/pointwise/shrinking.py`."""

from gradten._rules.common.fitting import check_positive
from gradten._rules.common.operands import float_function
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import check_number
from gradten._spec.spec import Spec


@rule
def hardshrink(input: Spec, lambd: object = 0.5) -> Spec:
    check_number("lambd", lambd)
    return float_function(input)


@rule
def softshrink(input: Spec, lambd: object = 0.5) -> Spec:
    check_positive("lambd", lambd, or_zero=True)
    return float_function(input)


tanhshrink = register("tanhshrink", float_function)
