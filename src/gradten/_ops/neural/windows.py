"""The primitives over sliding windows. They take float32 or float64 batches of images.

Convolutions, sums and maxima take volumes too, with three tracks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradten._backend.fused import Taps
from gradten._backend.protocol import ArrayType
from gradten._backend.windows import ConvSizes, Track, Tracks, patches_shape, pooled_shape
from gradten._core import batching
from gradten._core.batching import merged
from gradten._core.dispatch import RESULT, Derivative, Joint, Plan, apply, operation
from gradten._core.fusing import declined_plan
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops import batch_rules
from gradten._ops.compose import ensure_shape, prepare
from gradten._ops.neural.blending import Blend, blend
from gradten._ops.reduce.primitives import sum_to
from gradten._rules.common.operands import combine
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

Ints: TypeAlias = int | Sequence[int]
"""A size for every dim that windows slide along, or one for each."""

_SINGLE_ROW = Track(size=1, taps=1, stride=1, padding=0, dilation=1, windows=1)


def per_dim_values(value: object, rank: int) -> tuple[int, ...]:
    """An option that its rule has accepted, as a tuple with one int for each of `rank` dims."""
    values = value if isinstance(value, tuple) else (value,)
    return values * (rank // len(values))


def tracks_of(*fields: Sequence[int]) -> Tracks:
    """Tracks from each field's values along 1 to 3 dims. A sequence is an image of one row."""
    tracks = tuple([Track(*values) for values in zip(*fields, strict=True)])
    return tracks if len(tracks) > 1 else (_SINGLE_ROW, *tracks)


def as_images(x: Tensor, rank: int) -> Tensor:
    """An operand with `rank` dims after its channels, and perhaps a batch, as four or five dims."""
    shape = x._meta.shape
    return ensure_shape(prepare(x), (1, *shape[:-rank])[-2:] + (1,) * (rank == 1) + shape[-rank:])


def _result_spec(shape: tuple[int, ...], *operands: Spec) -> Spec:
    return combine(*operands).shaped(unnamed_axes(shape))


def _patches(x: Spec, tracks: Tracks, shape: tuple[int, ...]) -> Spec:
    return _result_spec(shape, x)


def extract(images: Tensor, tracks: Tracks) -> Tensor:
    """Every window, as `[channel, tap down, tap across, batch, window down, window across]`."""
    return apply(_EXTRACT, (images,), (tracks, patches_shape(images.shape, tracks)))


@operation(Rule("extract_windows", _patches))
def _EXTRACT(result: Meta, x: Meta, tracks: Tracks, _: object) -> Plan:
    return Plan(
        x.backend.windows.extract(x.array_type, tracks),
        Derivative(lambda gradient: overlap_add(gradient, tracks, x.shape)),
        batch=batch_rules.extract_windows,
    )


def overlap_add(patches: Tensor, tracks: Tracks, images: tuple[int, ...]) -> Tensor:
    """The adjoint of `extract`."""
    return apply(_OVERLAP_ADD, (patches,), (tracks, images))


@operation(Rule("backward", _patches))
def _OVERLAP_ADD(result: Meta, patches: Meta, tracks: Tracks, _: object) -> Plan:
    return Plan(
        result.backend.windows.overlap_add(result.array_type, tracks),
        Derivative(lambda gradient: extract(gradient, tracks)),
        batch=batch_rules.overlap_add,
    )


def _pool_volumes(
    pool: Callable[[Tensor, Tracks], Tensor], volumes: Tensor, tracks: Tracks
) -> Tensor:
    """Pool each plane, and then along the depth. In this order the first maximum stays first."""
    (batch, channels, depth, *plane), deep = volumes.shape, tracks[0]
    pooled = pool(ensure_shape(volumes, (batch, channels * depth, *plane)), tracks[1:])
    area = math.prod(pooled.shape[2:])
    if (deep.taps, deep.stride) != (1, 1):
        whole_rows = _SINGLE_ROW._replace(size=area, windows=area)
        pooled = pool(ensure_shape(pooled, (batch, channels, depth, area)), (deep, whole_rows))
    return ensure_shape(pooled, pooled_shape(volumes.shape, tracks))


def window_sums(images: Tensor, tracks: Tracks) -> Tensor:
    """The sum of each window, as `[batch, channel, window down, window across]`."""
    sums = blend(images, box_steps(tracks))
    return _sum_windows(images, tracks) if sums is None else sums


def box_steps(tracks: Tracks) -> list[Blend]:
    """The steps by which `blend` sums the windows along the last dims."""
    return [
        (axis, track.windows, Taps(track.taps * track.windows, _box, (track,)))
        for axis, track in enumerate(tracks, -len(tracks))
        if (track.taps, track.stride, track.padding) != (1, 1, 0)
    ]


def _box(track: Track) -> tuple[NDArray[Any], float]:
    starts = np.arange(track.windows) * track.stride - track.padding
    places = starts + np.arange(track.taps)[:, None] * track.dilation
    return np.where(places < track.size, places, -1), 1.0


def _sum_windows(images: Tensor, tracks: Tracks) -> Tensor:
    if len(tracks) == 3:
        return _pool_volumes(_sum_windows, images, tracks)
    if math.prod(patches_shape(images.shape, tracks)) <= 3 * images._meta.size:
        return extract(images, tracks).sum((1, 2)).transpose(0, 1)
    # Windows that overlap much would take many times the memory of the images.
    batch, channels = images.shape[:2]
    sizes = ConvSizes(batch * channels, 1, 1, 1, tracks)
    sums: Tensor = apply(_BOX_FILTER, (ensure_shape(images, sizes.images),), (sizes, False))
    return ensure_shape(sums, (batch, channels, *sizes.responses[2:]))


def _box_filter_spec(x: Spec, sizes: ConvSizes, adjoint: bool) -> Spec:
    return _result_spec(sizes.images if adjoint else sizes.responses, x)


@operation(Rule("avg_pool", _box_filter_spec))
def _BOX_FILTER(result: Meta, x: Meta, sizes: ConvSizes, adjoint: bool) -> Plan:
    """A convolution with a filter of ones, or its adjoint."""
    backend, ones = x.backend, ArrayType(sizes.filters, x.array_type.dtype)
    make = backend.windows.convolve_to_images if adjoint else backend.windows.convolve
    convolve = make(sizes, ones.dtype)
    return Plan(
        lambda data: convolve(data, backend.full(ones, 1)),
        Derivative(lambda gradient: apply(_BOX_FILTER, (gradient,), (sizes, not adjoint))),
        batch=batch_rules.with_longer_batch,
    )


def window_maximum(images: Tensor, tracks: Tracks) -> Tensor:
    if len(tracks) == 3:
        return _pool_volumes(window_maximum, images, tracks)
    return apply(_MAXIMUM, (images,), (tracks, pooled_shape(images.shape, tracks)))


@operation(Rule("max_pool", _patches))
def _MAXIMUM(result: Meta, x: Meta, tracks: Tracks, _: object) -> Plan:
    def derivative(gradient: Tensor, _: object, images: Tensor, y: Tensor) -> list[Tensor]:
        return [apply(_MAXIMUM_BACKWARD, (gradient, images, y), (tracks,))]

    def composed(images: Tensor, y: Tensor) -> Tensor:
        taps = extract(images, tracks).flatten(1, 2)
        padding = extract(images.new_ones(x.shape), tracks).flatten(1, 2).eq(0)
        largest = taps.detach().masked_fill(padding, -math.inf).argmax(1, True)
        return taps.gather(1, largest).squeeze(1).transpose(0, 1)

    kernel = x.backend.windows.maximum(x.array_type, tracks)
    return Plan(kernel, joint=Joint(derivative, (0, RESULT), composed), batch=merged)


@operation(Rule("backward", lambda gradient, x, *_: x))
def _MAXIMUM_BACKWARD(result: Meta, gradient: Meta, x: Meta, y: Meta, tracks: Tracks) -> Plan:
    return Plan(x.backend.windows.maximum_backward(x.array_type, tracks), batch=merged)


# Images, filters and responses form one trilinear sum. Each operation below is its derivative by
# one of the three, so the derivatives of each are the other two.


def _flops(sizes: ConvSizes) -> int:
    return 2 * math.prod(sizes.responses) * math.prod(sizes.filters[1:])


@operation(Rule("convolution", lambda a, b, sizes: _result_spec(sizes.responses, a, b)))
def TO_RESPONSES(result: Meta, images: Meta, filters: Meta, sizes: ConvSizes) -> Plan:
    return Plan(
        result.backend.windows.convolution("convolve", sizes, result.array_type.dtype),
        Derivative(lambda g, filters: apply(TO_IMAGES, (g, filters), (sizes,)), (1,)),
        Derivative(lambda g, images: apply(_TO_FILTERS, (g, images), (sizes,)), (0,)),
        flops=_flops(sizes),
        batch=batch_rules.convolution,
    )


@operation(Rule("transposed convolution", lambda a, b, sizes: _result_spec(sizes.images, a, b)))
def TO_IMAGES(result: Meta, responses: Meta, filters: Meta, sizes: ConvSizes) -> Plan:
    return Plan(
        result.backend.windows.convolution("convolve_to_images", sizes, result.array_type.dtype),
        Derivative(lambda g, filters: apply(TO_RESPONSES, (g, filters), (sizes,)), (1,)),
        Derivative(lambda g, responses: apply(_TO_FILTERS, (responses, g), (sizes,)), (0,)),
        flops=_flops(sizes),
        batch=batch_rules.convolution,
    )


def _biased_spec(x: Spec, filters: Spec, bias: Spec, sizes: ConvSizes, adjoint: bool) -> Spec:
    return _result_spec(sizes.images if adjoint else sizes.responses, x, filters, bias)


@operation(Rule("convolution", _biased_spec))
def WITH_BIAS(
    result: Meta, x: Meta, filters: Meta, bias: Meta, sizes: ConvSizes, adjoint: bool
) -> Plan:
    """`TO_RESPONSES`, or with `adjoint` `TO_IMAGES`, plus a bias for each channel."""
    method = "convolve_to_images" if adjoint else "convolve"
    kernel = result.backend.windows.with_bias(method, sizes, result.array_type.dtype)
    if kernel is None:
        return declined_plan()
    there, back = (TO_IMAGES, TO_RESPONSES) if adjoint else (TO_RESPONSES, TO_IMAGES)
    column = *bias.shape, *(1,) * len(sizes.tracks)

    def in_two_steps(x: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
        y: Tensor = apply(there, (x, filters), (sizes,))
        return y + ensure_shape(bias, column)

    return Plan(
        kernel,
        Derivative(lambda g, filters: apply(back, (g, filters), (sizes,)), (1,)),
        Derivative(lambda g, x: apply(_TO_FILTERS, (x, g) if adjoint else (g, x), (sizes,)), (0,)),
        Derivative(lambda g: ensure_shape(sum_to(g, column), bias.shape)),
        flops=_flops(sizes),
        batch=batching.composed(in_two_steps),
    )


@operation(Rule("backward", lambda a, b, sizes: _result_spec(sizes.filters, a, b)))
def _TO_FILTERS(result: Meta, responses: Meta, images: Meta, sizes: ConvSizes) -> Plan:
    return Plan(
        result.backend.windows.convolution("convolve_to_filters", sizes, result.array_type.dtype),
        Derivative(lambda g, images: apply(TO_RESPONSES, (images, g), (sizes,)), (1,)),
        Derivative(lambda g, responses: apply(TO_IMAGES, (responses, g), (sizes,)), (0,)),
        flops=_flops(sizes),
        batch=batch_rules.filter_gradient,
    )
