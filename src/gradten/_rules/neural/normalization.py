"""Rules for the normalizations, each of which gives the dims of its input back."""

from collections.abc import Sequence
from dataclasses import replace

from gradten._rules.common.fitting import check_positive, floats, last_axes, match_shapes, one_each
from gradten._rules.common.shapes import total_size
from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown, as_flag, as_size, check_number
from gradten._rules.neural.windows import whole_number
from gradten._spec.matching import align
from gradten._spec.printing import show_item, show_shape
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Axis, Dims, Group, Item, Spec, split
from gradten.errors import ArgumentError, GradientError, ShapeError


def _requested_shape(normalized_shape: object) -> Dims:
    sizes = normalized_shape if isinstance(normalized_shape, tuple) else (normalized_shape,)
    if not sizes:
        raise ShapeError("normalized_shape needs at least one size")
    unknown = isinstance(normalized_shape, Unknown) and normalized_shape.type is not int
    if unknown or any(isinstance(size, Repeated) for size in sizes):
        return ANY_SHAPE
    return tuple(Axis(None, as_size(size)) for size in sizes)


def _over_last_dims(input: Spec, normalized_shape: object, **affine: Spec | None) -> Dims:
    wanted = {"normalized_shape": _requested_shape(normalized_shape)}
    wanted |= {role: x.shape for role, x in affine.items() if x is not None}
    rank = next((len(dims) for dims in wanted.values() if split(dims)[1] is None), None)
    if rank is None:
        return input.shape
    last: Dims = tuple(last_axes(input, rank, "input")[1])
    for role, dims in wanted.items():
        last = match_shapes(last, dims, role + " must be the input's last dims, {}, got {}")
    return input.shape


@rule
def layer_norm(
    input: Spec,
    weight: Spec | None = None,
    bias: Spec | None = None,
    normalized_shape: object = UNKNOWN,
    eps: object = 1e-5,
) -> Spec:
    result = floats(input, weight, bias)
    check_positive("eps", eps, or_zero=True)
    return result.shaped(_over_last_dims(input, normalized_shape, weight=weight, bias=bias))


@rule
def rms_norm(
    input: Spec, weight: Spec | None = None, normalized_shape: object = UNKNOWN, eps: object = None
) -> Spec:
    return layer_norm.function(input, weight, None, normalized_shape, 0 if eps is None else eps)


def _per_channel(input: Spec, eps: object, **vectors: Spec | None) -> tuple[Axis, Axis, Dims]:
    """The batch dim, the channel dim and the rest."""
    check_positive("eps", eps, or_zero=True)
    try:
        ((_, batch), (_, channels)), rest = align((ANY_AXIS, ANY_AXIS, Group()), input.shape)
    except ShapeError:
        raise ShapeError(
            f"input must be [batch, channel, ...], got {show_shape(input.shape)}"
        ) from None
    one_each(channels, "channel", **vectors)
    return batch, channels, rest


@rule
def group_norm(
    input: Spec,
    weight: Spec | None = None,
    bias: Spec | None = None,
    num_groups: object = UNKNOWN,
    eps: object = 1e-5,
) -> Spec:
    result = floats(input, weight, bias)
    channels = _per_channel(input, eps, weight=weight, bias=bias)[1]
    groups = whole_number("num_groups", num_groups, 1)
    if isinstance(channels.size, int) and isinstance(groups, int) and channels.size % groups:
        raise ShapeError(f"the channels, {show_item(channels)}, are no multiple of {groups} groups")
    return result.shaped(input.shape)


def _check_running(
    input: Spec,
    vectors: tuple[Spec | None, ...],
    flag: str,
    own_statistics: object,
    momentum: object,
    eps: object,
) -> tuple[Spec, Axis, Dims]:
    """The result of a normalization with running statistics, the batch dim and the last dims."""
    running_mean, running_var, weight, bias = vectors
    running = {"running_mean": running_mean, "running_var": running_var}
    given = {role: x for role, x in running.items() if x is not None}
    for role, x in given.items():
        if x.gradient:
            raise GradientError(f"{role} cannot have a gradient", remedy="use gt.buffer")
    constants = [replace(x, gradient=False) for x in given.values()]
    result = floats(input, weight, bias, *constants)
    batch, _, rest = _per_channel(input, eps, **running, weight=weight, bias=bias)
    check_number("momentum", momentum)
    if as_flag(flag, own_statistics) is False and len(given) < 2:
        raise ArgumentError(f"with {flag}=False, running_mean and running_var are needed")
    return result.shaped(input.shape), batch, rest


def _require_spread(dims: Sequence[Item], per: str, remedy: str | None = None) -> None:
    if total_size(dims) == 1:
        raise ShapeError(f"a variance needs more than 1 value per {per}", remedy=remedy)


@rule
def batch_norm(
    input: Spec,
    running_mean: Spec | None = None,
    running_var: Spec | None = None,
    weight: Spec | None = None,
    bias: Spec | None = None,
    training: object = False,
    momentum: object = 0.1,
    eps: object = 1e-5,
) -> Spec:
    vectors = running_mean, running_var, weight, bias
    result, batch, rest = _check_running(input, vectors, "training", training, momentum, eps)
    if training is True:
        _require_spread((batch, *rest), "channel", "use a larger batch, or evaluation mode")
    return result


@rule
def instance_norm(
    input: Spec,
    running_mean: Spec | None = None,
    running_var: Spec | None = None,
    weight: Spec | None = None,
    bias: Spec | None = None,
    use_input_stats: object = True,
    momentum: object = 0.1,
    eps: object = 1e-5,
) -> Spec:
    vectors = running_mean, running_var, weight, bias
    result, _, rest = _check_running(
        input, vectors, "use_input_stats", use_input_stats, momentum, eps
    )
    if use_input_stats is True:
        _require_spread(rest, "channel of a sample")
    return result
