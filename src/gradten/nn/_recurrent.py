"""The recurrent layers and their cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import gradten as gt
from gradten._core.storage import meta_of
from gradten._core.type_aliases import DeviceLike
from gradten._ops.compose import require_range
from gradten._ops.neural.recurrent import State, Weights, run_layer, step, unpadded_steps
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._layer import (
    MaybeTensor,
    check_call,
    constructor,
    fill_uniform,
    layer_name,
    named_as,
    new_parameter,
    validate,
)
from gradten.nn._module import Module
from gradten.nn._packed import PackedSequence, packed_like, pad_packed_sequence


class _RecurrentWeights(Module):
    """Weights that stack one block of `hidden_size` rows for each gate, in PyTorch's order."""

    _gates: ClassVar[int]
    _cell: str
    """The kind of cell, as `step` takes it."""

    input_size: int
    hidden_size: int
    bias: bool

    def _add_weights(
        self, suffix: str, inputs: int, proj_size: int, device: DeviceLike | None, dtype: Any
    ) -> None:
        rows = self._gates * self.hidden_size
        shapes = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, proj_size or self.hidden_size),
            "bias_ih": (rows,) if self.bias else None,
            "bias_hh": (rows,) if self.bias else None,
        }
        if proj_size:
            shapes["weight_hr"] = (proj_size, self.hidden_size)
        for name, shape in shapes.items():
            setattr(self, name + suffix, shape and new_parameter(shape, device, dtype))

    def reset_parameters(self) -> None:
        """Draw the parameters afresh."""
        named = self.named_parameters(recurse=False)
        fill_uniform(
            self.hidden_size, *[x for name, x in named if name.startswith(_PARAMETER_PREFIXES)]
        )

    def _project(self, x: Tensor, which: str) -> Tensor:
        return gt.linear(x, getattr(self, f"weight_{which}"), getattr(self, f"bias_{which}"))


_PARAMETER_PREFIXES = ("weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh")


def _initial_state(input: Tensor, hx: Tensor | State | None, specs: Sequence[Spec]) -> State:
    """The state as a sequence without names. It is zeros if none is given."""
    if hx is None:
        return [input.new_zeros(meta_of(spec).shape) for spec in specs]
    return [x.unnamed() for x in ([hx] if isinstance(hx, Tensor) else hx)]


def _as_tuple(specs: Spec | tuple[Spec, ...]) -> tuple[Spec, ...]:
    return specs if isinstance(specs, tuple) else (specs,)


class _Cell(_RecurrentWeights):
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: MaybeTensor
    bias_hh: MaybeTensor

    @constructor
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        validate(self)
        self._add_weights("", input_size, 0, device, dtype)
        self.reset_parameters()

    def _advance(self, input: Tensor, hx: Tensor | State | None) -> State:
        specs = _as_tuple(check_call(self, {"input": input}, hx=hx))
        state = _initial_state(input, hx, specs)
        from_input, from_state = self._project(input.unnamed(), "ih"), self._project(state[0], "hh")
        return list(map(named_as, step(self._cell, from_input, from_state, state), specs))


class RNNCell(_Cell):
    """One step of `RNN`, from `[batch, input_size]` and a state `[batch, hidden_size]`."""

    _gates = 1

    @constructor
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        self._cell = nonlinearity
        super().__init__(input_size, hidden_size, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance(input, hx)[0]


class GRUCell(_Cell):
    """One step of `GRU`, from `[batch, input_size]` and a state `[batch, hidden_size]`."""

    _gates = 3
    _cell = "gru"

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance(input, hx)[0]


class LSTMCell(_Cell):
    """One step of `LSTM`. The state is a pair `(h, c)`, each `[batch, hidden_size]`.

    >>> h, c = gt.nn.LSTMCell(3, 4)(gt.zeros(batch=2, feature=3))
    >>> h.shape, h.names
    ((2, 4), ('batch', None))
    """

    _gates = 4
    _cell = "lstm"

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        h, c = self._advance(input, hx)
        return h, c


class _Recurrent(_RecurrentWeights):
    """Layer `k` has parameters with the suffix `_l{k}`, and `_l{k}_reverse` when run backwards."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: MaybeTensor
    bias_hh_l0: MaybeTensor
    proj_size: int = 0

    @constructor
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first = bias, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        validate(self)
        inner_size = (self.proj_size or hidden_size) * (1 + bidirectional)
        for level in range(num_layers):
            for suffix in self._suffixes(level):
                inputs = inner_size if level else input_size
                self._add_weights(suffix, inputs, self.proj_size, device, dtype)
        self.reset_parameters()

    def _suffixes(self, level: int) -> list[str]:
        return [f"_l{level}", f"_l{level}_reverse"][: 1 + self.bidirectional]

    def flatten_parameters(self) -> None:
        """Accepted for code from PyTorch. The weights need no packing."""

    def _run(
        self, input: Tensor | PackedSequence, hx: Tensor | State | None, lengths: Tensor | None
    ) -> tuple[Any, State]:
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ArgumentError("a PackedSequence has its lengths").during(layer_name(self))
            padded, lengths = pad_packed_sequence(input, self.batch_first)
            output, last = self._run(padded, hx, lengths.to(padded.device))
            return packed_like(input, output.transpose(0, 1) if self.batch_first else output), last
        output_spec, state_specs = check_call(self, {"input": input}, hx=hx, lengths=lengths)
        specs = _as_tuple(state_specs)
        starts = zip(*[x.unbind(0) for x in _initial_state(input, hx, specs)], strict=True)
        # The layers take `[seq, batch, feature]`.
        x, ends, swapped = input.unnamed(), [], self.batch_first and input.ndim == 3
        x = x.transpose(0, 1).contiguous() if swapped else x
        if lengths is not None:
            lengths = lengths.unnamed().long()
            require_range(layer_name(self), "lengths", lengths, x.size(0))
            # A NaN in the padding would reach the weights' gradients.
            x = gt.where(unpadded_steps(lengths, x.size(0)), x, 0.0)
        for level in range(self.num_layers):
            if level and self.dropout and self.training:
                x = self._drop(x, swapped)
            sweeps = [
                run_layer(self._cell, x, next(starts), self._weights(suffix), lengths, bool(back))
                for back, suffix in enumerate(self._suffixes(level))
            ]
            x = gt.cat([output for output, _ in sweeps], -1) if sweeps[1:] else sweeps[0][0]
            ends += [state for _, state in sweeps]
        last = [gt.stack(parts, 0) for parts in zip(*ends, strict=True)]
        x = x.transpose(0, 1).contiguous() if swapped else x
        return named_as(x, output_spec), list(map(named_as, last, specs))

    def _drop(self, x: Tensor, swapped: bool) -> Tensor:
        """Dropout between layers, whose mask is drawn in the order of the input's dims."""
        if swapped:
            return gt.dropout(x.transpose(0, 1), self.dropout).transpose(0, 1).contiguous()
        return gt.dropout(x, self.dropout)

    def _weights(self, suffix: str) -> Weights:
        names = Weights._fields if self.proj_size else Weights._fields[:-1]
        return Weights(*[getattr(self, name + suffix) for name in names])


class RNN(_Recurrent):
    """An Elman network, whose `nonlinearity` is "tanh" or "relu". The shapes are those of `GRU`."""

    _gates = 1

    @constructor
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        self._cell = nonlinearity
        options = (num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: Tensor | None = None,
        *,
        lengths: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        output, (h,) = self._run(input, hx, lengths)
        return output, h


class GRU(_Recurrent):
    """Gated recurrent units. A call gives the last layer's outputs, and each layer's last state.

    The input is `[seq, batch, input_size]`, `[batch, seq, input_size]` with `batch_first`, or
    `[seq, input_size]`. An input whose dim names show that batch and sequence are swapped is
    refused. The state is `[layers * directions, batch, hidden_size]`, with or without
    `batch_first`. `dropout` acts between layers.

    `lengths`, one for each sequence, makes later steps give zeros and leave the state alone, in
    both directions. On a GPU, checking the lengths waits for the device. A `PackedSequence` as the
    input has the same effect, and gives packed outputs.

    >>> output, h = gt.nn.GRU(3, 4, bidirectional=True)(gt.zeros(seq=5, batch=2, feature=3))
    >>> output.shape, h.shape
    ((5, 2, 8), (2, 2, 4))
    """

    _gates = 3
    _cell = "gru"

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: Tensor | None = None,
        *,
        lengths: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        output, (h,) = self._run(input, hx, lengths)
        return output, h


class LSTM(_Recurrent):
    """Long short-term memory. The shapes are those of `GRU`, and the state is a pair `(h, c)`.

    With `proj_size`, `h` and the outputs are projected down to that size.

    >>> output, (h, c) = gt.nn.LSTM(3, 4, batch_first=True)(gt.zeros(batch=2, seq=5, feature=3))
    >>> output.names, c.shape
    (('batch', 'seq', None), (1, 2, 4))
    """

    _gates = 4
    _cell = "lstm"

    @constructor
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        *,
        device: DeviceLike | None = None,
        dtype: gt.DType | None = None,
    ) -> None:
        self.proj_size = proj_size
        options = (num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: tuple[Tensor, Tensor] | None = None,
        *,
        lengths: Tensor | None = None,
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, (h, c) = self._run(input, hx, lengths)
        return output, (h, c)
