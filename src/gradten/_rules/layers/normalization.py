"""Rules for the normalization layers."""

from dataclasses import replace

from gradten._rules.common.fitting import check_positive, check_probability, maybe_batched
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown
from gradten._rules.layers.parts import (
    check_flags,
    check_multiple,
    layer,
    optional,
    parameter,
    perhaps,
    require_size,
    size,
)
from gradten._rules.neural import normalization as rules
from gradten._rules.neural.windows import SPATIAL, whole_number
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import ANY_SHAPE, UNCHECKED, Axis, Spec, split
from gradten.errors import ShapeError


def _scale(normalized_shape: object) -> Spec:
    sizes = normalized_shape if isinstance(normalized_shape, tuple) else (normalized_shape,)
    if any(isinstance(n, Repeated) for n in sizes) or (
        isinstance(normalized_shape, Unknown) and normalized_shape.type is not int
    ):
        return parameter().shaped(ANY_SHAPE)
    return parameter(*[size("normalized_shape", value) for value in sizes])


def _last_dims_weight(normalized_shape: object, elementwise_affine: object = True) -> Spec | None:
    return optional(elementwise_affine, _scale(normalized_shape))


def _layer_norm_bias(
    normalized_shape: object, elementwise_affine: object = True, bias: object = True
) -> Spec | None:
    return _last_dims_weight(normalized_shape, elementwise_affine) if bias is True else None


def _new_layer_norm(
    normalized_shape: object,
    eps: object = 1e-5,
    elementwise_affine: object = True,
    bias: object = True,
) -> None:
    _scale(normalized_shape)
    rules.layer_norm.function(UNCHECKED, normalized_shape=normalized_shape, eps=eps)
    check_flags(elementwise_affine=elementwise_affine, bias=bias)


def _layer_norm(input: Spec, normalized_shape: object, elementwise_affine: object = True) -> Spec:
    weight = perhaps(elementwise_affine, _scale(normalized_shape))
    return rules.layer_norm(input, weight, normalized_shape=normalized_shape)


def _new_rms_norm(
    normalized_shape: object, eps: object = None, elementwise_affine: object = True
) -> None:
    _new_layer_norm(normalized_shape, 0 if eps is None else eps, elementwise_affine)


def _rms_norm(input: Spec, normalized_shape: object, elementwise_affine: object = True) -> Spec:
    weight = perhaps(elementwise_affine, _scale(normalized_shape))
    return rules.rms_norm(input, weight, normalized_shape=normalized_shape)


layer(
    "LayerNorm",
    _layer_norm,
    __init__=_new_layer_norm,
    weight=_last_dims_weight,
    bias=_layer_norm_bias,
)
layer("RMSNorm", _rms_norm, __init__=_new_rms_norm, weight=_last_dims_weight)


def _check_channels(input: Spec, name: str, channels: object) -> None:
    """Check the second dim of `input`, since the layer may have no weight to compare it with."""
    head = split(input.shape)[0]
    if len(head) > 1:
        require_size("the channel dim, the second,", head[1], name, size(name, channels))


def _group_weight(num_channels: object, affine: object = True) -> Spec | None:
    return optional(affine, parameter(size("num_channels", num_channels)))


def _group_bias(num_channels: object, affine: object = True, bias: object = True) -> Spec | None:
    return _group_weight(num_channels, affine) if bias is True else None


def _new_group_norm(
    num_groups: object,
    num_channels: object,
    eps: object = 1e-5,
    affine: object = True,
    bias: object = True,
) -> None:
    groups = whole_number("num_groups", num_groups, 1)
    check_multiple("num_channels", size("num_channels", num_channels), "num_groups", groups)
    check_positive("eps", eps, or_zero=True)
    check_flags(affine=affine, bias=bias)


def _group_norm(
    input: Spec, num_groups: object, num_channels: object, affine: object = True
) -> Spec:
    _check_channels(input, "num_channels", num_channels)
    weight = perhaps(affine, parameter(size("num_channels", num_channels)))
    return rules.group_norm(input, weight, num_groups=num_groups)


layer("GroupNorm", _group_norm, __init__=_new_group_norm, weight=_group_weight, bias=_group_bias)


def _batch_norm(input: Spec, rank: int, channels: object, weight: Spec | None, own: object) -> Spec:
    head, group, tail = split(input.shape)
    known, least = len(head) + len(tail), 2 if rank == 1 else rank + 2
    if known > rank + 2 or (group is None and known < least):
        layout = "channel] or [batch, " * (rank == 1) + ", ".join(("channel", *SPATIAL[rank]))
        raise ShapeError(f"input must be [batch, {layout}], got {show_shape(input.shape)}")
    _check_channels(input, "num_features", channels)
    if rank > 1 and len(tail) > rank:
        _check_channels(input.shaped((tail[0], *tail[-rank - 1 :])), "num_features", channels)
    return rules.batch_norm(input, weight=weight, training=own)


def _sync_batch_norm(
    input: Spec, _: int, channels: object, weight: Spec | None, __: object
) -> Spec:
    _check_channels(input, "num_features", channels)
    return rules.batch_norm(input, weight=weight, training=UNKNOWN)


def _instance_norm(
    input: Spec, rank: int, channels: object, weight: Spec | None, own: object
) -> Spec:
    _, axes = maybe_batched(input, "channel", *SPATIAL[rank])
    require_size("the channel dim", axes[0], "num_features", size("num_features", channels))
    batched = input if input.rank == rank + 2 else input.shaped((Axis(None, 1), *axes))
    return rules.instance_norm(batched, weight=weight, use_input_stats=own).shaped(input.shape)


def _tracking(kind: str, rank: int, default: bool) -> None:
    """Enter a batch or instance norm. `affine` and `track_running_stats` share the `default`.

    A `rank` of 0 stands for any.
    """

    def weight(num_features: object, affine: object = default) -> Spec | None:
        return optional(affine, parameter(size("num_features", num_features)))

    def shift(num_features: object, affine: object = default, bias: object = True) -> Spec | None:
        return weight(num_features, affine) if bias is True else None

    def running(num_features: object, track_running_stats: object = default) -> Spec | None:
        spec = weight(num_features, track_running_stats)
        return spec and replace(spec, gradient=False)

    def count(num_features: object, track_running_stats: object = default) -> Spec | None:
        spec = running(num_features, track_running_stats)
        return spec and replace(spec, dtype=dtypes.only(dtypes.int64), shape=())

    def construct(
        num_features: object,
        eps: object = 1e-5,
        momentum: object = 0.1,
        affine: object = default,
        track_running_stats: object = default,
        bias: object = True,
    ) -> None:
        size("num_features", num_features)
        check_positive("eps", eps, or_zero=True)
        if momentum is not None:
            check_probability("momentum", momentum)
        check_flags(affine=affine, track_running_stats=track_running_stats, bias=bias)

    def call(
        input: Spec,
        num_features: object,
        affine: object = default,
        track_running_stats: object = default,
    ) -> Spec:
        # With running statistics, `train` and `eval` decide whether the input's own are used.
        own = True if track_running_stats is False else UNKNOWN
        scale = perhaps(affine, parameter(size("num_features", num_features)))
        normalize = {"Batch": _batch_norm, "SyncBatch": _sync_batch_norm}.get(kind, _instance_norm)
        return normalize(input, rank, num_features, scale, own)

    statistics = {"running_mean": running, "running_var": running, "num_batches_tracked": count}
    name = f"{kind}Norm{rank}d" if rank else f"{kind}Norm"
    layer(name, call, __init__=construct, weight=weight, bias=shift, **statistics)


for _rank in SPATIAL:
    _tracking("Batch", _rank, True)
    _tracking("Instance", _rank, False)
_tracking("SyncBatch", 0, True)
