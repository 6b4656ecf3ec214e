"""The Cholesky factorisation of a positive definite matrix, and the solver that uses it."""

from __future__ import annotations

from gradten._core.dispatch import apply, check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_results,
    identity_like,
    refuse_faults,
)
from gradten._ops.linalg.primitives import CHOLESKY, FIRST_BAD_PIVOT, substitute, substitute_right
from gradten._ops.linalg.results import CholeskyResult
from gradten._ops.linalg.solving import refuse_zero_on_diagonal
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import stretch
from gradten._rules.linalg import cholesky as rules


def _lower_gradient(gradient: Tensor, a: Tensor, lower: Tensor) -> Tensor:
    """The gradient among symmetric matrices (Murray, 2016, arXiv:1602.07527)."""
    upper = adjoint(lower)
    inner = upper @ (gradient * 0.5)
    symmetric = inner.tril() + adjoint(inner.tril(-1))
    return substitute_right(lower, substitute(upper, symmetric, True), False)


def _upper_gradient(gradient: Tensor, a: Tensor, upper: Tensor) -> Tensor:
    return _lower_gradient(adjoint(gradient), a, adjoint(upper))


_LOWER = Gradients("linalg.cholesky", _lower_gradient)
_UPPER = Gradients("linalg.cholesky", _upper_gradient)


def _indefinite(status: int) -> tuple[str, str]:
    return (
        f"is not positive definite: its leading {status} by {status} block is not, or holds NaN",
        "add a small multiple of the identity, or use float64; cholesky_ex raises no error",
    )


def _factor(a: Tensor, upper: bool, operation: str | None) -> tuple[Tensor, Tensor]:
    factor: Tensor = apply(CHOLESKY, (a,), (upper,))
    status: Tensor = apply(FIRST_BAD_PIVOT, (factor,), (True,))
    if operation:
        refuse_faults(operation, a, status, _indefinite)
    return (_UPPER if upper else _LOWER).attach(a, factor)[0], status


@pure
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` for which `L @ L.mH` is `A`, or with `upper` its adjoint.

    Only that triangle of `A` is read, and the gradient is symmetric. A matrix that is not positive
    definite raises a `LinAlgError`.

    >>> gt.linalg.cholesky(gt.tensor([[4.0, 2.0], [2.0, 10.0]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    result = check(rules.cholesky, (A,), upper)
    return finish(_factor(A, upper, "linalg.cholesky")[0], result)


@pure
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyResult:
    """`cholesky`, which marks a failure by an `info` above 0 in place of an error.

    `info` is the size of the first leading block that is not positive definite. The factor of such
    a matrix has no meaning.

    >>> gt.linalg.cholesky_ex(gt.stack([gt.eye(2), gt.ones(2, 2)])).info.tolist()
    [0, 2]
    """
    specs = check(rules.cholesky_ex, (A,), upper, check_errors)
    operation = "linalg.cholesky_ex" if check_errors else None
    return CholeskyResult(*as_results(specs, *_factor(A, upper, operation)))


def solve_with_factor(factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    """`inv(a) @ b`, for the matrix `a` that has this Cholesky factor."""
    refuse_zero_on_diagonal("cholesky_solve", factor)
    first, second = (adjoint(factor), factor) if upper else (factor, adjoint(factor))
    return substitute(second, substitute(first, b, False), True)


def _inverse_gradient(gradient: Tensor, lower: Tensor, inverse: Tensor) -> Tensor:
    return -(inverse @ (gradient + adjoint(gradient)) @ (inverse @ lower.tril())).tril()


_INVERSE = Gradients("cholesky_inverse", _inverse_gradient)


def invert_with_factor(factor: Tensor, upper: bool) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor."""
    refuse_zero_on_diagonal("cholesky_inverse", factor)
    lower = adjoint(factor) if upper else factor
    half = substitute(lower.detach(), stretch(identity_like(lower), lower.shape), False)
    return _INVERSE.attach(lower, adjoint(half) @ half)[0]
