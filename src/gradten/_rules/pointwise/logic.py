"""Rules for the operations in `_ops/pointwise/logic.py`."""

from dataclasses import replace

from gradten._rules.common.pointwise import (
    as_bools,
    broadcast_operands,
    predicate,
    register_binary,
    tensors_among,
)
from gradten._rules.common.table import alias, alias_operator, register, rule
from gradten._rules.common.values import check_fits
from gradten._spec import dtypes
from gradten._spec.printing import show_dtype
from gradten._spec.spec import Spec
from gradten.errors import DTypeError

logical_not = register("logical_not", predicate)


def _logical(input: Spec, other: Spec) -> Spec:
    """Each operand counts as true where it is not zero, so the dtypes may differ."""
    return broadcast_operands(as_bools(input), as_bools(other))


def _bits(*operands: object) -> Spec:
    for tensor in tensors_among(*operands):
        if tensor.dtype <= dtypes.INEXACT:
            raise DTypeError(
                f"expected a bool or integer tensor, got {show_dtype(tensor.dtype)}",
                remedy="& and | bind tighter than a comparison: write (a < b) & (c < d)"
                if len(operands) > 1
                else "~ binds tighter than a comparison: write ~(a < b)",
            )
    result = broadcast_operands(*operands)
    for x in operands:
        if isinstance(x, float | complex):
            check_fits(x, result.dtype - dtypes.INEXACT)
    return replace(result, gradient=False)


def _bitwise(input: object, other: object) -> Spec:
    return _bits(input, other)


logical_and = register("logical_and", _logical)
logical_or = register("logical_or", _logical)
logical_xor = register("logical_xor", _logical)
bitwise_and = register_binary("bitwise_and", _bitwise)
bitwise_or = register_binary("bitwise_or", _bitwise)
bitwise_xor = register_binary("bitwise_xor", _bitwise)
alias_operator("and", bitwise_and)
alias_operator("or", bitwise_or)
alias_operator("xor", bitwise_xor)


@rule
def bitwise_not(input: Spec) -> Spec:
    return _bits(input)


alias("__invert__", bitwise_not)
