"""Rules for the operations in `_ops/losses/regression.py`."""

from functools import reduce

from gradten._rules.common.fitting import check_positive
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.table import register, rule
from gradten._rules.losses.common import reduced_to, same_shape
from gradten._spec import dtypes
from gradten._spec.spec import Spec


def reduced(losses: Spec, reduction: object) -> Spec:
    return losses if reduction == "none" else mse_loss.function(losses, losses, reduction)


def alike(*operands: Spec) -> Spec:
    """Operands of one shape and float dtype, merged."""
    return reduce(lambda a, b: mse_loss.function(a, b, "none"), operands)


def _elementwise(input: Spec, target: Spec, reduction: object = "mean") -> Spec:
    require_dtype(input, dtypes.FLOATS)
    return reduced_to(combine(input, target), same_shape(input.shape, target.shape), reduction)


mse_loss = register("mse_loss", _elementwise)


l1_loss = register("l1_loss", mse_loss.function)


@rule
def smooth_l1_loss(
    input: Spec, target: Spec, reduction: object = "mean", beta: object = 1.0
) -> Spec:
    check_positive("beta", beta, or_zero=True)
    return mse_loss.function(input, target, reduction)


@rule
def huber_loss(input: Spec, target: Spec, reduction: object = "mean", delta: object = 1.0) -> Spec:
    check_positive("delta", delta)
    return mse_loss.function(input, target, reduction)


def _summed(input: Spec, target: Spec, reduction: object = "sum") -> Spec:
    return _elementwise(input, target, reduction)


squared_error = register("squared_error", _summed)
one_hot_error = register("one_hot_error", _summed)
