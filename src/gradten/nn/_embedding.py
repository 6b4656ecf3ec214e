"""The layers that look up the rows of a learned table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import gradten as gt
from gradten._core.boundary import public
from gradten._core.type_aliases import DeviceLike
from gradten._tensor import Tensor
from gradten.nn._layer import constructor, new_parameter, validate
from gradten.nn._module import Module
from gradten.nn._skip_init import is_skipped


class _Table(Module):
    weight: Tensor

    def _add_table(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None,
        device: DeviceLike | None,
        dtype: gt.DType | None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        validate(self, padding_idx=padding_idx)
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = new_parameter((num_embeddings, embedding_dim), device, dtype)
        self.reset_parameters()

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

    @classmethod
    def _with_table(
        cls, embeddings: Tensor, freeze: bool, *options: object, **named: object
    ) -> Self:
        """`options` are the constructor's arguments after the table's sizes."""
        weight = gt.parameter(embeddings).checked("rows columns").unnamed()
        make: Callable[..., Self] = cls
        layer = make(*weight.shape, *options, **named)
        layer.weight = weight
        return layer.freeze() if freeze else layer


class Embedding(_Table):
    """A table of `num_embeddings` vectors, looked up as by `gt.embedding`.

    Row `padding_idx` starts as zeros and gets no gradient. With `sparse`, the gradient is sparse.

    >>> gt.nn.Embedding(10, 4)(gt.randint(0, 10, batch=2, seq=3)).shape
    (2, 3, 4)
    """

    @constructor
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._add_table(num_embeddings, embedding_dim, padding_idx, device, dtype)

    @classmethod
    @public
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer whose table is a copy of `embeddings`. It is frozen, unless `freeze` is off.

        >>> gt.nn.Embedding.from_pretrained(gt.eye(2))(gt.tensor(1)).tolist()
        [0.0, 1.0]
        """
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls._with_table(embeddings, freeze, *options)

    def forward(self, input: Tensor) -> Tensor:
        return gt.embedding(
            self.weight,
            input,
            padding_idx=self.padding_idx,
            scale_grad_by_freq=self.scale_grad_by_freq,
            sparse_grad=self.sparse,
            max_norm=self.max_norm,
            norm_type=self.norm_type,
        )


class EmbeddingBag(_Table):
    """A table of `num_embeddings` vectors, looked up and reduced as by `gt.embedding_bag`.

    >>> gt.nn.EmbeddingBag(10, 4)(gt.tensor([1, 5, 2, 2, 9]), gt.tensor([0, 2])).shape
    (2, 4)
    """

    @constructor
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        *,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode, self.include_last_offset = mode, include_last_offset
        self._add_table(num_embeddings, embedding_dim, padding_idx, device, dtype)

    @classmethod
    @public
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer whose table is a copy of `embeddings`. It is frozen, unless `freeze` is off.

        >>> gt.nn.EmbeddingBag.from_pretrained(gt.eye(2))(gt.tensor([[0, 1]])).tolist()
        [[0.5, 0.5]]
        """
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        return cls._with_table(
            embeddings,
            freeze,
            *options,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx,
        )

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return gt.embedding_bag(input, self.weight, offsets, *options, *bags)
