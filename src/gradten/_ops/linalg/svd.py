"""The singular value decomposition."""

from __future__ import annotations

from gradten._core.dispatch import apply_several, check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.linalg.eigen import over_gaps, phases
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_results,
    as_row,
    columns_of,
    magnitude,
    needs_gradient,
    not_converged,
    refuse_faults,
    rows_of,
)
from gradten._ops.linalg.primitives import SINGULAR_VALUES, SVD
from gradten._ops.linalg.results import SVDResult
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate
from gradten._rules.linalg import svd as rules


def _values_gradient(gradient: Tensor, a: Tensor, s: Tensor, u: Tensor, vh: Tensor) -> Tensor:
    k = s.shape[-1]
    return (columns_of(u, k) * as_row(gradient)) @ rows_of(vh, k)


def _left_gradient(gradient: Tensor, a: Tensor, s: Tensor, u: Tensor, vh: Tensor) -> Tensor:
    k, (height, width) = s.shape[-1], u.shape[-2:]
    basis, share = columns_of(u, k), columns_of(gradient, k)
    inner = adjoint(basis) @ share
    top = magnitude(s, (-1,))
    total = basis @ (over_gaps(inner - adjoint(inner), (s / top).square()) * as_row(s / top / top))
    if u.dtype.is_complex:
        # A pair of vectors shares the phase of its term, so each has half of that gradient.
        total = total + basis * as_row(inner.diagonal(0, -2, -1).imag / s * 0.5j)
    if height > k:
        outside = share - basis @ inner
        if width > k:
            # The further columns of a full `u` turn just enough to stay orthogonal to the first.
            turn = adjoint(columns_of(gradient, k, width)) @ basis
            outside = outside - columns_of(u, k, width) @ turn
        total = total + outside / as_row(s)
    return total @ rows_of(vh, k)


def _right_gradient(gradient: Tensor, a: Tensor, s: Tensor, u: Tensor, vh: Tensor) -> Tensor:
    return adjoint(_left_gradient(adjoint(gradient), a, s, adjoint(vh), adjoint(u)))


_FACTORS = Gradients("linalg.svd", _values_gradient, _left_gradient, _right_gradient)


def factor_singular(operation: str, a: Tensor, full: bool = False) -> list[Tensor]:
    """`s`, `u` and `vh`, as constants."""
    *results, status = apply_several(SVD, (a,), (full, True))
    refuse_faults(operation, a, status, not_converged)
    return results


def singular_values(operation: str, a: Tensor) -> Tensor:
    if needs_gradient(a):
        return _FACTORS.attach(a, *factor_singular(operation, a))[0]
    values, status = apply_several(SINGULAR_VALUES, (a,), (False, False))
    refuse_faults(operation, a, status, not_converged)
    return values


@pure
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVDResult:
    """`U @ diag(S) @ Vh` is `A`, with descending singular values `S` and orthonormal vectors.

    For `[m, n]`, `U` and `Vh` are square, or without `full_matrices` have `min(m, n)` vectors. The
    sign of a pair of vectors is arbitrary. The vectors' gradient is infinite where a singular value
    repeats, or is 0 in a matrix that is not square. `driver` has no effect.

    >>> [each.shape for each in gt.linalg.svd(gt.randn(5, 3), full_matrices=False)]
    [(5, 3), (3,), (3, 3)]
    """
    specs = check(rules.svd, (A,), full_matrices, driver)
    s, u, vh = _FACTORS.attach(A, *factor_singular("linalg.svd", A, full_matrices))
    if A.dtype.is_complex:
        left, k = phases(u), s.shape[-1]
        further = phases(adjoint(rows_of(vh, k, vh.shape[-2])))
        u, vh = u * left, vh * adjoint(concatenate([columns_of(left, k), further], A.ndim - 1))
    return SVDResult(*as_results(specs, u, s, vh))


@pure
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values of `svd` alone. Their gradient is always finite.

    >>> gt.linalg.svdvals(gt.tensor([[0.0, -2.0], [3.0, 0.0]])).tolist()
    [3.0, 2.0]
    """
    result = check(rules.svdvals, (A,), driver)
    return finish(singular_values("linalg.svdvals", A), result)
