"""The layers that compare two tensors of vectors."""

from __future__ import annotations

import gradten as gt
from gradten._core.type_aliases import DimLike
from gradten._tensor import Tensor
from gradten.nn._layer import declare_options
from gradten.nn._module import Module


@declare_options
class CosineSimilarity(Module):
    """`gt.cosine_similarity` of the vectors along `dim`."""

    dim: DimLike
    eps: float = 1e-8

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return gt.cosine_similarity(x1, x2, self.dim, self.eps)


@declare_options
class PairwiseDistance(Module):
    """`gt.pairwise_distance` of the vectors along the last dim."""

    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return gt.pairwise_distance(x1, x2, self.p, self.eps, self.keepdim)
