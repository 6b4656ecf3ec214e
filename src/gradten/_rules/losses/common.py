"""What the rules of the losses share. A loss never broadcasts."""

from gradten._rules.common.values import as_choice
from gradten._spec.matching import unify_shapes
from gradten._spec.spec import ANY_SHAPE, Dims, Spec
from gradten.errors import ShapeError


def reduced_to(result: Spec, shape: Dims, reduction: object) -> Spec:
    how = as_choice("reduction", reduction, ("none", "sum", "mean"))
    return result.shaped(ANY_SHAPE if how is None else shape if how == "none" else ())


def same_shape(a: Dims, b: Dims) -> Dims:
    try:
        return unify_shapes(a, b)
    except ShapeError as error:
        raise ShapeError(error.reason, remedy="a loss never broadcasts") from None
