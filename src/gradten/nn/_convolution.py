"""The convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import gradten as gt
from gradten._core.storage import meta_of
from gradten._core.type_aliases import DeviceLike
from gradten._tensor import Tensor
from gradten.nn._layer import (
    MaybeTensor,
    PerDim,
    check_call,
    constructor,
    fill_uniform,
    new_parameter,
    per_dim,
    validate,
)
from gradten.nn._module import Module


class _ConvolutionBase(Module):
    _rank: ClassVar[int]
    weight: Tensor
    bias: MaybeTensor
    in_channels: int
    out_channels: int
    groups: int

    def _add_parameters(
        self,
        channels: tuple[int, int],
        windows: tuple[PerDim, PerDim, PerDim],
        bias: bool,
        device: DeviceLike | None,
        dtype: gt.DType | None,
    ) -> None:
        """`channels` are in the weight's order. `windows` is (kernel_size, stride, dilation)."""
        self.kernel_size, self.stride, self.dilation = (per_dim(n, self._rank) for n in windows)
        shape = (channels[0], channels[1] // self.groups, *self.kernel_size)
        self.weight = new_parameter(shape, device, dtype)
        self.bias = new_parameter((self.out_channels,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters afresh."""
        fill_uniform(math.prod(self.weight.shape[1:]), self.weight, self.bias)


class _Convolution(_ConvolutionBase):
    @constructor
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerDim,
        stride: PerDim = 1,
        padding: PerDim | str = 0,
        dilation: PerDim = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.groups, self.padding_mode = groups, padding_mode
        validate(
            self,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            bias=bias,
        )
        self.padding = padding if isinstance(padding, str) else per_dim(padding, self._rank)
        windows = (kernel_size, stride, dilation)
        self._add_parameters((out_channels, in_channels), windows, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        padding: PerDim | str = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            check_call(self, {"input": input})
            input, padding = gt.pad(input, self._pad_widths(), self.padding_mode), 0
        convolve = (gt.conv1d, gt.conv2d, gt.conv3d)[self._rank - 1]
        return convolve(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def _pad_widths(self) -> list[int]:
        """The padding before and after each dim, the last dim first."""
        if isinstance(self.padding, str):
            totals = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = [2 * width for width in self.padding]
        return [width for total in totals[::-1] for width in (total // 2, total - total // 2)]


class Conv1d(_Convolution):
    """`gt.conv1d` of `[batch, in_channels, length]` with learned kernels.

    `padding` may be "same" or "valid", and `padding_mode` "reflect", "replicate" or "circular".
    """

    _rank = 1


class Conv2d(_Convolution):
    """`gt.conv2d` of `[batch, in_channels, height, width]`, with the options of `Conv1d`.

    >>> gt.nn.Conv2d(3, 8, 3, stride=2, padding=1)(gt.zeros(4, 3, 32, 32)).shape
    (4, 8, 16, 16)
    """

    _rank = 2


class Conv3d(_Convolution):
    """`gt.conv3d` of `[batch, in_channels, depth, height, width]`, with the options of `Conv1d`."""

    _rank = 3


class _TransposedConvolution(_ConvolutionBase):
    @constructor
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerDim,
        stride: PerDim = 1,
        padding: PerDim = 0,
        output_padding: PerDim = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerDim = 1,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        margins = {"padding": padding, "output_padding": output_padding}
        validate(
            self, kernel_size=kernel_size, stride=stride, dilation=dilation, bias=bias, **margins
        )
        self.padding, self.output_padding = (per_dim(n, self._rank) for n in margins.values())
        windows = (kernel_size, stride, dilation)
        self._add_parameters((in_channels, out_channels), windows, bias, device, dtype)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks one of the sizes that a stride allows, as `output_padding` does."""
        extra = self.output_padding
        if output_size is not None:
            wanted, smallest = (
                meta_of(check_call(self, {"input": input}, **options)).shape[-self._rank :]
                for options in ({"output_size": output_size}, {"output_padding": 0})
            )
            extra = tuple(a - b for a, b in zip(wanted, smallest, strict=True))
        convolve = (gt.conv_transpose1d, gt.conv_transpose2d, gt.conv_transpose3d)[self._rank - 1]
        options = (self.stride, self.padding, extra, self.groups, self.dilation)
        return convolve(input, self.weight, self.bias, *options)


class ConvTranspose1d(_TransposedConvolution):
    """`gt.conv_transpose1d` of `[batch, in_channels, length]` with learned kernels."""

    _rank = 1


class ConvTranspose2d(_TransposedConvolution):
    """`gt.conv_transpose2d` of `[batch, in_channels, height, width]` with learned kernels.

    >>> gt.nn.ConvTranspose2d(8, 3, 4, stride=2, padding=1)(gt.zeros(4, 8, 16, 16)).shape
    (4, 3, 32, 32)
    """

    _rank = 2


class ConvTranspose3d(_TransposedConvolution):
    """`gt.conv_transpose3d` of `[batch, in_channels, depth, height, width]`, learned."""

    _rank = 3
