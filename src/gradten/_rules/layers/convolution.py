"""Rules for the convolution layers."""

from gradten._rules.common.fitting import last_axes
from gradten._rules.common.table import Rule
from gradten._rules.common.values import as_choice
from gradten._rules.layers.parts import (
    check_flags,
    check_multiple,
    layer,
    optional,
    parameter,
    size,
)
from gradten._rules.neural import convolution
from gradten._rules.neural.windows import per_dim, requested_sizes, slides, whole_number
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, floor_divide, subtract
from gradten._spec.spec import UNCHECKED, Axis, Spec
from gradten.errors import ShapeError

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def _weight(first: Size, second: Size, kernel_size: object, groups: object, rank: int) -> Spec:
    each = floor_divide(second, whole_number("groups", groups, 1))
    return parameter(first, each, *per_dim("kernel_size", kernel_size, rank))


def _channels(in_channels: object, out_channels: object, groups: object) -> tuple[Size, Size]:
    channels = size("in_channels", in_channels), size("out_channels", out_channels)
    for name, value in zip(("in_channels", "out_channels"), channels, strict=True):
        check_multiple(name, value, "groups", whole_number("groups", groups, 1))
    return channels


def _literal_groups(groups: object, *channels: Size) -> object:
    """`groups`, or 1 if a size is symbolic: dividing would blur it, and groups change no shape."""
    return groups if all(isinstance(value, int) for value in (groups, *channels)) else 1


def _bias(out_channels: object, bias: object = True) -> Spec | None:
    return optional(bias, parameter(size("out_channels", out_channels)))


def _check_padding(axes: list[Axis], widths: list[Size], mode: str) -> None:
    """A mode other than zeros takes its values from the input, which must hold enough."""
    for axis, width in zip(axes, widths, strict=True):
        if isinstance(axis.size, int) and isinstance(width, int) and width:
            needed = {"reflect": width + 1, "circular": width, "replicate": 1}[mode]
            if axis.size < needed:
                raise ShapeError(f"{show_item(axis)} is too short for {mode} padding of {width}")


def _convolution(rank: int, rule: Rule[Spec]) -> None:
    def weight(
        in_channels: object, out_channels: object, kernel_size: object, groups: object = 1
    ) -> Spec:
        inputs, outputs = _channels(in_channels, out_channels, groups)
        return _weight(outputs, inputs, kernel_size, groups, rank)

    def construct(
        in_channels: object,
        out_channels: object,
        kernel_size: object,
        stride: object = 1,
        padding: object = 0,
        dilation: object = 1,
        groups: object = 1,
        bias: object = True,
        padding_mode: object = "zeros",
    ) -> None:
        kernel = weight(in_channels, out_channels, kernel_size, groups)
        rule.function(UNCHECKED, kernel, None, stride, padding, dilation, groups)
        check_flags(bias=bias)
        as_choice("padding_mode", padding_mode, _PADDING_MODES)

    def call(
        input: Spec,
        in_channels: object,
        out_channels: object,
        kernel_size: object,
        stride: object = 1,
        padding: object = 0,
        dilation: object = 1,
        groups: object = 1,
        padding_mode: object = "zeros",
    ) -> Spec:
        groups = _literal_groups(groups, *_channels(in_channels, out_channels, groups))
        kernel = weight(in_channels, out_channels, kernel_size, groups)
        result = rule(input, kernel, None, stride, padding, dilation, groups)
        mode = as_choice("padding_mode", padding_mode, _PADDING_MODES)
        if mode and mode != "zeros" and padding != "valid":
            if padding == "same":
                moves = slides(per_dim("kernel_size", kernel_size, rank), 1, 0, dilation)
                widths = [floor_divide(slide.span, 2) for slide in moves]
            else:
                widths = per_dim("padding", padding, rank, 0)
            _check_padding(last_axes(input, rank, "input")[1], widths, mode)
        return result

    layer(f"Conv{rank}d", call, __init__=construct, weight=weight, bias=_bias)


def _resized(smallest: Spec, sizes: list[Size], strides: list[Size]) -> Spec:
    leading, axes = last_axes(smallest, len(sizes), "input")
    for axis, wanted, stride in zip(axes, sizes, strides, strict=True):
        extra = subtract(wanted, axis.size)
        if isinstance(extra, int) and isinstance(stride, int) and not 0 <= extra < stride:
            raise ShapeError(
                f"output_size must exceed {axis.size} by less than stride={stride}, got {wanted}"
            )
    return smallest.shaped((*leading, *map(Axis, [axis.name for axis in axes], sizes)))


def _transposed(rank: int, rule: Rule[Spec]) -> None:
    def weight(
        in_channels: object, out_channels: object, kernel_size: object, groups: object = 1
    ) -> Spec:
        return _weight(*_channels(in_channels, out_channels, groups), kernel_size, groups, rank)

    def construct(
        in_channels: object,
        out_channels: object,
        kernel_size: object,
        stride: object = 1,
        padding: object = 0,
        output_padding: object = 0,
        groups: object = 1,
        bias: object = True,
        dilation: object = 1,
    ) -> None:
        kernel = weight(in_channels, out_channels, kernel_size, groups)
        rule.function(UNCHECKED, kernel, None, stride, padding, output_padding, groups, dilation)
        check_flags(bias=bias)

    def call(
        input: Spec,
        in_channels: object,
        out_channels: object,
        kernel_size: object,
        output_size: object = None,
        stride: object = 1,
        padding: object = 0,
        output_padding: object = 0,
        groups: object = 1,
        dilation: object = 1,
    ) -> Spec:
        groups = _literal_groups(groups, *_channels(in_channels, out_channels, groups))
        kernel = weight(in_channels, out_channels, kernel_size, groups)
        if output_size is None:
            return rule(input, kernel, None, stride, padding, output_padding, groups, dilation)
        smallest = rule(input, kernel, None, stride, padding, 0, groups, dilation)
        return _resized(
            smallest, requested_sizes(output_size, rank), per_dim("stride", stride, rank)
        )

    layer(f"ConvTranspose{rank}d", call, __init__=construct, weight=weight, bias=_bias)


_convolution(1, convolution.conv1d)
_convolution(2, convolution.conv2d)
_convolution(3, convolution.conv3d)
_transposed(1, convolution.conv_transpose1d)
_transposed(2, convolution.conv_transpose2d)
_transposed(3, convolution.conv_transpose3d)
