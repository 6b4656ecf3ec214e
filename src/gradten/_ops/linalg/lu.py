"""The LU factorisation with row swaps, and the solver that uses it."""

from __future__ import annotations

from functools import partial

from gradten._core.dispatch import apply, apply_several, check, reveal
from gradten._core.interception import validate
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names, finish
from gradten._ops.create.constants import eye
from gradten._ops.create.ranges import arange
from gradten._ops.linalg import matrices
from gradten._ops.linalg.matrices import (
    Gradients,
    as_column,
    as_results,
    as_row,
    columns_of,
    refuse_faults,
    rows_of,
    singular,
    transposed,
)
from gradten._ops.linalg.primitives import (
    LU,
    ROW_ORDER,
    first_zero_on_diagonal,
    solve_factored,
    substitute,
    substitute_right,
)
from gradten._ops.linalg.results import LUFactors, LUFactorsResult, LUResult
from gradten._ops.linalg.solving import refuse_zero_on_diagonal
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, to_shape
from gradten._rules.linalg import lu as rules
from gradten.errors import OutOfRangeError


def _row_order(pivots: Tensor, rows: int) -> Tensor:
    return apply(ROW_ORDER, (pivots,), (rows,))


def _take_rows(x: Tensor, order: Tensor) -> Tensor:
    """The rows of `x` in this order. The batch dims broadcast."""
    rank = max(x.ndim, order.ndim + 1)
    x, index = (to_shape(y, (1,) * (rank - y.ndim) + y.shape) for y in (x, as_column(order)))
    return x.take_along_dim(index, -2)


def _triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    m, n = packed.shape[-2:]
    k = min(m, n)
    ones = eye(m, k, dtype=packed.dtype, device=packed.device)
    return columns_of(packed, k).tril(-1) + ones, rows_of(packed, k).triu()


def _gradient(gradient: Tensor, a: Tensor, packed: Tensor, pivots: Tensor) -> Tensor:
    """The leading square has factors of its own, and the rest is solved for with one of those."""
    m, n = a.shape[-2:]
    k, turned = min(m, n), matrices.adjoint(packed)
    corner, share = (rows_of(columns_of(x, k), k) for x in (turned, gradient))
    rest = []
    if n > k:
        rest = [substitute(corner, columns_of(gradient, k, n), True, True)]
        share = share - (rest[0] @ rows_of(turned, k, n)).tril(-1)
    elif m > k:
        rest = [substitute_right(corner, rows_of(gradient, k, m), False)]
        share = share - (columns_of(turned, k, m) @ rest[0]).triu()
    below = share.tril(-1)
    inner = (corner.triu(1) @ below).tril(-1) + below + (share.triu() @ corner.tril()).triu()
    whole = substitute(corner, substitute_right(corner, inner, False), True, True)
    whole = concatenate([whole, *rest], a.ndim - 1 - (m > k)) if rest else whole
    return _take_rows(whole, _row_order(pivots, m).argsort(-1))


_PACKED = Gradients("linalg.lu_factor", _gradient)


def _factor(a: Tensor, operation: str | None) -> tuple[Tensor, Tensor, Tensor]:
    packed, pivots = apply_several(LU, (a,), (False,))
    status = first_zero_on_diagonal(packed)
    if operation:
        refuse_faults(operation, a, status, singular)
    return _PACKED.attach(a, packed, pivots)[0], pivots, status


@pure
def lu_factor(A: Tensor, *, pivot: bool = True) -> LUFactors:
    """The factors of `lu` in one matrix, and the row swaps, for `lu_solve`.

    A zero pivot raises a `LinAlgError`.

    >>> gt.linalg.lu_factor(gt.tensor([[1.0, 1.0], [2.0, 0.0]])).pivots.tolist()
    [2, 2]
    """
    specs = check(rules.lu_factor, (A,), pivot)
    return LUFactors(*as_results(specs, *_factor(A, "linalg.lu_factor")[:2]))


@pure
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> LUFactorsResult:
    """`lu_factor`, which marks a zero pivot by an `info` above 0 in place of an error.

    >>> gt.linalg.lu_factor_ex(gt.ones(2, 2)).info.item()
    2
    """
    specs = check(rules.lu_factor_ex, (A,), pivot, check_errors)
    operation = "linalg.lu_factor_ex" if check_errors else None
    return LUFactorsResult(*as_results(specs, *_factor(A, operation)))


def unpack(packed: Tensor, pivots: Tensor) -> tuple[Tensor, ...]:
    """The permutation matrix and the two triangular factors."""
    rows = packed.shape[-2]
    places = as_column(arange(rows, device=packed.device))
    return (as_row(_row_order(pivots, rows)) == places).to(packed.dtype), *_triangles(packed)


@pure
def lu(A: Tensor, *, pivot: bool = True) -> LUResult:
    """`P @ L @ U` is `A`: a permutation, a lower triangle with ones on its diagonal, an upper one.

    >>> gt.linalg.lu(gt.tensor([[1.0, 1.0], [2.0, 0.0]])).L.tolist()
    [[1.0, 0.0], [0.5, 1.0]]
    """
    specs = check(rules.lu, (A,), pivot)
    return LUResult(*as_results(specs, *unpack(*_factor(A, None)[:2])))


def checked_pivots(operation: str, pivots: Tensor, rows: int) -> Tensor:
    """A user's pivots. LAPACK would follow one that is out of range to any memory."""
    validate(partial(_refuse_stray_pivots, operation, rows), pivots)
    return pivots.clamp(1, max(rows, 1))


def _refuse_stray_pivots(operation: str, rows: int, pivots: Tensor) -> None:
    given = pivots._meta.backend.to_host(reveal(pivots, operation))
    if given.size and (given.item(given.argmin()) < 1 or given.item(given.argmax()) > rows):
        reason = (
            f"pivots must be between 1 and {rows}, got {given[(given < 1) | (given > rows)][0]}"
        )
        raise OutOfRangeError(reason, remedy="they count from 1, unlike SciPy's").during(operation)


@pure
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """`solve` for matrices `B`, given what `lu_factor` gave for `A`, or with `adjoint` for `A.mH`.

    >>> LU, pivots = gt.linalg.lu_factor(gt.tensor([[1.0, 1.0], [2.0, 0.0]]))
    >>> gt.linalg.lu_solve(LU, pivots, gt.tensor([[5.0], [4.0]])).tolist()
    [[2.0], [3.0]]
    """
    result = check(rules.lu_solve, (LU, pivots, B), left, adjoint)
    size = LU.shape[-1]
    pivots = checked_pivots("linalg.lu_solve", pivots, size)
    refuse_zero_on_diagonal("linalg.lu_solve", LU)
    if left and not adjoint and not LU._meta.requires_grad and pivots.shape == LU.shape[:-1]:
        # The matrix itself would only receive a gradient, so the factors can stand in for it.
        return finish(solve_factored(LU, B, LU, pivots, False), result)
    order = _row_order(pivots, size)
    packed, b = conjugate(LU) if adjoint else LU, drop_names(B) if left else transposed(B)
    if left != adjoint:
        x = substitute(packed, substitute(packed, _take_rows(b, order), False, True), True)
    else:
        packed = transposed(packed)
        x = substitute(packed, substitute(packed, b, False), True, True)
        x = _take_rows(x, order.argsort(-1))
    return finish(x if left else transposed(x), result)
