"""ONNX's operators of neural networks in ours, written as in `onnx_operators`."""

import math
from functools import partial

import gradten as gt
from gradten import nn


def _sides(x, kernel, strides, dilations, pads, auto_pad):
    """The padding before and after each of the last dims."""
    if not auto_pad.startswith("SAME"):
        pads = pads or [0] * 2 * len(kernel)
        return pads[: len(kernel)], pads[len(kernel) :]
    dims = zip(x.shape[2:], kernel, strides, dilations, strict=True)
    totals = [max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in dims]
    halves = [n // 2 for n in totals], [n - n // 2 for n in totals]
    return halves if auto_pad == "SAME_UPPER" else halves[::-1]


def _padded(x, before, after, value=0):
    return gt.pad(
        x, [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair], value=value
    )


def _windowed(x, kernel, fill, *, strides=None, dilations=None, pads=None, auto_pad="NOTSET"):
    """The input and the options of a sliding window. Uneven padding is added beforehand."""
    strides, dilations = (given or [1] * len(kernel) for given in (strides, dilations))
    before, after = _sides(x, kernel, strides, dilations, pads, auto_pad)
    if before != after or any(2 * n > k for n, k in zip(before, kernel, strict=True)):
        x, before = _padded(x, before, after, fill), 0
    return x, {"stride": strides, "padding": before} | (
        {"dilation": dilations} if max(dilations) > 1 else {}
    )


def _conv(x, weight, bias=None, *, kernel_shape=None, group=1, **window):
    x, options = _windowed(x, weight.shape[2:], 0, **window)
    return getattr(gt, f"conv{x.ndim - 2}d")(x, weight, bias, groups=group, **options)


def _conv_transpose(x, weight, *, strides=1, dilations=1, group=1, output_padding=0, **frame):
    function = partial(getattr(gt, f"conv_transpose{x.ndim - 2}d"), x, weight, None, strides)
    if "output_shape" not in frame and "auto_pad" not in frame:
        padding = frame.get("pads", [0, 0, 0])[: x.ndim - 2]
        return function(padding, output_padding, group, dilations)
    y = function(0, output_padding, group, dilations)
    wanted = frame.get("output_shape") or [n * s for n, s in zip(x.shape[2:], strides, strict=True)]
    return _padded(y, [0] * len(wanted), [n - m for n, m in zip(wanted, y.shape[2:], strict=True)])


def _max_pool(x, *, kernel_shape, ceil_mode=0, storage_order=0, outputs=1, **window):
    function = getattr(gt, f"max_pool{x.ndim - 2}d")
    x, options = _windowed(x, kernel_shape, -math.inf if x.dtype.is_floating_point else 0, **window)
    y = function(x, kernel_shape, ceil_mode=bool(ceil_mode), return_indices=outputs > 1, **options)
    if not storage_order:
        return y
    height, width = x.shape[2:]
    return y[0], y[1] % width * height + y[1] // width


def _max_unpool(x, indices, shape=None, *, kernel_shape, strides):
    function = getattr(gt, f"max_unpool{x.ndim - 2}d")
    return function(x, indices, kernel_shape, strides, 0, None if shape is None else shape.tolist())


def _lp_pool(x, *, kernel_shape, p=2, ceil_mode=0, **window):
    x, options = _windowed(x.abs(), kernel_shape, 0, **window)
    padding = options.pop("padding") or [0] * len(kernel_shape)
    function = getattr(gt, f"lp_pool{x.ndim - 2}d")
    return function(_padded(x, padding, padding), p, kernel_shape, **options)


def _average_pool(x, *, kernel_shape, ceil_mode=0, count_include_pad=0, **window):
    function = getattr(gt, f"avg_pool{x.ndim - 2}d")

    def pooled(x):
        x, options = _windowed(x, kernel_shape, 0, **window)
        flags = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
        return function(x, kernel_shape, **options, **flags)

    # The divisor is 1, unless padding that was added beforehand has been counted.
    return pooled(x) if count_include_pad else pooled(x) / pooled(gt.ones_like(x))


def _global(function):
    return lambda x: function(x.flatten(2), 1).reshape(*x.shape[:2], *[1] * (x.ndim - 2))


def _col2im(x, size, block, *, strides=1, pads=None, dilations=1):
    size = size.tolist()
    pads = pads[: len(size)] if pads else 0
    return gt.fold(x, size, block.tolist(), dilations, pads, strides)


_RESIZING = {
    ("nearest", "asymmetric", "floor"): {"mode": "nearest"},
    ("nearest", "half_pixel", "round_prefer_floor"): {"mode": "nearest-exact"},
    **{
        (mode, places, "round_prefer_floor"): {"mode": f"bi{mode}", "align_corners": aligned}
        for mode in ("linear", "cubic")
        for places, aligned in (("half_pixel", False), ("align_corners", True))
    },
}


def _resizing(attributes):
    """The options of `interpolate` for a way to resize. Those that it lacks keep their names."""
    defaults = {
        "mode": "nearest",
        "coordinate_transformation_mode": "half_pixel",
        "nearest_mode": "round_prefer_floor",
    }
    way = {name: attributes.get(name, default) for name, default in defaults.items()}
    rest = {name: value for name, value in attributes.items() if name not in (*way, "axes")}
    rest |= {"antialias": True} if "antialias" in rest else {}
    return _RESIZING.get(tuple(way.values()), way) | rest


def _resize(x, roi=None, scales=None, sizes=None, **attributes):
    axes = attributes.get("axes", range(x.ndim))
    given = dict(zip(axes, (sizes if scales is None else scales).tolist(), strict=True))
    target = {"size" if scales is None else "scale_factor": [given[2], given[3]]}
    options = _resizing(attributes)
    if options == {"mode": "nearest-exact"} and scales is None:
        # Between two entries they take the first, and we take the second.
        return gt.interpolate(x.flip(2, 3), **target, **options).flip(2, 3)
    return gt.interpolate(x, **target, **options)


def _grid_sample(x, grid, *, mode="linear", padding_mode="zeros", align_corners=0):
    mode = mode if mode == "nearest" else f"bi{mode}"
    return gt.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def _affine_grid(theta, size, *, align_corners=0):
    return gt.affine_grid(theta, size.tolist(), bool(align_corners))


def _batch_norm(x, scale, bias, mean, var, *, epsilon=1e-5, training_mode=0):
    """Its running variance is the biased one, so the test takes ours back to that."""
    running = gt.buffer(mean.clone()), gt.buffer(var.clone())
    y = gt.batch_norm(x, *running, scale, bias, bool(training_mode), 0.1, epsilon)
    biased = (running[1] - 0.9 * var) * (1 - x.shape[1] / x.numel()) + 0.9 * var
    return (y, running[0], biased) if training_mode else y


def _layer_norm(x, scale, bias, *, axis=-1, epsilon=1e-5):
    var, mean = gt.var_mean(x, list(range(axis % x.ndim, x.ndim)), correction=0, keepdim=True)
    return gt.layer_norm(x, x.shape[axis:], scale, bias, epsilon), mean, (var + epsilon).rsqrt()


def _loss(function, x, target, weight=None, *, ignore_index=-100, reduction="mean", outputs=1):
    loss = function(x, target, 1, weight=weight, ignore_index=ignore_index, reduction=reduction)
    return [loss, x.log_softmax(1)][:outputs]


def _dropout(x, given=None, training=None, *, seed=0, ratio=0.5, outputs=1):
    p = ratio if given is None else given.item()
    y = gt.dropout(x, p, training is not None and training.item())
    return [y, y.ne(0)][:outputs]


def _attention_mask(q, k, mask, start, lengths, is_causal, left_window_size, right_window_size):
    """What is added to the scores, for queries whose positions begin at `start`."""
    keys = gt.arange(k.shape[2], device=q.device)
    behind = gt.arange(q.shape[2], device=q.device)[:, None] + start - keys[None]
    allowed = (behind >= 0) | (not is_causal)
    allowed &= (behind <= left_window_size) | (left_window_size < 0)
    allowed &= (-behind <= right_window_size) | (right_window_size < 0)
    allowed &= True if lengths is None else keys < lengths
    if mask is None or mask.dtype is gt.bool:
        return allowed if mask is None else allowed & gt.pad(mask, (0, len(keys) - mask.shape[-1]))
    return gt.where(
        allowed, gt.pad(mask, (0, len(keys) - mask.shape[-1]), value=-math.inf), -math.inf
    )


def _attention(q, k, v, mask=None, past_k=None, past_v=None, lengths=None, *, outputs=1, **given):
    merged, start = q.ndim == 3, 0
    if merged:
        heads = given["q_num_heads"], given["kv_num_heads"], given["kv_num_heads"]
        q, k, v = (
            x.unflatten(2, (h, -1)).transpose(1, 2) for x, h in zip((q, k, v), heads, strict=True)
        )
    if past_k is not None:
        k, v, start = gt.cat([past_k, k], 2), gt.cat([past_v, v], 2), past_k.shape[2]
    if lengths is not None:
        lengths = lengths.reshape(-1, 1, 1, 1)
        start = lengths - q.shape[2]
    causal = bool(given.get("is_causal"))
    windows = given.get("left_window_size", -1), given.get("right_window_size", -1)
    full = _attention_mask(q, k, mask, start, lengths, causal, *windows)
    options = {name: given[name] for name in ("scale", "softcap") if given.get(name)}
    attend = partial(gt.scaled_dot_product_attention, q, k, enable_gqa=True, **options)
    plain = mask is None and past_k is None and lengths is None and windows == (-1, -1)
    y = attend(v, is_causal=causal) if plain else attend(v, full)
    results = [y.transpose(1, 2).flatten(2) if merged else y, *([k, v] * (past_k is not None))]
    if len(results) == outputs:
        return results
    stage = given.get("qk_matmul_output_mode", 0)
    if stage == 3:
        identity = gt.eye(k.shape[2], dtype=k.dtype, device=k.device).expand(*k.shape[:2], -1, -1)
        return [*results, attend(identity, full)]
    k = k.repeat_interleave(q.shape[1] // k.shape[1], 1)
    scores = q @ k.mT * given.get("scale", q.shape[3] ** -0.5)
    if stage == 2:
        scores = gt.where(full, scores, -math.inf) if full.dtype is gt.bool else scores + full
    return [*results, scores]


def _recurrent(kind, gates, x, w, r, b=None, lengths=None, *initial, hidden_size, outputs, **given):
    """`gates` says where each of our gates lies among theirs."""
    ways, batch_first = len(w), bool(given.get("layout"))
    options = {"peepholes": initial[2]} if initial[2:] else {}
    layer = kind(x.shape[2], hidden_size, bidirectional=ways == 2, **options).to(x.device)
    b = w.new_zeros(ways, 2 * w.shape[1]) if b is None else b
    for way, suffix in enumerate(("_l0", "_l0_reverse")[:ways]):
        parts = (w[way], r[way], *b[way].chunk(2))
        for name, part in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), parts, strict=True):
            getattr(layer, name + suffix).assign(
                part.unflatten(0, (len(gates), -1))[gates].flatten(0, 1)
            )
    x, backwards = x.transpose(0, 1) if batch_first else x, given.get("direction") == "reverse"
    y, last = layer(x.flip(0) if backwards else x, lengths=lengths)
    y = (y.flip(0) if backwards else y).unflatten(2, (ways, -1))
    last = [h.transpose(0, 1) if batch_first else h for h in (last if kind is nn.LSTM else [last])]
    results = [y.transpose(0, 1) if batch_first else y.transpose(1, 2), *last]
    return [results[i].detach() for i in outputs]


LAYERS = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "MaxUnpool": _max_unpool,
    "LpPool": _lp_pool,
    "AveragePool": _average_pool,
    "GlobalMaxPool": _global(gt.adaptive_max_pool1d),
    "GlobalAveragePool": _global(gt.adaptive_avg_pool1d),
    "Col2Im": _col2im,
    "GridSample": _grid_sample,
    "AffineGrid": _affine_grid,
    "LRN": lambda x, *, size, alpha=1e-4, beta=0.75, bias=1.0: gt.local_response_norm(
        x, size, alpha, beta, bias
    ),
    "Resize": _resize,
    "Upsample": lambda x, scales, *, mode: gt.interpolate(x, None, scales.tolist()[2:], mode),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": lambda x, scale, bias, *, epsilon=1e-5: gt.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "GroupNormalization": lambda x, scale, bias, *, num_groups, epsilon=1e-5: gt.group_norm(
        x, num_groups, scale, bias, epsilon
    ),
    "LayerNormalization": _layer_norm,
    "RMSNormalization": lambda x, scale, *, axis=-1, epsilon=1e-5: gt.rms_norm(
        x, x.shape[axis:], scale, epsilon
    ),
    "NegativeLogLikelihoodLoss": partial(_loss, gt.nll_loss),
    "SoftmaxCrossEntropyLoss": partial(_loss, gt.cross_entropy),
    "Dropout": _dropout,
    "Attention": _attention,
    "RNN": partial(_recurrent, nn.RNN, [0]),
    "GRU": partial(_recurrent, nn.GRU, [1, 0, 2]),
    "LSTM": partial(_recurrent, nn.LSTM, [0, 2, 3, 1]),
}
