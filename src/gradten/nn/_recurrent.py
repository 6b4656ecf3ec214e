"""The recurrent layers and their cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeAlias

import gradten as gt
from gradten._core.interception import validate as validate_values
from gradten._core.storage import meta_of
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten._tensor.type_aliases import DeviceLike
from gradten.errors import OutOfRangeError
from gradten.nn._layer import (
    MaybeTensor,
    check_call,
    constructor,
    fill_uniform,
    named_as,
    new_parameter,
    validate,
)
from gradten.nn._module import Module

_State: TypeAlias = Sequence[Tensor]


def _plain_step(given: Tensor, recalled: Tensor, state: _State, nonlinearity: str) -> _State:
    return ((gt.tanh if nonlinearity == "tanh" else gt.relu)(given + recalled),)


def _gru_step(given: Tensor, recalled: Tensor, state: _State) -> _State:
    size = state[0].size(-1)
    (gates, news), (held_gates, held) = (x.split([2 * size, size], -1) for x in (given, recalled))
    reset, keep = gt.sigmoid(gates + held_gates).chunk(2, -1)
    candidate = gt.tanh(news + reset * held)
    return (candidate + keep * (state[0] - candidate),)


def _lstm_step(given: Tensor, recalled: Tensor, state: _State) -> _State:
    admit, keep, candidate, emit = (given + recalled).chunk(4, -1)
    cell = gt.sigmoid(keep) * state[1] + gt.sigmoid(admit) * gt.tanh(candidate)
    return gt.sigmoid(emit) * gt.tanh(cell), cell


class _Gated(Module):
    """Weights that stack one block of `hidden_size` rows for each gate, in PyTorch's order."""

    _gates: ClassVar[int]
    _step: Callable[[Tensor, Tensor, _State], _State]
    """From the projected input, the projected state and the state, to the next state."""

    input_size: int
    hidden_size: int
    bias: bool

    def _add_weights(
        self, suffix: str, inputs: int, projected: int, device: DeviceLike | None, dtype: Any
    ) -> None:
        rows = self._gates * self.hidden_size
        shapes = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, projected or self.hidden_size),
            "bias_ih": (rows,) if self.bias else None,
            "bias_hh": (rows,) if self.bias else None,
        }
        if projected:
            shapes["weight_hr"] = (projected, self.hidden_size)
        for name, shape in shapes.items():
            setattr(self, name + suffix, shape and new_parameter(shape, device, dtype))

    def reset_parameters(self) -> None:
        """Draw the parameters afresh."""
        own = self.named_parameters(recurse=False)
        fill_uniform(self.hidden_size, *[x for name, x in own if name.startswith(_PREFIXES)])

    def _project(self, x: Tensor, which: str) -> Tensor:
        return gt.linear(x, getattr(self, f"weight_{which}"), getattr(self, f"bias_{which}"))


_PREFIXES = ("weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh")


def _start(input: Tensor, hx: Tensor | _State | None, specs: Sequence[Spec]) -> _State:
    """The state as a sequence without names. It is zeros if none is given."""
    if hx is None:
        return [input.new_zeros(meta_of(spec).shape) for spec in specs]
    return [x.unnamed() for x in ([hx] if isinstance(hx, Tensor) else hx)]


def _several(specs: Spec | tuple[Spec, ...]) -> tuple[Spec, ...]:
    return specs if isinstance(specs, tuple) else (specs,)


class _Cell(_Gated):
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

    def _advance(self, input: Tensor, hx: Tensor | _State | None) -> _State:
        specs = _several(check_call(self, {"input": input}, hx=hx))
        state = _start(input, hx, specs)
        given, recalled = self._project(input.unnamed(), "ih"), self._project(state[0], "hh")
        return list(map(named_as, self._step(given, recalled, state), specs))


class RNNCell(_Cell):
    """One step of `RNN`, from `[batch, input_size]` and `[batch, hidden_size]` to the latter."""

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
        self._step = partial(_plain_step, nonlinearity=nonlinearity)
        super().__init__(input_size, hidden_size, bias, device=device, dtype=dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance(input, hx)[0]


class GRUCell(_Cell):
    """One step of `GRU`, from `[batch, input_size]` and `[batch, hidden_size]` to the latter."""

    _gates = 3
    _step = staticmethod(_gru_step)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance(input, hx)[0]


class LSTMCell(_Cell):
    """One step of `LSTM`. The state is a pair `(h, c)`, each `[batch, hidden_size]`.

    >>> h, c = gt.nn.LSTMCell(3, 4)(gt.zeros(batch=2, feature=3))
    >>> h.shape, h.names
    ((2, 4), ('batch', None))
    """

    _gates = 4
    _step = staticmethod(_lstm_step)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        h, c = self._advance(input, hx)
        return h, c


class _Recurrent(_Gated):
    """Layer `k` has parameters with the suffix `_l{k}`, and `_l{k}_reverse` for the way back."""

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
        between = (self.proj_size or hidden_size) * (1 + bidirectional)
        for level in range(num_layers):
            for suffix in self._suffixes(level):
                inputs = between if level else input_size
                self._add_weights(suffix, inputs, self.proj_size, device, dtype)
        self.reset_parameters()

    def _suffixes(self, level: int) -> list[str]:
        return [f"_l{level}", f"_l{level}_reverse"][: 1 + self.bidirectional]

    def flatten_parameters(self) -> None:
        """Accepted for code from PyTorch. The weights need no packing."""

    def _run(
        self, input: Tensor, hx: Tensor | _State | None, lengths: Tensor | None
    ) -> tuple[Tensor, _State]:
        output_spec, state_specs = check_call(self, {"input": input}, hx=hx, lengths=lengths)
        specs = _several(state_specs)
        starts = zip(*[x.unbind(0) for x in _start(input, hx, specs)], strict=True)
        time = int(self.batch_first and input.ndim == 3)
        x, ends = input.unnamed(), []
        real = None
        if lengths is not None:
            real = self._real_steps(lengths, x.size(time), time)
            # A NaN in the padding would reach the weights' gradients.
            x = gt.where(real, x, 0.0)
        for level in range(self.num_layers):
            if level:
                x = gt.dropout(x, self.dropout, self.training)
            sweeps = [
                self._sweep(x, time, next(starts), way, real) for way in self._suffixes(level)
            ]
            x = gt.cat([output for output, _ in sweeps], -1) if sweeps[1:] else sweeps[0][0]
            ends += [state for _, state in sweeps]
        last = [gt.stack(parts, 0) for parts in zip(*ends, strict=True)]
        return named_as(x, output_spec), list(map(named_as, last, specs))

    def _real_steps(self, lengths: Tensor, steps: int, time: int) -> Tensor:
        """Which steps are no padding, in dims that stretch to the input's."""
        lengths = lengths.unnamed().long()
        validate_values(
            partial(_check_lengths, f"nn.{self._library_class.__name__}", steps), lengths
        )
        real = gt.arange(steps, device=lengths.device) < lengths.unsqueeze(-1)
        return real.movedim(-1, time).unsqueeze(-1)

    def _sweep(
        self, x: Tensor, time: int, state: _State, suffix: str, real: Tensor | None
    ) -> tuple[Tensor, _State]:
        """One layer in one direction: its outputs, and its last state."""
        order = -1 if suffix.endswith("reverse") else 1
        outputs = []
        counting = () if real is None else real.unbind(time)[::order]
        # The input's share of every step is one product.
        for index, given in enumerate(self._project(x, f"ih{suffix}").unbind(time)[::order]):
            new = self._step(given, self._project(state[0], f"hh{suffix}"), state)
            if self.proj_size:
                new = gt.linear(new[0], getattr(self, f"weight_hr{suffix}")), new[1]
            if counting:
                new = [gt.where(counting[index], a, b) for a, b in zip(new, state, strict=True)]
            state = new
            outputs.append(state[0])
        output = gt.stack(outputs[::order], time)
        return output if real is None else gt.where(real, output, 0.0), state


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
        self._step = partial(_plain_step, nonlinearity=nonlinearity)
        options = (num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype)

    def forward(
        self, input: Tensor, hx: Tensor | None = None, *, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        output, (h,) = self._run(input, hx, lengths)
        return output, h


class GRU(_Recurrent):
    """Gated recurrent units. A call gives the last layer's outputs, and each layer's last state.

    The input is `[seq, batch, input_size]`, `[batch, seq, input_size]` with `batch_first`, or
    `[seq, input_size]`. A dim named "batch" in the sequence's place is refused, as is the reverse.
    The state is `[layers * directions, batch, hidden_size]` in either order. `dropout` acts
    between layers.

    `lengths`, one for each sequence, does the work of PyTorch's packed sequences: later steps give
    zeros and leave the state alone, in both directions. Checking their range waits for a GPU.

    >>> output, h = gt.nn.GRU(3, 4, bidirectional=True)(gt.zeros(seq=5, batch=2, feature=3))
    >>> output.shape, h.shape
    ((5, 2, 8), (2, 2, 4))
    """

    _gates = 3
    _step = staticmethod(_gru_step)

    def forward(
        self, input: Tensor, hx: Tensor | None = None, *, lengths: Tensor | None = None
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
    _step = staticmethod(_lstm_step)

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
        input: Tensor,
        hx: tuple[Tensor, Tensor] | None = None,
        *,
        lengths: Tensor | None = None,
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, (h, c) = self._run(input, hx, lengths)
        return output, (h, c)


def _check_lengths(layer: str, steps: int, lengths: Tensor) -> None:
    wrong = (lengths < 0) | (lengths > steps)
    if wrong.any():
        reason = f"lengths must be between 0 and {steps}, got {lengths[wrong][0].item()}"
        raise OutOfRangeError(reason).during(layer)
