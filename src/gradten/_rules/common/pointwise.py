"""What the rules of pointwise operations share. No dtype is promoted silently."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.operands import CONVERT, combine, common_dtype, require_dtype
from gradten._rules.common.table import Rule, comparing_sizes, register
from gradten._rules.common.values import UNKNOWN, Unknown, check_fits, is_complex_number, is_scalar
from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.printing import show_dtype
from gradten._spec.spec import UNCHECKED, Spec
from gradten.errors import ArgumentError, DTypeError


def tensors_among(*operands: object) -> list[Spec]:
    """The operands that may be tensors. The others must be numbers."""
    return known_tensors(*[UNCHECKED if x == UNKNOWN else x for x in operands])


def broadcast_operands(*operands: object, allowed: DTypes = dtypes.ALL) -> Spec:
    """Tensors of one dtype, and numbers that take it, broadcast together."""
    tensors = tensors_among(*operands)
    result = combine(*tensors)
    require_dtype(result, allowed, "input" if len(tensors) == 1 else "the operands")
    for x in operands:
        if not isinstance(x, Spec):
            check_fits(x, result.dtype)
    return result.shaped(reduce(broadcast, (x.shape for x in tensors)))


def as_bools(x: Spec) -> Spec:
    return replace(x, gradient=False, dtype=dtypes.BOOLS)


def number_function(input: Spec) -> Spec:
    return broadcast_operands(input, allowed=dtypes.NUMBERS)


def predicate(input: Spec) -> Spec:
    return as_bools(broadcast_operands(input))


def float_pair(input: object, other: object) -> Spec:
    return broadcast_operands(input, other, allowed=dtypes.FLOATS)


def known_tensors(*operands: object) -> list[Spec]:
    """The operands that are known to be tensors. The others must be numbers, or unknown."""
    for operand in operands:
        if not isinstance(operand, Spec | Unknown) and not is_scalar(operand):
            raise ArgumentError(
                f"expected a tensor or a number, got {operand!r}",
                remedy="make a tensor with gt.tensor or gt.from_numpy",
            )
    tensors = [operand for operand in operands if isinstance(operand, Spec)]
    if not tensors:
        raise ArgumentError("at least one operand must be a tensor")
    return tensors


def same_dtype(*operands: object) -> DTypes:
    """The tensors' common dtype, which a Python number takes too."""
    dtype = common_dtype(known_tensors(*operands))
    for operand in operands:
        if not isinstance(operand, Spec):
            check_fits(operand, dtype)
    return dtype


def arithmetic_dtype(a: object, b: object) -> DTypes:
    """`same_dtype`, except that a real operand may meet a complex one of the same precision."""
    first, *others = (x.dtype for x in known_tensors(a, b))
    if is_complex_number(a) or is_complex_number(b):
        if found := dtypes.complex_of(first):
            return found
        raise DTypeError(
            f"a complex scalar needs a float32, float64 or complex tensor, got {show_dtype(first)}",
            remedy=CONVERT,
        )
    for second in others:
        shared = dtypes.complex_of(first) & dtypes.complex_of(second)
        if mixed := shared & (first | second):
            return first & second | mixed
    return same_dtype(a, b)


def broadcast_result(tensors: list[Spec], dtype: DTypes) -> Spec:
    kinds = combine(*tensors, dtype=dtype)
    return kinds.shaped(reduce(broadcast, (x.shape for x in tensors)))


def register_binary(name: str, function: Callable[[object, object], Spec]) -> Rule[Spec]:
    return comparing_sizes(register(name, function, "left", "right"))
