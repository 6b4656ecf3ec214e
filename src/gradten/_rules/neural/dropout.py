"""Rules for `dropout`, `dropout1d` and `dropout2d`."""

from gradten._rules.common.fitting import check_probability, exact_axes, maybe_batched
from gradten._rules.common.operands import float_function
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag
from gradten._spec.spec import Spec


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
