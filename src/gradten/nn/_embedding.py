"""The layer that looks up the rows of a learned table."""

from __future__ import annotations

from typing import Self

import gradten as gt
from gradten._core.boundary import public
from gradten._core.type_aliases import DeviceLike
from gradten._tensor import Tensor
from gradten.nn._layer import constructor, new_parameter, validate
from gradten.nn._module import Module
from gradten.nn._skip_init import is_skipped


class Embedding(Module):
    """A table of `num_embeddings` vectors, looked up as by `gt.embedding`.

    Row `padding_idx` starts as zeros and gets no gradient. With `sparse`, the gradient is sparse.

    >>> gt.nn.Embedding(10, 4)(gt.randint(0, 10, batch=2, seq=3)).shape
    (2, 3, 4)
    """

    weight: Tensor

    @constructor
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        validate(self, padding_idx=padding_idx)
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

    @classmethod
    @public
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer whose table is a copy of `embeddings`. It is frozen, unless `freeze` is off.

        >>> gt.nn.Embedding.from_pretrained(gt.eye(2))(gt.tensor(1)).tolist()
        [0.0, 1.0]
        """
        weight = gt.parameter(embeddings).checked("rows columns").unnamed()
        rows, columns = weight.shape
        layer = cls(
            rows, columns, padding_idx, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse
        )
        layer.weight = weight
        return layer.freeze() if freeze else layer

    def reset_parameters(self) -> None:
        """Draw the table afresh, from the standard normal distribution."""
        weight = self.weight
        if is_skipped(weight):
            return
        values = gt.randn(weight.shape, dtype=weight.dtype, device=weight.device)
        if self.padding_idx is not None:
            rows = gt.arange(self.num_embeddings, device=weight.device).reshape(-1, 1)
            values = gt.where(rows == self.padding_idx, 0.0, values)
        weight.assign(values)

    def forward(self, input: Tensor) -> Tensor:
        return gt.embedding(
            self.weight,
            input,
            padding_idx=self.padding_idx,
            scale_grad_by_freq=self.scale_grad_by_freq,
            sparse_grad=self.sparse,
        )
