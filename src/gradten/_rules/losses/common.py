"""What the rules of the losses share. A loss never broadcasts."""

from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.values import as_choice
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.spec import ANY_SHAPE, Dims, Spec
from gradten.errors import ShapeError


def reduced_losses(losses: Spec, reduction: object) -> Spec:
    """The type of the losses after their `reduction`."""
    how = as_choice("reduction", reduction, ("none", "sum", "mean"))
    return losses if how == "none" else losses.shaped(ANY_SHAPE if how is None else ())


def same_shape(a: Dims, b: Dims) -> Dims:
    try:
        return unify_shapes(a, b)
    except ShapeError as error:
        raise ShapeError(error.reason, remedy="a loss never broadcasts") from None


def merge_operands(input: Spec, *others: Spec) -> Spec:
    """Operands of one shape and float dtype, merged."""
    for other in others:
        require_dtype(input, dtypes.FLOATS)
        input = combine(input, other).shaped(same_shape(input.shape, other.shape))
    return input
