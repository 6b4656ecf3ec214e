"""The functions of `nn.functional` whose arguments differ from those at the top level."""

from __future__ import annotations

from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._ops.index import embedding as lookups
from gradten._ops.pointwise import activations
from gradten._ops.recipes import pure
from gradten._rules.neural import functional as rules

__all__ = ["embedding", "prelu"]


@pure
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`gt.embedding` with PyTorch's arguments, of which the indices come first.

    >>> gt.nn.functional.embedding(gt.tensor([2, 0]), gt.eye(3)).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    check(rules.embedding, (input, weight))
    return lookups.embedding(
        weight,
        input,
        padding_idx=padding_idx,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse_grad=sparse,
        max_norm=max_norm,
        norm_type=norm_type,
    )


@pure
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`gt.prelu` with one slope in all, or as in PyTorch with one for each index along dim 1.

    >>> gt.nn.functional.prelu(-gt.ones(1, 2, 1), gt.tensor([0.5, 2.0])).tolist()
    [[[-0.5], [-2.0]]]
    """
    check(rules.prelu, (input, weight))
    if weight._meta.size == 1:
        return activations.prelu(input, weight.reshape(()))
    return activations.prelu(input, weight, 1)
