"""The steps of pooling.

The fused ones take any leading dims, and give `None` where the device has no kernel. The composed
ones take batches of images or volumes, as `as_images` gives them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.fused import Taps
from gradten._backend.windows import Dims, MaxPooling, Track, Tracks, window_places
from gradten._core.arguments import operand
from gradten._core.autograd import recording
from gradten._core.batching import leading
from gradten._core.dispatch import RESULT, Derivative, Plan, apply, apply_several, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import Expr, equal, power, sqrt, where
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, fuse
from gradten._ops.create.primitives import constant_table
from gradten._ops.index.primitives import Lookup, gather_op
from gradten._ops.neural.blending import blend
from gradten._ops.neural.interpolate import pick_slices
from gradten._ops.neural.windows import box_steps, tracks_of, window_maximum, window_sums
from gradten._ops.reduce.min_max import argmax
from gradten._ops.shape.primitives import sized_spec, sizes_of, to_shape
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

_PICK = gather_op("max_pool")
_TAPS = Lookup("max_pool")
_share = fuse(
    formula(
        "share",
        lambda x, share: where(share > 0, x * share, 0),
        x=lambda g, share: where(share > 0, g * share, 0),
    )
)


def _root(root: Callable[[Expr, Expr], Expr]) -> Callable[..., Tensor]:
    """A sum of 0 gets no gradient, where that of the root is infinite."""
    return fuse(
        formula(
            "lp_pool",
            lambda total, scale, exponent: root(total * scale, exponent),
            total=lambda g, total, exponent, y: where(
                equal(total, 0), 0, g * exponent * (y / total)
            ),
        )
    )


_any_root = _root(power)
_ROOTS: dict[float, Callable[..., Tensor]] = {
    2: _root(lambda x, _: sqrt(x)),
    4: _root(lambda x, _: sqrt(sqrt(x))),
}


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
    return _averaged(window_sums(images, tracks), tracks, with_padding)


def fused_means(x: Tensor, tracks: Tracks, with_padding: bool) -> Tensor | None:
    sums = None if _is_global(tracks) else blend(x, box_steps(tracks))
    return None if sums is None else _averaged(sums, tracks, with_padding)


def _averaged(sums: Tensor, tracks: Tracks, with_padding: bool) -> Tensor:
    return sums / constant_table(sums, sums.dtype, _divisors, tracks, with_padding)


def power_sum_roots(images: Tensor, tracks: Tracks, order: float) -> Tensor:
    """`sum(x ** order) ** (1 / order)` of each window, in float64."""
    # The powers may leave the range of float32 although their root does not.
    wide = images.double()
    sums = window_sums(wide.square().square() if order == 4 else wide**order, tracks)
    # As in PyTorch, a window that `ceil_mode` cuts short is scaled up to a whole one.
    scale = constant_table(sums, sums.dtype, _shortfalls, tracks)
    return _ROOTS.get(order, _any_root)(sums, scale, operand(1 / order, sums))


def _shortfalls(tracks: Tracks) -> NDArray[Any]:
    return np.asarray(math.prod(track.taps for track in tracks) / _divisors(tracks, True))


def _divisors(tracks: Tracks, with_padding: bool) -> NDArray[Any]:
    """How many entries count in each window. What `ceil_mode` adds after the padding never does."""

    def along(track: Track) -> NDArray[Any]:
        margin = track.padding * with_padding
        reach = (track.windows - 1) * track.stride + track.taps - track.padding
        if track.padding <= margin and reach <= track.size + margin:
            return np.array([track.taps])
        starts = np.arange(track.windows) * track.stride - track.padding
        first, end = np.clip([starts, starts + track.taps], -margin, track.size + margin)
        counts = np.asarray(end - first)
        # Equal counts broadcast, so that the table of a volume is usually small.
        return counts[:1] if np.all(counts == counts[0]) else counts

    return reduce(np.multiply.outer, map(along, tracks))


def _adaptive_shares(sizes: tuple[int, int]) -> NDArray[Any]:
    """`[window, tap, 1]`: each tap's share of the mean, which is 0 for a repeat."""
    fresh = np.diff(window_places(sizes), prepend=-1) > 0
    return np.asarray(fresh / fresh.sum(1, keepdims=True))[..., None]


def _adaptive_taps(sizes: tuple[int, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    shares = _adaptive_shares(sizes)[..., 0].T
    return np.where(shares > 0, window_places(sizes).T, -1), shares


def fused_adaptive_means(x: Tensor, dims: Dims) -> Tensor | None:
    steps = [
        (axis, count, Taps(size + count, _adaptive_taps, ((size, count),)))
        for axis, (size, count) in enumerate(dims, -len(dims))
        if size != count
    ]
    return blend(x, steps)


def adapt(images: Tensor, windows: Sequence[int], mean: bool) -> Tensor:
    """The means or maxima of so many windows along each dim."""
    given = images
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
    taps, restore = pick_slices(
        images, axis, constant_table(images, dtypes.int64, window_places, sizes)
    )
    if not mean:
        return restore(taps)
    shares = constant_table(images, images.dtype, _adaptive_shares, sizes)
    return restore(_share(taps, shares).sum(1))


def _maxima_specs(x: Spec, dims: Dims, indexed: bool, located: bool) -> Spec | tuple[Spec, Spec]:
    y = sized_spec(x, (*sizes_of(x)[: -len(dims)], *(dim[-1] for dim in dims)))
    return (y, replace(y, gradient=False, dtype=dtypes.only(dtypes.int64))) if located else y


@operation(Rule("max_pool", _maxima_specs))
def _MAXIMA(results: object, x: Meta, dims: Dims, indexed: bool, located: bool) -> Plan:
    sizes = MaxPooling(x.array_type, dims, indexed, located)
    kernel = x.backend.windows.maxima(sizes) if x.size and 0 not in sizes.result else None
    if kernel is None:
        return declined_plan()
    derivative = Derivative(lambda g, places: apply(_PLACE, (g, places), (dims,)), (RESULT - 1,))
    return Plan(kernel, derivative if located else None, batch=leading())


def _placed_spec(gradient: Spec, places: Spec, dims: Dims) -> Spec:
    return sized_spec(gradient, (*sizes_of(gradient)[: -len(dims)], *(dim[0] for dim in dims)))


@operation(Rule("backward", _placed_spec))
def _PLACE(result: Meta, given: Meta, places: Meta, dims: Dims) -> Plan:
    def derivative(gradient: Tensor, places: Tensor) -> Tensor:
        rows = math.prod(given.shape[: -len(dims)])
        x, index = (to_shape(y, (rows, y.numel() // rows)) for y in (gradient, places))
        return to_shape(apply(_PICK, (x, index), (1,)), given.shape)

    kernel = result.backend.windows.place_maxima(MaxPooling(result.array_type, dims, False, True))
    return Plan(kernel, Derivative(derivative, (1,)), batch=leading())


def fused_maxima(x: Tensor, dims: Dims, indexed: bool) -> list[Tensor] | None:
    """The maxima along the last `dims`, which their places follow at least if `indexed`."""
    options = dims, indexed, indexed or (x._meta.requires_grad and recording.get())
    return apply_several(_MAXIMA, (x,), options) if is_offered(_MAXIMA, (x,), options) else None


def places_of_maxima(images: Tensor, dims: Dims) -> Tensor:
    """Where each window's first maximum lies in its flattened plane or volume.

    The last dim is searched first, and one tap at a time.
    """
    x, found, step = images.detach(), None, 1
    for axis in range(x.ndim - 1, 1, -1):
        places = constant_table(x, dtypes.int64, window_places, dims[axis - 2])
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
