"""The losses, as modules. The function that a layer names documents its formula.

A `weight` or `pos_weight` is kept as a buffer, so that `to` moves it with the layer.
"""

from __future__ import annotations

from dataclasses import KW_ONLY

import gradten as gt
from gradten._core.type_aliases import DimLike
from gradten._tensor import Tensor
from gradten.nn._layer import MaybeTensor, constructor, declare_options, validate
from gradten.nn._module import Module


def _as_buffer(weight: Tensor | None) -> MaybeTensor:
    return None if weight is None else gt.buffer(weight)


@declare_options
class MSELoss(Module):
    """`gt.mse_loss`: the squared difference."""

    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.mse_loss(input, target, reduction=self.reduction)


@declare_options
class L1Loss(Module):
    """`gt.l1_loss`: the absolute difference."""

    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.l1_loss(input, target, reduction=self.reduction)


@declare_options
class SmoothL1Loss(Module):
    """`gt.smooth_l1_loss`: the absolute difference, rounded off below `beta`."""

    _: KW_ONLY
    reduction: str = "mean"
    beta: float = 1.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


@declare_options
class HuberLoss(Module):
    """`gt.huber_loss`: quadratic up to `delta`, and linear beyond."""

    reduction: str = "mean"
    delta: float = 1.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.huber_loss(input, target, reduction=self.reduction, delta=self.delta)


class CrossEntropyLoss(Module):
    """`gt.cross_entropy`: from logits, with the classes along `dim`."""

    @constructor
    def __init__(
        self,
        dim: DimLike,
        *,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        self.dim = dim
        self.ignore_index = ignore_index
        self.reduction = reduction
        self.label_smoothing = label_smoothing
        validate(self, weight=weight)
        self.weight = _as_buffer(weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.cross_entropy(
            input,
            target,
            dim=self.dim,
            weight=self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class NLLLoss(Module):
    """`gt.nll_loss`: from log-probabilities, with the classes along `dim`."""

    @constructor
    def __init__(
        self,
        dim: DimLike,
        *,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        self.dim = dim
        self.ignore_index = ignore_index
        self.reduction = reduction
        validate(self, weight=weight)
        self.weight = _as_buffer(weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.nll_loss(
            input,
            target,
            dim=self.dim,
            weight=self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
        )


class BCELoss(Module):
    """`gt.binary_cross_entropy`: from probabilities."""

    @constructor
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction
        validate(self, weight=weight)
        self.weight = _as_buffer(weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.binary_cross_entropy(input, target, weight=self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(Module):
    """`gt.binary_cross_entropy_with_logits`: from logits, which is more stable."""

    @constructor
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.reduction = reduction
        validate(self, weight=weight, pos_weight=pos_weight)
        self.weight = _as_buffer(weight)
        self.pos_weight = _as_buffer(pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.binary_cross_entropy_with_logits(
            input, target, weight=self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


@declare_options
class KLDivLoss(Module):
    """`gt.kl_div`: the divergence of log-probabilities `input` from `target`."""

    _: KW_ONLY
    reduction: str = "mean"
    log_target: bool = False

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


@declare_options
class MarginRankingLoss(Module):
    """`gt.margin_ranking_loss`: `target` is 1 where `input1` should be larger, else -1."""

    margin: float = 0.0
    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return gt.margin_ranking_loss(
            input1, input2, target, margin=self.margin, reduction=self.reduction
        )


@declare_options
class CosineEmbeddingLoss(Module):
    """`gt.cosine_embedding_loss`: `target` is 1 for alike vectors along `dim`, else -1."""

    dim: DimLike
    _: KW_ONLY
    margin: float = 0.0
    reduction: str = "mean"

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return gt.cosine_embedding_loss(
            input1, input2, target, dim=self.dim, margin=self.margin, reduction=self.reduction
        )


@declare_options
class TripletMarginLoss(Module):
    """`gt.triplet_margin_loss`: `positive` should be nearer to `anchor` along `dim`."""

    dim: DimLike
    _: KW_ONLY
    margin: float = 1.0
    p: float = 2.0
    eps: float = 1e-6
    swap: bool = False
    reduction: str = "mean"

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return gt.triplet_margin_loss(
            anchor,
            positive,
            negative,
            dim=self.dim,
            margin=self.margin,
            p=self.p,
            eps=self.eps,
            swap=self.swap,
            reduction=self.reduction,
        )


@declare_options
class CTCLoss(Module):
    """`gt.ctc_loss`: a target's probability, summed over its alignments with the input."""

    blank: int = 0
    reduction: str = "mean"
    zero_infinity: bool = False

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
    ) -> Tensor:
        options = self.blank, self.reduction, self.zero_infinity
        return gt.ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)


@declare_options
class GaussianNLLLoss(Module):
    """`gt.gaussian_nll_loss`: `input` and `var` are the predicted mean and variance."""

    _: KW_ONLY
    full: bool = False
    eps: float = 1e-6
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return gt.gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)


@declare_options
class PoissonNLLLoss(Module):
    """`gt.poisson_nll_loss`: `input` is the logarithm of the predicted rate, or the rate."""

    log_input: bool = True
    full: bool = False
    _: KW_ONLY
    eps: float = 1e-8
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.poisson_nll_loss(
            input, target, self.log_input, self.full, eps=self.eps, reduction=self.reduction
        )


@declare_options
class SoftMarginLoss(Module):
    """`gt.soft_margin_loss`: the logistic loss, for a `target` of 1 and -1."""

    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.soft_margin_loss(input, target, reduction=self.reduction)


@declare_options
class HingeEmbeddingLoss(Module):
    """`gt.hinge_embedding_loss`: `target` is 1 where the distance should be small, else -1."""

    margin: float = 1.0
    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.hinge_embedding_loss(input, target, self.margin, reduction=self.reduction)


class MultiMarginLoss(Module):
    """`gt.multi_margin_loss`: the label's score should lead every other by `margin`."""

    @constructor
    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        self.p, self.margin, self.reduction = p, margin, reduction
        validate(self, weight=weight)
        self.weight = _as_buffer(weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        options = self.p, self.margin, self.weight
        return gt.multi_margin_loss(input, target, *options, reduction=self.reduction)


class MultiLabelSoftMarginLoss(Module):
    """`gt.multilabel_soft_margin_loss`: the binary cross entropy of each class, from logits."""

    @constructor
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction
        validate(self, weight=weight)
        self.weight = _as_buffer(weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.multilabel_soft_margin_loss(input, target, self.weight, reduction=self.reduction)
