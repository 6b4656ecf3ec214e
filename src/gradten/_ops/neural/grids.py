"""Reading images or volumes at arbitrary places: `grid_sample`, and `affine_grid` to make those.

A grid's coordinates first become *places*, which count in entries, and the padding mode moves those
into the image. What is left is an interpolation with zeros outside, for which a device may have a
kernel.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from operator import add, and_, mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.fused import CUBIC_SLOPE, Resampling
from gradten._core.arguments import freeze, number, operand
from gradten._core.batching import merged
from gradten._core.dispatch import Joint, Plan, apply, check, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import Expr, call, maximum, minimum, where
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, finish, fuse, prepare
from gradten._ops.create.primitives import constant_table
from gradten._ops.index.primitives import Lookup
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import sized_spec, sizes_of, stretch, to_shape
from gradten._rules.common.operands import combine
from gradten._rules.common.table import Rule
from gradten._rules.neural import grids as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = ["affine_grid", "grid_sample"]

_LOOKUP = Lookup("grid_sample")
# The taps of a cubic lie at most this far outside, once its place has been moved by the padding.
_CUBIC_MARGIN = 4


def _within_period(x: Expr, low: Expr, span: Expr) -> Expr:
    return x - low - 2 * span * call("floor", (x - low) / (2 * span))


def _reflected(x: Expr, low: Expr, span: Expr) -> Expr:
    along = _within_period(x, low, span)
    return low + where(along < span, along, 2 * span - along)


_to_places = fuse(
    formula(
        "grid_sample", lambda x, scale, shift: (x + 1) * scale - shift, x=lambda g, scale: g * scale
    )
)
_reflect = fuse(
    formula(
        "grid_sample",
        _reflected,
        x=lambda g, x, low, span: where(_within_period(x, low, span) < span, g, -g),
    )
)
# Unlike `clamp`, this has no gradient on the bounds.
_clip = fuse(
    formula(
        "grid_sample",
        lambda x, low, high: minimum(high, maximum(low, x)),
        x=lambda g, x, low, high: where((x > low) & (x < high), g, 0),
    )
)


def _places(coordinates: Tensor, size: int, padding: str, aligned: bool, cubic: bool) -> Tensor:
    """The places along a dim of `size`. For a `cubic` with padding, they count from its margin."""

    def numbers(*values: float) -> list[Any]:
        return [operand(float(value), coordinates) for value in values]

    span, edge = size - aligned, 0 if aligned else 0.5
    places = _to_places(coordinates, *numbers(span / 2, edge))
    if padding == "zeros":
        return places
    if padding == "reflection" and span:
        places = _reflect(places, *numbers(-edge, span))
    if cubic:
        return _clip(places, *numbers(-2, size + 1)) + _CUBIC_MARGIN
    return _clip(places, *numbers(0, size - 1))


def _with_margin(size: int, padding: str, aligned: bool) -> NDArray[Any]:
    """The entries that stand for those of a dim and its margins."""
    mode: Any = "edge" if padding == "border" else "reflect" if aligned else "symmetric"
    return np.asarray(np.pad(np.arange(size), _CUBIC_MARGIN, mode))


def _taps(places: Tensor, size: int, taps: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each tap along one dim: the entry that it reads, whether that is inside, and its weight."""
    # Beyond these bounds every tap is outside. NaN is kept, and spoils the weights.
    places = places.clamp(-3, size + 2)
    before = places.detach().round() if taps == 1 else places.detach().floor()
    first, past = before.nan_to_num(0).to(dtypes.int64), places - before
    for shift in range(-((taps - 1) // 2), taps // 2 + 1):
        entries, away = first + shift, past - shift if shift <= 0 else shift - past
        if taps < 4:
            weights = 1 - away * (taps - 1)
        elif shift in (0, 1):
            weights = ((CUBIC_SLOPE + 2) * away - (CUBIC_SLOPE + 3)) * away * away + 1
        else:
            weights = CUBIC_SLOPE * (away - 1) * (away - 2) * (away - 2)
        inside = entries.clamp(0, size - 1)
        yield inside, inside == entries, weights


def _composed(taps: int, x: Tensor, *places: Tensor) -> Tensor:
    """What `Resampling` describes, by one `gather` for each combination of taps."""
    (batch, channels, *sizes), points = x.shape, places[0].shape[1]
    planes = to_shape(x, (batch, channels, math.prod(sizes)))
    dims = [
        [
            (entries * math.prod(sizes[axis + 1 :]), *rest)
            for entries, *rest in _taps(to_shape(along, (batch, 1, points)), sizes[axis], taps)
        ]
        for axis, along in enumerate(places)
    ]

    def term(corner: Sequence[Sequence[Tensor]]) -> Tensor:
        offsets, inside, weights = zip(*corner, strict=True)
        index = stretch(reduce(add, offsets), (batch, channels, points))
        values = _LOOKUP.take_along(planes, index, 2).masked_fill(~reduce(and_, inside), 0)
        weight: Tensor = reduce(mul, weights)
        return values * weight

    total: Tensor = reduce(add, map(term, product(*dims)))
    return total


def _samples_spec(x: Spec, *rest: Any) -> Spec:
    *places, _ = rest
    return sized_spec(combine(x, *places), (*sizes_of(x)[:2], sizes_of(places[0])[1]))


@operation(Rule("grid_sample", _samples_spec))
def _RESAMPLE(result: Meta, x: Meta, *rest: Any) -> Plan:
    """The operands are `x` and the places along each dim. The option is the number of taps."""
    sizes = Resampling(x.array_type, result.shape[2], rest[-1])
    kernel = x.backend.fused.resample(sizes) if result.size and x.size else None
    if kernel is None:
        return declined_plan()

    def derivative(
        gradient: Tensor, wanted: Sequence[bool], x: Tensor, *places: Tensor
    ) -> list[Tensor | None]:
        options = sizes.x.shape[2:], sizes.taps
        of_input = apply(_TO_INPUT, (gradient, *places), options) if wanted[0] else None
        if not any(wanted[1:]):
            return [of_input, *[None] * sizes.rank]
        of_places: Tensor = apply(_TO_PLACES, (gradient, x, *places), (sizes.taps,))
        return [of_input, *of_places.unbind(1)]

    joint = Joint(derivative, tuple(range(1 + sizes.rank)), partial(_composed, sizes.taps))
    return Plan(kernel, joint=joint, batch=merged)


def _input_spec(gradient: Spec, *rest: Any) -> Spec:
    return sized_spec(gradient, (*sizes_of(gradient)[:2], *rest[-2]))


@operation(Rule("backward", _input_spec))
def _TO_INPUT(result: Meta, gradient: Meta, *rest: Any) -> Plan:
    sizes = Resampling(result.array_type, gradient.shape[2], rest[-1])
    return Plan(result.backend.fused.resample_to_input(sizes), batch=merged)


def _slopes_spec(gradient: Spec, x: Spec, *_: object) -> Spec:
    batch, _channels, points = sizes_of(gradient)
    return sized_spec(gradient, (batch, len(x.shape) - 2, points))


@operation(Rule("backward", _slopes_spec))
def _TO_PLACES(result: Meta, gradient: Meta, x: Meta, *rest: Any) -> Plan:
    sizes = Resampling(x.array_type, gradient.shape[2], rest[-1])
    return Plan(result.backend.fused.resample_to_places(sizes), batch=merged)


@pure
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Interpolate `[batch, channel, height, width]` at a `grid` of `[batch, rows, columns, 2]`.

    The result is `[batch, channel, rows, columns]`. A volume takes a grid of three dims and three
    coordinates. The coordinates are (x, y), from the last dim backwards, and run from -1 to 1: from
    edge to edge, or with `align_corners` between the centres of the end entries. `mode` is
    "bilinear", "nearest", or for images "bicubic". Outside lie "zeros", the "border", or a
    "reflection".

    >>> centre_and_edge = gt.tensor([[[[0.0, 0.0], [1.0, 0.0]]]])
    >>> gt.grid_sample(gt.tensor([[[[2.0, 4.0]]]]), centre_and_edge).tolist()
    [[[[3.0, 2.0]]]]
    """
    options = freeze(mode), freeze(padding_mode), number(align_corners)
    result = check(rules.grid_sample, (input, grid), *options)
    x, taps, aligned = prepare(input), rules.TAPS[mode], bool(align_corners)
    sizes, flat = x.shape[2:], (len(x), math.prod(result.shape[2:]))
    places = [
        ensure_shape(_places(coordinates, size, padding_mode, aligned, taps == 4), flat)
        for coordinates, size in zip(prepare(grid).unbind(-1)[::-1], sizes, strict=True)
    ]
    if taps == 4 and padding_mode != "zeros":
        # Each tap of a cubic is padded by itself, so the images get a margin.
        for axis, size in enumerate(sizes, 2):
            entries = constant_table(x, dtypes.int64, _with_margin, size, padding_mode, aligned)
            x = _LOOKUP.take(x, [entries], axis)
    if is_offered(_RESAMPLE, (x, *places), (taps,)):
        return finish(apply(_RESAMPLE, (x, *places), (taps,)), result)
    return finish(_composed(taps, x, *places), result)


def _coordinates(size: int, aligned: bool, later_dims: int) -> NDArray[Any]:
    """The coordinates of a dim's entries, ready to broadcast."""
    reach = (size - 1) / size if not aligned else float(size > 1)
    return np.linspace(-reach, reach, size).reshape(size, *(1,) * later_dims)


@pure
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps each entry of a result of `size` by an affine matrix.

    `theta` is `[batch, 2, 3]` for the size `(batch, channels, height, width)`, and `[batch, 3, 4]`
    for volumes.

    >>> gt.affine_grid(gt.eye(2, 3)[None], (1, 3, 1, 2)).tolist()
    [[[[-0.5, 0.0], [0.5, 0.0]]]]
    """
    result = check(rules.affine_grid, (theta,), freeze(size), number(align_corners))
    batch, *sizes, rank = result.shape
    # The coordinates lie in planes of their own, as `grid_sample` reads them.
    matrix = ensure_shape(prepare(theta), (batch, rank, *(1,) * rank, rank + 1))
    *columns, total = matrix.unbind(-1)
    for dim, column in enumerate(columns):
        options = sizes[-1 - dim], bool(align_corners), dim
        total = total + column * constant_table(matrix, matrix.dtype, _coordinates, *options)
    return finish(total.movedim(1, -1), result)
