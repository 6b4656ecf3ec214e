"""Rules for the recurrent layers and their cells."""

from gradten._rules.common.fitting import check_probability, floats, last_axes, maybe_batched
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.values import Repeated, Unknown, as_choice, as_flag
from gradten._rules.layers.parts import (
    check_flags,
    layer,
    operand,
    optional,
    parameter,
    require_size,
    size,
)
from gradten._rules.layers.sequences import Layout, in_each_layout, require_dims
from gradten._rules.neural.windows import whole_number
from gradten._spec import dtypes
from gradten._spec.sizes import Size, multiply
from gradten._spec.spec import UNCHECKED, Axis, Spec, split
from gradten.errors import ArgumentError, ShapeError

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _states(kind: str, hx: object) -> list[tuple[str, Spec | None]]:
    """The tensors of the state, labelled. An LSTM has two."""
    if kind != "LSTM":
        return [("hx", operand("hx", hx))]
    unknown = isinstance(hx, Unknown | Repeated) or hx == UNCHECKED
    if hx is None or unknown or (isinstance(hx, tuple) and Repeated in map(type, hx)):
        return [("hx[0]", None), ("hx[1]", None)]
    if not isinstance(hx, tuple) or len(hx) != 2 or None in hx:
        raise ArgumentError("hx must be a pair of tensors, (h, c)")
    return [(f"hx[{index}]", operand(f"hx[{index}]", x)) for index, x in enumerate(hx)]


def _output_size(hidden_size: object, proj_size: object) -> Size:
    """The size of the outputs. A `proj_size` that is a variable is assumed not to be 0."""
    projected = size("proj_size", proj_size)
    return whole_number("hidden_size", hidden_size, 1) if projected == 0 else projected


def _require_features(input: Spec, input_size: object) -> None:
    features = last_axes(input, 1, "input")[1][0]
    require_size("the last dim of input", features, "input_size", size("input_size", input_size))


def _construct(
    input_size: object,
    hidden_size: object,
    num_layers: object = 1,
    nonlinearity: object = "tanh",
    bias: object = True,
    batch_first: object = False,
    dropout: object = 0.0,
    bidirectional: object = False,
    proj_size: object = 0,
) -> None:
    whole_number("input_size", input_size, 1)
    hidden, projected = whole_number("hidden_size", hidden_size, 1), size("proj_size", proj_size)
    if isinstance(hidden, int) and isinstance(projected, int) and projected >= hidden:
        raise ArgumentError(f"proj_size must be below hidden_size={hidden}, got {projected}")
    whole_number("num_layers", num_layers, 1)
    as_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
    check_probability("dropout", dropout)
    check_flags(bias=bias, batch_first=batch_first, bidirectional=bidirectional)


def _recurrent(kind: str) -> None:
    def stacked(hidden_size: object) -> Size:
        return multiply(_GATES[kind], whole_number("hidden_size", hidden_size, 1))

    def weight_ih(input_size: object, hidden_size: object) -> Spec:
        return parameter(stacked(hidden_size), size("input_size", input_size))

    def weight_hh(hidden_size: object, proj_size: object = 0) -> Spec:
        return parameter(stacked(hidden_size), _output_size(hidden_size, proj_size))

    def shift(hidden_size: object, bias: object = True) -> Spec | None:
        return optional(bias, parameter(stacked(hidden_size)))

    def step(input: Spec, input_size: object, hidden_size: object, hx: object = None) -> object:
        states = _states(kind, hx)
        result = floats(input, parameter(), *[x for _, x in states])
        batch, _ = maybe_batched(input, "feature")
        _require_features(input, input_size)
        hidden = Axis(None, whole_number("hidden_size", hidden_size, 1))
        axes, group, _ = split(batch)
        for role, x in states:
            if x is not None and group is None:
                require_dims(x, role, (*axes, hidden), "batch, hidden" if axes else "hidden")
        result = result.shaped((*batch, hidden))
        return (result, result) if kind == "LSTM" else result

    def run(
        input: Spec,
        input_size: object,
        hidden_size: object,
        hx: object = None,
        lengths: object = None,
        num_layers: object = 1,
        batch_first: object = False,
        bidirectional: object = False,
        proj_size: object = 0,
    ) -> object:
        states = _states(kind, hx)
        result = floats(input, parameter(), *[x for _, x in states])
        counts = operand("lengths", lengths)
        if counts is not None:
            require_dtype(counts, dtypes.INTEGERS, "lengths")
            result = combine(result, counts, dtype=result.dtype)
        both = as_flag("bidirectional", bidirectional)
        directions = None if both is None else 1 + both
        depth = Axis(None, multiply(directions, whole_number("num_layers", num_layers, 1)))
        widths = [_output_size(hidden_size, proj_size), whole_number("hidden_size", hidden_size, 1)]

        def last_states(layout: Layout) -> tuple[Spec, ...]:
            batch, steps = layout.parts(input, "input")
            if steps.size == 0:
                raise ShapeError("the sequence is empty")
            if counts is not None:
                require_dims(counts, "lengths", batch, "batch" if batch else "")
            shapes = [(depth, *batch, Axis(None, width)) for width in widths[: len(states)]]
            meaning = f"layers * directions, {'batch, ' * layout.batched}hidden"
            for (role, x), shape in zip(states, shapes, strict=True):
                if x is not None:
                    require_dims(x, role, shape, meaning)
            return tuple(map(result.shaped, shapes))

        last = in_each_layout(input, "input", batch_first, last_states)
        _require_features(input, input_size)
        leading, _ = last_axes(input, 1, "input")
        output = result.shaped((*leading, Axis(None, multiply(directions, widths[0]))))
        return output, last if kind == "LSTM" else last[0]

    members = {"weight_ih": weight_ih, "weight_hh": weight_hh, "bias_ih": shift, "bias_hh": shift}
    first_layer = {f"{name}_l0": function for name, function in members.items()}
    layer(f"{kind}Cell", step, __init__=_construct, **members)
    layer(kind, run, __init__=_construct, **first_layer)


for _kind in _GATES:
    _recurrent(_kind)
