"""Rules for the operations in `_ops/create/rejection.py`."""

from dataclasses import replace

from gradten._rules.common.operands import float_function
from gradten._rules.common.pointwise import float_pair
from gradten._rules.common.table import Rule, rule
from gradten._spec.spec import Spec

log_gamma_samples = Rule("gamma", float_function)


@rule
def poisson(input: Spec) -> Spec:
    return replace(float_function(input), gradient=False)


@rule
def binomial(count: Spec, prob: Spec) -> Spec:
    return replace(float_pair(count, prob), gradient=False)
