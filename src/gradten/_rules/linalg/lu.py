"""Rules for `lu`, `lu_factor`, `lu_factor_ex` and `lu_solve`."""

from dataclasses import replace

from gradten._rules.common.fitting import match_shapes
from gradten._rules.common.operands import common_device, require_dense, require_dtype
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import as_flag
from gradten._rules.linalg.matrices import MatrixDims, counts, matrices, solvable, square, unnamed
from gradten._rules.linalg.solving import solution_shape
from gradten._spec import dtypes
from gradten._spec.spec import ANY_SHAPE, Spec
from gradten.errors import ArgumentError

rule = rule_in("linalg")


@rule
def lu_factor(A: Spec, pivot: object = True) -> tuple[Spec, Spec]:
    if as_flag("pivot", pivot) is False:
        raise ArgumentError("LAPACK has no LU factorisation without pivoting")
    result, a = solvable(A), matrices(A)
    return result.shaped(a.shape), counts(result, (*a.batch, a.inner))


@rule
def lu_factor_ex(A: Spec, pivot: object = True, check_errors: object = False) -> tuple[Spec, ...]:
    as_flag("check_errors", check_errors)
    packed, pivots = lu_factor.function(A, pivot)
    return packed, pivots, pivots.shaped(matrices(A).batch)


@rule
def lu(A: Spec, pivot: object = True) -> tuple[Spec, ...]:
    packed, a = lu_factor.function(A, pivot)[0], matrices(A)
    return (
        replace(packed, gradient=False).shaped((*a.batch, a.rows, unnamed(a.rows))),
        packed.shaped((*a.batch, unnamed(a.rows), a.inner)),
        packed.shaped((*a.batch, a.inner, a.columns)),
    )


def check_pivots(packed: Spec, pivots: Spec) -> None:
    require_dense(pivots)
    common_device([packed, pivots])
    require_dtype(pivots, dtypes.only(dtypes.int32), "pivots")
    a = matrices(packed, "LU")
    match_shapes((*a.batch, a.inner), pivots.shape, "pivots must have the shape {}, got {}")


@rule
def lu_solve(LU: Spec, pivots: Spec, B: Spec, left: object = True, adjoint: object = False) -> Spec:
    result, a, b = solvable(LU, B), square(LU, "LU"), matrices(B, "B")
    check_pivots(LU, pivots)
    if (is_adjoint := as_flag("adjoint", adjoint)) is None:
        return result.shaped(ANY_SHAPE)
    a = MatrixDims(a.batch, a.columns, a.rows) if is_adjoint else a
    return result.shaped(solution_shape(a, b, left))
