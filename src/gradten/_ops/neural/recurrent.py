"""What the recurrent layers compute: one step of a cell, and a layer over a whole sequence.

A layer runs on a back end's fused kernel where there is one, and otherwise step by step. Nothing
here checks its operands, which have no names. A `cell` is named as in `Recurrence`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from gradten._backend.fused import Recurrence
from gradten._core.autograd import recording
from gradten._core.batching import is_batched
from gradten._core.dispatch import RESULT, Joint, Op, Operand, Plan, apply_several, operation
from gradten._core.fusing import ABSENT, declined_plan, is_offered
from gradten._core.storage import Meta, is_tensor, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import ensure_shape, widen
from gradten._ops.create.ranges import arange
from gradten._ops.neural.linear import linear
from gradten._ops.pointwise.activations import relu, sigmoid, tanh
from gradten._ops.pointwise.where import where
from gradten._ops.shape.joining import stack
from gradten._ops.shape.primitives import concatenate, slice_axis
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

State: TypeAlias = Sequence[Tensor]


class Weights(NamedTuple):
    """The parameters of one layer in one direction."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None = None


def step(cell: str, from_input: Tensor, from_state: Tensor, state: State) -> State:
    """The next state, from the projected input, the projected state, and the state."""
    if cell == "lstm":
        input_gate, forget_gate, candidate, output_gate = (from_input + from_state).chunk(4, -1)
        c = sigmoid(forget_gate) * state[1] + sigmoid(input_gate) * tanh(candidate)
        return sigmoid(output_gate) * tanh(c), c
    if cell == "gru":
        size = state[0].size(-1)
        input_gates, input_new = from_input.split([2 * size, size], -1)
        state_gates, state_new = from_state.split([2 * size, size], -1)
        reset, update = sigmoid(input_gates + state_gates).chunk(2, -1)
        candidate = tanh(input_new + reset * state_new)
        return (candidate + update * (state[0] - candidate),)
    return ((tanh if cell == "tanh" else relu)(from_input + from_state),)


def unpadded_steps(lengths: Tensor, steps: int) -> Tensor:
    """A mask that broadcasts to `[seq, batch, feature]`, and is false at the padding."""
    unpadded = arange(steps, device=lengths.device) < lengths.unsqueeze(-1)
    return unpadded.movedim(-1, 0).unsqueeze(-1)


def _step_by_step(
    cell: str, x: Tensor, state: State, weights: Weights, lengths: Tensor | None, reverse: bool
) -> tuple[Tensor, State]:
    order, outputs = -1 if reverse else 1, []
    unpadded = None if lengths is None else unpadded_steps(lengths, x.size(0))
    masks = () if unpadded is None else unpadded.unbind(0)[::order]
    # The inputs of all steps are projected at once, in one matrix product.
    projected = linear(x, weights.weight_ih, weights.bias_ih)
    for index, from_input in enumerate(projected.unbind(0)[::order]):
        new = step(cell, from_input, linear(state[0], weights.weight_hh, weights.bias_hh), state)
        if weights.weight_hr is not None:
            new = linear(new[0], weights.weight_hr), new[1]
        if masks:
            new = [where(masks[index], a, b) for a, b in zip(new, state, strict=True)]
        state = new
        outputs.append(state[0])
    output = stack(outputs[::order], 0)
    return output if unpadded is None else where(unpadded, output, 0.0), state


def _shaped(x: Spec, *shapes: tuple[int, ...]) -> tuple[Spec, ...]:
    return tuple([replace(x, gradient=False, shape=unnamed_axes(shape)) for shape in shapes])


def _results(x: Spec, *others: Any) -> Spec | tuple[Spec, ...]:
    *operands, sizes, saving = others
    result, *saved = _shaped(x, sizes.result, *sizes.saved)
    gradient = any_gradient([each for each in (x, *operands) if isinstance(each, Spec)])
    result = replace(result, gradient=gradient)
    return (result, *saved) if saving else result


def _lower(results: object, x: Meta, *others: Any) -> Plan:
    sizes: Recurrence = others[-2]
    kernel = x.backend.fused.recurrence(sizes, others[-1])
    if kernel is None:
        return declined_plan()
    count, rows = 6 + sizes.parts, sizes.steps * sizes.batch

    def as_rows(x: Tensor) -> Tensor:
        return ensure_shape(x, (rows, x.shape[-1]))

    def backward(gradient: Tensor, wanted: Sequence[bool], *needed: Any) -> list[Tensor | None]:
        (x, weight_ih, weight_hh, _, _, lengths), saved = needed[:6], needed[count:]
        given = gradient, weight_hh, lengths, *saved
        at_state, *slopes = apply_several(_RECURRENCE_BACKWARD, given, (sizes,))
        at_inputs, at_states = as_rows(slopes[0]), as_rows(slopes[-1])
        at_bias = at_inputs.sum(0) if wanted[3] or wanted[4] else None
        return [
            slopes[0] @ weight_ih if wanted[0] else None,
            at_inputs.mT @ as_rows(x) if wanted[1] else None,
            at_states.mT @ as_rows(saved[0]) if wanted[2] else None,
            at_bias,
            at_states.sum(0) if wanted[4] and slopes[1:] else at_bias,
            None,
            *[slice_axis(at_state, 0, part) for part in range(sizes.parts)],
        ]

    def composed(x: Tensor, *needed: Any) -> Tensor:
        given: list[Any] = [each if is_tensor(each) else None for each in needed[: count - 1]]
        weights, lengths, state = Weights(*given[:4]), given[4], given[5:]
        output, last = _step_by_step(sizes.cell, x, state, weights, lengths, sizes.reverse)
        return concatenate([output, stack(list(last), 0)], 0)

    needs = *range(count), *[RESULT - 1 - index for index in range(len(sizes.saved))]
    flops = 2 * math.prod(sizes.gates) * (sizes.inputs + sizes.size)
    return Plan(kernel, joint=Joint(backward, needs, composed), flops=flops)


_NAMES = {"lstm": "LSTM", "gru": "GRU", "tanh": "RNN", "relu": "RNN"}
_RECURRENCE = {cell: Op(Rule(name, _results), _lower) for cell, name in _NAMES.items()}


def _gradients(gradient: Spec, *others: Any) -> tuple[Spec, ...]:
    sizes: Recurrence = others[-1]
    slopes = [sizes.gates] * (2 if sizes.cell == "gru" else 1)
    return _shaped(gradient, (sizes.parts, sizes.batch, sizes.size), *slopes)


@operation(Rule("backward", _gradients))
def _RECURRENCE_BACKWARD(results: object, gradient: Meta, *others: Any) -> Plan:
    sizes: Recurrence = others[-1]
    flops = 2 * math.prod(sizes.gates) * sizes.size
    return Plan(gradient.backend.fused.recurrence_backward(sizes), flops=flops)


def _fused(
    cell: str, x: Tensor, state: State, weights: Weights, lengths: Tensor | None, reverse: bool
) -> tuple[Tensor, State] | None:
    """`run_layer` on the fused kernel, in float32 if the operands have 16 bits; or else `None`."""
    floats = [each for each in (x, *state, *weights) if each is not None]
    dtype, (steps, *batch, inputs), size = x.dtype, x.shape, state[0].shape[-1]
    if weights.weight_hr is not None or not dtype.is_floating_point:
        return None
    if any(each.dtype is not dtype or not each._meta.size for each in floats):
        return None
    if any(map(is_batched, floats if lengths is None else [*floats, lengths])):
        return None
    rows = math.prod(batch)
    x = ensure_shape(widen(x), (steps, rows, inputs))
    operands: tuple[Operand, ...] = (
        x,
        *[ABSENT if each is None else widen(each) for each in weights[:4]],
        ABSENT if lengths is None else ensure_shape(lengths, (rows,)),
        *[ensure_shape(widen(part), (rows, size)) for part in state],
    )
    sizes = Recurrence(cell, steps, rows, inputs, size, reverse, x._meta.array_type.dtype)
    options = sizes, recording.get() and any(each._meta.requires_grad for each in floats)
    if not is_offered(_RECURRENCE[cell], operands, options):
        return None
    result = apply_several(_RECURRENCE[cell], operands, options)[0].to(dtype)
    output = ensure_shape(slice_axis(result, 0, range(steps)), (steps, *batch, size))
    last = [slice_axis(result, 0, steps + part) for part in range(sizes.parts)]
    return output, [ensure_shape(part, (*batch, size)) for part in last]


def run_layer(
    cell: str, x: Tensor, state: State, weights: Weights, lengths: Tensor | None, reverse: bool
) -> tuple[Tensor, State]:
    """One layer in one direction, along the first dim of `x`: its outputs, and its last state.

    Steps beyond the `lengths` give zeros, and leave the state alone.
    """
    arguments = cell, x, state, weights, lengths, reverse
    return _fused(*arguments) or _step_by_step(*arguments)
