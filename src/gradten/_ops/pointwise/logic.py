"""The logical and the bitwise operations."""

from __future__ import annotations

from functools import partial

from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import logic as formulas
from gradten._ops.pointwise.lowering import binary, lower_truth, pointwise, swap_operands
from gradten._rules.pointwise import logic as rules
from gradten._spec import dtypes

__all__ = [
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
]


def _lower_bits(on_bools: Formula, on_integers: Formula, result: Meta, *operands: object) -> Plan:
    return lower_truth(on_bools if result.dtype is dtypes.bool else on_integers, result, *operands)


_LOGICAL_AND = Op(rules.logical_and, partial(lower_truth, formulas.AND))
_LOGICAL_OR = Op(rules.logical_or, partial(lower_truth, formulas.OR))
_LOGICAL_XOR = Op(rules.logical_xor, partial(lower_truth, formulas.XOR))
_LOGICAL_NOT = Op(rules.logical_not, partial(lower_truth, formulas.NOT))
_BITWISE_AND = Op(rules.bitwise_and, partial(_lower_bits, formulas.AND, primitive("bitwise_and")))
_BITWISE_OR = Op(rules.bitwise_or, partial(_lower_bits, formulas.OR, primitive("bitwise_or")))
_BITWISE_XOR = Op(rules.bitwise_xor, partial(_lower_bits, formulas.XOR, primitive("bitwise_xor")))
_FLIP = primitive("bitwise_xor")


@public
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether both are not zero, broadcast. The dtypes may differ.

    >>> gt.logical_and(gt.tensor([2.5, 1.0, 0.0]), gt.tensor([True, False, False])).tolist()
    [True, False, False]
    """
    return apply(_LOGICAL_AND, (input, other))


@public
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either is not zero, broadcast. The dtypes may differ.

    >>> gt.logical_or(gt.tensor([2.5, 1.0, 0.0]), gt.tensor([True, False, False])).tolist()
    [True, True, False]
    """
    return apply(_LOGICAL_OR, (input, other))


@public
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether just one is not zero, broadcast. The dtypes may differ.

    >>> gt.logical_xor(gt.tensor([2.5, 1.0, 0.0]), gt.tensor([True, False, False])).tolist()
    [False, True, False]
    """
    return apply(_LOGICAL_XOR, (input, other))


@public
def logical_not(input: Tensor) -> Tensor:
    """Whether each element is zero or false.

    >>> gt.logical_not(gt.tensor([0, 2])).tolist()
    [True, False]
    """
    return apply(_LOGICAL_NOT, (input,))


@public
def bitwise_and(input: Tensor | int, other: Tensor | int) -> Tensor:
    """`input & other` of bools or integers, broadcast.

    >>> (gt.tensor([True, True, False]) & gt.tensor([True, False, False])).tolist()
    [True, False, False]
    """
    return binary(_BITWISE_AND, input, other)


@public
def bitwise_or(input: Tensor | int, other: Tensor | int) -> Tensor:
    """`input | other` of bools or integers, broadcast.

    >>> (gt.tensor([True, True, False]) | gt.tensor([True, False, False])).tolist()
    [True, True, False]
    """
    return binary(_BITWISE_OR, input, other)


@public
def bitwise_xor(input: Tensor | int, other: Tensor | int) -> Tensor:
    """`input ^ other` of bools or integers, broadcast.

    >>> (gt.tensor([True, True, False]) ^ gt.tensor([True, False, False])).tolist()
    [False, True, False]
    """
    return binary(_BITWISE_XOR, input, other)


@operation(rules.bitwise_not)
def _BITWISE_NOT(result: Meta, x: Meta) -> Plan:
    if x.dtype is dtypes.bool:
        return lower_truth(formulas.NOT, result, x)
    return pointwise(_FLIP, result, x, constants=(255 if x.dtype is dtypes.uint8 else -1,))


@public
def bitwise_not(input: TensorT) -> TensorT:
    """`~input` of bools or integers.

    >>> (~gt.tensor([True, False])).tolist()
    [False, True]
    """
    no_out: TensorT | None = None
    return apply(_BITWISE_NOT, (input,), (), no_out)


class Methods:
    __slots__ = ()

    bitwise_and = bitwise_and
    bitwise_not = bitwise_not
    bitwise_or = bitwise_or
    bitwise_xor = bitwise_xor
    logical_and = logical_and
    logical_not = logical_not
    logical_or = logical_or
    logical_xor = logical_xor

    __and__ = bitwise_and
    __or__ = bitwise_or
    __xor__ = bitwise_xor
    __invert__ = bitwise_not
    __rand__ = swap_operands(bitwise_and)
    __ror__ = swap_operands(bitwise_or)
    __rxor__ = swap_operands(bitwise_xor)
