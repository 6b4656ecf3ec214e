"""The dropout layers. With `inplace=True`, a layer writes its result to its input."""

from __future__ import annotations

import gradten as gt
from gradten._tensor import Tensor
from gradten.nn._layer import apply_layer, declare_options
from gradten.nn._module import Module


@declare_options
class Dropout(Module):
    """`gt.dropout`: in training, entries are zeroed with probability `p`."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.dropout, input, self.p, self.training)


@declare_options
class Dropout1d(Module):
    """`gt.dropout1d`: in training, whole channels of sequences are zeroed with probability `p`."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.dropout1d, input, self.p, self.training)


@declare_options
class Dropout2d(Module):
    """`gt.dropout2d`: in training, whole channels of images are zeroed with probability `p`."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.dropout2d, input, self.p, self.training)


@declare_options
class Dropout3d(Module):
    """`gt.dropout3d`: in training, whole channels of volumes are zeroed with probability `p`."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.dropout3d, input, self.p, self.training)


@declare_options
class AlphaDropout(Module):
    """`gt.alpha_dropout`: the dropout for `SELU`, which keeps the mean and the variance."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.alpha_dropout, input, self.p, self.training)


@declare_options
class FeatureAlphaDropout(Module):
    """`gt.feature_alpha_dropout`: as `AlphaDropout`, for whole channels."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return apply_layer(self, gt.feature_alpha_dropout, input, self.p, self.training)
