"""`local_response_norm`, the normalization across channels of AlexNet."""

from __future__ import annotations

import math

from gradten._core.arguments import freeze, number
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import ensure_shape, finish, prepare
from gradten._ops.neural.windows import tracks_of, window_sums
from gradten._ops.recipes import pure
from gradten._rules.neural import local_response as rules

__all__ = ["local_response_norm"]


@pure
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`x / (k + alpha * m) ** beta` for `[batch, channel, ...]`.

    `m` is the mean square of the `size` channels around each, with zeros beyond the ends.

    >>> gt.local_response_norm(gt.full((1, 1, 1), 3.0), 1, alpha=1.0, beta=0.5, k=7.0).tolist()
    [[[0.75]]]
    """
    alpha, beta, k = map(number, (alpha, beta, k))
    result = check(rules.local_response_norm, (input,), freeze(size), alpha, beta, k)
    if not result.size:
        return input.clone()
    (batch, channels, *rest), taps = result.shape, int(size)
    plane = channels, math.prod(rest)
    x = ensure_shape(prepare(input), (batch, 1, *plane))
    sums = window_sums(x * x, tracks_of(plane, (taps, 1), (1, 1), (taps // 2, 0), (1, 1), plane))
    return finish(x * (k + alpha / taps * sums) ** -beta, result)
