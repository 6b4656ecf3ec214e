"""The layers that multiply by a learned matrix and add a bias."""

from __future__ import annotations

import gradten as gt
from gradten._core.type_aliases import DeviceLike
from gradten._tensor import Tensor
from gradten.nn._layer import MaybeTensor, constructor, fill_uniform, new_parameter, validate
from gradten.nn._module import Module


class Linear(Module):
    """`input @ weight.mT + bias`, from `[..., in_features]` to `[..., out_features]`.

    >>> gt.nn.Linear(8, 4)(gt.zeros(batch=2, feature=8)).names
    ('batch', None)
    """

    weight: Tensor
    bias: MaybeTensor

    @constructor
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        validate(self, bias=bias)
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self.bias = new_parameter((out_features,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters afresh."""
        fill_uniform(self.in_features, self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return gt.linear(input, self.weight, self.bias)


class Bilinear(Module):
    """`input1 @ weight[k] @ input2 + bias[k]` for each of `out_features` values of `k`.

    >>> gt.nn.Bilinear(2, 3, 4)(gt.zeros(5, 2), gt.zeros(5, 3)).shape
    (5, 4)
    """

    weight: Tensor
    bias: MaybeTensor

    @constructor
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        validate(self, bias=bias)
        self.weight = new_parameter((out_features, in1_features, in2_features), device, dtype)
        self.bias = new_parameter((out_features,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters afresh."""
        fill_uniform(self.in1_features, self.weight, self.bias)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return gt.bilinear(input1, input2, self.weight, self.bias)
