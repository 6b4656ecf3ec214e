"""Trading channels for blocks of pixels, as `pixel_shuffle` does, and `channel_shuffle`."""

from __future__ import annotations

import math

from gradten._core.arguments import freeze
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import permute_axes, to_shape
from gradten._rules.shape import pixel_shuffle as rules

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


@pure
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Move channels into blocks of pixels: `[..., c*r*r, h, w]` becomes `[..., c, h*r, w*r]`.

    >>> gt.pixel_shuffle(gt.zeros(channel=12, row=5, column=5), 2).shape
    (3, 10, 10)
    """
    result = check(rules.pixel_shuffle, (input,), freeze(upscale_factor))
    factor, planes = int(upscale_factor), math.prod(result.shape[:-2])
    blocks = to_shape(input, (planes, factor, factor, *input._meta.shape[-2:]))
    return finish(to_shape(permute_axes(blocks, (0, 3, 1, 4, 2)), result.shape), result)


@pure
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`.

    >>> gt.pixel_unshuffle(gt.zeros(channel=3, row=10, column=10), 2).shape
    (12, 5, 5)
    """
    result = check(rules.pixel_unshuffle, (input,), freeze(downscale_factor))
    factor, planes = int(downscale_factor), math.prod(input._meta.shape[:-2])
    blocks = to_shape(input, (planes, result.shape[-2], factor, result.shape[-1], factor))
    return finish(to_shape(permute_axes(blocks, (0, 2, 4, 1, 3)), result.shape), result)


@pure
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave the `groups` of channels of `[batch, channel, ...]`, as in ShuffleNet.

    >>> gt.channel_shuffle(gt.arange(6).reshape(1, 6, 1), 2).flatten().tolist()
    [0, 3, 1, 4, 2, 5]
    """
    result = check(rules.channel_shuffle, (input,), freeze(groups))
    batch, channels, *rest = result.shape
    grouped = to_shape(input, (batch, int(groups), channels // int(groups), math.prod(rest)))
    shuffled = to_shape(permute_axes(grouped, (0, 2, 1, 3)), result.shape)
    # A single group needs no copy above, but the result must not share the input's memory.
    return finish(shuffled.clone() if groups in (1, channels) else shuffled, result)
