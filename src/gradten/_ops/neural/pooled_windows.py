"""The steps of pooling, on batches of images or volumes as `as_images` gives them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradten._backend.fused import Taps
from gradten._backend.windows import Track, Tracks
from gradten._core.batching import merged
from gradten._core.dispatch import Plan, apply, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import where
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, fuse
from gradten._ops.create.primitives import constant_table
from gradten._ops.index.primitives import Lookup, gather_op
from gradten._ops.neural.blending import blend
from gradten._ops.neural.interpolate import pick_slices
from gradten._ops.neural.windows import tracks_of, window_maximum, window_sums
from gradten._ops.reduce.min_max import argmax
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

_Dims: TypeAlias = tuple[tuple[int, ...], ...]
_PICK = gather_op("max_pool")
_TAPS = Lookup("max_pool")
_share = fuse(
    formula(
        "share",
        lambda x, share: where(share > 0, x * share, 0),
        x=lambda g, share: where(share > 0, g * share, 0),
    )
)


def _is_global(tracks: Tracks) -> bool:
    return all((t.taps, t.padding, t.dilation, t.windows) == (t.size, 0, 1, 1) for t in tracks)


def _planes(images: Tensor) -> Tensor:
    return ensure_shape(images, (*images.shape[:2], math.prod(images.shape[2:])))


def at_places(images: Tensor, places: Tensor) -> Tensor:
    """The maxima, from the result of `places_of_maxima`."""
    return apply(_PICK, (_planes(images), _planes(places)), (2,))


def maxima(images: Tensor, tracks: Tracks) -> Tensor:
    if not _is_global(tracks):
        return window_maximum(images, tracks)
    planes = _planes(images)
    return apply(_PICK, (planes, argmax(planes, 2, keepdim=True)), (2,))


def means(images: Tensor, tracks: Tracks, with_padding: bool) -> Tensor:
    if _is_global(tracks):
        return images.mean(tuple(range(2, images.ndim)))
    sums = window_sums(images, tracks)
    return sums / constant_table(images, images.dtype, _divisors, tracks, with_padding)


def _divisors(tracks: Tracks, with_padding: bool) -> NDArray[Any]:
    """How many entries count in each window. What `ceil_mode` adds after the padding never does."""

    def along(track: Track) -> NDArray[Any]:
        margin = track.padding * with_padding
        starts = np.arange(track.windows) * track.stride - track.padding
        first, end = np.clip([starts, starts + track.taps], -margin, track.size + margin)
        counts = np.asarray(end - first)
        # Equal counts broadcast, so that the table of a volume is usually small.
        return counts[:1] if np.all(counts == counts[0]) else counts

    return reduce(np.multiply.outer, map(along, tracks))


def sliding_places(track: Track) -> NDArray[Any]:
    """The places of each window, as `[window, tap]`. A tap outside repeats the nearest inside."""
    starts = np.arange(track.windows)[:, None] * track.stride - track.padding
    first, last = -(starts // track.dilation), (track.size - 1 - starts) // track.dilation
    taps = np.clip(np.arange(track.taps), first, last)
    return np.asarray(np.clip(starts + taps * track.dilation, 0, track.size - 1))


def adaptive_places(sizes: tuple[int, int]) -> NDArray[Any]:
    """`sliding_places` for a dim's size and a count of windows. A short window repeats its last."""
    size, windows = sizes
    edges = np.arange(windows + 1)[:, None] * size
    starts, ends = edges[:-1] // windows, -(-edges[1:] // windows)
    return np.asarray(np.minimum(starts + np.arange((ends - starts).max()), ends - 1))


def _adaptive_shares(sizes: tuple[int, int]) -> NDArray[Any]:
    """`[window, tap, 1]`: each tap's share of the mean, which is 0 for a repeat."""
    fresh = np.diff(adaptive_places(sizes), prepend=-1) > 0
    return np.asarray(fresh / fresh.sum(1, keepdims=True))[..., None]


def _adaptive_taps(sizes: tuple[int, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    shares = _adaptive_shares(sizes)[..., 0].T
    return np.where(shares > 0, adaptive_places(sizes).T, -1), shares


def adapt(images: Tensor, windows: Sequence[int], mean: bool) -> Tensor:
    """The means or maxima of so many windows along each dim."""
    given, dims = images, tuple(zip(images.shape[2:], windows, strict=True))
    is_uneven = len(dims) == 3 or any(size % count for size, count in dims)
    if not mean and is_uneven and (places := _find_maxima(images, dims)) is not None:
        return at_places(images, places)
    for axis, count in enumerate(windows, 2):
        if images.shape[axis] % count:
            images = _even_out(images, axis, count, mean)
    if mean and images is not given and images.shape[2:] == tuple(windows):
        return images
    sizes, rank = images.shape[2:], len(windows)
    taps = [size // count for size, count in zip(sizes, windows, strict=True)]
    tracks = tracks_of(sizes, taps, taps, (0,) * rank, (1,) * rank, windows)
    return means(images, tracks, True) if mean else maxima(images, tracks)


def _even_out(images: Tensor, axis: int, windows: int, mean: bool) -> Tensor:
    """Replace overlapping windows along `axis` by their means, or else lay them end to end."""
    sizes = images.shape[axis], windows
    terms = Taps(sum(sizes), _adaptive_taps, (sizes,))
    if mean and (blended := blend(images, axis, windows, terms)) is not None:
        return blended
    taps, restore = pick_slices(
        images, axis, constant_table(images, dtypes.int64, adaptive_places, sizes)
    )
    if not mean:
        return restore(taps)
    shares = constant_table(images, images.dtype, _adaptive_shares, sizes)
    return restore(_share(taps, shares).sum(1))


def _places_spec(x: Spec, dims: _Dims) -> Spec:
    shape = (*x.shape[:2], *unnamed_axes(tuple([dim[-1] for dim in dims])))
    return replace(x, gradient=False, dtype=dtypes.only(dtypes.int64), shape=shape)


@operation(Rule("max_pool", _places_spec))
def _PLACES(result: Meta, x: Meta, dims: _Dims) -> Plan:
    kernel = (
        x.backend.windows.places_of_maxima(x.array_type, dims) if x.size and result.size else None
    )
    return declined_plan() if kernel is None else Plan(kernel, batch=merged)


def _find_maxima(images: Tensor, dims: _Dims) -> Tensor | None:
    """`places_of_maxima`, if the device has a kernel for that."""
    operands = (images.detach(),)
    return apply(_PLACES, operands, (dims,)) if is_offered(_PLACES, operands, (dims,)) else None


def places_of_maxima(images: Tensor, places_of: Callable[..., NDArray[Any]], dims: _Dims) -> Tensor:
    """Where each window's first maximum lies in its flattened plane or volume.

    `places_of(dim)` gives the places of the windows, for each of `dims`. The last dim is searched
    first, and one tap at a time.
    """
    if (located := _find_maxima(images, dims)) is not None:
        return located
    x, found, step = images.detach(), None, 1
    for axis in range(x.ndim - 1, 1, -1):
        places = constant_table(x, dtypes.int64, places_of, dims[axis - 2])
        column = (len(places), *(1,) * (x.ndim - 1 - axis))
        best = chosen = x
        for tap, index in enumerate(places.unbind(1)):
            values, at = _TAPS.take(x, [index], axis), ensure_shape(index, column) * step
            if found is not None:
                at = at + _TAPS.take(found, [index], axis)
            if tap:
                # Integers are blended, since that is faster than a choice that cannot be foreseen.
                is_better = (values > best) | values.isnan()
                best, chosen = best.maximum(values), chosen + (at - chosen) * is_better
            else:
                best, chosen = values, at
        x, found, step = best, chosen.expand(best.shape), step * x.shape[axis]
    assert found is not None
    return found.contiguous()
