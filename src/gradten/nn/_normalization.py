"""The normalization layers. A learned scale starts as ones, and a shift as zeros."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

import gradten as gt
from gradten._core.type_aliases import DeviceLike
from gradten._tensor import Tensor
from gradten.nn import init
from gradten.nn._layer import (
    MaybeTensor,
    PerDim,
    check_call,
    constructor,
    declare_options,
    new_parameter,
    validate,
)
from gradten.nn._module import Module


class _Norm(Module):
    weight: MaybeTensor
    bias: MaybeTensor

    def _add_parameters(
        self,
        shape: Sequence[int],
        affine: bool,
        bias: bool,
        device: DeviceLike | None,
        dtype: gt.DType | None,
    ) -> None:
        self.weight = init.ones_(new_parameter(shape, device, dtype)) if affine else None
        self.bias = new_parameter(shape, device, dtype) if affine and bias else None

    def reset_parameters(self) -> None:
        """Return to the state in which the layer was made."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


def _as_shape(sizes: PerDim) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)


class LayerNorm(_Norm):
    """`gt.layer_norm` over the last dims, which must be `normalized_shape`.

    >>> gt.nn.LayerNorm(2, eps=0)(gt.tensor([[1.0, 5.0]])).tolist()
    [[-1.0, 1.0]]
    """

    @constructor
    def __init__(
        self,
        normalized_shape: PerDim,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.eps, self.elementwise_affine = eps, elementwise_affine
        validate(self, normalized_shape=normalized_shape, bias=bias)
        self.normalized_shape = _as_shape(normalized_shape)
        self._add_parameters(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return gt.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """`gt.rms_norm` over the last dims, which must be `normalized_shape`. It has no shift."""

    @constructor
    def __init__(
        self,
        normalized_shape: PerDim,
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.eps, self.elementwise_affine = eps, elementwise_affine
        validate(self, normalized_shape=normalized_shape)
        self.normalized_shape = _as_shape(normalized_shape)
        self._add_parameters(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return gt.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """`gt.group_norm` of `[batch, num_channels, ...]`, over each group of a sample's channels."""

    @constructor
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        validate(self, bias=bias)
        self._add_parameters((num_channels,), affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        return gt.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _RunningNorm(_Norm):
    """A normalization that may keep running statistics, for use in evaluation."""

    running_mean: MaybeTensor
    running_var: MaybeTensor
    num_batches_tracked: MaybeTensor

    @constructor
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        validate(self, bias=bias)
        self._add_parameters((num_features,), affine, bias, device, dtype)
        self.running_mean = self.running_var = self.num_batches_tracked = None
        if track_running_stats:
            self.running_mean = gt.buffer(gt.zeros(num_features, dtype=dtype, device=device))
            self.running_var = gt.buffer(gt.ones(num_features, dtype=dtype, device=device))
            self.num_batches_tracked = gt.buffer(gt.tensor(0, device=device))

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.running_mean is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def _normalize(self, function: Callable[..., Tensor], input: Tensor) -> Tensor:
        """Call `function`, which is `batch_norm` or `instance_norm`, and update the statistics."""
        # Whether to normalize by the input's statistics, and whether to update the running ones.
        input_stats = self.training or self.running_mean is None
        tracks = self.training and self.track_running_stats and self.running_mean is not None
        stored = self.running_mean, self.running_var
        running = (None, None) if input_stats and not tracks else stored
        if tracks and self.momentum is None:
            # The mean over all batches is computed with tensors. Reading the count into Python
            # would wait for the device, and `gt.compile` could not replay it.
            latest = [x.clone() for x in stored]
            result = function(input, *latest, self.weight, self.bias, input_stats, 1.0, self.eps)
            for mean, new in zip(stored, latest, strict=True):
                wide = gt.float64 if mean.dtype is gt.float64 else gt.float32
                share = (new.to(wide) - mean.to(wide)) / (self.num_batches_tracked + 1).to(wide)
                mean.assign((mean.to(wide) + share).to(mean.dtype))
        else:
            momentum = self.momentum or 0.0
            result = function(
                input, *running, self.weight, self.bias, input_stats, momentum, self.eps
            )
        if tracks:
            self.num_batches_tracked.assign(self.num_batches_tracked + 1)
        return result


class _BatchNorm(_RunningNorm):
    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        return self._normalize(gt.batch_norm, input)


class BatchNorm1d(_BatchNorm):
    """`gt.batch_norm` of `[batch, num_features]` or `[batch, num_features, length]`.

    In training the layer uses the batch's statistics, and moves the running statistics towards them
    by `momentum`. With `momentum=None`, the running statistics are the mean over all batches. In
    `eval` the layer uses the running statistics.

    >>> norm = gt.nn.BatchNorm1d(1, momentum=0.5)
    >>> _ = norm(gt.tensor([[1.0], [3.0]]))
    >>> norm.running_mean.tolist()
    [1.0]
    """


class BatchNorm2d(_BatchNorm):
    """As `BatchNorm1d`, for `[batch, num_features, height, width]`."""


class BatchNorm3d(_BatchNorm):
    """As `BatchNorm1d`, for `[batch, num_features, depth, height, width]`."""


class _InstanceNorm(_RunningNorm):
    _rank: ClassVar[int]

    @constructor
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        options = (num_features, eps, momentum, affine, track_running_stats)
        super().__init__(*options, bias=bias, device=device, dtype=dtype)

    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        if input.ndim == self._rank + 2:
            return self._normalize(gt.instance_norm, input)
        return self._normalize(gt.instance_norm, input.unsqueeze(0)).squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """`gt.instance_norm` of `[batch, num_features, length]`, over each channel of each sample."""

    _rank = 1


class InstanceNorm2d(_InstanceNorm):
    """As `InstanceNorm1d`, for `[batch, num_features, height, width]`."""

    _rank = 2


class InstanceNorm3d(_InstanceNorm):
    """As `InstanceNorm1d`, for `[batch, num_features, depth, height, width]`."""

    _rank = 3


@declare_options
class LocalResponseNorm(Module):
    """`gt.local_response_norm` of `[batch, channel, ...]`, over `size` neighbouring channels."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def forward(self, input: Tensor) -> Tensor:
        return gt.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
