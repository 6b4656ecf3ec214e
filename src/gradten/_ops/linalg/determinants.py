"""`det` and `slogdet`."""

from __future__ import annotations

from itertools import product

from gradten._core.dispatch import apply, apply_several, check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.create.from_data import tensor
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_results,
    as_scale,
    columns_of,
    identity_like,
    rows_of,
)
from gradten._ops.linalg.primitives import (
    ADJUGATE,
    DET,
    SLOGDET,
    SVD,
    factor_transpose,
    first_zero_on_diagonal,
)
from gradten._ops.linalg.results import SlogdetResult
from gradten._ops.linalg.solving import invert_factored
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._rules.linalg import determinants as rules


def _neighbours(a: Tensor) -> Tensor:
    """Up to four matrices, in a new dim before the last two, that stand in for each one of `a`.

    The determinant is linear in a change of rank one. So every derivative of it at `a` is the mean
    of those at two matrices that such a change gives in opposite directions. Moving the two
    smallest singular values in that way makes a matrix regular if it has lost no more than two
    ranks.
    """
    size = a.shape[-1]
    moved, a = min(size, 2), a.unsqueeze(-3)
    s, u, vh, _ = apply_several(SVD, (a,), (False, True))
    step = 2 * s[..., max(size - 3, 0)]
    signs = tensor(
        [[each] for each in product((1, -1), repeat=moved)], dtype=s.dtype, device=a.device
    )
    steps = signs * as_scale(where(step > 0, step, 1))
    return a + (columns_of(u, size - moved, size) * steps) @ rows_of(vh, size - moved, size)


def _cofactors_gradient(gradient: Tensor, a: Tensor, cofactors: Tensor) -> Tensor:
    """The second derivative of the determinant. It is 0 where more than two ranks are lost."""
    if not a.numel():
        return gradient
    near = _neighbours(a)
    is_lost = as_scale(first_zero_on_diagonal(factor_transpose(near)[0]) != 0)
    near = where(is_lost, identity_like(a), near)
    factors = factor_transpose(near)
    inverse = invert_factored(near, *factors)
    turned = inverse @ conjugate(gradient).unsqueeze(-3)
    trace = as_scale(turned.diagonal(0, -2, -1).sum(-1))
    terms = as_scale(_det(near, *factors)) * (trace * inverse - turned @ inverse)
    return adjoint(where(is_lost, 0, terms).mean(-3))


def _det_gradient(gradient: Tensor, a: Tensor, det: Tensor, lu: Tensor, pivots: Tensor) -> Tensor:
    (cofactors,) = _COFACTORS.attach(a, apply(ADJUGATE, (lu, pivots)))
    return as_scale(gradient) * conjugate(cofactors)


def _log_gradient(
    gradient: Tensor, a: Tensor, sign: Tensor, log: Tensor, lu: Tensor, pivots: Tensor
) -> Tensor:
    return as_scale(gradient) * adjoint(invert_factored(a, lu, pivots))


def _sign_gradient(gradient: Tensor, a: Tensor, sign: Tensor, *saved: Tensor) -> Tensor:
    return _log_gradient((conjugate(sign) * gradient).imag * 1j, a, sign, *saved)


_COFACTORS = Gradients("linalg.det", _cofactors_gradient)
_DET = Gradients("linalg.det", _det_gradient)
_SLOGDET = Gradients("linalg.slogdet", None, _log_gradient)
_COMPLEX_SLOGDET = Gradients("linalg.slogdet", _sign_gradient, _log_gradient)


def _det(a: Tensor, *factors: Tensor) -> Tensor:
    return _DET.attach(a, apply(DET, factors), *factors)[0]


@pure
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix. Its gradient holds at a singular matrix too.

    >>> gt.linalg.det(gt.tensor([[1.0, 2.0], [0.0, 3.0]])).item()
    3.0
    """
    result = check(rules.det, (A,))
    return finish(_det(A, *factor_transpose(A)), result)


def sign_and_log(a: Tensor) -> list[Tensor]:
    factors = tuple(factor_transpose(a))
    gradients = _COMPLEX_SLOGDET if a.dtype.is_complex else _SLOGDET
    return gradients.attach(a, *apply_several(SLOGDET, factors), *factors)


@pure
def slogdet(A: Tensor) -> SlogdetResult:
    """The determinant as its sign and the logarithm of its magnitude, which does not overflow.

    A singular matrix gives 0 and `-inf`.

    >>> [each.item() for each in gt.linalg.slogdet(gt.tensor([[0.0, 1.0], [1.0, 0.0]]))]
    [-1.0, 0.0]
    """
    specs = check(rules.slogdet, (A,))
    return SlogdetResult(*as_results(specs, *sign_and_log(A)))
