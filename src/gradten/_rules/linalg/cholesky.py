"""Rules for `cholesky` and `cholesky_ex`."""

from gradten._rules.common.table import rule_in
from gradten._rules.common.values import as_flag
from gradten._rules.linalg.matrices import counts, solvable, square
from gradten._spec.spec import Spec

rule = rule_in("linalg")


@rule
def cholesky(A: Spec, upper: object = False) -> Spec:
    as_flag("upper", upper)
    return solvable(A).shaped(square(A).shape)


@rule
def cholesky_ex(A: Spec, upper: object = False, check_errors: object = False) -> tuple[Spec, Spec]:
    as_flag("check_errors", check_errors)
    factor = cholesky.function(A, upper)
    return factor, counts(factor, square(A).batch)
