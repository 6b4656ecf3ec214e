"""Rules for pooling and interpolation. Every dim keeps its name."""

from gradten._rules.neural.fitting import check_positive, exact_axes, floats, maybe_batched
from gradten._rules.neural.geometry import (
    SPATIAL,
    per_dim,
    slides,
    spread,
    whole_number,
    window_count,
)
from gradten._rules.table import Rule, register, rule
from gradten._rules.values import Repeated, Unknown, as_choice, as_flag
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Poly, Size, floor_divide, multiply
from gradten._spec.spec import ANY_AXIS, Axis, Dims, Group, Spec, split
from gradten.errors import ArgumentError, ShapeError

_MODES = {
    **dict.fromkeys(("nearest", "nearest-exact", "area")),
    **{"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3},
}
"""The modes of interpolation, and the number of dims that each works on if it is fixed."""

_LARGEST_SYMBOLIC_DIVISOR = 1024


def _require_entries(axes: list[Axis]) -> None:
    for axis in axes:
        if axis.size == 0:
            raise ShapeError(f"cannot take values from an empty dim, {show_item(axis)}")


def _planes(input: Spec, rank: int) -> tuple[Dims, list[Axis]]:
    floats(input)
    batch, (channels, *axes) = maybe_batched(input, "channel", *SPATIAL[rank])
    _require_entries(axes)
    return (*batch, channels), axes


def _pooled(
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
        return _pooled(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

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
        return _pooled(input, rank, kernel_size, stride, padding, 1, ceil_mode)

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


@rule
def interpolate(
    input: Spec,
    size: object = None,
    scale_factor: object = None,
    mode: object = "nearest",
    align_corners: object = None,
) -> Spec:
    floats(input)
    how = as_choice("mode", mode, _MODES)
    aligned = align_corners is not None and as_flag("align_corners", align_corners)
    if aligned and how and _MODES[how] is None:
        raise ArgumentError(f"align_corners has no meaning with mode={how!r}")
    # An argument of unknown value may be `None`.
    given = [value for value in (size, scale_factor) if value is not None]
    if not given or sum(not isinstance(value, Unknown) for value in given) == 2:
        raise ArgumentError("give either size or scale_factor")
    rank = _interpolated_rank(input, how, given)
    if rank is None:
        return input.shaped((*(*split(input.shape)[0], ANY_AXIS, ANY_AXIS)[:2], Group()))
    batch, channels, *axes = exact_axes(input, rank + 2, f"with mode={how!r}, input")
    _require_entries(axes)
    if scale_factor is None or (size is not None and not isinstance(size, Unknown)):
        sizes = per_dim("size", size, rank)
    else:
        sizes = list(map(_scaled, axes, spread("scale_factor", scale_factor, rank)))
    return input.shaped((batch, channels, *map(Axis, [axis.name for axis in axes], sizes)))


def _interpolated_rank(input: Spec, mode: str | None, given: list[object]) -> int | None:
    if mode and _MODES[mode]:
        return _MODES[mode]
    if input.rank is not None:
        if not 3 <= input.rank <= 5:
            raise ShapeError(
                f"input must be [batch, channel] and 1 to 3 dims, got {show_shape(input.shape)}"
            )
        return input.rank - 2
    for value in given:
        if isinstance(value, tuple) and not any(isinstance(item, Repeated) for item in value):
            return len(value) if len(value) > 1 else None
    return None


def _scaled(axis: Axis, factor: object) -> Size:
    check_positive("scale_factor", factor)
    if not isinstance(factor, int | float):
        return multiply(axis.size, factor) if isinstance(factor, Poly) else None
    if factor == float("inf"):
        raise ArgumentError("scale_factor must be finite")
    if isinstance(axis.size, int):
        if axis.size * factor < 1:
            raise ShapeError(f"scale_factor={factor} leaves nothing of {show_item(axis)}")
        return int(axis.size * factor)
    # A float such as 1/3 is a ratio of huge numbers, and its products are rounded.
    numerator, denominator = float(factor).as_integer_ratio()
    if denominator > _LARGEST_SYMBOLIC_DIVISOR:
        return None
    return floor_divide(multiply(axis.size, numerator), denominator)
