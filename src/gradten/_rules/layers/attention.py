"""Rules for `nn.MultiheadAttention`."""

from gradten._rules.common.fitting import (
    check_probability,
    exact_axes,
    floats,
    last_axes,
    require_fit,
)
from gradten._rules.common.operands import combine
from gradten._rules.common.shapes import total_size
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import Unknown, as_flag
from gradten._rules.layers.parts import (
    check_flags,
    check_multiple,
    layer,
    operand,
    optional,
    parameter,
    require_size,
)
from gradten._rules.layers.sequences import Layout, in_each_layout, require_dims
from gradten._rules.neural.windows import whole_number
from gradten._spec import dtypes
from gradten._spec.printing import show_dtype
from gradten._spec.sizes import Size, add, multiply, product
from gradten._spec.spec import Axis, Spec, join
from gradten.errors import ArgumentError, DTypeError, ShapeError


def _widths(embed_dim: object, kdim: object, vdim: object) -> dict[str, Size]:
    given = {"embed_dim": embed_dim, "kdim": kdim, "vdim": vdim}
    return {name: whole_number(name, embed_dim if n is None else n, 1) for name, n in given.items()}


def _construct(
    embed_dim: object,
    num_heads: object,
    dropout: object = 0.0,
    bias: object = True,
    kdim: object = None,
    vdim: object = None,
    batch_first: object = False,
) -> None:
    width = _widths(embed_dim, kdim, vdim)["embed_dim"]
    check_multiple("embed_dim", width, "num_heads", whole_number("num_heads", num_heads, 1))
    check_probability("dropout", dropout)
    check_flags(bias=bias, batch_first=batch_first)


def _in_proj_weight(embed_dim: object, kdim: object = None, vdim: object = None) -> Spec | None:
    width = whole_number("embed_dim", embed_dim, 1)
    packed = all(n is None or (n == embed_dim and not isinstance(n, Unknown)) for n in (kdim, vdim))
    return optional(packed, parameter(multiply(3, width), width))


def _in_proj_bias(embed_dim: object, bias: object = True) -> Spec | None:
    return optional(bias, parameter(multiply(3, whole_number("embed_dim", embed_dim, 1))))


def with_masks(result: Spec, masks: dict[str, Spec | None]) -> Spec:
    for role, mask in masks.items():
        if mask is None:
            continue
        if not mask.dtype & (dtypes.BOOLS | result.dtype):
            raise DTypeError(
                f"{role} must be bool or have the input's dtype, got {show_dtype(mask.dtype)}",
                remedy="True marks what is not attended to; for ones and zeros, pass mask == 0",
            )
        result = combine(result, mask, dtype=result.dtype)
    return result


def check_masks(
    masks: dict[str, Spec | None], batch: tuple[Axis, ...], heads: Size, queries: Axis, keys: Axis
) -> None:
    """Check the shapes of `masks`, which are the padding mask and then the attention mask."""
    (padding_role, padding), (role, mask) = masks.items()
    if padding is not None:
        require_dims(padding, padding_role, (*batch, keys), "batch, key" if batch else "key")
    if mask is None:
        return
    # The names are not checked, since in self-attention the two dims share one name.
    plane = (Axis(None, queries.size), Axis(None, keys.size))
    if mask.rank != 3:
        try:
            return require_dims(mask, role, plane, "query, key")
        except ShapeError:
            if mask.rank is not None:
                raise
    stacked = Axis(None, product([heads, *[axis.size for axis in batch]]))
    require_dims(mask, role, (stacked, *plane), "batch * heads, query, key")


def _attention(
    query: Spec,
    key: Spec,
    value: Spec,
    embed_dim: object,
    num_heads: object,
    key_padding_mask: object = None,
    need_weights: object = True,
    attn_mask: object = None,
    average_attn_weights: object = True,
    is_causal: object = False,
    kdim: object = None,
    vdim: object = None,
    batch_first: object = False,
    kinds: Spec | None = None,
) -> tuple[Spec, Spec | None]:
    widths = _widths(embed_dim, kdim, vdim)
    heads = whole_number("num_heads", num_heads, 1)
    check_flags(need_weights=need_weights, is_causal=is_causal)
    averaged = as_flag("average_attn_weights", average_attn_weights)
    padding, mask = operand("key_padding_mask", key_padding_mask), operand("attn_mask", attn_mask)
    masks = {"key_padding_mask": padding, "attn_mask": mask}
    result = with_masks(floats(query, key, value, kinds or parameter()), masks)
    operands = {"query": query, "key": key, "value": value}

    def weights(layout: Layout) -> tuple[Spec, ...]:
        (batch, queries), *others = [layout.parts(x, role) for role, x in operands.items()]
        for role, (other, _) in zip(("key", "value"), others, strict=True):
            for own, given in zip(batch, other, strict=True):
                require_fit(f"the batch dims of query and {role}", own, given)
        keys = others[0][1]
        require_fit("the positions of key and value", keys, others[1][1])
        check_masks(masks, batch, heads, queries, keys)
        mean = result.shaped((*batch, queries, keys))
        each = result.shaped((*batch, Axis(None, heads), queries, keys))
        return (join([mean, each]) if averaged is None else mean if averaged else each,)

    (scores,) = in_each_layout(query, "query", batch_first, weights)
    for (role, x), (name, width) in zip(operands.items(), widths.items(), strict=True):
        name = "embed_dim" if width == widths["embed_dim"] else name
        require_size(f"the last dim of {role}", last_axes(x, 1, role)[1][0], name, width)
    leading, _ = last_axes(query, 1, "query")
    output = result.shaped((*leading, Axis(None, widths["embed_dim"])))
    return output, scores if need_weights is True else None


@rule_in("nn.functional")
def multi_head_attention_forward(
    query: Spec,
    key: Spec,
    value: Spec,
    embed_dim_to_check: object,
    num_heads: object,
    out_proj_weight: Spec,
    bias_k: object,
    bias_v: object,
    add_zero_attn: object,
    key_padding_mask: object = None,
    need_weights: object = True,
    attn_mask: object = None,
    average_attn_weights: object = True,
    is_causal: object = False,
) -> tuple[Spec, Spec | None]:
    biases = [operand("bias_k", bias_k), operand("bias_v", bias_v)]
    if (bias_k is None) != (bias_v is None) and any(biases):
        raise ArgumentError("give both bias_k and bias_v, or neither")
    for role, bias in zip(("bias_k", "bias_v"), biases, strict=True):
        if bias:
            width = whole_number("embed_dim", embed_dim_to_check, 1)
            require_size(
                f"the size of {role}", Axis(None, total_size(bias.shape)), "embed_dim", width
            )
    zeros = as_flag("add_zero_attn", add_zero_attn)
    added = None if zeros is None or isinstance(bias_k, Unknown) else zeros + (bias_k is not None)
    _construct(embed_dim_to_check, num_heads)
    options = (key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
    kdim, vdim = (last_axes(x, 1, "key")[1][0].size or Unknown(int) for x in (key, value))
    output, scores = _attention(
        query,
        key,
        value,
        embed_dim_to_check,
        num_heads,
        *options,
        kdim,
        vdim,
        False,
        out_proj_weight,
    )
    if scores and added != 0:
        others, (keys,) = last_axes(scores, 1, "the weights")
        scores = scores.shaped((*others, Axis(keys.name, add(keys.size, added))))
    outputs, _ = exact_axes(out_proj_weight, 2, "out_proj_weight")
    leading, _ = last_axes(output, 1, "query")
    return output.shaped((*leading, Axis(None, outputs.size))), scores


layer(
    "MultiheadAttention",
    _attention,
    __init__=_construct,
    in_proj_weight=_in_proj_weight,
    in_proj_bias=_in_proj_bias,
)
