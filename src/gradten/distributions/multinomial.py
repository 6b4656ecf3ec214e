"""`Multinomial`."""

from __future__ import annotations

from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._categories import OfCategories
from gradten.distributions._numerics import weighted, wide
from gradten.distributions._primitives import SampleShape, draw_counts, public, refuse


class Multinomial(OfCategories):
    """How often each category comes up in `total_count` draws from a `Categorical`.

    `log_prob` takes counts of any smaller total too.

    >>> gt.distributions.Multinomial(5, gt.tensor([0.0, 1.0])).sample().tolist()
    [0.0, 5.0]
    """

    _takes_integers = True

    @public
    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int) or total_count < 0:
            refuse(self, "total_count must be an int that is not negative")
        self.total_count = total_count
        shape = self._set_weights(probs, logits, validate_args)
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return _Counts(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return draw_counts(self.probs, self.total_count, sample_shape)

    def _log_density_at(self, value: Tensor) -> Tensor:
        counts = wide(value)
        ways = (counts.sum(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1)
        return (ways + weighted(counts, wide(self.logits)).sum(-1)).to(value.dtype)


class _Counts(constraints.Constraint):
    is_discrete = True
    event_dim = 1

    def __init__(self, total: int) -> None:
        self._total = total

    @property
    def wanted(self) -> str:
        return f"counts with a sum of at most {self._total}"

    def check(self, value: Tensor) -> Tensor:
        return constraints.nonnegative_integer.check(value).all(-1) & (value.sum(-1) <= self._total)
