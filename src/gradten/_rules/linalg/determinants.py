"""Rules for `det` and `slogdet`."""

from dataclasses import replace

from gradten._rules.common.operands import as_real
from gradten._rules.common.table import rule_in
from gradten._rules.linalg.matrices import solvable, square
from gradten._spec import dtypes
from gradten._spec.spec import Spec

rule = rule_in("linalg")


@rule
def det(A: Spec) -> Spec:
    return solvable(A).shaped(square(A).batch)


@rule
def slogdet(A: Spec) -> tuple[Spec, Spec]:
    result = det.function(A)
    # The sign of a real determinant is constant wherever it has a derivative.
    gradient = result.gradient if result.dtype & dtypes.COMPLEX else False
    if gradient and not result.dtype <= dtypes.COMPLEX:
        gradient = None
    return replace(result, gradient=gradient), as_real(result)
