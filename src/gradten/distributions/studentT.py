"""`StudentT`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import LOG_ROOT_TWO_PI, log_gamma, wide
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class StudentT(Parametric):
    """Student's t distribution with `df` degrees of freedom, shifted and scaled.

    >>> gt.distributions.StudentT(4.0).variance.item()
    2.0
    """

    df: Tensor
    loc: Tensor
    scale: Tensor
    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True

    @public
    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_parameters({"df": df, "loc": loc, "scale": scale})
        super().__init__(shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return gt.where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / gt.where(self.df > 2, self.df - 2, 1.0)
        return gt.where(self.df > 1, gt.where(self.df > 2, finite, math.inf), math.nan)

    @public
    def entropy(self) -> Tensor:
        half = wide(self.df) / 2
        spread = (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
        return self._log_normaliser() + spread.to(self.df.dtype)

    def _log_normaliser(self) -> Tensor:
        half = wide(self.df) / 2
        logs = half.lgamma() - (half + 0.5).lgamma() + half.log() / 2 + LOG_ROOT_TWO_PI
        return logs.to(self.df.dtype) + self.scale.log()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        half = lead(self.df, sample_shape).double() / 2
        noise = gt.randn_like(half) * ((half.log() - log_gamma(half)) / 2).exp()
        return self.loc + self.scale * noise.to(self.loc.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -0.5 * (self.df + 1) * (z.square() / self.df).log1p() - self._log_normaliser()
