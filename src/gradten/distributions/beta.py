"""`Beta`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import as_fractions, log_beta, log_gamma, wide
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class Beta(Parametric):
    """The beta distribution. `concentration1` draws it towards 1, and `concentration0` towards 0.

    >>> gt.distributions.Beta(1.0, 3.0).mean.item()
    0.25
    """

    concentration1: Tensor
    concentration0: Tensor
    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    @public
    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_parameters(
            {"concentration1": concentration1, "concentration0": concentration0}
        )
        super().__init__(shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Tensor:
        a, b = (self.concentration1 - 1).clamp_min(0), (self.concentration0 - 1).clamp_min(0)
        is_open = a + b == 0
        end = (self.concentration1 > self.concentration0).to(a.dtype)
        return gt.where(is_open, end, a / gt.where(is_open, 1.0, a + b))

    @property
    def variance(self) -> Tensor:
        total = self.concentration1 + self.concentration0
        return self.concentration1 / total * (self.concentration0 / total) / (total + 1)

    @public
    def entropy(self) -> Tensor:
        a, b = wide(self.concentration1), wide(self.concentration0)
        slopes = (a + b - 2) * (a + b).digamma() - (a - 1) * a.digamma() - (b - 1) * b.digamma()
        return (log_beta(a, b) + slopes).to(self.concentration1.dtype)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        a, b = lead(self.concentration1, sample_shape), lead(self.concentration0, sample_shape)
        return as_fractions((log_gamma(a) - log_gamma(b)).sigmoid(), a)

    def _log_density_at(self, value: Tensor) -> Tensor:
        a, b, x = wide(self.concentration1), wide(self.concentration0), wide(value)
        logs = gt.xlogy(a - 1, x) + gt.special.xlog1py(b - 1, -x) - log_beta(a, b)
        return logs.to(self.concentration1.dtype)
