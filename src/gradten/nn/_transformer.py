"""The transformer: its two layers, their stacks, and the whole."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import gradten as gt
from gradten._core.boundary import public
from gradten._core.type_aliases import DeviceLike
from gradten._tensor import Tensor
from gradten.errors import ShapeError
from gradten.nn import init
from gradten.nn._attention import MultiheadAttention
from gradten.nn._containers import ModuleList
from gradten.nn._dropout import Dropout
from gradten.nn._layer import check_call, constructor, layer_name, validate
from gradten.nn._linear import Linear
from gradten.nn._module import Module, require_module
from gradten.nn._normalization import LayerNorm

_Activation: TypeAlias = str | Callable[..., Any]


class _TransformerLayer(Module):
    """Attention, once or twice, and a feed-forward network, each added to its input."""

    _reads_memory: ClassVar[bool]

    @constructor
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.dim_feedforward = d_model, nhead, dim_feedforward
        self.layer_norm_eps = layer_norm_eps
        self.batch_first, self.norm_first = batch_first, norm_first
        validate(self, dropout=dropout, bias=bias, **_activation_for_rule(activation))
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}

        def attention() -> MultiheadAttention:
            return MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common)

        self.self_attn = attention()
        if self._reads_memory:
            self.multihead_attn = attention()
        self.linear1, self.dropout = Linear(d_model, dim_feedforward, **common), Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm1, self.dropout1 = LayerNorm(d_model, layer_norm_eps, **common), Dropout(dropout)
        self.norm2, self.dropout2 = LayerNorm(d_model, layer_norm_eps, **common), Dropout(dropout)
        if self._reads_memory:
            self.norm3 = LayerNorm(d_model, layer_norm_eps, **common)
            self.dropout3 = Dropout(dropout)
        self.activation: Callable[..., Any] = (
            getattr(gt, activation) if isinstance(activation, str) else activation
        )

    def _add_residual(
        self, x: Tensor, branch: Callable[[Tensor], Tensor], norm: LayerNorm, dropout: Dropout
    ) -> Tensor:
        return x + dropout(branch(norm(x))) if self.norm_first else norm(x + dropout(branch(x)))

    def _attend_to_self(
        self, x: Tensor, mask: Tensor | None, padding: Tensor | None, is_causal: bool
    ) -> Tensor:
        def attend(h: Tensor) -> Tensor:
            return self.self_attn(h, h, h, padding, False, mask, is_causal=is_causal)[0]

        return self._add_residual(x, attend, self.norm1, self.dropout1)

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def extra_repr(self) -> str:
        return f"nhead={self.nhead}, batch_first={self.batch_first}, norm_first={self.norm_first}"


def _activation_for_rule(activation: _Activation) -> dict[str, object]:
    """A rule checks an activation that is given by name. It cannot take a function."""
    return {} if callable(activation) else {"activation": activation}


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then a feed-forward network. The result has the input's shape.

    Sequences and masks are those of `MultiheadAttention`. `activation` is "relu", "gelu" or a
    function. With `norm_first`, each part normalizes its input. Otherwise each residual sum is
    normalized.

    >>> layer = gt.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    >>> layer(gt.zeros(batch=2, seq=5, feature=8), is_causal=True).shape
    (2, 5, 8)
    """

    _reads_memory = False

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        check_call(
            self,
            {"src": src},
            src_mask=src_mask,
            src_key_padding_mask=src_key_padding_mask,
            is_causal=is_causal,
        )
        x = self._attend_to_self(src, src_mask, src_key_padding_mask, is_causal)
        return self._add_residual(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_TransformerLayer):
    """As `TransformerEncoderLayer`, with attention to `memory` after the self-attention.

    Later positions are hidden only by `tgt_mask` or `tgt_is_causal=True`.
    """

    _reads_memory = True

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        check_call(
            self,
            {"tgt": tgt, "memory": memory},
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

        def attend(h: Tensor) -> Tensor:
            padding, mask = memory_key_padding_mask, memory_mask
            return self.multihead_attn(
                h, memory, memory, padding, False, mask, is_causal=memory_is_causal
            )[0]

        x = self._attend_to_self(tgt, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._add_residual(x, attend, self.norm2, self.dropout2)
        return self._add_residual(x, self._feed_forward, self.norm3, self.dropout3)


class _Stack(Module):
    """Copies of one layer, which start with the same values, and perhaps a last normalization."""

    def _add_layers(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.num_layers = num_layers
        validate(self)
        for module in (layer, layer if norm is None else norm):
            require_module(module, layer_name(self))
        self.layers: ModuleList[Any] = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.norm = norm

    def _run_layers(self, input: Tensor, *arguments: object, **options: object) -> Tensor:
        x = input
        for layer in self.layers:
            x = layer(x, *arguments, **options)
        if self.norm is not None:
            x = self.norm(x)
        # The checker assumes that a stack keeps its input's type, even with the user's own layers.
        if (x.shape, x.dtype, x.device) != (input.shape, input.dtype, input.device):
            raise ShapeError("the layers must keep the shape, dtype and device").during(
                layer_name(self), [("input", input._describe()), ("result", x._describe())]
            )
        return x.named(*input.names)

    def extra_repr(self) -> str:
        return f"num_layers={self.num_layers}"


class TransformerEncoder(_Stack):
    """`num_layers` copies of `encoder_layer` in turn, then `norm`.

    The copies start with the same values. `enable_nested_tensor` and `mask_check` have no effect.

    >>> encoder = gt.nn.TransformerEncoder(gt.nn.TransformerEncoderLayer(8, 2, 16), 3)
    >>> encoder(gt.zeros(seq=5, batch=2, feature=8)).names
    ('seq', 'batch', 'feature')
    """

    @constructor
    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self._add_layers(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        return self._run_layers(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=is_causal
        )


class TransformerDecoder(_Stack):
    """`num_layers` copies of `decoder_layer` in turn, then `norm`. Each reads `memory`."""

    @constructor
    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self._add_layers(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._run_layers(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder, and a decoder that reads its result. Embeddings and positions are not included.

    >>> model = gt.nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    >>> model(gt.zeros(2, 7, 8), gt.zeros(2, 5, 8), tgt_is_causal=True).shape
    (2, 5, 8)
    """

    @constructor
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = "relu",
        *,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        options: dict[str, Any] = common | {
            "dim_feedforward": dim_feedforward,
            "dropout": dropout,
            "layer_norm_eps": layer_norm_eps,
            "batch_first": batch_first,
            "norm_first": norm_first,
        }
        depths = {
            "num_encoder_layers": num_encoder_layers,
            "num_decoder_layers": num_decoder_layers,
        }
        validate(self, **depths, **options, **_activation_for_rule(activation))
        self.encoder = TransformerEncoder(
            TransformerEncoderLayer(d_model, nhead, activation=activation, **options),
            num_encoder_layers,
            LayerNorm(d_model, layer_norm_eps, **common),
        )
        self.decoder = TransformerDecoder(
            TransformerDecoderLayer(d_model, nhead, activation=activation, **options),
            num_decoder_layers,
            LayerNorm(d_model, layer_norm_eps, **common),
        )
        for x in self.parameters():
            if x.ndim > 1:
                init.xavier_uniform_(x)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool = False,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        decoding: dict[str, Any] = {
            "tgt_mask": tgt_mask,
            "memory_mask": memory_mask,
            "tgt_key_padding_mask": tgt_key_padding_mask,
            "memory_key_padding_mask": memory_key_padding_mask,
            "tgt_is_causal": tgt_is_causal,
            "memory_is_causal": memory_is_causal,
        }
        check_call(
            self,
            {"src": src, "tgt": tgt},
            src_mask=src_mask,
            src_key_padding_mask=src_key_padding_mask,
            src_is_causal=src_is_causal,
            **decoding,
        )
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        return self.decoder(tgt, memory, **decoding)

    @staticmethod
    @public
    def generate_square_subsequent_mask(
        sz: gt.Size, device: DeviceLike | None = None, dtype: gt.DType | None = None
    ) -> gt.Float[Tensor, "sz sz"]:
        """The mask that hides later positions: minus infinity above the diagonal, and else 0."""
        return gt.full((sz, sz), -math.inf, dtype=dtype, device=device).triu(1)

    def extra_repr(self) -> str:
        return f"d_model={self.d_model}"
