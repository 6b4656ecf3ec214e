"""Rules for arithmetic. No dtype is promoted silently."""

from collections.abc import Callable
from dataclasses import replace

from gradten._rules.common.operands import (
    ARITHMETIC,
    CONVERT,
    any_gradient,
    as_real,
    common_device,
    common_dtype,
    dtypes_differ,
    inexact_function,
    require_dense,
    require_dtype,
    require_ordered,
)
from gradten._rules.common.pointwise import (
    arithmetic_dtype,
    broadcast_operands,
    broadcast_result,
    known_tensors,
    number_function,
    register_binary,
    same_dtype,
)
from gradten._rules.common.table import alias, alias_operator, register, rule
from gradten._rules.common.values import as_choice, check_fits, check_scalar, is_complex_number
from gradten._spec import dtypes
from gradten._spec.dtypes import DType, DTypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.matching import unify_shapes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, DTypeError

_NUMERIC = dtypes.NUMBERS | dtypes.COMPLEX


def _refuse_non_arithmetic(tensors: list[Spec]) -> None:
    for x in tensors:
        if x.dtype == dtypes.BOOLS:
            raise DTypeError(
                "a bool tensor takes part in no arithmetic but multiplying a tensor and dividing",
                remedy="select with gt.where, or convert it with .to(dtype)",
            )
        if not x.dtype & ARITHMETIC:
            raise DTypeError("uint8 arithmetic would wrap around", remedy=CONVERT)


def _mixed_dtypes(a: Spec, b: Spec, result_of: Callable[[DType, DType], DType | None]) -> DTypes:
    """The dtypes that some successful run may give; empty if there is none."""
    results = (result_of(x, y) for x in a.dtype for y in b.dtype)
    return frozenset(result for result in results if result is not None)


def _product_dtype(a: DType, b: DType) -> DType | None:
    if dtypes.bool in (a, b):
        return b if a is dtypes.bool else a
    if a in ARITHMETIC and b in ARITHMETIC:
        return a if a is b else _float_among(a, b)
    return None


def _float_among(a: DType, b: DType) -> DType | None:
    """The float or complex dtype of two operands, unless they have none or two precisions."""
    floats = dtypes.INEXACT & {a, b}
    floats -= {dtypes.PARTS.get(a), dtypes.PARTS.get(b)}
    return next(iter(floats)) if len(floats) == 1 else None


def _quotient_dtype(a: DType, b: DType) -> DType | None:
    """Integers and bools are divided as floats: as the other operand's, or else as float32."""
    return _float_among(a, b) if dtypes.INEXACT & {a, b} else dtypes.float32


def _additive(input: object, other: object, alpha: object = 1) -> Spec:
    tensors = known_tensors(input, other)
    _refuse_non_arithmetic(tensors)
    check_scalar("alpha", alpha)
    check_fits(alpha, tensors[0].dtype | tensors[-1].dtype & dtypes.COMPLEX)
    layouts = {x.layout for x in tensors}
    if len(tensors) == 2 and Sparse in layouts and Dense not in layouts:
        shape = unify_shapes(tensors[0].shape, tensors[1].shape)
        kinds = any_gradient(tensors), Sparse, common_device(tensors), common_dtype(tensors)
        return Spec(*kinds, shape)
    require_dense(*tensors)
    common_device(tensors)
    return broadcast_result(tensors, arithmetic_dtype(input, other))


def _mul(input: object, other: object) -> Spec:
    tensors = known_tensors(input, other)
    if len(tensors) == 1:
        _refuse_non_arithmetic(tensors)
        if is_complex_number(input) or is_complex_number(other):
            return broadcast_result(tensors, arithmetic_dtype(input, other))
        # A sparse tensor times a real number stays sparse.
        return replace(tensors[0], dtype=same_dtype(input, other))
    dtype = _mixed_dtypes(tensors[0], tensors[1], _product_dtype)
    if not dtype:
        _refuse_non_arithmetic(tensors)
        raise dtypes_differ(tensors[0].dtype, tensors[1].dtype)
    return broadcast_result(tensors, dtype)


def _div(input: object, other: object, rounding_mode: object = None) -> Spec:
    tensors = known_tensors(input, other)
    if rounding_mode is not None:
        if as_choice("rounding_mode", rounding_mode, ("floor", "trunc")) is None:
            return Spec()
        _refuse_non_arithmetic(tensors)
        require_ordered(*tensors)
        return broadcast_result(tensors, same_dtype(input, other))
    if len(tensors) == 1:
        (x,) = tensors
        dtype = frozenset(each if each.is_inexact else dtypes.float32 for each in x.dtype)
        if is_complex_number(input) or is_complex_number(other):
            return broadcast_result(tensors, arithmetic_dtype(replace(x, dtype=dtype), 1j))
        if x is not input:
            return broadcast_result(tensors, dtype)
        if x.layout is Sparse:
            require_dtype(x, dtypes.FLOATS, "a sparse dividend")
        return replace(x, gradient=any_gradient(tensors), dtype=dtype)
    dtype = _mixed_dtypes(tensors[0], tensors[1], _quotient_dtype)
    if not dtype:
        raise dtypes_differ(tensors[0].dtype, tensors[1].dtype)
    return broadcast_result(tensors, dtype)


def _pow(input: object, exponent: object) -> Spec:
    tensors = known_tensors(input, exponent)
    _refuse_non_arithmetic(tensors)
    dtype = arithmetic_dtype(input, exponent)
    negative = isinstance(exponent, int) and exponent < 0
    if not dtype & dtypes.INEXACT and (negative or isinstance(exponent, Spec)):
        raise DTypeError(
            "the exponent of an integer must be a Python int that is not negative", remedy=CONVERT
        )
    return broadcast_result(tensors, dtype)


add = register_binary("add", _additive)
sub = register_binary("sub", _additive)
mul = register_binary("mul", _mul)
div = register_binary("div", _div)
divide = register_binary("divide", _div)
true_divide = register_binary("true_divide", lambda input, other: _div(input, other))
pow_ = register_binary("pow", _pow)
sqrt = register("sqrt", inexact_function)


@rule
def neg(input: Spec) -> Spec:
    _refuse_non_arithmetic([input])
    return input


rsqrt = register("rsqrt", inexact_function)
reciprocal = register("reciprocal", inexact_function)
sign = register("sign", number_function)


@rule
def abs_(input: Spec) -> Spec:
    require_dense(input)
    require_dtype(input, _NUMERIC)
    return as_real(input)


@rule
def square(input: Spec) -> Spec:
    return broadcast_operands(input, allowed=ARITHMETIC)


@rule
def positive(input: Spec) -> Spec:
    require_dtype(input, _NUMERIC)
    return input


alias("__pos__", positive)


def _division(input: object, other: object) -> Spec:
    result = broadcast_operands(input, other, allowed=dtypes.NUMBERS)
    if isinstance(other, int) and other == 0 and not result.dtype & dtypes.FLOATS:
        raise ArgumentError("an integer is divided by zero")
    return result


floor_divide = register_binary("floor_divide", _division)
remainder = register_binary("remainder", _division)
fmod = register_binary("fmod", _division)
alias_operator("floordiv", floor_divide)
alias_operator("mod", remainder)


@rule
def lerp(input: object, end: object, weight: object) -> Spec:
    return broadcast_operands(input, end, weight, allowed=dtypes.INEXACT)


def _added_product(input: Spec, tensor1: Spec, tensor2: Spec, value: object = 1) -> Spec:
    check_scalar("value", value)
    result = broadcast_operands(input, tensor1, tensor2, allowed=dtypes.INEXACT)
    check_fits(value, result.dtype)
    return result


addcmul = register("addcmul", _added_product)
addcdiv = register("addcdiv", _added_product)
