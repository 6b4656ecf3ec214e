"""`MultivariateNormal`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import LOG_ROOT_TWO_PI
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import (
    SampleShape,
    apply_matrix,
    diagonal_of,
    factorise,
    gaussian,
    gram,
    lead,
    matrices_like,
    public,
    refuse,
    require,
)


class MultivariateNormal(Parametric):
    """The normal distribution of vectors along the last dim of `loc`.

    Pass one of `covariance_matrix`, its inverse `precision_matrix`, and its lower Cholesky factor
    `scale_tril`. All three can be read as attributes.

    >>> gt.distributions.MultivariateNormal(gt.zeros(5, 2), gt.eye(2)).entropy().shape
    (5,)
    """

    arg_constraints = {"loc": constraints.real}
    support = constraints.real_vector
    has_rsample = True
    _parameter_names = ("loc",)

    @public
    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        found = [(name, matrix) for name, matrix in given.items() if matrix is not None]
        if len(found) != 1:
            refuse(self, "pass exactly one of covariance_matrix, precision_matrix and scale_tril")
        name, matrix = found[0]
        self.loc = gaussian(self, loc, matrix)
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:], validate_args)
        is_factor = name == "scale_tril"
        if self._validate_args:
            require(
                self,
                "",
                name,
                matrix,
                constraints.lower_cholesky if is_factor else constraints.symmetric,
            )
        # The factor keeps its own batch dims, so that a shared matrix is worked on only once.
        self._factor = matrix if is_factor else factorise(matrix, name)

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return matrices_like(self._factor, self.loc)

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return matrices_like(gram(self._factor, False), self.loc)

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return matrices_like(gram(self._factor, True), self.loc)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return diagonal_of(gram(self._factor, False), self.loc)

    @public
    def entropy(self) -> Tensor:
        return self._log_scale() + self._event_shape[0] * (0.5 + LOG_ROOT_TWO_PI)

    def _log_scale(self) -> Tensor:
        """Half the logarithm of the covariance's determinant."""
        return diagonal_of(self._factor, self.loc).log().sum(-1)

    def _squared_distance(self, value: Tensor) -> Tensor:
        return apply_matrix(self._factor, value - self.loc, True).square().sum(-1)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        noise = gt.randn_like(lead(self.loc, sample_shape))
        return self.loc + apply_matrix(self._factor, noise, False)

    def _log_density_at(self, value: Tensor) -> Tensor:
        normaliser = self._log_scale() + self._event_shape[0] * LOG_ROOT_TWO_PI
        return -0.5 * self._squared_distance(value) - normaliser
