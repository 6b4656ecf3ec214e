"""The pooling layers.

Their constructors are written out, because `stride` and `output_size` have one type as an argument
and another as an attribute.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gradten as gt
from gradten._tensor import Tensor
from gradten.nn._layer import PerDim, constructor, validate
from gradten.nn._module import Module


class _MaxPool(Module):
    _rank: ClassVar[int]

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

    def forward(self, input: Tensor) -> Tensor:
        pool = gt.max_pool1d if self._rank == 1 else gt.max_pool2d
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return pool(input, *window, ceil_mode=self.ceil_mode)


class _AvgPool(Module):
    _rank: ClassVar[int]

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

    def forward(self, input: Tensor) -> Tensor:
        pool = gt.avg_pool1d if self._rank == 1 else gt.avg_pool2d
        window = self.kernel_size, self.stride, self.padding
        return pool(input, *window, self.ceil_mode, self.count_include_pad)


class _AdaptivePool(Module):
    output_size: Any

    @constructor
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size
        validate(self)


class MaxPool1d(_MaxPool):
    """The largest value in each window of `[batch, channel, length]`."""

    _rank = 1


class AvgPool1d(_AvgPool):
    """The mean of each window of `[batch, channel, length]`."""

    _rank = 1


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

    _rank = 2


class AvgPool2d(_AvgPool):
    """The mean of each window of `[batch, channel, height, width]`."""

    _rank = 2


class AdaptiveMaxPool2d(_AdaptivePool):
    """The largest value in each of `output_size` parts of `[batch, channel, height, width]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.adaptive_max_pool2d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """The mean of each of `output_size` parts of `[batch, channel, height, width]`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.adaptive_avg_pool2d(input, self.output_size)
