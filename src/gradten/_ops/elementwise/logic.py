"""Logic, bits, and tests of values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from gradten._core.arguments import as_float, number
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._formulas import elementwise as formulas
from gradten._formulas.formula import Formula
from gradten._ops.arithmetic import binary
from gradten._ops.movement import nameless
from gradten._ops.pointwise import pointwise
from gradten._rules import elementwise as rules
from gradten._spec import dtypes

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor, TensorT


def _lower_truth(formula: Formula, result: Meta, *operands: object) -> Plan:
    """Compute in a dtype that turns no operand into zero."""
    wide = {x.array_type.dtype for x in operands if isinstance(x, Meta)} - {"bool"}
    compute = "float64" if len(wide) > 1 else wide.pop() if wide else "uint8"
    return pointwise(formula, result, *operands, compute=compute)


def _lower_bits(on_bools: Formula, on_integers: Formula, result: Meta, *operands: object) -> Plan:
    return _lower_truth(on_bools if result.dtype is dtypes.bool else on_integers, result, *operands)


def _lower_test(formula: Formula, of_integers: bool, result: Meta, x: Meta) -> Plan:
    if x.dtype.is_floating_point:
        return _lower_truth(formula, result, x)
    return Plan(lambda _: result.backend.full(result.array_type, of_integers))


_LOGICAL_AND = Op(rules.logical_and, partial(_lower_truth, formulas.AND))
_LOGICAL_OR = Op(rules.logical_or, partial(_lower_truth, formulas.OR))
_LOGICAL_XOR = Op(rules.logical_xor, partial(_lower_truth, formulas.XOR))
_LOGICAL_NOT = Op(rules.logical_not, partial(_lower_truth, formulas.NOT))
_BITWISE_AND = Op(
    rules.bitwise_and, partial(_lower_bits, formulas.AND, formulas.primitive("bitwise_and"))
)
_BITWISE_OR = Op(
    rules.bitwise_or, partial(_lower_bits, formulas.OR, formulas.primitive("bitwise_or"))
)
_BITWISE_XOR = Op(
    rules.bitwise_xor, partial(_lower_bits, formulas.XOR, formulas.primitive("bitwise_xor"))
)
_ISNAN = Op(rules.isnan, partial(_lower_test, formulas.IS_NAN, False))
_ISINF = Op(rules.isinf, partial(_lower_test, formulas.IS_INF, False))
_ISFINITE = Op(rules.isfinite, partial(_lower_test, formulas.IS_FINITE, True))
_FLIP = formulas.primitive("bitwise_xor")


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
        return _lower_truth(formulas.NOT, result, x)
    return pointwise(_FLIP, result, x, constants=(255 if x.dtype is dtypes.uint8 else -1,))


@public
def bitwise_not(input: TensorT) -> TensorT:
    """`~input` of bools or integers.

    >>> (~gt.tensor([True, False])).tolist()
    [False, True]
    """
    no_out: TensorT | None = None
    return apply(_BITWISE_NOT, (input,), (), no_out)


@public
def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN.

    >>> gt.isnan(gt.tensor([np.nan, np.inf, 1.0])).tolist()
    [True, False, False]
    """
    return apply(_ISNAN, (input,))


@public
def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite.

    >>> gt.isinf(gt.tensor([np.nan, np.inf, 1.0])).tolist()
    [False, True, False]
    """
    return apply(_ISINF, (input,))


@public
def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither NaN nor infinite.

    >>> gt.isfinite(gt.tensor([np.nan, np.inf, 1.0])).tolist()
    [False, False, True]
    """
    return apply(_ISFINITE, (input,))


@operation(rules.isclose)
def _ISCLOSE(result: Meta, a: Meta, b: Meta, rtol: float, atol: float, equal_nan: bool) -> Plan:
    compute = a.array_type.dtype if a.dtype.is_floating_point else "float64"
    options = as_float(rtol), as_float(atol), float(equal_nan)
    kernel = pointwise(formulas.IS_CLOSE, result, a, b, *options, compute=compute).kernel
    return Plan(lambda x, y: kernel(x, y, *options))


@public
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`, broadcast.

    >>> gt.isclose(gt.tensor([1.0, 2.0]), gt.tensor([1.000001, 2.1])).tolist()
    [True, False]
    """
    return apply(_ISCLOSE, (input, other), (number(rtol), number(atol), equal_nan))


def _everywhere(truths: Tensor) -> bool:
    return truths.sum().item() == truths._meta.size


@public
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere.

    >>> gt.allclose(gt.tensor([0.1]) * 3, gt.tensor([0.3]))
    True
    """
    check(rules.allclose, (input, other), number(rtol), number(atol), equal_nan)
    return _everywhere(isclose(input, other, rtol, atol, equal_nan))


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the sizes and all elements are the same. Names do not count, and NaN equals nothing.

    >>> gt.equal(gt.ones(2), gt.ones(1, 2))
    False
    """
    check(rules.equal, (input, other))
    return input.shape == other.shape and _everywhere(nameless(input) == nameless(other))
