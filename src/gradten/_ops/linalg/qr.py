"""The QR factorisation."""

from __future__ import annotations

from typing import Literal

from gradten._core.dispatch import apply, apply_several, check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_results,
    columns_of,
    needs_gradient,
    rows_of,
)
from gradten._ops.linalg.primitives import QR, TRIANGLE, substitute_right
from gradten._ops.linalg.results import QRResult
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate
from gradten._rules.linalg import qr as rules


def _mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrix that has the lower triangle of `x`."""
    whole = x.tril() + adjoint(x.tril(-1))
    return (whole + adjoint(whole)) * 0.5 if x.dtype.is_complex else whole


def _over_triangle(x: Tensor, r: Tensor) -> Tensor:
    return substitute_right(adjoint(rows_of(r, r.shape[-1])), x, False)


def _r_gradient(gradient: Tensor, a: Tensor, r: Tensor, q: Tensor) -> Tensor:
    n = a.shape[-1]
    inner = rows_of(r, n) @ adjoint(rows_of(gradient, n))
    return _over_triangle(columns_of(q, n) @ _mirrored(inner), r)


def _q_gradient(gradient: Tensor, a: Tensor, r: Tensor, q: Tensor) -> Tensor:
    n, width = a.shape[-1], q.shape[-1]
    inner = adjoint(gradient) @ columns_of(q, n)
    turn = _mirrored(rows_of(inner, n))
    if width > n:
        # The further columns of a complete `q` turn just enough to stay orthogonal to the first.
        turn = concatenate([turn, rows_of(inner, n, width)], a.ndim - 2)
    return _over_triangle(columns_of(gradient, n) - q @ turn, r)


_TALL = Gradients("linalg.qr", _r_gradient, _q_gradient)


def _factor(a: Tensor, columns: int) -> list[Tensor]:
    m, n = a.shape[-2:]
    if m >= n or not needs_gradient(a):
        return _TALL.attach(a, *apply_several(QR, (a,), (columns,)))
    # The leading square of a wide matrix decides `q`.
    r, q = _factor(columns_of(a, m), m)
    return [concatenate([r, adjoint(q) @ columns_of(a, m, n)], a.ndim - 1), q]


def orthonormalized(a: Tensor) -> Tensor:
    """The reduced `Q` of matrices that are not wide."""
    return _factor(a, a.shape[-1])[1]


@pure
def qr(A: Tensor, mode: Literal["reduced", "complete", "r"] = "reduced") -> QRResult:
    """`Q @ R` is `A`, where `Q` has orthonormal columns and `R` is upper triangular.

    For `[m, n]`, `Q` has `min(m, n)` columns. With "complete" it has `m`, and with "r" it is empty.
    The gradient needs the first `min(m, n)` columns of `A` to be independent.

    >>> [each.shape for each in gt.linalg.qr(gt.randn(5, 3))]
    [(5, 3), (3, 3)]
    """
    specs = check(rules.qr, (A,), mode)
    m, n = A.shape[-2:]
    if mode == "r" and not needs_gradient(A):
        r: Tensor = apply(TRIANGLE, (A,))
    else:
        r, q = _factor(drop_names(A), m if mode == "complete" else min(m, n))
    return QRResult(*as_results(specs, A.new_zeros(0) if mode == "r" else q, r))
