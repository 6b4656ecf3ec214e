"""Layer, RMS, group, batch and instance normalization. Each saves no large array but its input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradten._backend.fused import GroupNormalization, Normalization
from gradten._core.arguments import as_float, freeze, number, operand
from gradten._core.batching import composed, elementwise
from gradten._core.dispatch import (
    RESULT,
    Derivative,
    Joint,
    Op,
    Operand,
    Plan,
    apply,
    apply_several,
    check,
    operation,
)
from gradten._core.fusing import ABSENT, declined_plan, is_offered
from gradten._core.storage import Meta, is_tensor, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import sqrt, where
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, finish, fuse, prepare
from gradten._ops.neural.windows import Ints
from gradten._ops.pointwise.lowering import like_first, pointwise
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import span_of, sum_to
from gradten._ops.reduce.spread import around_mean, around_zero
from gradten._ops.shape.primitives import concatenate, slice_axis
from gradten._rules.common.operands import combine
from gradten._rules.common.table import Rule
from gradten._rules.neural import normalization as rules
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._transforms.calls import BatchedCall

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]

# The mean is `centre + residual`: see `reduce/spread.py`.
_AFFINE = formula(
    "normalize",
    lambda x, centre, residual, scale, weight, bias: (
        (x - centre - residual) * scale * weight + bias
    ),
    x=lambda g, scale, weight: g * (scale * weight),
    weight=lambda g, x, centre, residual, scale: g * ((x - centre - residual) * scale),
    bias=lambda g: g,
)
_rescaled = fuse(formula("normalize", lambda x, scale, weight, bias: x * scale * weight + bias))
_inverse_of_variance = fuse(formula("rsqrt", lambda variance, eps: 1 / sqrt(variance + eps)))
_inverse_of_deviation = fuse(
    formula(
        "rsqrt",
        # Where `eps` makes no difference, the square is left out, since it may be out of range.
        lambda std, eps: 1 / where(std * 1e-9 > sqrt(eps), std, sqrt(std * std + eps)),
    )
)
_moved_mean = fuse(
    formula(
        "batch_norm",
        lambda old, centre, residual, rate: old * (1 - rate) + (centre + residual) * rate,
    )
)
_moved_variance = fuse(
    formula(
        "batch_norm", lambda old, std, factor, rate: old * (1 - rate) + std * std * (factor * rate)
    )
)
_alignment = fuse(formula("alignment", lambda g, x, centre, scale: g * ((x - centre) * scale)))
_slope = fuse(
    formula("slope", lambda along, shift, residual, scale: along - shift * (residual * scale))
)
_shift = fuse(
    formula("shift", lambda shift, residual, scale, slope: shift - residual * scale * slope)
)
_projected = fuse(
    formula(
        "normalize_grad",
        lambda g, x, centre, scale, shift, slope: (
            (g - shift - (x - centre) * scale * slope) * scale
        ),
    )
)


def _lower_affine(result: Meta, x: Meta, *others: object) -> Plan:
    plan = pointwise(_AFFINE, result, x, *others)
    column = (x.shape[1], 1) if len(x.shape) == 3 and x.size else None
    shapes = [entry.shape for entry in others if isinstance(entry, Meta)]
    if column and all(shape in (column, (1, *column)) for shape in shapes):
        plan.kernel = x.backend.fused.normalize_channels(x.array_type) or plan.kernel
    return plan


_WITH_FIXED_STATISTICS = Op(Rule("normalize", like_first), _lower_affine)


@operation(Rule("normalization", like_first))
def _WITH_OWN_STATISTICS(result: Meta, x: Meta, *arguments: Any) -> Plan:
    """`_AFFINE`, whose derivative also follows how the mean and `scale` depend on `x`.

    The arguments are the other operands of `_AFFINE`, and then the axes of a statistic.
    """
    *others, axes = arguments
    centred, weighted = isinstance(others[0], Meta), isinstance(others[3], Meta)

    def of_input(
        g: Tensor, x: Tensor, centre: Operand, residual: Operand, scale: Tensor, weight: Tensor
    ) -> Tensor:
        g = g * weight if weighted else g
        slope = _alignment(g, x, centre, scale)
        slope = slope.mean(axes, True)
        shift = centre
        if centred:
            # The two large passes leave the residual out, and the small sums make up for that.
            shift = g.mean(axes, True)
            slope = _slope(slope, shift, residual, scale)
            shift = _shift(shift, residual, scale, slope)
        return _projected(g, x, centre, scale, shift, slope)

    plan = _lower_affine(result, x, *others)
    derivatives = (Derivative(of_input, (0, 1, 2, 3, 4)), *plan.derivatives[1:])

    def shares(g: Tensor, wanted: tuple[bool, ...], *operands: Operand) -> list[Tensor | None]:
        return [
            d.function(g, *[operands[i] for i in d.needs]) if d and needed else None
            for d, needed in zip(derivatives, wanted, strict=True)
        ]

    def recordable(
        x: Tensor, centre: Tensor, _: Operand, scale: Tensor, *affine: Operand
    ) -> Tensor:
        if centred:
            x = x - centre
            x = x - x.mean(axes, True)
        standard = x * scale
        variance = (standard * standard).mean(axes, True)
        # This factor is 1, and has the derivatives that `scale` has as a function of `x`.
        factor = (1 + (variance - variance.detach())).rsqrt()
        return _rescaled(standard, factor, *affine)

    return Plan(plan.kernel, joint=Joint(shares, (0, 1, 2, 3, 4, 5), recordable), batch=elementwise)


class _View(NamedTuple):
    """The shape that the input is seen in, the axes of a statistic, and the weight's shape."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    channels: tuple[int, ...]

    def affine(self, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> list[Operand]:
        return [
            operand(absent, x) if given is None else ensure_shape(prepare(given), self.channels)
            for given, absent in ((weight, 1.0), (bias, 0.0))
        ]


def _normalize(
    input: Tensor,
    view: _View,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centred: bool = True,
) -> tuple[Tensor, list[Tensor]]:
    """The result, and if it is `centred` the centre, the residual and the standard deviation."""
    x = ensure_shape(prepare(input), view.shape)
    span = span_of(x._meta, view.axes)
    mean: Sequence[Operand]
    if centred:
        *mean, std = statistics = around_mean(x.detach(), span, span.terms, root=True)
    else:
        mean, std, statistics = [operand(0.0, x)] * 2, around_zero(x.detach(), span, span.terms), []
    scale = _inverse_of_deviation(std, operand(eps, x))
    operands = (x, *mean, scale, *view.affine(x, weight, bias))
    return apply(_WITH_OWN_STATISTICS, operands, (view.axes,)), statistics


def _view_of_groups(sizes: GroupNormalization) -> _View:
    batch, channels, size = sizes.rows
    if not sizes.groups:
        return _View(sizes.rows, (0, 2), (channels, 1))
    split = sizes.groups, channels // sizes.groups
    return _View((batch, *split, size), (2, 3), (*split, 1))


def _compose_groups(sizes: GroupNormalization, x: Tensor, *affine: Operand) -> list[Tensor]:
    """The results of `_GROUPS`, by other operations."""
    weight, bias = (given if is_tensor(given) else None for given in affine)
    y, statistics = _normalize(x, _view_of_groups(sizes), weight, bias, sizes.eps)
    statistics.append(_inverse_of_deviation(statistics[-1], operand(sizes.eps, x)))
    table = concatenate([ensure_shape(row, (1, sizes.all_groups)) for row in statistics], 0)
    return [ensure_shape(y, sizes.x.shape), table]


def _groups_results(
    x: Spec, weight: object, bias: object, sizes: GroupNormalization
) -> tuple[Spec, Spec]:
    y = combine(x, *(given for given in (weight, bias) if isinstance(given, Spec))).shaped(x.shape)
    return y, replace(y, gradient=False, shape=unnamed_axes((4, sizes.all_groups)))


@operation(Rule("normalization", _groups_results))
def _GROUPS(
    results: object, x: Meta, weight: object, bias: object, sizes: GroupNormalization
) -> Plan:
    kernel = x.backend.fused.normalize_groups(sizes) if x.size else None
    if kernel is None:
        return declined_plan()

    def backward(g: Tensor, wanted: object, *saved: Operand) -> list[Tensor]:
        x, weight, _, statistics = saved
        return apply_several(_GROUPS_BACKWARD, (g, x, weight, statistics), (sizes,))

    def recordable(x: Tensor, weight: Operand, bias: Operand, _: Tensor) -> Tensor:
        return _compose_groups(sizes, x, weight, bias)[0]

    joint = Joint(backward, (0, 1, 2, RESULT - 1), recordable)
    return Plan(kernel, joint=joint, batch=composed(partial(_compose_groups, sizes)))


def _groups_gradients(gradient: Spec, x: Spec, *_: object) -> tuple[Spec, ...]:
    return x, x.shaped(x.shape[1:2]), x.shaped(x.shape[1:2])


@operation(Rule("backward", _groups_gradients))
def _GROUPS_BACKWARD(results: object, gradient: Meta, *others: Any) -> Plan:
    sizes: GroupNormalization = others[-1]
    view = _view_of_groups(sizes)

    def for_each_example(g: Tensor, x: Tensor, weight: Operand, table: Tensor) -> list[Tensor]:
        kept = tuple(1 if axis in view.axes else size for axis, size in enumerate(view.shape))
        centre, residual, _, scale = (ensure_shape(row, kept) for row in table.unbind(0))
        g = ensure_shape(g, view.shape)
        normal = (ensure_shape(x, view.shape) - centre - residual) * scale
        sums = [sum_to(terms, view.channels) for terms in (g * normal, g)]
        g = g * ensure_shape(weight, view.channels) if is_tensor(weight) else g
        slope = (g * normal).mean(view.axes, True)
        return [(g - g.mean(view.axes, True) - normal * slope) * scale, *sums]

    kernel = gradient.backend.fused.normalize_groups_backward(sizes)
    return Plan(kernel, batch=composed(for_each_example))


def _by_groups(
    input: Tensor, groups: int, affine: Sequence[Tensor | None], eps: float
) -> list[Tensor] | None:
    """The results of `_GROUPS` for `[batch, channel, ...]`, if the device has that kernel."""
    x = prepare(input)
    operands = x, *[ABSENT if given is None else prepare(given) for given in affine]
    options = (GroupNormalization(x._meta.array_type, groups, as_float(eps)),)
    return (
        apply_several(_GROUPS, operands, options)
        if is_offered(_GROUPS, operands, options)
        else None
    )


def _of_rows(x: Meta, normalized_shape: object, eps: float, centred: bool) -> Normalization:
    rank = len(normalized_shape) if isinstance(normalized_shape, tuple) else 1
    return Normalization(x.array_type, rank, centred, as_float(eps))


def _compose_rows(sizes: Normalization, x: Tensor, *affine: Operand | None) -> Tensor:
    shape, rank = sizes.x.shape, sizes.rank
    view = _View(shape, tuple(range(len(shape) - rank, len(shape))), shape[-rank:])
    weight, bias = (given if is_tensor(given) else None for given in affine)
    return _normalize(x, view, weight, bias, sizes.eps, sizes.centred)[0].to(x.dtype)


def _batched_rows(call: BatchedCall) -> Tensor | list[Tensor]:
    if not any(call.batched[1:]):
        return call.run(call.operands)
    (y,) = call.run((call.whole(0), ABSENT, ABSENT))
    weight, bias = (call.padded(index, y.ndim - 1) for index in (1, 2))
    y = y * weight if is_tensor(weight) else y
    return y + bias if is_tensor(bias) else y


def _lower_rows(
    centred: bool, result: Meta, x: Meta, weight: object, bias: object, shape: object, eps: float
) -> Plan:
    sizes = _of_rows(x, shape, eps, centred)
    kernel = x.backend.fused.normalize(sizes) if x.size else None
    if kernel is None:
        return declined_plan()

    def backward(
        gradient: Tensor, wanted: tuple[bool, ...], x: Tensor, weight: Operand, bias: Operand
    ) -> list[Tensor]:
        return apply_several(_ROWS_BACKWARD, (gradient, x, weight), (sizes, any(wanted[1:])))

    return Plan(
        kernel, joint=Joint(backward, (0, 1, 2), partial(_compose_rows, sizes)), batch=_batched_rows
    )


_LAYER_NORM = Op(rules.layer_norm, partial(_lower_rows, True))
_RMS_NORM = Op(Rule("rms_norm", rules.layer_norm.function), partial(_lower_rows, False))


def _rows_gradients(
    gradient: Spec, x: Spec, weight: object, sizes: Normalization, affine: bool
) -> Spec | tuple[Spec, ...]:
    row = x.shaped(x.shape[-sizes.rank :])
    return (x, row, row) if affine else x


@operation(Rule("backward", _rows_gradients))
def _ROWS_BACKWARD(
    result: object, gradient: Meta, x: Meta, weight: object, sizes: Normalization, affine: bool
) -> Plan:
    def for_each_example(g: Tensor, x: Tensor, weight: Operand) -> list[Tensor]:
        """The kernel sums the gradients of the weight and the bias over all the rows."""
        of_x: Tensor = apply(
            _ROWS_BACKWARD, (g * weight if is_tensor(weight) else g, x, ABSENT), (sizes, False)
        )
        if not affine:
            return [of_x]
        row, op = x.shape[-sizes.rank :], _LAYER_NORM if sizes.centred else _RMS_NORM
        standard = _over_last_dims(op, x._meta, x, None, None, row, sizes.eps)
        return [of_x, sum_to(g * standard, row), sum_to(g, row)]

    def batch(call: BatchedCall) -> list[Tensor]:
        if affine or call.batched[2]:
            return call.composed(for_each_example)
        g, rows = call.whole(0), call.whole(1)
        return call.run((g, rows, call.operands[2]), (sizes._replace(x=rows._meta.array_type),))

    return Plan(x.backend.fused.normalize_backward(sizes, affine), batch=batch)


def _over_last_dims(
    op: Op,
    result: Meta,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    shape: object,
    eps: float,
) -> Tensor:
    operands = x, ABSENT if weight is None else weight, ABSENT if bias is None else bias
    if is_offered(op, operands, (shape, eps)):
        return apply(op, operands, (shape, eps))
    sizes = _of_rows(result, shape, eps, op is _LAYER_NORM)
    return finish(_compose_rows(sizes, x, weight, bias), result)


@pure
def layer_norm(
    input: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over the last dims.

    Their sizes are `normalized_shape`, which is the shape of `weight` and `bias` too.

    >>> gt.layer_norm(gt.tensor([[1.0, 5.0]]), 2, eps=0).tolist()
    [[-1.0, 1.0]]
    """
    sizes, eps = freeze(normalized_shape), number(eps)
    result = check(rules.layer_norm, (input, weight, bias), sizes, eps)
    return _over_last_dims(_LAYER_NORM, result, input, weight, bias, sizes, eps)


@pure
def rms_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * weight`, over the last dims, as in `layer_norm`.

    `eps` defaults to the machine epsilon of float32, or of float64 for such an input.

    >>> gt.rms_norm(gt.tensor([-2.0, 2.0]), 2, eps=0).tolist()
    [-1.0, 1.0]
    """
    sizes, given = freeze(normalized_shape), number(eps)
    result = check(rules.rms_norm, (input, weight), sizes, given)
    if given is None:
        given = float(np.finfo("f8" if result.dtype.itemsize == 8 else "f4").eps)
    return _over_last_dims(_RMS_NORM, result, input, weight, None, sizes, given)


@pure
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each group of channels in each sample of `[batch, channel, ...]`.

    `weight` and `bias` have one entry per channel.

    >>> gt.group_norm(gt.tensor([[1.0, 5.0, 4.0, 2.0]]), 2, eps=0).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    groups, eps = number(num_groups), number(eps)
    result = check(rules.group_norm, (input, weight, bias), groups, eps)
    if fused := _by_groups(input, groups, (weight, bias), eps):
        return finish(fused[0], result)
    batch, channels, *rest = result.shape
    split = groups, channels // groups
    view = _View((batch, *split, math.prod(rest)), (2, 3), (*split, 1))
    return finish(_normalize(input, view, weight, bias, eps)[0], result)


def _normalize_channels(
    result: Meta,
    axes: tuple[int, ...],
    input: Tensor,
    running: tuple[Tensor | None, Tensor | None],
    affine: tuple[Tensor | None, Tensor | None],
    own_statistics: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """Normalize `[batch, channel, rest]` over `axes`, or else by the running statistics."""
    batch, channels, *rest = result.shape
    view = _View((batch, channels, math.prod(rest)), axes, (channels, 1))
    if not own_statistics:
        x = ensure_shape(prepare(input), view.shape)
        centre, spread = (ensure_shape(prepare(s), view.channels) for s in running if s is not None)
        scale = _inverse_of_variance(spread, operand(eps, x))
        operands = (x, centre, operand(0.0, x), scale, *view.affine(x, *affine))
        return finish(apply(_WITH_FIXED_STATISTICS, operands), result)
    fused = _by_groups(input, 0 if 0 in axes else channels, affine, eps)
    y, statistics = (fused[0], []) if fused else _normalize(input, view, *affine, eps)
    if result.size and any(old is not None for old in running):
        shape = (channels,) if 0 in axes else (batch, channels)
        rows = (slice_axis(fused[1], 0, range(i, i + 1)) for i in range(3)) if fused else statistics
        centre, residual, std = (ensure_shape(row, shape) for row in rows)
        count = math.prod(view.shape[axis] for axis in axes)
        latest = (
            (_moved_mean, centre, residual),
            (_moved_variance, std, operand(count / (count - 1), y)),
        )
        for old, (move, *new) in zip(running, latest, strict=True):
            if old is not None:
                moved = move(prepare(old), *new, operand(momentum, y))
                old.assign((moved if 0 in axes else moved.mean(0)).to(old.dtype))
    return finish(y, result)


@pure
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of `[batch, channel, ...]`, by the running statistics.

    While `training` it uses the batch's own instead, and moves the running ones towards them by
    `momentum`, in place. The running variance is the unbiased one.

    >>> mean, var = gt.zeros(1), gt.ones(1)
    >>> gt.batch_norm(gt.tensor([[1.0], [3.0]]), mean, var, training=True, momentum=0.5).shape
    (2, 1)
    >>> mean.item(), var.item()
    (1.0, 1.5)
    """
    running, affine = (running_mean, running_var), (weight, bias)
    options = number(training), number(momentum), number(eps)
    result = check(rules.batch_norm, (input, *running, *affine), *options)
    return _normalize_channels(result, (0, 2), input, running, affine, *options)


@pure
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`batch_norm` with statistics for each sample. The running ones follow their average.

    >>> gt.instance_norm(gt.tensor([[[1.0, 5.0]], [[4.0, 2.0]]]), eps=0).tolist()
    [[[-1.0, 1.0]], [[1.0, -1.0]]]
    """
    running, affine = (running_mean, running_var), (weight, bias)
    options = number(use_input_stats), number(momentum), number(eps)
    result = check(rules.instance_norm, (input, *running, *affine), *options)
    return _normalize_channels(result, (2,), input, running, affine, *options)
