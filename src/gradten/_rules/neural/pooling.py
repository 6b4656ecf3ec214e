"""Rules for pooling. Every dim keeps its name."""

from gradten._rules.common.fitting import floats, maybe_batched
from gradten._rules.common.table import Rule, register
from gradten._rules.common.values import as_flag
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


def require_entries(axes: list[Axis]) -> None:
    for axis in axes:
        if axis.size == 0:
            raise ShapeError(f"cannot take values from an empty dim, {show_item(axis)}")


def _planes(input: Spec, rank: int) -> tuple[Dims, list[Axis]]:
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
    leading, axes = _planes(input, rank)
    kernel = per_dim("kernel_size", kernel_size, rank)
    moves = slides(kernel, kernel_size if stride is None else stride, padding, dilation)
    for size, _, pad, _ in moves:
        if isinstance(size, int) and isinstance(pad, int) and 2 * pad > size:
            raise ArgumentError(f"padding must be at most half of kernel_size={size}, got {pad}")
    ceil = as_flag("ceil_mode", ceil_mode)
    return input.shaped((*leading, *map(window_count, axes, moves, [ceil] * rank)))


def _max_pool(rank: int) -> Rule[Spec]:
    def max_pool(
        input: Spec,
        kernel_size: object,
        stride: object = None,
        padding: object = 0,
        dilation: object = 1,
        ceil_mode: object = False,
    ) -> Spec:
        return _pool(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

    return register(f"max_pool{rank}d", max_pool)


def _avg_pool(rank: int) -> Rule[Spec]:
    def avg_pool(
        input: Spec,
        kernel_size: object,
        stride: object = None,
        padding: object = 0,
        ceil_mode: object = False,
        count_include_pad: object = True,
    ) -> Spec:
        as_flag("count_include_pad", count_include_pad)
        return _pool(input, rank, kernel_size, stride, padding, 1, ceil_mode)

    return register(f"avg_pool{rank}d", avg_pool)


def _adaptive(kind: str, rank: int) -> Rule[Spec]:
    def adaptive(input: Spec, output_size: object) -> Spec:
        leading, axes = _planes(input, rank)
        pooled = [
            axis if size is None else Axis(axis.name, whole_number("output_size", size, 1))
            for axis, size in zip(axes, spread("output_size", output_size, rank), strict=True)
        ]
        return input.shaped((*leading, *pooled))

    return register(f"adaptive_{kind}_pool{rank}d", adaptive)


max_pool1d, max_pool2d = _max_pool(1), _max_pool(2)
avg_pool1d, avg_pool2d = _avg_pool(1), _avg_pool(2)
adaptive_avg_pool1d, adaptive_avg_pool2d = _adaptive("avg", 1), _adaptive("avg", 2)
adaptive_max_pool1d, adaptive_max_pool2d = _adaptive("max", 1), _adaptive("max", 2)
