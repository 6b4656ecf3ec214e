"""The losses, as modules. See each one's function for its formula.

Weights are kept as buffers, so `to` moves them.
"""

from __future__ import annotations

import gradten as gt
from gradten._tensor import Tensor
from gradten._tensor.type_aliases import DimLike
from gradten.nn._layer import MaybeTensor, constructor, validate
from gradten.nn._module import Module


def _kept(weight: Tensor | None) -> MaybeTensor:
    return None if weight is None else gt.buffer(weight)


class MSELoss(Module):
    """`gt.mse_loss`: the squared difference."""

    @constructor
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction
        validate(self)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.mse_loss(input, target, reduction=self.reduction)


class L1Loss(Module):
    """`gt.l1_loss`: the absolute difference."""

    @constructor
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction
        validate(self)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(Module):
    """`gt.smooth_l1_loss`: the absolute difference, rounded off below `beta`."""

    @constructor
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__()
        self.reduction = reduction
        self.beta = beta
        validate(self)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(Module):
    """`gt.huber_loss`: quadratic up to `delta`, and linear beyond."""

    @constructor
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__()
        self.reduction = reduction
        self.delta = delta
        validate(self)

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
        self.weight = _kept(weight)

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
        self.weight = _kept(weight)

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
        self.weight = _kept(weight)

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
        self.weight = _kept(weight)
        self.pos_weight = _kept(pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.binary_cross_entropy_with_logits(
            input, target, weight=self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class KLDivLoss(Module):
    """`gt.kl_div`: the divergence of log-probabilities `input` from `target`."""

    @constructor
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__()
        self.reduction = reduction
        self.log_target = log_target
        validate(self)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return gt.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class MarginRankingLoss(Module):
    """`gt.margin_ranking_loss`: `target` is 1 where `input1` should be larger, else -1."""

    @constructor
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__()
        self.margin = margin
        self.reduction = reduction
        validate(self)

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return gt.margin_ranking_loss(
            input1, input2, target, margin=self.margin, reduction=self.reduction
        )


class CosineEmbeddingLoss(Module):
    """`gt.cosine_embedding_loss`: `target` is 1 for alike vectors along `dim`, else -1."""

    @constructor
    def __init__(self, dim: DimLike, *, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__()
        self.dim = dim
        self.margin = margin
        self.reduction = reduction
        validate(self)

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return gt.cosine_embedding_loss(
            input1, input2, target, dim=self.dim, margin=self.margin, reduction=self.reduction
        )


class TripletMarginLoss(Module):
    """`gt.triplet_margin_loss`: `positive` should be nearer to `anchor` along `dim`."""

    @constructor
    def __init__(
        self,
        dim: DimLike,
        *,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__()
        self.dim = dim
        self.margin = margin
        self.p = p
        self.eps = eps
        self.swap = swap
        self.reduction = reduction
        validate(self)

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


class CTCLoss(Module):
    """`gt.ctc_loss`: a target's probability, summed over its alignments with the input."""

    @constructor
    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity
        validate(self)

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
    ) -> Tensor:
        options = self.blank, self.reduction, self.zero_infinity
        return gt.ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)
