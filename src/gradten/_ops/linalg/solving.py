"""Square systems of equations: `solve`, `solve_triangular`, `inv`, and their further forms."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.dispatch import apply, check
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_column,
    as_results,
    refuse_faults,
    singular,
    transposed,
    zero_on_diagonal,
)
from gradten._ops.linalg.primitives import (
    INVERSE,
    factor_transpose,
    first_zero_on_diagonal,
    solve_factored,
    substitute,
    substitute_right,
)
from gradten._ops.linalg.results import InverseResult, SolveResult
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import permute_axes, to_shape
from gradten._rules.linalg import solving as rules


def as_columns(a: Tensor, b: Tensor) -> Tensor:
    """The right-hand side `b` as matrices. It may be one vector, or one for each matrix of `a`."""
    shape = b._meta.shape
    return as_column(b) if len(shape) == 1 or shape == a._meta.shape[:-1] else b


def _factor(a: Tensor, operation: str | None) -> tuple[Tensor, Tensor, Tensor]:
    """The factors of `a.mT` and their status. A named `operation` refuses a singular `a`."""
    lu, pivots = factor_transpose(a)
    status = first_zero_on_diagonal(lu)
    if operation:
        refuse_faults(operation, a, status, singular)
    return lu, pivots, status


def _solve(a: Tensor, b: Tensor, left: bool, operation: str | None) -> tuple[Tensor, Tensor]:
    lu, pivots, status = _factor(a, operation)
    if left:
        return solve_factored(a, as_columns(a, b), lu, pivots, True), status
    return transposed(solve_factored(transposed(a), transposed(b), lu, pivots, False)), status


@pure
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` for which `A @ X` is `B`, or `X @ A` without `left`. The batch dims broadcast.

    `B` is `[..., n, k]`, or one vector `[n]`, or has the shape `A.shape[:-1]` with a vector for
    each matrix. A singular `A` raises a `LinAlgError`.

    >>> gt.linalg.solve(gt.tensor([[2.0, 0.0], [1.0, 1.0]]), gt.tensor([4.0, 5.0])).tolist()
    [2.0, 3.0]
    """
    result = check(rules.solve, (A, B), left)
    return finish(_solve(A, B, left, "linalg.solve")[0], result)


@pure
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolveResult:
    """`solve`, which marks a singular matrix by an `info` above 0 in place of an error.

    >>> gt.linalg.solve_ex(gt.zeros(2, 2), gt.ones(2)).info.item()
    1
    """
    specs = check(rules.solve_ex, (A, B), left, check_errors)
    operation = "linalg.solve_ex" if check_errors else None
    return SolveResult(*as_results(specs, *_solve(A, B, left, operation)))


def refuse_zero_on_diagonal(operation: str, a: Tensor) -> None:
    refuse_faults(operation, a, first_zero_on_diagonal(a), zero_on_diagonal)


@pure
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, for the upper or the lower triangle of `A`, and for matrices `B`.

    With `unitriangular`, the diagonal counts as ones. Otherwise a zero there is a `LinAlgError`.

    >>> L = gt.tensor([[2.0, 0.0], [1.0, 1.0]])
    >>> gt.linalg.solve_triangular(L, gt.tensor([[4.0], [5.0]]), upper=False).tolist()
    [[2.0], [3.0]]
    """
    result = check(rules.solve_triangular, (A, B), upper, left, unitriangular)
    if not unitriangular:
        refuse_zero_on_diagonal("linalg.solve_triangular", A)
    return finish((substitute if left else substitute_right)(A, B, upper, unitriangular), result)


def _inverse_gradient(gradient: Tensor, a: Tensor, inverse: Tensor) -> Tensor:
    turned = adjoint(inverse)
    return -(turned @ gradient @ turned)


_INVERSE = Gradients("linalg.inv", _inverse_gradient)


def invert_factored(a: Tensor, lu: Tensor, pivots: Tensor) -> Tensor:
    """The inverse of `a`, given the results of `factor_transpose(a)`."""
    return _INVERSE.attach(a, transposed(apply(INVERSE, (lu, pivots))))[0]


def invert(a: Tensor, operation: str | None) -> tuple[Tensor, Tensor]:
    """The inverse and its status. An `operation` that is named refuses a singular `a`."""
    lu, pivots, status = _factor(a, operation)
    return invert_factored(a, lu, pivots), status


@pure
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix, with the names of its two dims swapped.

    A singular matrix raises a `LinAlgError`. For `inv(A) @ B`, `solve` is faster and more accurate.

    >>> gt.linalg.inv(gt.eye(2).named("out", "feature")).names
    ('feature', 'out')
    """
    result = check(rules.inv, (A,))
    return finish(invert(A, "linalg.inv")[0], result)


@pure
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseResult:
    """`inv`, which marks a singular matrix by an `info` above 0 in place of an error.

    >>> gt.linalg.inv_ex(gt.stack([gt.eye(2), gt.ones(2, 2)])).info.tolist()
    [0, 2]
    """
    specs = check(rules.inv_ex, (A,), check_errors)
    return InverseResult(*as_results(specs, *invert(A, "linalg.inv_ex" if check_errors else None)))


@pure
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """The inverse of `A` as a matrix whose rows are the first `ind` dims.

    >>> gt.linalg.tensorinv(gt.eye(6).reshape(2, 3, 6)).shape
    (6, 2, 3)
    """
    result = check(rules.tensorinv, (A,), freeze(ind))
    size = math.prod(A.shape[:ind])
    return finish(invert(to_shape(A, (size, size)), "linalg.tensorinv")[0], result)


@pure
def tensorsolve(A: Tensor, B: Tensor, dims: Sequence[DimLike] | None = None) -> Tensor:
    """The `X` whose product with the last dims of `A` is `B`, once `dims` are moved to the end.

    >>> gt.linalg.tensorsolve(gt.eye(6).reshape(6, 2, 3), gt.ones(6)).shape
    (2, 3)
    """
    result = check(rules.tensorsolve, (A, B), freeze(dims))
    moved = permute_axes(A, tuple(rules.order_with_last(A._meta.spec.shape, freeze(dims))))
    size = B.numel()
    x, _ = _solve(to_shape(moved, (size, size)), to_shape(B, (size,)), True, "linalg.tensorsolve")
    return finish(x, result)
