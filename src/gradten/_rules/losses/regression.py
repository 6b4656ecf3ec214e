"""Rules for the operations in `_ops/losses/regression.py`."""

from gradten._rules.common.fitting import check_positive, floats_or_complex
from gradten._rules.common.operands import as_real
from gradten._rules.common.table import register, rule
from gradten._rules.losses.common import merge_operands, reduced_losses, same_shape
from gradten._spec.spec import Spec


def _elementwise(input: Spec, target: Spec, reduction: object = "mean") -> Spec:
    return reduced_losses(merge_operands(input, target), reduction)


mse_loss = register("mse_loss", _elementwise)


@rule
def l1_loss(input: Spec, target: Spec, reduction: object = "mean") -> Spec:
    kinds = floats_or_complex(input, target)
    return reduced_losses(as_real(kinds).shaped(same_shape(input.shape, target.shape)), reduction)


@rule
def smooth_l1_loss(
    input: Spec, target: Spec, reduction: object = "mean", beta: object = 1.0
) -> Spec:
    check_positive("beta", beta, or_zero=True)
    return reduced_losses(merge_operands(input, target), reduction)


@rule
def huber_loss(input: Spec, target: Spec, reduction: object = "mean", delta: object = 1.0) -> Spec:
    check_positive("delta", delta)
    return reduced_losses(merge_operands(input, target), reduction)


def _sum_by_default(input: Spec, target: Spec, reduction: object = "sum") -> Spec:
    return _elementwise(input, target, reduction)


squared_error = register("squared_error", _sum_by_default)
one_hot_error = register("one_hot_error", _sum_by_default)
