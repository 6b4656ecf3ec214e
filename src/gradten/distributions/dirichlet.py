"""`Dirichlet`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import as_fractions, log_gamma, wide
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, one_hot_like, public


class Dirichlet(Parametric):
    """The Dirichlet distribution, of probability vectors along the last dim of `concentration`.

    >>> gt.distributions.Dirichlet(gt.tensor([1.0, 3.0])).mean.tolist()
    [0.25, 0.75]
    """

    concentration: Tensor
    arg_constraints = {"concentration": constraints.positive}
    support = constraints.simplex
    has_rsample = True

    @public
    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        shape = self._set_parameters({"concentration": concentration}, 1)
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp_min(0)
        total = excess.sum(-1, True)
        corner = one_hot_like(self.concentration.argmax(-1), excess)
        return gt.where(total == 0, corner, excess / gt.where(total == 0, 1.0, total))

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, True)
        return self.concentration / total * ((total - self.concentration) / total) / (total + 1)

    @public
    def entropy(self) -> Tensor:
        a = wide(self.concentration)
        slopes = (a - 1) * (a.sum(-1, True).digamma() - a.digamma())
        return ((a.lgamma() + slopes).sum(-1) - a.sum(-1).lgamma()).to(self.concentration.dtype)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        logs = log_gamma(lead(self.concentration, sample_shape))
        return as_fractions(logs.softmax(-1), self.concentration)

    def _log_density_at(self, value: Tensor) -> Tensor:
        a = wide(self.concentration)
        logs = gt.xlogy(a - 1, wide(value)).sum(-1) + a.sum(-1).lgamma() - a.lgamma().sum(-1)
        return logs.to(self.concentration.dtype)
