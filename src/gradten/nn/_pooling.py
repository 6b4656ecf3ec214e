"""The pooling layers.

Their constructors are written out, because `stride` and `output_size` have one type as an argument
and another as an attribute.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import gradten as gt
from gradten._tensor import Tensor
from gradten.nn._layer import PerDim, constructor, validate
from gradten.nn._module import Module

# A tensor, or with `return_indices` a pair. With `Any`, a type checker accepts the use of either.
_Maxima: TypeAlias = Tensor | Any


class _MaxPool(Module):
    _rank: ClassVar[int]

    @constructor
    def __init__(
        self,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        dilation: PerDim = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode
        self.return_indices = return_indices
        validate(self)

    def forward(self, input: Tensor) -> _Maxima:
        pool = (gt.max_pool1d, gt.max_pool2d, gt.max_pool3d)[self._rank - 1]
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return pool(input, *window, self.ceil_mode, self.return_indices)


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
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        pool = (gt.avg_pool1d, gt.avg_pool2d, gt.avg_pool3d)[self._rank - 1]
        window = self.kernel_size, self.stride, self.padding
        return pool(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)


class _LPPool(Module):
    _rank: ClassVar[int]

    @constructor
    def __init__(
        self,
        norm_type: float,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        pool = (gt.lp_pool1d, gt.lp_pool2d, gt.lp_pool3d)[self._rank - 1]
        return pool(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _AdaptiveAvgPool(Module):
    _rank: ClassVar[int]
    output_size: Any

    @constructor
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        pools = gt.adaptive_avg_pool1d, gt.adaptive_avg_pool2d, gt.adaptive_avg_pool3d
        return pools[self._rank - 1](input, self.output_size)


class _AdaptiveMaxPool(Module):
    _rank: ClassVar[int]
    output_size: Any

    @constructor
    def __init__(
        self, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices
        validate(self)

    def forward(self, input: Tensor) -> _Maxima:
        pools = gt.adaptive_max_pool1d, gt.adaptive_max_pool2d, gt.adaptive_max_pool3d
        return pools[self._rank - 1](input, self.output_size, self.return_indices)


class _MaxUnpool(Module):
    _rank: ClassVar[int]

    @constructor
    def __init__(
        self, kernel_size: PerDim, stride: PerDim | None = None, padding: PerDim = 0
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride
        validate(self)

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        unpool = (gt.max_unpool1d, gt.max_unpool2d, gt.max_unpool3d)[self._rank - 1]
        return unpool(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxPool1d(_MaxPool):
    """The largest value in each window of `[batch, channel, length]`."""

    _rank = 1


class AvgPool1d(_AvgPool):
    """The mean of each window of `[batch, channel, length]`."""

    _rank = 1


class LPPool1d(_LPPool):
    """`gt.lp_pool1d`: a norm of each window of `[batch, channel, length]`."""

    _rank = 1


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """The maxima of `output_size` parts of `[batch, channel, length]`."""

    _rank = 1


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` parts of `[batch, channel, length]`."""

    _rank = 1


class MaxUnpool1d(_MaxUnpool):
    """`gt.max_unpool1d`: puts the maxima of `MaxPool1d` back at their indices, among zeros."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of `[batch, channel, height, width]`."""

    _rank = 2


class AvgPool2d(_AvgPool):
    """The mean of each window of `[batch, channel, height, width]`."""

    _rank = 2


class LPPool2d(_LPPool):
    """`gt.lp_pool2d`: a norm of each window of `[batch, channel, height, width]`."""

    _rank = 2


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """The maxima of `output_size` parts of `[batch, channel, height, width]`."""

    _rank = 2


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of `output_size` parts of `[batch, channel, height, width]`."""

    _rank = 2


class MaxUnpool2d(_MaxUnpool):
    """`gt.max_unpool2d`: puts the maxima of `MaxPool2d` back at their indices, among zeros."""

    _rank = 2


class MaxPool3d(_MaxPool):
    """The largest value in each window of `[batch, channel, depth, height, width]`."""

    _rank = 3


class AvgPool3d(_AvgPool):
    """The mean of each window of `[batch, channel, depth, height, width]`."""

    _rank = 3


class LPPool3d(_LPPool):
    """`gt.lp_pool3d`: a norm of each window of `[batch, channel, depth, height, width]`."""

    _rank = 3


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """The maxima of `output_size` parts of `[batch, channel, depth, height, width]`."""

    _rank = 3


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """The means of `output_size` parts of `[batch, channel, depth, height, width]`."""

    _rank = 3


class MaxUnpool3d(_MaxUnpool):
    """`gt.max_unpool3d`: puts the maxima of `MaxPool3d` back at their indices, among zeros."""

    _rank = 3
