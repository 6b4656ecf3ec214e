"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Literal

from gradten._core.dispatch import apply_several, check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_column,
    as_results,
    as_row,
    identity_like,
    needs_gradient,
    not_converged,
    refuse_faults,
)
from gradten._ops.linalg.primitives import EIG, EIGH, factor_transpose, solve_factored
from gradten._ops.linalg.results import EigResult
from gradten._ops.pointwise.primitives import conjugate, real_part
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._rules.linalg import eigen as rules


def over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    is_diagonal = identity_like(values) != 0
    return where(is_diagonal, 0, x) / where(is_diagonal, 1, as_row(values) - as_column(values))


def phases(vectors: Tensor) -> Tensor:
    """For complex columns, a row of the factors that make the largest entry of each one real.

    A solver's vectors have arbitrary phases, of which its gradient knows nothing. Once the phases
    are chosen by recorded steps, the gradient is right for any function of the vectors.
    """
    if not vectors.numel():
        return vectors.new_ones((*vectors.shape[:-2], 1, vectors.shape[-1]))
    largest = vectors.take_along_dim(vectors.detach().abs().argmax(-2, True), -2)
    size = largest.abs()
    return conjugate(largest) / where(largest.real < 0, -size, size)


@pure
def _in_phase(vectors: Tensor) -> Tensor:
    return vectors * phases(vectors)


def _values_gradient(gradient: Tensor, a: Tensor, w: Tensor, v: Tensor) -> Tensor:
    return (v * as_row(gradient)) @ adjoint(v)


def _vectors_gradient(gradient: Tensor, a: Tensor, w: Tensor, v: Tensor) -> Tensor:
    turned = adjoint(v)
    inner = turned @ gradient
    return v @ over_gaps(inner - adjoint(inner), 2 * w) @ turned


_HERMITIAN = Gradients("linalg.eigh", _values_gradient, _vectors_gradient)


def factor_hermitian(operation: str, a: Tensor, upper: bool, vectors: bool) -> list[Tensor]:
    """The eigenvalues and the eigenvectors, as constants."""
    *results, status = apply_several(EIGH, (a,), (upper, vectors))
    refuse_faults(operation, a, status, not_converged)
    return results


@pure
def eigh(A: Tensor, UPLO: Literal["L", "U"] = "L") -> EigResult:
    """The ascending eigenvalues of a symmetric or Hermitian matrix, and eigenvectors as columns.

    Only the lower or the upper triangle is read, and the gradient is symmetric. The sign of an
    eigenvector is arbitrary. The eigenvectors' gradient is infinite where an eigenvalue repeats.

    >>> gt.linalg.eigh(gt.tensor([[2.0, 1.0], [1.0, 2.0]])).eigenvalues.tolist()
    [1.0, 3.0]
    """
    specs = check(rules.eigh, (A,), UPLO)
    w, v = _HERMITIAN.attach(A, *factor_hermitian("linalg.eigh", A, UPLO in "Uu", True))
    return EigResult(*as_results(specs, w, _in_phase(v) if v.dtype.is_complex else v))


@pure
def eigvalsh(A: Tensor, UPLO: Literal["L", "U"] = "L") -> Tensor:
    """The eigenvalues of `eigh` alone. Their gradient stays finite where they repeat.

    >>> gt.linalg.eigvalsh(gt.tensor([[2.0, 1.0], [1.0, 2.0]])).tolist()
    [1.0, 3.0]
    """
    result, vectors = check(rules.eigvalsh, (A,), UPLO), needs_gradient(A)
    results = factor_hermitian("linalg.eigvalsh", A, UPLO in "Uu", vectors)
    return finish((_HERMITIAN.attach(A, *results) if vectors else results)[0], result)


def _in_own_basis(inner: Tensor, a: Tensor, v: Tensor) -> Tensor:
    """The gradient of `a`, from that of the diagonal matrix which is similar to it."""
    turned = adjoint(v)
    lu, pivots = factor_transpose(turned)
    gradient = solve_factored(turned, inner, lu, pivots, True)
    return gradient if a.dtype.is_complex else real_part(gradient)


def _general_values_gradient(gradient: Tensor, a: Tensor, w: Tensor, v: Tensor) -> Tensor:
    return _in_own_basis(as_column(gradient) * adjoint(v), a, v)


def _general_vectors_gradient(gradient: Tensor, a: Tensor, w: Tensor, v: Tensor) -> Tensor:
    # The vectors keep their length of 1, so the gradient along each one has no effect.
    along = real_part((conjugate(v) * gradient).sum(-2, True))
    turned = adjoint(v)
    return _in_own_basis(over_gaps(turned @ (gradient - v * along), conjugate(w)) @ turned, a, v)


_GENERAL = Gradients("linalg.eig", _general_values_gradient, _general_vectors_gradient)


def _factor_general(operation: str, a: Tensor, vectors: bool) -> list[Tensor]:
    *results, status = apply_several(EIG, (a,), (vectors,))
    refuse_faults(operation, a, status, not_converged)
    return _GENERAL.attach(a, *results) if vectors else results


@pure
def eig(A: Tensor) -> EigResult:
    """The complex eigenvalues of each square matrix, in no order, and eigenvectors as columns.

    The vectors have length 1. Their gradient is infinite where an eigenvalue repeats.

    >>> gt.linalg.eig(gt.tensor([[0.0, -1.0], [1.0, 0.0]])).eigenvalues.imag.tolist()
    [1.0, -1.0]
    """
    specs = check(rules.eig, (A,))
    w, v = _factor_general("linalg.eig", A, True)
    return EigResult(*as_results(specs, w, _in_phase(v)))


@pure
def eigvals(A: Tensor) -> Tensor:
    """The eigenvalues of `eig` alone.

    >>> gt.linalg.eigvals(gt.tensor([[2.0, 5.0], [0.0, 3.0]])).tolist()
    [(2+0j), (3+0j)]
    """
    result = check(rules.eigvals, (A,))
    return finish(_factor_general("linalg.eigvals", A, needs_gradient(A))[0], result)
