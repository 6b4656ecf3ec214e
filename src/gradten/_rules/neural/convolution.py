"""Rules for convolutions. The result's channel dim is the weight's, as in `linear`."""

from gradten._rules.common.fitting import (
    exact_axes,
    floats_or_complex,
    maybe_batched,
    one_each,
    require_fit,
)
from gradten._rules.common.table import Rule, register
from gradten._rules.common.values import as_choice
from gradten._rules.neural.windows import (
    SPATIAL,
    Slide,
    covered_axis,
    per_dim,
    slides,
    whole_number,
    window_count,
)
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Size, multiply
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, ShapeError

_CHANNELS = "the channels of input and weight"


def _kernel(weight: Spec, rank: int, groups: Size) -> tuple[Axis, Axis, list[Size]]:
    """The weight's first dim, which the groups share out, its second, and the kernel's sizes."""
    shared, each, *kernel = exact_axes(weight, rank + 2, "weight")
    if isinstance(shared.size, int) and isinstance(groups, int) and shared.size % groups:
        raise ShapeError(f"weight's first dim, {show_item(shared)}, is no multiple of {groups=}")
    if any(axis.size == 0 for axis in kernel):
        raise ShapeError(f"the kernel is empty: {show_shape(tuple(kernel))}")
    return shared, each, [axis.size for axis in kernel]


def _check_unstrided(moves: list[Slide]) -> None:
    if any(isinstance(slide.stride, int) and slide.stride != 1 for slide in moves):
        raise ArgumentError(
            "padding='same' needs a stride of 1", remedy="give the padding as a number"
        )


def _convolution(rank: int) -> Rule[Spec]:
    def convolution(
        input: Spec,
        weight: Spec,
        bias: Spec | None = None,
        stride: object = 1,
        padding: object = 0,
        dilation: object = 1,
        groups: object = 1,
    ) -> Spec:
        result = floats_or_complex(input, weight, bias)
        batch, (channels, *axes) = maybe_batched(input, "channel", *SPATIAL[rank])
        parts = whole_number("groups", groups, 1)
        outputs, inputs, kernel = _kernel(weight, rank, parts)
        wanted = inputs if parts == 1 else Axis(None, multiply(inputs.size, parts))
        require_fit(_CHANNELS, channels, wanted, "weight is [out, in // groups, *kernel]")
        one_each(outputs, "output channel", bias=bias)
        word = isinstance(padding, str) and as_choice("padding", padding, ("same", "valid"))
        moves = slides(kernel, stride, 0 if word else padding, dilation)
        if word == "same":
            _check_unstrided(moves)
            return result.shaped((*batch, outputs, *axes))
        return result.shaped((*batch, outputs, *map(window_count, axes, moves)))

    return register(f"conv{rank}d", convolution)


def _check_output_padding(extra: Size, slide: Slide) -> None:
    limits = [size for size in (slide.stride, slide.dilation) if isinstance(size, int)]
    if isinstance(extra, int) and len(limits) == 2 and extra >= max(limits):
        raise ArgumentError(f"output_padding must be below the stride or the dilation, got {extra}")


def _transposed_convolution(rank: int) -> Rule[Spec]:
    def transposed(
        input: Spec,
        weight: Spec,
        bias: Spec | None = None,
        stride: object = 1,
        padding: object = 0,
        output_padding: object = 0,
        groups: object = 1,
        dilation: object = 1,
    ) -> Spec:
        result = floats_or_complex(input, weight, bias)
        batch, (channels, *axes) = maybe_batched(input, "channel", *SPATIAL[rank])
        parts = whole_number("groups", groups, 1)
        inputs, each, kernel = _kernel(weight, rank, parts)
        require_fit(_CHANNELS, channels, inputs, "weight is [in, out // groups, *kernel]")
        outputs = Axis(each.name, multiply(each.size, parts))
        one_each(outputs, "output channel", bias=bias)
        moves = slides(kernel, stride, padding, dilation)
        extras = per_dim("output_padding", output_padding, rank, 0)
        for extra, slide in zip(extras, moves, strict=True):
            _check_output_padding(extra, slide)
        return result.shaped((*batch, outputs, *map(covered_axis, axes, moves, extras)))

    return register(f"conv_transpose{rank}d", transposed)


conv1d, conv2d, conv3d = map(_convolution, SPATIAL)
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed_convolution, SPATIAL)
