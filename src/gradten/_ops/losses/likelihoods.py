"""The negative log-likelihoods of a normal and of a Poisson distribution."""

from __future__ import annotations

import math

from gradten._core.arguments import freeze, number
from gradten._core.checks import check_mixed
from gradten._core.dispatch import check
from gradten._core.interception import validate
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import prepare
from gradten._ops.losses.common import finish_losses
from gradten._ops.recipes import pure
from gradten._rules.losses import likelihoods as rules
from gradten.errors import ArgumentError

__all__ = ["gaussian_nll_loss", "poisson_nll_loss"]


def _refuse_negative(variances: Tensor) -> None:
    if (variances < 0).any():
        remedy = "predict its logarithm, and pass the exp or the softplus of that"
        raise ArgumentError("var cannot be negative", remedy=remedy).during("gaussian_nll_loss")


@pure
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`(log(var) + (input - target) ** 2 / var) / 2`, and with `full` the constant term too.

    `var` is a number, or has the input's shape, perhaps with one size of 1 or without the last dim.
    It counts as at least `eps`, which does not stop its gradient.

    >>> gt.gaussian_nll_loss(gt.tensor([1.0]), gt.tensor([3.0]), gt.ones(1)).item()
    2.0
    """
    given, options = var if is_tensor(var) else number(var), (number(full), number(eps))
    result = check_mixed(rules.gaussian_nll_loss, input, target, given, *options, freeze(reduction))
    errors = prepare(input) - prepare(target)
    variances = prepare(var) if is_tensor(var) else errors.new_full((), number(var))
    validate(_refuse_negative, variances)
    if 0 < variances.ndim < errors.ndim:
        variances = variances.unsqueeze(-1)
    variances = variances + (number(eps) - variances.detach()).clamp(min=0)
    losses = 0.5 * (variances.log() + errors * (errors / variances))
    return finish_losses(losses + math.log(math.tau) / 2 if full else losses, reduction, result)


@pure
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """`rate - target * log(rate)`, where `input` is the rate's logarithm, or else the rate.

    `eps` is added to a rate before its logarithm is taken. `full` adds Stirling's approximation of
    `log(target!)`, where the target is above 1.

    >>> gt.poisson_nll_loss(gt.zeros(1), gt.tensor([3.0])).item()
    1.0
    """
    options = map(number, (log_input, full, eps))
    result = check(rules.poisson_nll_loss, (input, target), *options, freeze(reduction))
    x, counts = prepare(input), prepare(target)
    losses = x.exp() - counts * x if log_input else x - counts * (x + number(eps)).log()
    if full:
        is_small = counts <= 1
        n = counts.masked_fill(is_small, 1)
        losses = losses + (n * n.log() - n + 0.5 * (math.tau * n).log()).masked_fill(is_small, 0)
    return finish_losses(losses, reduction, result)
