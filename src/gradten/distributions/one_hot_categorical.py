"""`OneHotCategorical`, also with a straight-through gradient."""

from __future__ import annotations

from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._categories import Discrete
from gradten.distributions._primitives import SampleShape, draw_indices, one_hot_like, pick, public


class OneHotCategorical(Discrete):
    """`Categorical`, with one-hot vectors of the parameter's dtype as its samples.

    >>> gt.distributions.OneHotCategorical(gt.tensor([0.0, 1.0])).sample().tolist()
    [0.0, 1.0]
    """

    support = constraints.one_hot
    _takes_integers = True

    @public
    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_weights(probs, logits, validate_args)
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    @property
    def mode(self) -> Tensor:
        return one_hot_like(self._first_parameter().argmax(-1), self._first_parameter())

    @public
    def enumerate_support(self, expand: bool = True) -> Tensor:
        return one_hot_like(self._all_indices(expand), self._first_parameter())

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return one_hot_like(draw_indices(self.probs, sample_shape), self._first_parameter())

    def _log_density_at(self, value: Tensor) -> Tensor:
        return pick(self.logits, value.argmax(-1), 0)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical` with an `rsample`, whose gradient is that of `probs`.

    >>> logits = gt.zeros(3, requires_grad=True)
    >>> gt.distributions.OneHotCategoricalStraightThrough(logits=logits).rsample().requires_grad
    True
    """

    has_rsample = True

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        probs = self.probs
        return super()._draw_values(sample_shape) + (probs - probs.detach())
