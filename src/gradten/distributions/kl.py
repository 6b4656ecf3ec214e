"""The Kullback-Leibler divergence, with a formula for each of many pairs of distributions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import gradten as gt
from gradten import Tensor
from gradten.distributions._categories import Discrete
from gradten.distributions._numerics import EULER, LOG_ROOT_TWO_PI, log_beta, relative_entropy, wide
from gradten.distributions._parametric import OfTrials, Parametric
from gradten.distributions._primitives import find_divergence, joint_shape, public, squared_ratio
from gradten.distributions.bernoulli import Bernoulli
from gradten.distributions.beta import Beta
from gradten.distributions.categorical import Categorical
from gradten.distributions.cauchy import Cauchy
from gradten.distributions.dirichlet import Dirichlet
from gradten.distributions.distribution import Distribution
from gradten.distributions.exponential import Exponential
from gradten.distributions.gamma import Gamma
from gradten.distributions.geometric import Geometric
from gradten.distributions.gumbel import Gumbel
from gradten.distributions.half_normal import HalfNormal
from gradten.distributions.independent import Independent
from gradten.distributions.laplace import Laplace
from gradten.distributions.log_normal import LogNormal
from gradten.distributions.multivariate_normal import MultivariateNormal
from gradten.distributions.normal import Normal
from gradten.distributions.one_hot_categorical import OneHotCategorical
from gradten.distributions.poisson import Poisson
from gradten.distributions.transformed_distribution import TransformedDistribution
from gradten.distributions.transforms import ComposeTransform
from gradten.distributions.uniform import Uniform
from gradten.distributions.utils import _sum_rightmost

if TYPE_CHECKING:
    pass


_Formula = TypeVar("_Formula", bound=Callable[..., Tensor])


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator that gives `kl_divergence` a formula `f(p, q)` for these classes.

    The formula serves their subclasses too. Of several that fit, the one for the nearest class of
    `p` is taken, and then that for the nearest class of `q`.
    """

    def register(function: _Formula) -> _Formula:
        Distribution._divergences[type_p, type_q] = function
        return function

    return register


@public
def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `log(p / q)` under `p`, for each pair in the batches, which broadcast.

    Without a formula for the two classes, this raises `NotImplementedError`.

    >>> from gradten.distributions import Normal, kl_divergence
    >>> kl_divergence(Normal(gt.ones(2), 1.0), Normal(0.0, 1.0)).tolist()
    [0.5, 0.5]
    """
    formula = find_divergence((_FORMULAS, Distribution._divergences), p, q)
    joint_shape("kl_divergence", p.batch_shape, q.batch_shape)
    if isinstance(p, Parametric) and isinstance(q, Parametric):
        if q._is_of_numbers:
            q = q._converted(p._first_parameter())
        elif p._is_of_numbers:
            p = p._converted(q._first_parameter())
    return formula(p, q)


def _normals(p: Normal | LogNormal, q: Normal | LogNormal) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return 0.5 * (ratio.square() + gap.square() - 1) - ratio.log()


def _half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    ratio = p.scale / q.scale
    return 0.5 * (ratio.square() - 1) - ratio.log()


def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    (size,) = joint_shape("kl_divergence", p.event_shape, q.event_shape, 1)
    squares = q._squared_distance(p.loc) + squared_ratio(p._factor, q._factor)
    return q._log_scale() - p._log_scale() + 0.5 * (squares - size)


def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    squares = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (squares / (4 * p.scale * q.scale)).log1p()


def _gumbels(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return gap + EULER * (ratio - 1) + ((1 + ratio).lgamma() - gap).expm1() - ratio.log()


def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    is_outside = (p.low < q.low) | (p.high > q.high)
    return gt.where(is_outside, math.inf, q.entropy() - p.entropy())


def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


def _gammas(p: Gamma | Exponential, q: Gamma | Exponential) -> Tensor:
    ratio = q.rate / p.rate
    a, b = (x.concentration if isinstance(x, Gamma) else gt.ones_like(x.rate) for x in (p, q))
    a, b, r = wide(a), wide(b), wide(ratio)
    total = (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * r.log() + a * (r - 1)
    return total.to(ratio.dtype)


def _betas(p: Beta, q: Beta) -> Tensor:
    dtype = (p.concentration1 + q.concentration1).dtype
    a, b = wide(p.concentration1), wide(p.concentration0)
    c, d = wide(q.concentration1), wide(q.concentration0)
    slopes = (a - c) * a.digamma() + (b - d) * b.digamma() + (c + d - a - b) * (a + b).digamma()
    return (log_beta(c, d) - log_beta(a, b) + slopes).to(dtype)


def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    joint_shape("kl_divergence", p.event_shape, q.event_shape, 1)
    dtype = (p.concentration + q.concentration).dtype
    a, b = wide(p.concentration), wide(q.concentration)
    terms = b.lgamma() - a.lgamma() + (a - b) * (a.digamma() - a.sum(-1, True).digamma())
    return (terms.sum(-1) + a.sum(-1).lgamma() - b.sum(-1).lgamma()).to(dtype)


def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return gt.xlogy(p.rate, p.rate) - gt.xlogy(p.rate, q.rate) - p.rate + q.rate


def _trials(p: OfTrials, q: OfTrials) -> Tensor:
    (success, failure), (other_success, other_failure) = (
        p._exact_log_chances(),
        q._exact_log_chances(),
    )
    return relative_entropy(success, other_success) + relative_entropy(failure, other_failure)


def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _trials(p, q) / p.probs


def _categories(p: Discrete, q: Discrete) -> Tensor:
    joint_shape("kl_divergence", p.param_shape, q.param_shape, 1, "categories")
    return relative_entropy(p._exact_logits(), q._exact_logits()).sum(-1)


def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            "kl_divergence: the two Independent have different numbers of event dims"
        )
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if not ComposeTransform(p.transforms)._is_same_function(ComposeTransform(q.transforms)):
        raise NotImplementedError("kl_divergence: the distributions have different transforms")
    return kl_divergence(p.base_dist, q.base_dist)


def _to_normal(p: Distribution, q: Normal) -> Tensor:
    """A normal density's logarithm is quadratic, so its mean needs only two moments of `p`."""
    squares = (p.variance + (p.mean - q.loc).square()) / q.scale.square()
    return 0.5 * squares + q.scale.log() + LOG_ROOT_TWO_PI - p.entropy()


def _normal_to_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = p.scale * math.sqrt(2) * ((-z.square()).exp() / math.sqrt(math.pi) + z * z.erf())
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


def _beta_to_uniform(p: Beta, q: Uniform) -> Tensor:
    return gt.where((q.low > 0) | (q.high < 1), math.inf, q.entropy() - p.entropy())


_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {
    (Bernoulli, Bernoulli): _trials,
    (Beta, Beta): _betas,
    (Beta, Normal): _to_normal,
    (Beta, Uniform): _beta_to_uniform,
    (Categorical, Categorical): _categories,
    (Cauchy, Cauchy): _cauchys,
    (Dirichlet, Dirichlet): _dirichlets,
    (Exponential, Exponential): _exponentials,
    (Exponential, Gamma): _gammas,
    (Exponential, Normal): _to_normal,
    (Gamma, Exponential): _gammas,
    (Gamma, Gamma): _gammas,
    (Gamma, Normal): _to_normal,
    (Geometric, Geometric): _geometrics,
    (Gumbel, Gumbel): _gumbels,
    (Gumbel, Normal): _to_normal,
    (HalfNormal, HalfNormal): _half_normals,
    (Independent, Independent): _independents,
    (Laplace, Laplace): _laplaces,
    (Laplace, Normal): _to_normal,
    (LogNormal, LogNormal): _normals,
    (MultivariateNormal, MultivariateNormal): _multivariate_normals,
    (Normal, Laplace): _normal_to_laplace,
    (Normal, Normal): _normals,
    (OneHotCategorical, OneHotCategorical): _categories,
    (Poisson, Poisson): _poissons,
    (TransformedDistribution, TransformedDistribution): _transformed,
    (Uniform, Normal): _to_normal,
    (Uniform, Uniform): _uniforms,
}
