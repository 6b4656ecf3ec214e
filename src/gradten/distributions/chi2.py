"""`Chi2`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._primitives import public
from gradten.distributions.gamma import Gamma

if TYPE_CHECKING:
    pass


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variables.

    >>> gt.distributions.Chi2(3.0).variance.item()
    6.0
    """

    arg_constraints = {"df": constraints.positive}

    @public
    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return 2 * self.concentration
