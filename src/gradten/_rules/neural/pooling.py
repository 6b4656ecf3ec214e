"""Rules for pooling. Every dim keeps its name."""

from gradten._rules.common.fitting import floats, maybe_batched
from gradten._rules.common.operands import as_indices
from gradten._rules.common.shapes import as_int
from gradten._rules.common.table import Rule, register
from gradten._rules.common.values import as_flag, check_number
from gradten._rules.neural.windows import (
    SPATIAL,
    per_dim,
    slides,
    spread,
    whole_number,
    window_count,
)
from gradten._spec.printing import show_item
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import ArgumentError, ShapeError

Maxima = Spec | tuple[Spec, Spec] | None
"""The maxima, perhaps with their indices. It is `None` if the checker does not know which."""


def require_entries(axes: list[Axis]) -> None:
    for axis in axes:
        if axis.size == 0:
            raise ShapeError(f"cannot take values from an empty dim, {show_item(axis)}")


def pooled_axes(input: Spec, rank: int) -> tuple[Dims, list[Axis]]:
    floats(input)
    batch, (channels, *axes) = maybe_batched(input, "channel", *SPATIAL[rank])
    require_entries(axes)
    return (*batch, channels), axes


def _pool(
    input: Spec,
    rank: int,
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: object,
) -> Spec:
    leading, axes = pooled_axes(input, rank)
    kernel = per_dim("kernel_size", kernel_size, rank)
    moves = slides(kernel, kernel_size if stride in (None, ()) else stride, padding, dilation)
    for size, _, pad, _ in moves:
        if isinstance(size, int) and isinstance(pad, int) and 2 * pad > size:
            raise ArgumentError(f"padding must be at most half of kernel_size={size}, got {pad}")
    ceil = as_flag("ceil_mode", ceil_mode)
    return input.shaped((*leading, *map(window_count, axes, moves, [ceil] * rank)))


def _perhaps_with_indices(maxima: Spec, return_indices: object) -> Maxima:
    wanted = as_flag("return_indices", return_indices)
    return None if wanted is None else (maxima, as_indices(maxima)) if wanted else maxima


def _max_pool(rank: int) -> Rule[Maxima]:
    def max_pool(
        input: Spec,
        kernel_size: object,
        stride: object = None,
        padding: object = 0,
        dilation: object = 1,
        ceil_mode: object = False,
        return_indices: object = False,
    ) -> Maxima:
        maxima = _pool(input, rank, kernel_size, stride, padding, dilation, ceil_mode)
        return _perhaps_with_indices(maxima, return_indices)

    return register(f"max_pool{rank}d", max_pool)


def _avg_pool(rank: int) -> Rule[Spec]:
    def avg_pool(
        input: Spec,
        kernel_size: object,
        stride: object = None,
        padding: object = 0,
        ceil_mode: object = False,
        count_include_pad: object = True,
        divisor_override: object = None,
    ) -> Spec:
        as_flag("count_include_pad", count_include_pad)
        if divisor_override is not None and as_int("divisor_override", divisor_override) == 0:
            raise ArgumentError("divisor_override cannot be 0")
        return _pool(input, rank, kernel_size, stride, padding, 1, ceil_mode)

    return register(f"avg_pool{rank}d", avg_pool)


def _lp_pool(rank: int) -> Rule[Spec]:
    def lp_pool(
        input: Spec,
        norm_type: object,
        kernel_size: object,
        stride: object = None,
        ceil_mode: object = False,
    ) -> Spec:
        check_number("norm_type", norm_type)
        if norm_type == 0:
            raise ArgumentError("norm_type cannot be 0")
        return _pool(input, rank, kernel_size, stride, 0, 1, ceil_mode)

    return register(f"lp_pool{rank}d", lp_pool)


def _adapted(input: Spec, rank: int, output_size: object) -> Spec:
    leading, axes = pooled_axes(input, rank)
    pooled = [
        axis if size is None else Axis(axis.name, whole_number("output_size", size, 1))
        for axis, size in zip(axes, spread("output_size", output_size, rank), strict=True)
    ]
    return input.shaped((*leading, *pooled))


def _adaptive_avg_pool(rank: int) -> Rule[Spec]:
    def adaptive(input: Spec, output_size: object) -> Spec:
        return _adapted(input, rank, output_size)

    return register(f"adaptive_avg_pool{rank}d", adaptive)


def _adaptive_max_pool(rank: int) -> Rule[Maxima]:
    def adaptive(input: Spec, output_size: object, return_indices: object = False) -> Maxima:
        return _perhaps_with_indices(_adapted(input, rank, output_size), return_indices)

    return register(f"adaptive_max_pool{rank}d", adaptive)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, SPATIAL)
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, SPATIAL)
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, SPATIAL)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, SPATIAL)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, SPATIAL)
