"""Probability distributions and transforms, with the names and modules of `torch.distributions`.

The checker follows this package's source as it follows a user's, so the code here keeps to the
Python that the checker understands. The exceptions are in `_primitives.py`.
"""

from gradten.distributions import constraints as constraints
from gradten.distributions import kl as kl
from gradten.distributions import transforms as transforms
from gradten.distributions import utils as utils
from gradten.distributions.bernoulli import Bernoulli
from gradten.distributions.beta import Beta
from gradten.distributions.binomial import Binomial
from gradten.distributions.categorical import Categorical
from gradten.distributions.cauchy import Cauchy
from gradten.distributions.chi2 import Chi2
from gradten.distributions.dirichlet import Dirichlet
from gradten.distributions.distribution import Distribution
from gradten.distributions.exponential import Exponential
from gradten.distributions.gamma import Gamma
from gradten.distributions.geometric import Geometric
from gradten.distributions.gumbel import Gumbel
from gradten.distributions.half_cauchy import HalfCauchy
from gradten.distributions.half_normal import HalfNormal
from gradten.distributions.independent import Independent
from gradten.distributions.kl import kl_divergence, register_kl
from gradten.distributions.laplace import Laplace
from gradten.distributions.log_normal import LogNormal
from gradten.distributions.mixture_same_family import MixtureSameFamily
from gradten.distributions.multinomial import Multinomial
from gradten.distributions.multivariate_normal import MultivariateNormal
from gradten.distributions.negative_binomial import NegativeBinomial
from gradten.distributions.normal import Normal
from gradten.distributions.one_hot_categorical import (
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from gradten.distributions.poisson import Poisson
from gradten.distributions.relaxed_bernoulli import RelaxedBernoulli
from gradten.distributions.relaxed_categorical import RelaxedOneHotCategorical
from gradten.distributions.studentT import StudentT
from gradten.distributions.transformed_distribution import TransformedDistribution
from gradten.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    IndependentTransform,
    PowerTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from gradten.distributions.uniform import Uniform

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "Laplace",
    "LogNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "identity_transform",
    "kl_divergence",
    "register_kl",
]
