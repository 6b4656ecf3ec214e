"""Attention."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._ops.arguments import number
from gradten._ops.arithmetic import where as select
from gradten._ops.creation import arange, zeros
from gradten._ops.dispatch import check
from gradten._ops.neural.noise import dropout
from gradten._ops.neural.parts import finish, shaped, wide
from gradten._ops.sampling import Generator, stream
from gradten._ops.softmax import softmax
from gradten._ops.statistics import all as every
from gradten._public import public
from gradten._rules.neural.attention import scaled_dot_product_attention as rule
from gradten._spec import dtypes

if TYPE_CHECKING:
    from gradten._aliases import Tensor


def _product(left: Tensor, right: Tensor, grouped: bool) -> Tensor:
    """`left @ right`. The heads of `left` that share one of `right` form one tall matrix."""
    if not grouped or left.shape[-3] == right.shape[-3]:
        return left @ right
    (*batch, heads, rows, inner), shared = left.shape, right.shape[-3]
    tall = shaped(left, (*batch, shared, heads // shared * rows, inner)) @ right
    return shaped(tall, (*tall.shape[:-3], heads, rows, tall.shape[-1]))


def _bias(scores: Tensor, mask: Tensor | None, causal: bool) -> Tensor | None:
    """What the masks add to the scores, in the least shape that holds it."""
    bias = None if mask is None else wide(mask)
    device = scores.device
    if bias is not None and bias.dtype is dtypes.bool:
        bias = select(bias, zeros((), dtype=scores.dtype, device=device), -math.inf)
    if causal:
        queries, keys = (arange(size, device=device) for size in scores.shape[-2:])
        bias = zeros((), dtype=scores.dtype, device=device) if bias is None else bias
        bias = select(shaped(queries, (len(queries), 1)) >= keys, bias, -math.inf)
    return bias


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask, -1) @ value`; leading dims broadcast.

    A bool mask is true where a query may attend, and a query that may attend nowhere gives zeros.
    `is_causal` lets query `i` see keys `0` to `i`, however many keys there are, and combines with
    the mask. `scale` defaults to `features ** -0.5`. With `enable_gqa`, the third last dim holds
    heads, and each of the key's and value's serves a run of the query's.

    >>> x = gt.tensor([[1.0], [3.0]])
    >>> gt.scaled_dot_product_attention(0 * x, x, x, is_causal=True).tolist()
    [[1.0], [2.0]]
    """
    p, causal, factor, grouped = map(number, (dropout_p, is_causal, scale, enable_gqa))
    result = check(rule, (query, key, value, attn_mask), p, causal, factor, grouped)
    stream(generator, rule.name)
    if factor is None:
        factor = max(query.shape[-1], 1) ** -0.5
    scores = _product(wide(query) * factor, wide(key).mT, grouped)
    blind = None
    if (bias := _bias(scores, attn_mask, causal)) is not None:
        if attn_mask is not None:
            # The softmax of a row that is all masked would be NaN, and so would every gradient.
            blind = every(bias == -math.inf, -1, keepdim=True)
            bias = select(blind, 0.0, bias)
        scores = scores + bias
    weights = dropout(softmax(scores, -1), p, generator=generator)
    mixed = _product(weights, wide(value), grouped)
    return finish(mixed if blind is None else select(blind, 0.0, mixed), result)
