"""`scaled_dot_product_attention`, on a back end's fused kernel where there is one."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

from gradten._backend.fused import Attention
from gradten._backend.protocol import ArrayType
from gradten._core.arguments import as_float, number
from gradten._core.dispatch import RESULT, Joint, Operand, Plan, apply_several, check, operation
from gradten._core.fusing import ABSENT, declined_plan, is_offered
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta, is_tensor, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops import batch_rules
from gradten._ops.compose import drop_names, finish
from gradten._ops.create.generators import Generator, stream
from gradten._ops.neural.composed_attention import attend_in_blocks, attend_whole, needs_blocks
from gradten._ops.neural.dropout import survivors
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import to_shape
from gradten._rules.common.operands import combine
from gradten._rules.common.table import Rule
from gradten._rules.neural import attention as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = ["scaled_dot_product_attention"]


@lru_cache(PLANS_PER_OPERATION)
def _sizes(
    result: Meta, key: Meta, value: Meta, mask: Meta | None, causal: bool, factor: float
) -> Attention | None:
    """The sizes for a fused or blockwise call, or `None` if holding all scores is better."""
    *leading, heads, queries, value_features = (1, *result.shape)
    groups, keys, features = (1, *key.shape)[-3:]
    if not result.size or not key.size or (1, *value.shape)[-3] != groups:
        return None
    batch, layout = math.prod(leading), None
    # The fused backward pass has a gradient for each copy of keys that the batch shares.
    copies = batch * groups * keys * features
    if result.requires_grad and copies > 4 * max(key.size, batch * heads * queries * keys):
        return None
    if mask is not None:
        *outer, mask_heads, rows, columns = (1, *mask.shape)
        shape = 1 if math.prod(outer) == 1 else batch, mask_heads, rows, columns
        layout = ArrayType(shape, mask.array_type.dtype)
    extents = batch, heads, groups, queries, keys, features, value_features
    return Attention(*extents, result.array_type.dtype, layout, causal, factor)


def _spread(x: Tensor, shape: tuple[int, ...], result: Meta) -> Tensor:
    """`x` with the four dims of `shape`. It is first broadcast over the batch dims that merge."""
    if x._meta.size != math.prod(shape):
        x = drop_names(x).expand(*result.shape[:-3], *shape[1:][-len(result.shape) :])
    return x if x._meta.shape == shape else to_shape(x, shape)


def _results(query: Spec, key: Spec, value: Spec, *others: Any) -> tuple[Spec, Spec]:
    sizes: Attention = others[-1]
    mixed = combine(query, key, value).shaped(unnamed_axes(sizes.result))
    dtype = query.dtype if sizes.dtype == "float64" else dtypes.only(dtypes.float32)
    return mixed, replace(mixed, gradient=False, dtype=dtype, shape=unnamed_axes(sizes.statistics))


@operation(Rule(rules.scaled_dot_product_attention.name, _results))
def _ATTENTION(results: object, query: Meta, *others: Any) -> Plan:
    """The operands are the query, the key, the value, the mask and, with dropout, its mask."""
    sizes: Attention = others[-1]
    kernel = query.backend.fused.attention(sizes)
    if kernel is None:
        return declined_plan()

    def backward(gradient: Tensor, wanted: object, *saved: Operand) -> list[Tensor]:
        return apply_several(_ATTENTION_BACKWARD, (gradient, *saved), (sizes,))

    def composed(query: Tensor, key: Tensor, value: Tensor, mask: Operand, *rest: Tensor) -> Tensor:
        given, kept = mask if is_tensor(mask) else None, rest[-1] if sizes.dropout else None
        options = sizes.causal, sizes.scale, True, sizes.dropout
        return attend_whole(query, key, value, given, *options, kept=kept).to(query.dtype)

    needs = 0, 1, 2, 3, RESULT, RESULT - 1
    joint = Joint(backward, (*needs, 4) if sizes.dropout else needs, composed)
    return Plan(kernel, joint=joint, flops=sizes.flops, batch=batch_rules.attention)


@operation(Rule("backward", lambda gradient, query, key, value, *_: (query, key, value)))
def _ATTENTION_BACKWARD(results: object, gradient: Meta, *others: Any) -> Plan:
    sizes: Attention = others[-1]
    return Plan(
        gradient.backend.fused.attention_backward(sizes),
        flops=2 * sizes.flops,
        batch=batch_rules.attention,
    )


@pure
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

    Memory grows only linearly with the positions, except that dropout keeps one byte for each pair.

    >>> x = gt.tensor([[1.0], [3.0]])
    >>> gt.scaled_dot_product_attention(0 * x, x, x, is_causal=True).tolist()
    [[1.0], [2.0]]
    """
    p, causal, factor, grouped = map(number, (dropout_p, is_causal, scale, enable_gqa))
    result = check(
        rules.scaled_dot_product_attention,
        (query, key, value, attn_mask),
        p,
        causal,
        factor,
        grouped,
    )
    stream(generator, rules.scaled_dot_product_attention.name)
    if factor is None:
        factor = max(query.shape[-1], 1) ** -0.5
    mask = None if attn_mask is None else attn_mask._meta
    sizes = _sizes(result, key._meta, value._meta, mask, causal, as_float(factor))
    fusible = not (mask and mask.requires_grad)
    if sizes is not None and (fusible or needs_blocks(sizes, result.device)):
        given = (query, sizes.query), (key, sizes.key), (value, sizes.value)
        hiding: Operand = ABSENT
        if attn_mask is not None and sizes.mask is not None:
            hiding = _spread(attn_mask, sizes.mask.shape, result)
        operands = *[_spread(x, shape, result) for x, shape in given], hiding
        fused = sizes._replace(dropout=as_float(p)) if p else sizes
        # Only `sizes` decide whether there is a kernel, so the mask is drawn after that is known.
        if fusible and is_offered(_ATTENTION, operands, (fused,)):
            kept = [survivors(query, sizes.scores, p, generator)] if p else []
            return finish(apply_several(_ATTENTION, (*operands, *kept), (fused,))[0], result)
        if needs_blocks(sizes, result.device):
            return finish(attend_in_blocks(operands, sizes, p, generator), result)
    mixed = attend_whole(query, key, value, attn_mask, causal, factor, grouped, p, generator)
    return finish(mixed, result)
