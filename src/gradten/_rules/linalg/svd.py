"""Rules for `svd` and `svdvals`."""

from gradten._rules.common.operands import as_real
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import as_choice, as_flag
from gradten._rules.linalg.matrices import matrices, solvable, unnamed
from gradten._spec.spec import Axis, Spec

rule = rule_in("linalg")


@rule
def svdvals(A: Spec, driver: object = None) -> Spec:
    if driver is not None:
        as_choice("driver", driver, ("gesvd", "gesvdj", "gesvda"))
    a = matrices(A)
    return as_real(solvable(A)).shaped((*a.batch, a.inner))


@rule
def svd(A: Spec, full_matrices: object = True, driver: object = None) -> tuple[Spec, Spec, Spec]:
    result, a, is_full = solvable(A), matrices(A), as_flag("full_matrices", full_matrices)
    left, right = (unnamed(a.rows), unnamed(a.columns)) if is_full else (a.inner, a.inner)
    if is_full is None:
        left = right = Axis(None, None)
    u, vh = result.shaped((*a.batch, a.rows, left)), result.shaped((*a.batch, right, a.columns))
    return u, svdvals.function(A, driver), vh
