"""`lstsq`, `pinv` and `matrix_rank`, which take small singular values for zeros."""

from __future__ import annotations

from typing import Literal

import numpy as np

from gradten._core.arguments import number
from gradten._core.checks import check_mixed
from gradten._core.dispatch import apply_several, check
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names, finish
from gradten._ops.linalg.eigen import factor_hermitian
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_column,
    as_results,
    as_row,
    magnitude,
    needs_gradient,
    not_converged,
    refuse_faults,
    transposed,
)
from gradten._ops.linalg.primitives import LEAST_SQUARES
from gradten._ops.linalg.results import LstsqResult
from gradten._ops.linalg.solving import as_columns
from gradten._ops.linalg.svd import factor_singular, singular_values
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import stretch
from gradten._rules.linalg import least_squares as rules


def _epsilon(a: Tensor) -> float:
    return float(np.finfo(a._meta.array_type.dtype).eps)


def _option(tolerance: Tensor | float | None) -> object:
    return tolerance if is_tensor(tolerance) else number(tolerance)


def _counting(
    a: Tensor, sizes: Tensor, atol: Tensor | float | None, rtol: Tensor | float | None
) -> Tensor:
    """Which of the singular values `sizes` of `a` are above both tolerances."""

    def for_each_matrix(tolerance: Tensor | float | None) -> Tensor | float:
        if is_tensor(tolerance):
            return as_column(tolerance.detach().to(sizes.dtype))
        return float(number(tolerance) or 0)

    if not sizes.numel():
        return sizes > 0
    floor, usual = for_each_matrix(atol), _epsilon(a) * max(a.shape[-2:])
    largest = sizes.amax(-1, True)
    if rtol is not None:
        return (sizes > floor) & (sizes > largest * for_each_matrix(rtol))
    # A positive `atol` takes the place of the usual relative tolerance.
    return (sizes > floor) & ((sizes > largest * usual) | (floor > 0))


def _pinv_gradient(gradient: Tensor, a: Tensor, inverse: Tensor) -> Tensor:
    """Golub and Pereyra's derivative at a constant rank, with no product larger than `a`."""
    if a.shape[-2] < a.shape[-1]:
        return transposed(_pinv_gradient(*map(transposed, (gradient, a, inverse))))
    turned = adjoint(inverse)
    inner = inverse @ adjoint(gradient)
    top = magnitude(inverse, (-2, -1))
    outside = adjoint(gradient) * top @ (inverse / top @ turned)
    within = inner - inner @ (inverse @ a) - adjoint(inner)
    return turned @ within + outside - a * top @ (inverse / top @ outside)


_PINV = Gradients("linalg.pinv", _pinv_gradient)


def _invert(a: Tensor, kept: Tensor, s: Tensor, u: Tensor, vh: Tensor) -> Tensor:
    return _PINV.attach(a, (adjoint(vh) * as_row(where(kept, 1 / s, 0))) @ adjoint(u))[0]


@pure
def pinv(
    A: Tensor,
    rcond: Tensor | float | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
) -> Tensor:
    """The pseudoinverse of each matrix, with the names of its two dims swapped.

    Singular values count as in `matrix_rank`, and `rcond` is another name for `rtol`. The gradient
    is that among matrices of the same rank.

    >>> gt.linalg.pinv(gt.tensor([[2.0, 0.0, 0.0]])).tolist()
    [[0.5], [0.0], [0.0]]
    """
    result = check_mixed(rules.pinv, A, _option(rcond), hermitian, _option(atol), _option(rtol))
    if hermitian:
        s, u = factor_hermitian("linalg.pinv", A, False, True)
        vh = adjoint(u)
    else:
        s, u, vh = factor_singular("linalg.pinv", A)
    kept = _counting(A, s.abs(), atol, rtol if rcond is None else rcond)
    return finish(_invert(A, kept, s, u, vh), result)


@pure
def matrix_rank(
    A: Tensor,
    tol: Tensor | float | None = None,
    hermitian: bool = False,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
) -> Tensor:
    """How many singular values are above `atol`, and above `rtol` times the largest one.

    `rtol` defaults to the dtype's epsilon times the longer side, or to 0 beside a positive `atol`.
    `tol` is an `atol` with no `rtol`. With `hermitian`, only the lower triangle is read.

    >>> gt.linalg.matrix_rank(gt.ones(3, 4)).item()
    1
    """
    options = _option(tol), hermitian, _option(atol), _option(rtol)
    result, operation = check_mixed(rules.matrix_rank, A, *options), "linalg.matrix_rank"
    if hermitian:
        sizes = factor_hermitian(operation, A, False, False)[0].abs()
    else:
        sizes = singular_values(operation, A.detach())
    kept = _counting(A, sizes, atol, rtol) if tol is None else _counting(A, sizes, tol, 0)
    return finish(kept.sum(-1), result)


@pure
def lstsq(
    A: Tensor,
    B: Tensor,
    rcond: float | None = None,
    *,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] | None = None,
) -> LstsqResult:
    """The shortest `solution` that brings `A @ solution` closest to `B`, which is as in `solve`.

    Singular values up to `rcond` times the largest count as zero. The other results are empty
    unless the `driver` gives them: `rank` with any but "gels", `singular_values` with "gelsd" or
    "gelss", and the squared `residuals` of a tall matrix with any but the default, "gelsy".

    >>> round(gt.linalg.lstsq(gt.ones(3, 1), gt.tensor([1.0, 2.0, 6.0])).solution.item(), 4)
    3.0
    """
    specs = check(rules.lstsq, (A, B), number(rcond), driver)
    (m, n), b = A.shape[-2:], drop_names(as_columns(A, B))
    if rcond is None or rcond < 0:
        rcond = _epsilon(A) * (max(m, n) if rcond is None and driver != "gels" else 1)
    batch = np.broadcast_shapes(A.shape[:-2], b.shape[:-2])
    is_shared = batch != A.shape[:-2] or not b.numel()
    values = A.new_zeros(0, dtype=A.dtype.to_real())
    if driver in ("gelsd", "gelss") or is_shared or needs_gradient(A) or needs_gradient(B):
        s, u, vh = factor_singular("linalg.lstsq", A)
        kept = _counting(A, s, 0, rcond)
        x, rank = _invert(A, kept, s, u, vh) @ b, stretch(kept.sum(-1), batch).clone()
        values = stretch(s, (*batch, min(m, n))).clone() if driver in ("gelsd", "gelss") else values
    else:
        operands = A, stretch(b, (*batch, *b.shape[-2:]))
        x, rank, status = apply_several(LEAST_SQUARES, operands, (float(rcond),))
        refuse_faults("linalg.lstsq", A, status, not_converged)
    residuals = x.flatten()[:0].abs()
    if m > n and driver not in (None, "gelsy"):
        residuals = (drop_names(A) @ x - b).abs().square().sum(-2)
    rank = rank.new_zeros(0) if driver == "gels" else rank
    return LstsqResult(*as_results(specs, x, residuals, rank, values))
