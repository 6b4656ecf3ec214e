"""`gt.unfold`, which lays an image's windows out as columns, and `fold`, which adds them back."""

from __future__ import annotations

import math

from gradten._backend.windows import Tracks
from gradten._core.arguments import freeze
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import ensure_shape, finish, prepare
from gradten._ops.neural.windows import (
    Ints,
    as_images,
    extract,
    overlap_add,
    per_dim_values,
    tracks_of,
)
from gradten._ops.recipes import pure
from gradten._rules.neural import fold as rules

__all__ = ["fold"]


def _tracks(plane: tuple[int, ...], options: list[object]) -> Tracks:
    taps, dilations, paddings, strides = (per_dim_values(value, 2) for value in options)
    moves = zip(plane, taps, strides, paddings, dilations, strict=True)
    windows = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in moves]
    return tracks_of(plane, taps, strides, paddings, dilations, windows)


@pure
def unfold_images(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """Each window of `[batch, channel, height, width]` as a column: `[batch, entries, windows]`.

    This is `gt.unfold`. As in PyTorch, the method `x.unfold` is another operation.

    >>> gt.unfold(gt.tensor([[[1.0, 2.0, 3.0]]]), (1, 2)).tolist()
    [[1.0, 2.0], [2.0, 3.0]]
    """
    options = list(map(freeze, (kernel_size, dilation, padding, stride)))
    result = check(rules.unfold_images, (input,), *options)
    patches = extract(as_images(input, 2), _tracks(input.shape[-2:], options))
    return finish(patches.permute(3, 0, 1, 2, 4, 5), result)


@pure
def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    """Put the columns of `gt.unfold` back into images, and add them where they overlap.

    >>> gt.fold(gt.tensor([[1.0, 2.0], [2.0, 3.0]]), (1, 3), (1, 2)).tolist()
    [[[1.0, 4.0, 3.0]]]
    """
    options = list(map(freeze, (kernel_size, dilation, padding, stride)))
    result = check(rules.fold, (input,), freeze(output_size), *options)
    images = (math.prod(result.shape[:-3]), *result.shape[-3:])
    down, across = tracks = _tracks(images[2:], options)
    shape = (*images[:2], down.taps, across.taps, down.windows, across.windows)
    patches = ensure_shape(prepare(input), shape).permute(1, 2, 3, 0, 4, 5)
    return finish(overlap_add(patches, tracks, images), result)
