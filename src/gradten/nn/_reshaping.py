"""Layers that upsample a tensor or rearrange its elements, and `Identity`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Final, Literal

import gradten as gt
from gradten._core.type_aliases import DimLike
from gradten._tensor import Tensor
from gradten.nn._layer import PerDim, check_call, constructor, declare_options, validate
from gradten.nn._module import Module


@declare_options
class Upsample(Module):
    """`gt.interpolate` to a `size`, or by a `scale_factor`."""

    size: PerDim | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return gt.interpolate(input, self.size, self.scale_factor, *options)


@declare_options
class PixelShuffle(Module):
    """Trade channels for resolution: `[..., c * r * r, h, w]` to `[..., c, h * r, w * r]`.

    >>> gt.nn.PixelShuffle(2)(gt.arange(4).reshape(4, 1, 1)).tolist()
    [[[0, 1], [2, 3]]]
    """

    upscale_factor: int

    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        return gt.pixel_shuffle(input, self.upscale_factor)


@declare_options
class Unfold(Module):
    """`gt.unfold`: each window of an image as a column."""

    kernel_size: PerDim
    dilation: PerDim = 1
    padding: PerDim = 0
    stride: PerDim = 1

    def forward(self, input: Tensor) -> Tensor:
        return gt.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


@declare_options
class Fold(Module):
    """`gt.fold`: the columns of `Unfold`, added back into images."""

    output_size: PerDim
    kernel_size: PerDim
    dilation: PerDim = 1
    padding: PerDim = 0
    stride: PerDim = 1

    def forward(self, input: Tensor) -> Tensor:
        options = self.kernel_size, self.dilation, self.padding, self.stride
        return gt.fold(input, self.output_size, *options)


@declare_options
class Flatten(Module):
    """Merge the dims from `start_dim` to `end_dim`: by default, all but the first."""

    start_dim: DimLike = 1
    end_dim: DimLike = -1

    def forward(self, input: Tensor) -> Tensor:
        return gt.flatten(input, self.start_dim, self.end_dim)


@declare_options
class Unflatten(Module):
    """Split `dim` into dims of the given sizes. A mapping names them."""

    dim: DimLike
    unflattened_size: Sequence[int] | Mapping[str, int]

    def forward(self, input: Tensor) -> Tensor:
        return gt.unflatten(input, self.dim, self.unflattened_size)


class Identity(Module):
    """Gives its input back. It ignores its arguments, so that it can stand in for any layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Rearrange(Module):
    """`gt.rearrange` as a layer, like the one of einops.

    >>> gt.nn.Rearrange("b (n p) -> b n p", p=2)(gt.zeros(3, 8)).shape
    (3, 4, 2)
    """

    @constructor
    def __init__(self, pattern: str, **lengths: int) -> None:
        super().__init__()
        self.pattern, self.lengths = pattern, tuple(lengths.items())
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.rearrange(input, self.pattern, **dict(self.lengths))


class Reduce(Module):
    """`gt.reduce` as a layer, like the one of einops.

    >>> gt.nn.Reduce("b c h w -> b c", "mean")(gt.zeros(3, 8, 2, 2)).shape
    (3, 8)
    """

    @constructor
    def __init__(
        self, pattern: str, reduction: Literal["sum", "mean", "max", "min", "prod"], **lengths: int
    ) -> None:
        super().__init__()
        self.pattern = pattern
        self.reduction: Final = reduction
        self.lengths = tuple(lengths.items())
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.reduce(input, self.pattern, self.reduction, **dict(self.lengths))


@declare_options
class PixelUnshuffle(Module):
    """`gt.pixel_unshuffle`: `[..., c, h * r, w * r]` to `[..., c * r * r, h, w]`."""

    downscale_factor: int

    def forward(self, input: Tensor) -> Tensor:
        return gt.pixel_unshuffle(input, self.downscale_factor)


@declare_options
class ChannelShuffle(Module):
    """`gt.channel_shuffle`: interleaves the `groups` of channels."""

    groups: int

    def forward(self, input: Tensor) -> Tensor:
        return gt.channel_shuffle(input, self.groups)


@declare_options
class UpsamplingNearest2d(Module):
    """`Upsample` with the mode "nearest"."""

    size: PerDim | None = None
    scale_factor: float | Sequence[float] | None = None

    def forward(self, input: Tensor) -> Tensor:
        return gt.interpolate(input, self.size, self.scale_factor)


@declare_options
class UpsamplingBilinear2d(Module):
    """`Upsample` with the mode "bilinear" and with `align_corners`."""

    size: PerDim | None = None
    scale_factor: float | Sequence[float] | None = None

    def forward(self, input: Tensor) -> Tensor:
        return gt.interpolate(input, self.size, self.scale_factor, "bilinear", True)
