"""Layers that change a tensor's dims: pooling, upsampling and reshaping."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import gradten as gt
from gradten._tensor import Tensor
from gradten._tensor.type_aliases import DimLike
from gradten.nn._layer import PerDim, check_call, constructor, named_as, validate
from gradten.nn._module import Module


class _MaxPool(Module):
    @constructor
    def __init__(
        self,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        dilation: PerDim = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode
        validate(self)


class _AvgPool(Module):
    @constructor
    def __init__(
        self,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad = count_include_pad
        validate(self)


class _AdaptivePool(Module):
    output_size: Any

    @constructor
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size
        validate(self)


class MaxPool1d(_MaxPool):
    """The largest value in each window of `[batch, channel, length]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.max_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            ceil_mode=self.ceil_mode,
        )


class AvgPool1d(_AvgPool):
    """The mean of each window of `[batch, channel, length]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class AdaptiveMaxPool1d(_AdaptivePool):
    """The largest value in each of `output_size` parts of `[batch, channel, length]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.adaptive_max_pool1d(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool):
    """The mean of each of `output_size` parts of `[batch, channel, length]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.adaptive_avg_pool1d(input, self.output_size)


class MaxPool2d(_MaxPool):
    """The largest value in each window of `[batch, channel, height, width]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.max_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            ceil_mode=self.ceil_mode,
        )


class AvgPool2d(_AvgPool):
    """The mean of each window of `[batch, channel, height, width]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class AdaptiveMaxPool2d(_AdaptivePool):
    """The largest value in each of `output_size` parts of `[batch, channel, height, width]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.adaptive_max_pool2d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """The mean of each of `output_size` parts of `[batch, channel, height, width]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.adaptive_avg_pool2d(input, self.output_size)


class Upsample(Module):
    """`gt.interpolate` to a `size`, or by a `scale_factor`."""

    @constructor
    def __init__(
        self,
        size: PerDim | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor = size, scale_factor
        self.mode, self.align_corners = mode, align_corners
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.interpolate(input, self.size, self.scale_factor, self.mode, self.align_corners)


class PixelShuffle(Module):
    """Trade channels for resolution: `[..., c * r * r, h, w]` to `[..., c, h * r, w * r]`.

    >>> gt.nn.PixelShuffle(2)(gt.arange(4).reshape(4, 1, 1)).tolist()
    [[[0, 1], [2, 3]]]
    """

    @constructor
    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        result = check_call(self, {"input": input})
        *leading, channels, height, width = input.shape
        r = self.upscale_factor
        channels //= r * r
        blocks = input.unnamed().reshape(math.prod(leading) * channels, r, r, height, width)
        pixels = blocks.permute(0, 3, 1, 4, 2).reshape(*leading, channels, height * r, width * r)
        return named_as(pixels, result)


class Unfold(Module):
    """`gt.unfold`: each window of an image as a column."""

    @constructor
    def __init__(
        self, kernel_size: PerDim, dilation: PerDim = 1, padding: PerDim = 0, stride: PerDim = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(Module):
    """`gt.fold`: the columns of `Unfold`, added back into images."""

    @constructor
    def __init__(
        self,
        output_size: PerDim,
        kernel_size: PerDim,
        dilation: PerDim = 1,
        padding: PerDim = 0,
        stride: PerDim = 1,
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation = output_size, kernel_size, dilation
        self.padding, self.stride = padding, stride
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        options = self.kernel_size, self.dilation, self.padding, self.stride
        return gt.fold(input, self.output_size, *options)


class Flatten(Module):
    """Merge the dims from `start_dim` to `end_dim`: by default, all but the first."""

    @constructor
    def __init__(self, start_dim: DimLike = 1, end_dim: DimLike = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.flatten(input, self.start_dim, self.end_dim)


class Unflatten(Module):
    """Split `dim` into dims of the given sizes. A mapping names them."""

    @constructor
    def __init__(self, dim: DimLike, unflattened_size: Sequence[int] | Mapping[str, int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.unflatten(input, self.dim, self.unflattened_size)


class Identity(Module):
    """Gives its input back. It ignores its arguments, so that it can stand in for any layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input
