"""Multi-head attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradten as gt
from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.type_aliases import DeviceLike
from gradten._rules.layers import attention as rules
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.nn import init
from gradten.nn._layer import (
    MaybeTensor,
    check_call,
    constructor,
    named_as,
    new_parameter,
    validate,
)
from gradten.nn._linear import Linear
from gradten.nn._module import Module


class MultiheadAttention(Module):
    """Project queries, keys and values, attend in `num_heads` heads, and project the result.

    Sequences are `[seq, batch, feature]`, `[batch, seq, feature]` with `batch_first`, or
    `[seq, feature]`. An input whose dim names show that batch and sequence are swapped is refused.

    >>> x = gt.randn(batch=2, seq=5, feature=8)
    >>> output, weights = gt.nn.MultiheadAttention(8, 4, batch_first=True)(x, x, x)
    >>> output.shape, weights.shape
    ((2, 5, 8), (2, 5, 5))
    """

    in_proj_weight: MaybeTensor
    """The three input projections, stacked; `None` if `kdim` or `vdim` differs from `embed_dim`."""

    q_proj_weight: MaybeTensor
    k_proj_weight: MaybeTensor
    v_proj_weight: MaybeTensor
    in_proj_bias: MaybeTensor

    bias_k = bias_v = None
    """PyTorch's layer has these only with `add_bias_kv`, which this layer lacks."""

    @constructor
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.embed_dim, self.num_heads, self.dropout = embed_dim, num_heads, dropout
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.batch_first = batch_first
        validate(self, bias=bias)
        self.head_dim = embed_dim // num_heads
        packed = self.kdim == self.vdim == embed_dim
        stacked = 3 * embed_dim
        self.in_proj_weight = new_parameter((stacked, embed_dim), device, dtype) if packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if packed else new_parameter((embed_dim, width), device, dtype)
            for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = new_parameter((stacked,), device, dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights afresh, and zero the biases."""
        self.out_proj.reset_parameters()
        for weight in (self.in_proj_weight, *self._separate_weights()):
            if weight is not None:
                init.xavier_uniform_(weight)
        if self.in_proj_bias is not None:
            init.zeros_(self.in_proj_bias)
            init.zeros_(self.out_proj.bias)

    def _separate_weights(self) -> tuple[MaybeTensor, ...]:
        return self.q_proj_weight, self.k_proj_weight, self.v_proj_weight

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, MaybeTensor]:
        """The output, and the weights `[batch, query, key]` unless `need_weights` is off.

        `key_padding_mask` is `[batch, key]`; `attn_mask` is `[query, key]`, or has a first dim of
        `batch * heads`. True marks what is *not* attended to; a float mask is added to the scores.
        `is_causal` hides later keys as well. A query with no key left gets weights of zero.
        """
        specs = check_call(
            self,
            {"query": query, "key": key, "value": value},
            key_padding_mask=key_padding_mask,
            need_weights=need_weights,
            attn_mask=attn_mask,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        projected = _project_inputs(
            (query, key, value), self.in_proj_weight, self._separate_weights(), self.in_proj_bias
        )
        options = (key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
        dropout = self.dropout if self.training else 0.0
        attended, weights = _attend(projected, self.num_heads, self.batch_first, dropout, *options)
        return _named(specs, self.out_proj(attended), weights)


@public
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    *,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, MaybeTensor]:
    """What `nn.MultiheadAttention` computes from these weights, for `[seq, batch, feature]`.

    >>> x, w = gt.ones(5, 2, 4), gt.eye(4)
    >>> attend = gt.nn.functional.multi_head_attention_forward
    >>> attend(x, x, x, 4, 2, w.repeat(3, 1), None, None, None, False, 0.0, w[:3], None)[0].shape
    (5, 2, 3)
    """
    options = (key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
    sizes = (number(embed_dim_to_check), number(num_heads))
    extras = (bias_k, bias_v, add_zero_attn)
    specs = check_mixed(
        rules.multi_head_attention_forward,
        query,
        key,
        value,
        *sizes,
        out_proj_weight,
        *extras,
        *options,
    )
    separate = (q_proj_weight, k_proj_weight, v_proj_weight)
    packed = None if use_separate_proj_weight else in_proj_weight
    projected = _project_inputs((query, key, value), packed, separate, in_proj_bias)
    appended = [] if bias_k is None or bias_v is None else [(bias_k, bias_v)]
    appended += [(query.new_zeros(sizes[0]),) * 2] if add_zero_attn else []
    dropout = dropout_p if training else 0.0
    attended, weights = _attend(projected, sizes[1], False, dropout, *options, appended)
    output = gt.linear(attended, out_proj_weight.unnamed(), out_proj_bias)
    return _named(specs, output, weights)


def _project_inputs(
    inputs: tuple[Tensor, Tensor, Tensor],
    packed: Tensor | None,
    separate: tuple[MaybeTensor, ...],
    bias: Tensor | None,
) -> tuple[Tensor, ...]:
    if packed is not None and inputs[0] is inputs[1] is inputs[2]:
        return tuple(gt.linear(inputs[0], packed, bias).chunk(3, -1))
    weights = separate if packed is None else packed.chunk(3, 0)
    biases = (None,) * 3 if bias is None else bias.chunk(3, 0)
    return tuple(map(gt.linear, inputs, weights, biases))


def _split_heads(x: Tensor, heads: int, batch_first: bool) -> Tensor:
    """`x` as `[batch, head, seq, channel]`, without names."""
    leading = x.shape[:-1] if x.ndim == 3 else (1, len(x))
    order = (0, 2, 1, 3) if batch_first or x.ndim == 2 else (1, 2, 0, 3)
    return x.unnamed().reshape(*leading, heads, x.shape[-1] // heads).permute(order)


def _attend(
    projected: tuple[Tensor, ...],
    heads: int,
    batch_first: bool,
    dropout: float,
    key_padding_mask: Tensor | None,
    need_weights: bool,
    attn_mask: Tensor | None,
    average_attn_weights: bool,
    is_causal: bool,
    appended: Sequence[tuple[Tensor, ...]] = (),
) -> tuple[Tensor, Tensor | None]:
    """The joined heads in the shape of the projected queries, and the weights if needed.

    `appended` holds further pairs of a key and a value, which every query sees.
    """
    shape = projected[0].shape
    q, k, v = (_split_heads(x, heads, batch_first) for x in projected)
    masked = key_padding_mask is not None or attn_mask is not None or bool(appended)
    mask = _combine_masks(q, k, key_padding_mask, attn_mask, is_causal and (masked or need_weights))
    for pair in appended:
        key, value = (x.unnamed().reshape(1, heads, 1, -1).expand(len(k), -1, -1, -1) for x in pair)
        k, v = gt.cat([k, key], 2), gt.cat([v, value], 2)
        mask = None if mask is None else gt.pad(mask, (0, 1))
    weights = None
    if need_weights:
        weights = gt.dropout(_attention_weights(q, k, mask), dropout)
        attended = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if len(shape) == 3 else weights.squeeze(0)
    else:
        causal = is_causal and not masked
        attended = gt.scaled_dot_product_attention(q, k, v, mask, dropout, causal)
    order = (0, 2, 1, 3) if batch_first or len(shape) == 2 else (2, 0, 1, 3)
    return attended.permute(order).reshape(shape), weights


def _named(
    specs: tuple[Spec, Spec], output: Tensor, weights: Tensor | None
) -> tuple[Tensor, MaybeTensor]:
    return named_as(output, specs[0]), None if weights is None else named_as(weights, specs[1])


def _combine_masks(
    q: Tensor, k: Tensor, padding: Tensor | None, mask: Tensor | None, causal: bool
) -> Tensor | None:
    """What the masks add to the scores, in dims that broadcast to `[batch, head, query, key]`."""
    (batch, heads, queries, _), keys = q.shape, k.size(2)
    masks = []
    if padding is not None:
        masks.append(padding.unnamed().reshape(batch, 1, 1, keys))
    if mask is not None:
        leading = (batch, heads) if mask.ndim == 3 else (1, 1)
        masks.append(mask.unnamed().reshape(*leading, queries, keys))
    if causal:
        masks.append(gt.ones(1, 1, queries, keys, dtype=gt.bool, device=q.device).triu(1))
    total = None
    for term in masks:
        if term.dtype is gt.bool:
            term = gt.where(term, -math.inf, gt.zeros((), dtype=q.dtype, device=q.device))
        total = term if total is None else total + term
    return total


def _attention_weights(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    scores = (q * (1 / math.sqrt(q.size(-1)))) @ k.mT
    if mask is None:
        return gt.softmax(scores, -1)
    # If all of a query's keys are masked, softmax gives NaN, which would reach every gradient.
    has_key = (mask != -math.inf).any(-1, keepdim=True)
    return gt.softmax(scores + gt.where(has_key, mask, 0.0), -1) * has_key
