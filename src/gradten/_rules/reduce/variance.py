"""Rules for `var_mean`, `std_mean`, `var` and `std`."""

from gradten._rules.common.operands import as_real
from gradten._rules.common.table import refine, register
from gradten._rules.common.values import Unknown, as_flag, check_number
from gradten._rules.reduce.sum_mean import mean
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


def _spread(
    input: Spec,
    dim: object = None,
    keepdim: object = False,
    correction: object = None,
    unbiased: object = None,
) -> Spec:
    if correction is not None:
        check_number("correction", correction)
    if unbiased is not None:
        as_flag("unbiased", unbiased)
    if all(value is not None and value != Unknown() for value in (correction, unbiased)):
        raise ArgumentError("correction and unbiased are both given", remedy="leave unbiased out")
    return mean.function(input, dim, keepdim)


var = register("var", refine(_spread, as_real))
std = register("std", var.function)
var_mean = register("var_mean", refine(_spread, lambda result: (as_real(result), result)))
std_mean = register("std_mean", var_mean.function)
