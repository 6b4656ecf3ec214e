"""Rules for `gaussian_nll_loss` and `poisson_nll_loss`."""

from gradten._rules.common.fitting import check_positive, floats
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag, check_number
from gradten._rules.losses.common import merge_operands, reduced_losses, same_shape
from gradten._spec.spec import Axis, Dims, Spec


def _check_variances(shape: Dims, variances: Dims) -> None:
    """The variances have the shape of the means, or are shared along one dim."""
    if any(not isinstance(item, Axis) for item in (*shape, *variances)):
        return
    if len(variances) == len(shape) - 1:
        same_shape(shape[:-1], variances)
        return
    # A size that is not a known number may be 1.
    shared = [
        i
        for i, (own, given) in enumerate(zip(shape, variances, strict=False))
        if isinstance(own, Axis) and isinstance(given, Axis) and own.size != given.size
        if given.size == 1 or not isinstance(given.size, int)
    ]
    if sum(getattr(variances[i], "size", None) == 1 for i in shared) > 1:
        shared = []
    same_shape(shape, tuple(shape[i] if i in shared else x for i, x in enumerate(variances)))


@rule
def gaussian_nll_loss(
    input: Spec,
    target: Spec,
    var: object,
    full: object = False,
    eps: object = 1e-6,
    reduction: object = "mean",
) -> Spec:
    as_flag("full", full)
    check_number("eps", eps)
    losses = merge_operands(input, target)
    if isinstance(var, Spec):
        _check_variances(losses.shape, var.shape)
        losses = floats(losses, var).shaped(losses.shape)
    else:
        check_positive("var", var, or_zero=True)
    return reduced_losses(losses, reduction)


@rule
def poisson_nll_loss(
    input: Spec,
    target: Spec,
    log_input: object = True,
    full: object = False,
    eps: object = 1e-8,
    reduction: object = "mean",
) -> Spec:
    as_flag("log_input", log_input)
    as_flag("full", full)
    check_number("eps", eps)
    return reduced_losses(merge_operands(input, target), reduction)
