"""Covariances, and principal components. Like `top_level.py`, this loads the rest on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._core.arguments import freeze
from gradten._core.dispatch import check
from gradten._core.interception import validate
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish, prepare
from gradten._ops.create.random import randn
from gradten._ops.linalg.matrices import adjoint, magnitude
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import to_shape
from gradten.errors import OutOfRangeError

if TYPE_CHECKING:
    from gradten._ops.linalg.results import USV

__all__ = ["corrcoef", "cov", "pca_lowrank", "svd_lowrank"]


def _refuse_bad_weights(weights: Tensor) -> None:
    if (weights < 0).any() or (weights.shape[-1] and (weights.sum(-1) == 0).any()):
        raise OutOfRangeError("weights cannot be negative, or all 0").during("cov")


def _covariance(
    input: Tensor, correction: int, counts: Tensor | None = None, shares: Tensor | None = None
) -> Tensor:
    x = to_shape(prepare(input), (1, 1, *input.shape)[-2:])
    given = [prepare(each).to(x.dtype.to_real()) for each in (counts, shares) if each is not None]
    if not given:
        centred = x - x.mean(1, True)
        return centred @ centred.mH / max(x.shape[1] - correction, 0)
    weights = given[0] * given[1] if len(given) == 2 else given[0]
    for each in (*given[:-1], weights):
        validate(_refuse_bad_weights, each)
    total = weights.sum()
    lost = correction if shares is None else correction * (weights * given[-1]).sum() / total
    centred = x - (x * weights).sum(1, True) / total
    return (centred * weights) @ centred.mH / (total - lost).clamp(min=0)


@pure
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariance matrix of the rows of `[variable, observation]`, or a vector's variance.

    `fweights` says how often each observation was made, and `aweights` how reliable it is.

    >>> gt.cov(gt.tensor([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]])).tolist()
    [[1.0, -2.0], [-2.0, 4.0]]
    """
    from gradten._rules.linalg import statistics as rules

    result = check(rules.cov, (input, fweights, aweights), freeze(correction))
    return finish(_covariance(input, correction, fweights, aweights), result)


@pure
def corrcoef(input: Tensor) -> Tensor:
    """The correlations between the rows of `[variable, observation]`.

    >>> gt.corrcoef(gt.tensor([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]])).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    from gradten._rules.linalg import statistics as rules

    result, x = check(rules.corrcoef, (input,)), prepare(input)
    covariance = _covariance(x / magnitude(x, (-1,)) if x.ndim else x, 1)
    deviations = covariance.diagonal().real.sqrt()
    quotient = covariance / deviations[:, None] / deviations[None, :]
    # Rounding may give a little more than 1.
    return finish(quotient if quotient.dtype.is_complex else quotient.clamp(-1, 1), result)


@pure
def _leading_subspace(a: Tensor, count: int, rounds: int) -> Tensor:
    """The basis of a random subspace, which products with `a` turn to its leading vectors."""
    from gradten._ops.linalg.qr import orthonormalized

    turned, sample = adjoint(a), a @ randn(a.shape[-1], count, dtype=a.dtype, device=a.device)
    for _ in range(rounds):
        sample = a @ orthonormalized(turned @ orthonormalized(sample))
    return orthonormalized(sample)


def _leading_factors(a: Tensor, count: int, rounds: int | None) -> tuple[Tensor, ...]:
    from gradten._ops.linalg.svd import svd

    if a.shape[-2] < a.shape[-1]:
        return _leading_factors(adjoint(a), count, rounds)[::-1]
    basis = _leading_subspace(a, count, 2 if rounds is None else rounds)
    u, s, vh = svd(adjoint(basis) @ a, False)
    return basis @ u, s, adjoint(vh)


@pure
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> USV:
    """An estimate of the `q` leading singular values and vectors of `A - M`, as from `gt.svd`.

    The method is random (Halko et al., 2009, arXiv:0909.4061). More rounds, `niter`, improve it.

    >>> [each.shape for each in gt.svd_lowrank(gt.randn(50, 20), 3)]
    [(50, 3), (3,), (20, 3)]
    """
    from gradten._ops.linalg.matrices import as_results
    from gradten._ops.linalg.results import USV
    from gradten._rules.linalg import statistics as rules

    specs = check(rules.svd_lowrank, (A, M), freeze(q), freeze(niter))
    a, count = prepare(A if M is None else A - M), min(6 if q is None else q, *A.shape[-2:])
    return USV(*as_results(specs, *_leading_factors(a, count, niter)))


@pure
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> USV:
    """`svd_lowrank` of `[sample, feature]` about its mean. The columns of `V` are the components.

    >>> gt.pca_lowrank(gt.randn(sample=50, feature=20), 2).V.names
    ('feature', None)
    """
    from gradten._rules.linalg import statistics as rules

    check(rules.pca_lowrank, (A,), freeze(q), center, freeze(niter))
    return svd_lowrank(A, q, niter, A.mean(-2, True) if center else None)


class Methods:
    __slots__ = ()

    corrcoef = corrcoef
    cov = cov
