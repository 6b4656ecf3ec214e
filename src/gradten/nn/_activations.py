"""The activations, as modules. The function that a layer names documents its formula.

With `inplace=True`, a layer writes its result to its input and returns the input.
"""

from __future__ import annotations

from dataclasses import KW_ONLY

import gradten as gt
from gradten._core.type_aliases import DeviceLike, DimLike
from gradten._tensor import Tensor
from gradten.nn._layer import (
    apply_layer,
    check_call,
    constructor,
    declare_options,
    new_parameter,
    validate,
)
from gradten.nn._module import Module
from gradten.nn.init import constant_


@declare_options
class ReLU(Module):
    """`gt.relu`: negative values become 0."""

    inplace: bool = False
    _: KW_ONLY
    inclusive: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.relu, input, inclusive=self.inclusive)


@declare_options
class ReLU6(Module):
    """`gt.relu6`: values are held between 0 and 6."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.relu6, input)


@declare_options
class LeakyReLU(Module):
    """`gt.leaky_relu`: negative values are scaled by `negative_slope`."""

    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.leaky_relu, input, self.negative_slope)


class PReLU(Module):
    """`gt.prelu` with a learned slope: one in all, or one for each index along `dim`.

    >>> gt.nn.PReLU(2, dim="channel")(-gt.ones(channel=2, time=1)).tolist()
    [[-0.25], [-0.25]]
    """

    weight: Tensor

    @constructor
    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        *,
        dim: DimLike = 1,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init, self.dim = num_parameters, init, dim
        validate(self)
        self.weight = new_parameter((num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set each slope to `init`."""
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        if self.num_parameters == 1:
            return gt.prelu(input, self.weight.reshape(()))
        return gt.prelu(input, self.weight, self.dim)


@declare_options
class ELU(Module):
    """`gt.elu`: negative values approach `-alpha`."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.elu, input, self.alpha)


@declare_options
class CELU(Module):
    """`gt.celu`: an `ELU` whose slope is continuous for every `alpha`."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.celu, input, self.alpha)


@declare_options
class SELU(Module):
    """`gt.selu`: an `ELU` that is scaled to keep the variance."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.selu, input)


@declare_options
class GELU(Module):
    """`gt.gelu`: exact, or as in GPT-2 with `approximate="tanh"`."""

    approximate: str = "none"

    def forward(self, input: Tensor) -> Tensor:
        return gt.gelu(input, self.approximate)


@declare_options
class SiLU(Module):
    """`gt.silu`: `x * sigmoid(x)`."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.silu, input)


@declare_options
class Mish(Module):
    """`gt.mish`: `x * tanh(softplus(x))`."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.mish, input)


class Sigmoid(Module):
    """`gt.sigmoid`: the logistic function."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.sigmoid(input)


class LogSigmoid(Module):
    """`gt.logsigmoid`: the logarithm of the logistic function."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.logsigmoid(input)


class Tanh(Module):
    """`gt.tanh`: the hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.tanh(input)


@declare_options
class Hardtanh(Module):
    """`gt.hardtanh`: values are held between the two limits."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False
    _: KW_ONLY
    inclusive: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(
            self, gt.hardtanh, input, self.min_val, self.max_val, inclusive=self.inclusive
        )


@declare_options
class Hardsigmoid(Module):
    """`gt.hardsigmoid`: a ramp from 0 at -3 to 1 at 3."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.hardsigmoid, input)


@declare_options
class Hardswish(Module):
    """`gt.hardswish`: `x * hardsigmoid(x)`."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.hardswish, input)


@declare_options
class Softplus(Module):
    """`gt.softplus`: a smooth `ReLU`."""

    beta: float = 1.0
    threshold: float = 20.0

    def forward(self, input: Tensor) -> Tensor:
        return gt.softplus(input, self.beta, self.threshold)


class Softsign(Module):
    """`gt.softsign`: `x / (1 + abs(x))`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.softsign(input)


@declare_options
class Threshold(Module):
    """`gt.threshold`: values up to `threshold` become `value`."""

    threshold: float
    value: float
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.threshold, input, self.threshold, self.value)


@declare_options
class GLU(Module):
    """`gt.glu`: the first half along `dim`, gated by the second."""

    dim: DimLike

    def forward(self, input: Tensor) -> Tensor:
        return gt.glu(input, self.dim)


@declare_options
class Softmax(Module):
    """`gt.softmax` along `dim`, a name or an index."""

    dim: DimLike

    def forward(self, input: Tensor) -> Tensor:
        return gt.softmax(input, self.dim)


@declare_options
class LogSoftmax(Module):
    """`gt.log_softmax` along `dim`, a name or an index."""

    dim: DimLike

    def forward(self, input: Tensor) -> Tensor:
        return gt.log_softmax(input, self.dim)


@declare_options
class Hardshrink(Module):
    """`gt.hardshrink`: values within `lambd` of 0 become 0."""

    lambd: float = 0.5

    def forward(self, input: Tensor) -> Tensor:
        return gt.hardshrink(input, self.lambd)


@declare_options
class Softshrink(Module):
    """`gt.softshrink`: values move towards 0 by `lambd`."""

    lambd: float = 0.5

    def forward(self, input: Tensor) -> Tensor:
        return gt.softshrink(input, self.lambd)


@declare_options
class Tanhshrink(Module):
    """`gt.tanhshrink`: `x - tanh(x)`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.tanhshrink(input)


@declare_options
class RReLU(Module):
    """`gt.rrelu`: a `LeakyReLU` whose slopes are random in training."""

    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.rrelu, input, self.lower, self.upper, self.training)


@declare_options
class Softmin(Module):
    """`gt.softmin` along `dim`, a name or an index."""

    dim: DimLike

    def forward(self, input: Tensor) -> Tensor:
        return gt.softmin(input, self.dim)


@declare_options
class Softmax2d(Module):
    """`gt.softmax` along the channels of `[batch, channel, height, width]`, or of one image."""

    def forward(self, input: Tensor) -> Tensor:
        check_call(self, {"input": input})
        return gt.softmax(input, -3)
