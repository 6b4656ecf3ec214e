"""Maximum and average pooling, over fixed windows or to a fixed size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.windows import Track, Tracks
from gradten._core.arguments import freeze, number
from gradten._core.boundary import public
from gradten._core.dispatch import apply, check
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import where
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, finish, fuse
from gradten._ops.create.primitives import constant_table
from gradten._ops.index.primitives import gather_op
from gradten._ops.neural.interpolate import pick_slices
from gradten._ops.neural.windows import (
    Ints,
    as_images,
    per_dim_values,
    tracks_of,
    window_maximum,
    window_sums,
)
from gradten._ops.reduce.min_max import argmax
from gradten._rules.common.table import Rule
from gradten._rules.neural import pooling as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "max_pool1d",
    "max_pool2d",
]

_PICK = gather_op("max_pool")
_share = fuse(
    formula(
        "share",
        lambda x, share: where(share > 0, x * share, 0),
        x=lambda g, share: where(share > 0, g * share, 0),
    )
)


def _tracks(x: Tensor, result: Meta, rank: int, kernel: object, *moves: object) -> Tracks:
    stride, *others = moves
    fields = (kernel, kernel if stride is None else stride, *others)
    return tracks_of(
        x.shape[-rank:], *(per_dim_values(f, rank) for f in fields), result.shape[-rank:]
    )


def _max_pool(rule: Rule[Spec], rank: int, x: Tensor, options: Any, ceil_mode: bool) -> Tensor:
    result = check(rule, (x,), *options, number(ceil_mode))
    return finish(_maxima(as_images(x, rank), _tracks(x, result, rank, *options)), result)


def _is_global(tracks: Tracks) -> bool:
    return all((t.taps, t.padding, t.dilation, t.windows) == (t.size, 0, 1, 1) for t in tracks)


def _maxima(images: Tensor, tracks: Tracks) -> Tensor:
    if not _is_global(tracks):
        return window_maximum(images, tracks)
    planes = _planes(images)
    return apply(_PICK, (planes, argmax(planes, 2, keepdim=True)), (2,))


def _planes(images: Tensor) -> Tensor:
    return ensure_shape(images, (*images.shape[:2], math.prod(images.shape[2:])))


def _avg_pool(
    rule: Rule[Spec], rank: int, x: Tensor, options: Any, ceil_mode: bool, with_padding: bool
) -> Tensor:
    result = check(rule, (x,), *options, number(ceil_mode), number(with_padding))
    tracks = _tracks(x, result, rank, *options, 1)
    return finish(_means(as_images(x, rank), tracks, bool(with_padding)), result)


def _means(images: Tensor, tracks: Tracks, with_padding: bool) -> Tensor:
    if _is_global(tracks):
        return _planes(images).mean(2)
    sums = window_sums(images, tracks)
    return sums / constant_table(images, images.dtype, _divisors, tracks, with_padding)


def _divisors(tracks: Tracks, with_padding: bool) -> NDArray[Any]:
    """How many entries count in each window. What `ceil_mode` adds after the padding never does."""

    def along(track: Track) -> NDArray[Any]:
        margin = track.padding * with_padding
        starts = np.arange(track.windows) * track.stride - track.padding
        first, end = np.clip([starts, starts + track.taps], -margin, track.size + margin)
        return np.asarray(end - first)

    return np.outer(*map(along, tracks))


def _adaptive_places(size: int, windows: int) -> NDArray[Any]:
    """The places of each window, as `[window, tap]`. A short window repeats its last place."""
    edges = np.arange(windows + 1)[:, None] * size
    starts, ends = edges[:-1] // windows, -(-edges[1:] // windows)
    return np.asarray(np.minimum(starts + np.arange((ends - starts).max()), ends - 1))


def _adaptive_shares(size: int, windows: int) -> NDArray[Any]:
    """`[window, tap, 1]`: each tap's share of the mean, which is 0 for a repeat."""
    fresh = np.diff(_adaptive_places(size, windows), prepend=-1) > 0
    return np.asarray(fresh / fresh.sum(1, keepdims=True))[..., None]


def _adaptive(rule: Rule[Spec], rank: int, x: Tensor, output_size: object, mean: bool) -> Tensor:
    result = check(rule, (x,), freeze(output_size))
    images, windows = as_images(x, rank), (1, *result.shape[-rank:])[-2:]
    for axis, count in enumerate(windows, 2):
        if images.shape[axis] % count:
            images = _even_out(images, axis, count, mean)
    sizes = images.shape[2:]
    taps = [size // count for size, count in zip(sizes, windows, strict=True)]
    tracks = tracks_of(sizes, taps, taps, (0, 0), (1, 1), windows)
    return finish(_means(images, tracks, True) if mean else _maxima(images, tracks), result)


def _even_out(images: Tensor, axis: int, windows: int, mean: bool) -> Tensor:
    """Replace overlapping windows along `axis` by their means, or else lay them end to end."""
    sizes = images.shape[axis], windows
    taps, restore = pick_slices(
        images, axis, constant_table(images, dtypes.int64, _adaptive_places, *sizes)
    )
    if not mean:
        return restore(taps)
    terms = _share(taps, constant_table(images, images.dtype, _adaptive_shares, *sizes))
    return restore(terms.sum(1))


@public
def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """`max_pool2d` along the last dim of `[batch, channel, length]`.

    >>> gt.max_pool1d(gt.tensor([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[3.0, 2.0]]
    """
    options = freeze((kernel_size, stride, padding, dilation))
    return _max_pool(rules.max_pool1d, 1, input, options, ceil_mode)


@public
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window of `[batch, channel, height, width]`; the batch may be absent.

    `stride` defaults to `kernel_size`. The gradient goes to a window's first maximum.

    >>> gt.max_pool2d(gt.ones(2, 3, 5, 5), 2, ceil_mode=True).shape
    (2, 3, 3, 3)
    """
    options = freeze((kernel_size, stride, padding, dilation))
    return _max_pool(rules.max_pool2d, 2, input, options, ceil_mode)


@public
def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` along the last dim of `[batch, channel, length]`.

    >>> gt.avg_pool1d(gt.tensor([[1.0, 3.0, 2.0, 0.0]]), 2).tolist()
    [[2.0, 1.0]]
    """
    options = freeze((kernel_size, stride, padding))
    return _avg_pool(rules.avg_pool1d, 1, input, options, ceil_mode, count_include_pad)


@public
def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `[batch, channel, height, width]`; the batch may be absent.

    `stride` defaults to `kernel_size`. The padding counts as zeros, or else not at all.

    >>> gt.avg_pool2d(gt.ones(1, 2, 2), 2, padding=1).tolist()
    [[[0.25, 0.25], [0.25, 0.25]]]
    """
    options = freeze((kernel_size, stride, padding))
    return _avg_pool(rules.avg_pool2d, 2, input, options, ceil_mode, count_include_pad)


@public
def adaptive_avg_pool1d(input: Tensor, output_size: Ints) -> Tensor:
    """`avg_pool1d` with windows that give `output_size` results.

    >>> gt.adaptive_avg_pool1d(gt.tensor([[1.0, 3.0, 7.0]]), 2).tolist()
    [[2.0, 5.0]]
    """
    return _adaptive(rules.adaptive_avg_pool1d, 1, input, output_size, mean=True)


@public
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """`avg_pool2d` with windows that give `output_size`, in which `None` keeps a size.

    >>> gt.adaptive_avg_pool2d(gt.ones(2, 3, 7, 5), (1, None)).shape
    (2, 3, 1, 5)
    """
    return _adaptive(rules.adaptive_avg_pool2d, 2, input, output_size, mean=True)


@public
def adaptive_max_pool1d(input: Tensor, output_size: Ints) -> Tensor:
    """`max_pool1d` with windows that give `output_size` results.

    >>> gt.adaptive_max_pool1d(gt.tensor([[1.0, 3.0, 7.0]]), 2).tolist()
    [[3.0, 7.0]]
    """
    return _adaptive(rules.adaptive_max_pool1d, 1, input, output_size, mean=False)


@public
def adaptive_max_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """`max_pool2d` with windows that give `output_size`, in which `None` keeps a size.

    >>> gt.adaptive_max_pool2d(gt.ones(2, 3, 7, 5), 2).shape
    (2, 3, 2, 2)
    """
    return _adaptive(rules.adaptive_max_pool2d, 2, input, output_size, mean=False)
