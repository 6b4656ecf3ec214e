"""Rules for the operations that add noise: each gives its input's type back."""

from gradten._rules.activations import float_function, softmax
from gradten._rules.neural.fitting import (
    check_positive,
    check_probability,
    exact_axes,
    maybe_batched,
)
from gradten._rules.table import rule
from gradten._rules.values import UNKNOWN, as_flag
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


@rule
def gumbel_softmax(
    logits: Spec, tau: object = 1.0, hard: object = False, dim: object = UNKNOWN
) -> Spec:
    check_positive("tau", tau)
    as_flag("hard", hard)
    return softmax.function(logits, dim)
