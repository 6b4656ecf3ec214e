"""Rules for the transformer's layers, their stacks, and the whole."""

from dataclasses import replace
from functools import partial

from gradten._rules.common.fitting import (
    check_positive,
    check_probability,
    floats,
    last_axes,
    require_fit,
)
from gradten._rules.common.table import RULES
from gradten._rules.common.values import UNKNOWN, as_choice
from gradten._rules.layers.attention import check_masks, with_masks
from gradten._rules.layers.parts import (
    Made,
    check_flags,
    check_multiple,
    layer,
    operand,
    parameter,
    require_size,
    size,
)
from gradten._rules.layers.sequences import Layout, in_each_layout
from gradten._rules.neural.windows import whole_number
from gradten._spec.spec import Axis, Spec

_Labelled = tuple[str, Spec]


def _construct_layer(
    d_model: object,
    nhead: object,
    dim_feedforward: object = 2048,
    dropout: object = 0.1,
    activation: object = "relu",
    layer_norm_eps: object = 1e-5,
    batch_first: object = False,
    norm_first: object = False,
    bias: object = True,
) -> None:
    width, heads = whole_number("d_model", d_model, 1), whole_number("nhead", nhead, 1)
    check_multiple("d_model", width, "nhead", heads)
    size("dim_feedforward", dim_feedforward)
    check_probability("dropout", dropout)
    as_choice("activation", activation, ("relu", "gelu"))
    check_positive("layer_norm_eps", layer_norm_eps, or_zero=True)
    check_flags(batch_first=batch_first, norm_first=norm_first, bias=bias)


def _attended(
    reader: _Labelled,
    source: _Labelled,
    mask: object,
    padding: object,
    *,
    d_model: object,
    nhead: object,
    batch_first: object,
) -> Spec:
    """The result when `reader` attends to `source`. Errors name the masks after the source."""
    (role, x), (source_role, memory) = reader, source
    mask_role, padding_role = f"{source_role}_mask", f"{source_role}_key_padding_mask"
    hidden, padded = operand(mask_role, mask), operand(padding_role, padding)
    width, heads = whole_number("d_model", d_model, 1), whole_number("nhead", nhead, 1)
    result = with_masks(floats(x, memory, parameter()), {mask_role: hidden, padding_role: padded})

    def check(layout: Layout) -> tuple[Spec, ...]:
        batch, queries = layout.parts(x, role)
        other, keys = layout.parts(memory, source_role)
        for own, given in zip(batch, other, strict=True):
            require_fit(f"the batch dims of {role} and {source_role}", own, given)
        check_masks({padding_role: padded, mask_role: hidden}, batch, heads, queries, keys)
        return ()

    in_each_layout(x, role, batch_first, check)
    for label, given in (reader, source):
        require_size(f"the last dim of {label}", last_axes(given, 1, label)[1][0], "d_model", width)
    leading, (features,) = last_axes(x, 1, role)
    known = features.size if width is None else width
    return result.shaped((*leading, Axis(features.name, known)))


def _encoder_layer(
    src: Spec,
    d_model: object,
    nhead: object,
    src_mask: object = None,
    src_key_padding_mask: object = None,
    is_causal: object = False,
    batch_first: object = False,
) -> Spec:
    check_flags(is_causal=is_causal)
    attended = partial(_attended, d_model=d_model, nhead=nhead, batch_first=batch_first)
    return attended(("src", src), ("src", src), src_mask, src_key_padding_mask)


def _decoder_layer(
    tgt: Spec,
    memory: Spec,
    d_model: object,
    nhead: object,
    tgt_mask: object = None,
    memory_mask: object = None,
    tgt_key_padding_mask: object = None,
    memory_key_padding_mask: object = None,
    tgt_is_causal: object = False,
    memory_is_causal: object = False,
    batch_first: object = False,
) -> Spec:
    check_flags(tgt_is_causal=tgt_is_causal, memory_is_causal=memory_is_causal)
    attended = partial(_attended, d_model=d_model, nhead=nhead, batch_first=batch_first)
    x = attended(("tgt", tgt), ("tgt", tgt), tgt_mask, tgt_key_padding_mask)
    return attended(("tgt", x), ("memory", memory), memory_mask, memory_key_padding_mask)


def _stacked(name: str, made: object, input: Spec, **arguments: object) -> Spec:
    """The result of a stack of the layer `name`. Any other layer is assumed to keep the shape."""
    if not isinstance(made, Made) or made.name != name:
        return replace(input, gradient=None)
    rule = RULES[f"nn.{name}"]
    settings = {"d_model": UNKNOWN, "nhead": UNKNOWN} | dict(made.settings)
    wanted = {key: value for key, value in settings.items() if key in rule.parameters}
    result = rule(input, **wanted, **arguments)
    assert isinstance(result, Spec)
    return result


def _construct_stack(num_layers: object) -> None:
    whole_number("num_layers", num_layers, 1)


def _encoder(
    src: Spec,
    encoder_layer: object,
    mask: object = None,
    src_key_padding_mask: object = None,
    is_causal: object = False,
) -> Spec:
    return _stacked(
        "TransformerEncoderLayer",
        encoder_layer,
        src,
        src_mask=mask,
        src_key_padding_mask=src_key_padding_mask,
        is_causal=is_causal,
    )


def _decoder(
    tgt: Spec,
    memory: Spec,
    decoder_layer: object,
    tgt_mask: object = None,
    memory_mask: object = None,
    tgt_key_padding_mask: object = None,
    memory_key_padding_mask: object = None,
    tgt_is_causal: object = False,
    memory_is_causal: object = False,
) -> Spec:
    return _stacked(
        "TransformerDecoderLayer",
        decoder_layer,
        tgt,
        memory=memory,
        tgt_mask=tgt_mask,
        memory_mask=memory_mask,
        tgt_key_padding_mask=tgt_key_padding_mask,
        memory_key_padding_mask=memory_key_padding_mask,
        tgt_is_causal=tgt_is_causal,
        memory_is_causal=memory_is_causal,
    )


def _construct_whole(
    d_model: object = 512,
    nhead: object = 8,
    num_encoder_layers: object = 6,
    num_decoder_layers: object = 6,
    dim_feedforward: object = 2048,
    dropout: object = 0.1,
    activation: object = "relu",
    layer_norm_eps: object = 1e-5,
    batch_first: object = False,
    norm_first: object = False,
    bias: object = True,
) -> None:
    whole_number("num_encoder_layers", num_encoder_layers, 1)
    whole_number("num_decoder_layers", num_decoder_layers, 1)
    options = (dropout, activation, layer_norm_eps, batch_first, norm_first, bias)
    _construct_layer(d_model, nhead, dim_feedforward, *options)


def _whole(
    src: Spec,
    tgt: Spec,
    src_mask: object = None,
    tgt_mask: object = None,
    memory_mask: object = None,
    src_key_padding_mask: object = None,
    tgt_key_padding_mask: object = None,
    memory_key_padding_mask: object = None,
    src_is_causal: object = False,
    tgt_is_causal: object = False,
    memory_is_causal: object = False,
    d_model: object = 512,
    nhead: object = 8,
    batch_first: object = False,
) -> Spec:
    check_flags(src_is_causal=src_is_causal)
    memory = _encoder_layer(src, d_model, nhead, src_mask, src_key_padding_mask, False, batch_first)
    masks = (tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)
    flags = (tgt_is_causal, memory_is_causal, batch_first)
    return _decoder_layer(tgt, memory, d_model, nhead, *masks, *flags)


layer("TransformerEncoderLayer", _encoder_layer, __init__=_construct_layer)
layer("TransformerDecoderLayer", _decoder_layer, __init__=_construct_layer)
layer("TransformerEncoder", _encoder, __init__=_construct_stack)
layer("TransformerDecoder", _decoder, __init__=_construct_stack)
layer("Transformer", _whole, __init__=_construct_whole)
