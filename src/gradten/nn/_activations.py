"""The activations and dropout, as modules. See each one's function for its formula.

With `inplace=True`, a layer writes its result to its input and returns the input.
"""

from __future__ import annotations

from collections.abc import Callable

import gradten as gt
from gradten._core.places import locate
from gradten._core.writing import update
from gradten._tensor import Tensor
from gradten._tensor.type_aliases import DeviceLike, DimLike
from gradten.nn._layer import constructor, new_parameter, validate
from gradten.nn._module import Module
from gradten.nn.init import constant_


def _activate(
    layer: Module, function: Callable[..., Tensor], input: Tensor, *options: object, **named: object
) -> Tensor:
    """`function(input, ...)`, which is written to `input` if the layer works in place."""
    if not (vars(layer).get("inplace") and isinstance(input, Tensor)):
        return function(input, *options, **named)
    place = locate(input, f"nn.{layer._library_class.__name__}(inplace=True)", keeps_result=True)
    update(place, function, *options, **named)
    return input


class ReLU(Module):
    """`gt.relu`: negative values become 0."""

    @constructor
    def __init__(self, inplace: bool = False, *, inclusive: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.inclusive = inclusive
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.relu, input, inclusive=self.inclusive)


class ReLU6(Module):
    """`gt.relu6`: values are held between 0 and 6."""

    @constructor
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.relu6, input)


class LeakyReLU(Module):
    """`gt.leaky_relu`: negative values are scaled by `negative_slope`."""

    @constructor
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.negative_slope = negative_slope
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.leaky_relu, input, self.negative_slope)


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


class ELU(Module):
    """`gt.elu`: negative values approach `-alpha`."""

    @constructor
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.alpha = alpha
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.elu, input, self.alpha)


class CELU(Module):
    """`gt.celu`: an `ELU` whose slope is continuous for every `alpha`."""

    @constructor
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.alpha = alpha
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.celu, input, self.alpha)


class SELU(Module):
    """`gt.selu`: an `ELU` that is scaled to keep the variance."""

    @constructor
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.selu, input)


class GELU(Module):
    """`gt.gelu`: exact, or as in GPT-2 with `approximate="tanh"`."""

    @constructor
    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.gelu(input, self.approximate)


class SiLU(Module):
    """`gt.silu`: `x * sigmoid(x)`."""

    @constructor
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.silu, input)


class Mish(Module):
    """`gt.mish`: `x * tanh(softplus(x))`."""

    @constructor
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.mish, input)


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


class Hardtanh(Module):
    """`gt.hardtanh`: values are held between the two limits."""

    @constructor
    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        *,
        inclusive: bool = False,
    ) -> None:
        super().__init__()
        self.inplace = inplace
        self.min_val, self.max_val, self.inclusive = min_val, max_val, inclusive
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(
            self, gt.hardtanh, input, self.min_val, self.max_val, inclusive=self.inclusive
        )


class Hardsigmoid(Module):
    """`gt.hardsigmoid`: a ramp from 0 at -3 to 1 at 3."""

    @constructor
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.hardsigmoid, input)


class Hardswish(Module):
    """`gt.hardswish`: `x * hardsigmoid(x)`."""

    @constructor
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.hardswish, input)


class Softplus(Module):
    """`gt.softplus`: a smooth `ReLU`."""

    @constructor
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.softplus(input, self.beta, self.threshold)


class Softsign(Module):
    """`gt.softsign`: `x / (1 + abs(x))`."""

    def forward(self, input: Tensor) -> Tensor:
        return gt.softsign(input)


class Threshold(Module):
    """`gt.threshold`: values up to `threshold` become `value`."""

    @constructor
    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.threshold, self.value = threshold, value
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.threshold, input, self.threshold, self.value)


class GLU(Module):
    """`gt.glu`: the first half along `dim`, gated by the second."""

    @constructor
    def __init__(self, dim: DimLike) -> None:
        super().__init__()
        self.dim = dim
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.glu(input, self.dim)


class Softmax(Module):
    """`gt.softmax` along `dim`, a name or an index."""

    @constructor
    def __init__(self, dim: DimLike) -> None:
        super().__init__()
        self.dim = dim
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.softmax(input, self.dim)


class LogSoftmax(Module):
    """`gt.log_softmax` along `dim`, a name or an index."""

    @constructor
    def __init__(self, dim: DimLike) -> None:
        super().__init__()
        self.dim = dim
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return gt.log_softmax(input, self.dim)


class Dropout(Module):
    """`gt.dropout`: in training, entries are zeroed with probability `p`."""

    @constructor
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.p = p
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.dropout, input, self.p, self.training)


class Dropout1d(Module):
    """`gt.dropout1d`: in training, whole channels of sequences are zeroed with probability `p`."""

    @constructor
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.p = p
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.dropout1d, input, self.p, self.training)


class Dropout2d(Module):
    """`gt.dropout2d`: in training, whole channels of images are zeroed with probability `p`."""

    @constructor
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace
        self.p = p
        validate(self)

    def forward(self, input: Tensor) -> Tensor:
        return _activate(self, gt.dropout2d, input, self.p, self.training)
