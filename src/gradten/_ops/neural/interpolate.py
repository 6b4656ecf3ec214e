"""`interpolate`, which resizes one dim at a time, as a weighted sum of looked-up slices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradten._backend.fused import CUBIC_SLOPE, Taps
from gradten._core.arguments import foreign, freeze, number
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, finish, fuse, prepare
from gradten._ops.create.primitives import constant_table
from gradten._ops.index.embedding import embedding
from gradten._ops.neural.blending import Blend, blend
from gradten._ops.neural.windows import Ints
from gradten._ops.recipes import pure
from gradten._rules.neural import interpolate as rules
from gradten._spec import dtypes

__all__ = ["interpolate"]

_Table: TypeAlias = Callable[..., NDArray[Any]]
_CUBIC_TAPS = np.arange(-1, 3)[:, None]
_add_tap = fuse(
    formula(
        "interpolate",
        lambda total, x, weight: total + x * weight,
        total=lambda g: g,
        x=lambda g, weight: g * weight,
    )
)


def _as_rows(x: Tensor, axis: int) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The slices of `x` along `axis` as the rows of a matrix, and the way back from such rows."""
    moved = x.transpose(0, axis)
    size, *rest = moved.shape

    def restore(rows: Tensor) -> Tensor:
        return ensure_shape(rows, (math.prod(rows.shape[:-1]), *rest)).transpose(0, axis)

    return ensure_shape(moved, (size, math.prod(rest))), restore


def pick_slices(x: Tensor, axis: int, places: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The slices of `x` at `places` along `axis`, as rows, and the way back from such rows."""
    slices, restore = _as_rows(x, axis)
    return embedding(slices, places), restore


def _weighted_sum(slices: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """Sum the weighted slices, one row of `places` at a time, to hold few of them in memory."""
    total = embedding(slices, places[0]) * weights[0]
    for tap in range(1, len(places)):
        total = _add_tap(total, embedding(slices, places[tap]), weights[tap])
    return total


def _nearest(size: int, count: int, step: float, offset: float) -> NDArray[Any]:
    # PyTorch rounds to float32, which decides the places that lie on a boundary.
    places = (np.arange(count, dtype=np.float32) + offset) * np.float32(step)
    return np.asarray(np.minimum(np.floor(places), size - 1))


def _places(size: int, count: int, step: float, aligned: bool) -> NDArray[Any]:
    """Where each result lies among the entries."""
    if aligned:
        return np.linspace(0, size - 1, count)
    return np.asarray(np.clip((np.arange(count) + 0.5) * step - 0.5, 0, size - 1))


def _neighbours(size: int, count: int, step: float, aligned: bool) -> NDArray[Any]:
    before = np.floor(_places(size, count, step, aligned))
    return np.stack([before, np.minimum(before + 1, size - 1)])


def _weights(size: int, count: int, step: float, aligned: bool) -> NDArray[Any]:
    past = _places(size, count, step, aligned) % 1
    return np.stack([1 - past, past])[..., None]


def _cubic_places(size: int, count: int, step: float, aligned: bool) -> NDArray[Any]:
    """Where each result lies among the entries. Unlike `_places`, these may lie beyond the ends."""
    return _places(size, count, step, True) if aligned else (np.arange(count) + 0.5) * step - 0.5


def _cubic_neighbours(size: int, count: int, step: float, aligned: bool) -> NDArray[Any]:
    before = np.floor(_cubic_places(size, count, step, aligned))
    return np.asarray(np.clip(before + _CUBIC_TAPS, 0, size - 1))


def _cubic(away: NDArray[Any], slope: float) -> NDArray[Any]:
    """Keys' cubic convolution kernel, at distances that are not negative."""
    near = (away - 1) * ((slope + 2) * away**2 - away - 1)
    far = slope * (away - 1) * (away - 2) ** 2
    return np.asarray(np.where(away <= 1, near, far * (away < 2)))


def _cubic_weights(size: int, count: int, step: float, aligned: bool) -> NDArray[Any]:
    away = np.abs(_cubic_places(size, count, step, aligned) % 1 - _CUBIC_TAPS)
    return _cubic(away, CUBIC_SLOPE)[..., None]


def _smoothing(
    size: int, count: int, step: float, aligned: bool, cubic: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The places and weights of a filter that widens as a dim shrinks, as Pillow's does."""
    if aligned:
        step = (size - 1) / (count - 1) if count > 1 else 0
    centres, width = (np.arange(count) + 0.5) * step, max(step, 1)
    reach = width * (2 if cubic else 1)
    first, end = np.clip(np.floor([centres - reach + 0.5, centres + reach + 0.5]), 0, size)
    places = first + np.arange((end - first).max())[:, None]
    away = np.abs(places + 0.5 - centres) / width
    weights = (_cubic(away, -0.5) if cubic else np.maximum(1 - away, 0)) * (places < end)
    return np.minimum(places, end - 1), (weights / weights.sum(0))[..., None]


def _smooth_neighbours(*sizes: Any) -> NDArray[Any]:
    return _smoothing(*sizes)[0]


def _smooth_weights(*sizes: Any) -> NDArray[Any]:
    return _smoothing(*sizes)[1]


def _taps(places: _Table, weights: _Table | None, sizes: tuple[object, ...]) -> tuple[Any, Any]:
    return np.atleast_2d(places(*sizes)), weights(*sizes)[..., 0] if weights else 1.0


def _resize(
    x: Tensor, axis: int, places: _Table, weights: _Table | None, sizes: tuple[object, ...]
) -> Tensor:
    """Resize one dim by look-ups, which every device has."""
    slices, restore = _as_rows(x, axis)
    chosen = constant_table(x, dtypes.int64, places, *sizes)
    if weights is None:
        return restore(embedding(slices, chosen))
    return restore(_weighted_sum(slices, chosen, constant_table(x, x.dtype, weights, *sizes)))


def _average_along(x: Tensor, axis: int, count: int) -> Tensor:
    # `pooling` imports this module, so it cannot be imported at the top.
    from gradten._ops.neural.pooling import adaptive_avg_pool1d

    moved = x.transpose(axis, -1)
    *rest, size = moved.shape
    rows = adaptive_avg_pool1d(ensure_shape(moved, (math.prod(rest), 1, size)), count)
    return ensure_shape(rows, (*rest, count)).transpose(axis, -1)


def _factors(value: object) -> object:
    """`scale_factor`, made hashable. A bool is kept apart from the number that it equals."""
    if isinstance(value, tuple | list):
        return tuple(map(_factors, value))
    return foreign(value) if isinstance(value, bool) else number(value)


@pure
def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the 1 to 3 last dims of `[batch, channel, ...]`, to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", or by the number of dims "linear", "bilinear",
    "bicubic" or "trilinear". With `align_corners`, the centres of the end entries line up, not
    their edges. With `recompute_scale_factor`, the factor only decides the size. `antialias`
    smooths an image that shrinks, as Pillow does.

    >>> gt.interpolate(gt.tensor([[[0.0, 4.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    factors: Any = _factors(scale_factor)
    flags = map(number, (align_corners, recompute_scale_factor, antialias))
    result = check(rules.interpolate, (input,), freeze(size), factors, freeze(mode), *flags)
    factors = None if recompute_scale_factor else factors
    factors = factors if isinstance(factors, tuple) else (factors,)
    x, nearest = prepare(input), mode.startswith("nearest")
    steps: list[Blend] = []
    # Dims that shrink go first, so that no step is larger than both the input and the result.
    # The last dim costs the most, and is resized when the others are smallest.
    growing = [axis for axis in range(2, x.ndim) if result.shape[axis] > input.shape[axis]]
    for axis in [axis for axis in range(2, x.ndim) if axis not in growing] + growing[::-1]:
        old, new, factor = x.shape[axis], result.shape[axis], factors[(axis - 2) % len(factors)]
        step = 1 / factor if factor else old / new
        if step == 1 or (old == new and not nearest and mode != "bicubic"):
            continue
        if mode == "area":
            x = _average_along(x, axis, new)
            continue
        sizes: tuple[object, ...] = old, new, step, bool(align_corners)
        places: _Table = _neighbours
        weights: _Table | None = _weights
        taps = 4 if mode == "bicubic" else 2
        if nearest:
            places, weights, taps = _nearest, None, 1
            sizes = old, new, step, 0.0 if mode == "nearest" else 0.5
        elif antialias:
            places, weights, taps = _smooth_neighbours, _smooth_weights, taps * math.ceil(step)
            sizes += (mode == "bicubic",)
        elif mode == "bicubic":
            places, weights = _cubic_neighbours, _cubic_weights
        steps.append((axis - x.ndim, new, Taps(taps * new, _taps, (places, weights, sizes))))
    if (blended := blend(x, steps)) is not None:
        return finish(blended, result)
    for axis, _, terms in steps:
        tables: Any = terms.arguments
        x = _resize(x, axis + x.ndim, *tables)
    return finish(x.clone() if x._value is input._value else x, result)
