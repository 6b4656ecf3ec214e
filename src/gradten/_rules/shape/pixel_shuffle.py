"""Rules for `pixel_shuffle`, `pixel_unshuffle` and `channel_shuffle`."""

from gradten._rules.common.fitting import around
from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import axis_at
from gradten._rules.common.shapes import as_count, open_group, require_rank
from gradten._rules.common.table import rule, shape_rule
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, floor_divide, multiply
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import ShapeError


@rule
def pixel_shuffle(input: Spec, upscale_factor: object) -> Spec:
    return _shuffle(input, as_count("upscale_factor", upscale_factor, 1), up=True)


@rule
def pixel_unshuffle(input: Spec, downscale_factor: object) -> Spec:
    return _shuffle(input, as_count("downscale_factor", downscale_factor, 1), up=False)


@shape_rule
def channel_shuffle(input: Spec, groups: object) -> Dims:
    (_, channels, _), _, _ = around(input.shape, 3, 0, "input")
    _divide_axis(channels, as_count("groups", groups, 1))
    return input.shape


def _shuffle(input: Spec, factor: Size, up: bool) -> Spec:
    require_dense(input)
    require_rank(input.shape, 3)
    if input.shape == ANY_SHAPE:
        return input
    shape = open_group(input.shape, 0, 3)
    channels, rows, columns = (axis_at(shape, index) for index in (-3, -2, -1))
    of_channels, of_pixels = (
        (_divide_axis, _multiply_axis) if up else (_multiply_axis, _divide_axis)
    )
    block = of_channels(channels, multiply(factor, factor))
    return input.shaped((*shape[:-3], block, of_pixels(rows, factor), of_pixels(columns, factor)))


def _multiply_axis(axis: Axis, factor: Size) -> Axis:
    return Axis(axis.name, multiply(axis.size, factor))


def _divide_axis(axis: Axis, factor: Size) -> Axis:
    if isinstance(axis.size, int) and isinstance(factor, int) and axis.size % factor:
        raise ShapeError(f"{show_item(axis)} cannot be divided by {factor}")
    return Axis(axis.name, floor_divide(axis.size, factor))
