"""Rules for eigenvalues and eigenvectors."""

from dataclasses import replace

from gradten._rules.common.operands import as_real
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import as_choice
from gradten._rules.linalg.matrices import solvable, square
from gradten._spec import dtypes
from gradten._spec.spec import Spec

rule = rule_in("linalg")


@rule
def eigh(A: Spec, UPLO: object = "L") -> tuple[Spec, Spec]:
    as_choice("UPLO", UPLO.upper() if isinstance(UPLO, str) else UPLO, ("L", "U"))
    result, a = solvable(A), square(A)
    values = as_real(result).shaped((*a.batch, a.inner))
    return values, result.shaped((*a.batch, a.rows, a.inner))


@rule
def eigvalsh(A: Spec, UPLO: object = "L") -> Spec:
    return eigh.function(A, UPLO)[0]


@rule
def eig(A: Spec) -> tuple[Spec, ...]:
    return tuple(replace(x, dtype=dtypes.complex_of(A.dtype)) for x in eigh.function(A))


@rule
def eigvals(A: Spec) -> Spec:
    return eig.function(A)[0]
