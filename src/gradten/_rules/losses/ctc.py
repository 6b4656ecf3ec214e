"""The rule of `ctc_loss`."""

from gradten._rules.common.fitting import exact_axes, floats, one_each, require_fit
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag
from gradten._rules.losses.common import reduced_losses
from gradten._rules.neural.windows import whole_number
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.spec import Spec
from gradten.errors import ShapeError


@rule
def ctc_loss(
    log_probs: Spec,
    targets: Spec,
    input_lengths: Spec,
    target_lengths: Spec,
    blank: object = 0,
    reduction: object = "mean",
    zero_infinity: object = False,
) -> Spec:
    result = floats(log_probs)
    lengths = {"input_lengths": input_lengths, "target_lengths": target_lengths}
    for role, x in {"targets": targets, **lengths}.items():
        require_dtype(x, dtypes.INTEGERS, role)
        result = combine(result, x, dtype=result.dtype)
    _, batch, classes = exact_axes(log_probs, 3, "log_probs")
    require_fit(
        "the batch dims of log_probs and targets",
        batch,
        exact_axes(targets, 2, "targets")[0],
        remedy="log_probs is [time, batch, class], and targets is [batch, length]",
    )
    one_each(batch, "sequence", **lengths)
    index = whole_number("blank", blank, 0)
    if isinstance(index, int) and isinstance(classes.size, int) and index >= classes.size:
        raise ShapeError(f"blank is {index}, but the classes are only {show_item(classes)}")
    as_flag("zero_infinity", zero_infinity)
    return reduced_losses(result.shaped((batch,)), reduction)
