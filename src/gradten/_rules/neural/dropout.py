"""Rules for `dropout` and its forms, and for `rrelu`."""

from gradten._rules.common.fitting import around, check_probability, exact_axes, maybe_batched
from gradten._rules.common.operands import float_function
from gradten._rules.common.table import comparing_sizes, rule
from gradten._rules.common.values import as_flag, check_number
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError


@comparing_sizes
@rule
def dropout(input: Spec, p: object = 0.5, training: object = True) -> Spec:
    check_probability("p", p)
    as_flag("training", training)
    return float_function(input)


@rule
def dropout1d(input: Spec, p: object = 0.5, training: object = True) -> Spec:
    maybe_batched(input, "channel", "length")
    return dropout.function(input, p, training)


@rule
def dropout2d(input: Spec, p: object = 0.5, training: object = True) -> Spec:
    # PyTorch reads three dims as a batch of sequences, and every other 2-d operation as one image.
    exact_axes(input, 4, "input")
    return dropout.function(input, p, training)


@rule
def dropout3d(input: Spec, p: object = 0.5, training: object = True) -> Spec:
    maybe_batched(input, "channel", "depth", "height", "width")
    return dropout.function(input, p, training)


@rule
def alpha_dropout(input: Spec, p: object = 0.5, training: object = False) -> Spec:
    return dropout.function(input, p, training)


@rule
def feature_alpha_dropout(input: Spec, p: object = 0.5, training: object = False) -> Spec:
    if training is True:
        around(input.shape, 2, 0, "input")
    return dropout.function(input, p, training)


@rule
def rrelu(
    input: Spec, lower: object = 1 / 8, upper: object = 1 / 3, training: object = False
) -> Spec:
    check_number("lower", lower)
    check_number("upper", upper)
    if isinstance(lower, int | float) and isinstance(upper, int | float) and lower > upper:
        raise ArgumentError(f"lower is greater than upper: {lower} > {upper}")
    as_flag("training", training)
    return float_function(input)
