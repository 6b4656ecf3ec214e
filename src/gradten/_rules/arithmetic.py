"""Rules for arithmetic, comparison and selection. Nothing is promoted silently."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from gradten._rules.activations import float_function
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import (
    CONVERT,
    any_gradient,
    combine,
    common_device,
    common_dtype,
    dtypes_differ,
    require_dense,
    require_dtype,
)
from gradten._rules.table import Rule, register, rule
from gradten._rules.values import (
    Repeated,
    Unknown,
    as_choice,
    check_fits,
    check_number,
    number_type,
)
from gradten._spec import dtypes
from gradten._spec.dtypes import DType, DTypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.matching import unify_shapes
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, DTypeError

_ARITHMETIC = dtypes.FLOATS | dtypes.SIGNED


def _tensors(*operands: object) -> list[Spec]:
    for operand in operands:
        if not isinstance(operand, Spec | Unknown) and number_type(operand) is None:
            raise ArgumentError(
                f"expected a tensor or a number, got {operand!r}",
                remedy="make a tensor with gt.tensor or gt.from_numpy",
            )
    tensors = [operand for operand in operands if isinstance(operand, Spec)]
    if not tensors:
        raise ArgumentError("at least one operand must be a tensor")
    return tensors


def _same_dtype(*operands: object) -> DTypes:
    """The tensors' common dtype, which a Python number takes too."""
    dtype = common_dtype(_tensors(*operands))
    for operand in operands:
        if not isinstance(operand, Spec):
            check_fits(operand, dtype)
    return dtype


def _pointwise(tensors: list[Spec], dtype: DTypes) -> Spec:
    kinds = combine(*tensors, dtype=dtype)
    return kinds.shaped(reduce(broadcast, (x.shape for x in tensors)))


def _refuse_non_arithmetic(tensors: list[Spec]) -> None:
    for x in tensors:
        if x.dtype == dtypes.BOOLS:
            raise DTypeError(
                "a bool tensor takes part in no arithmetic but multiplying a tensor and dividing",
                remedy="select with gt.where, or convert it with .to(dtype)",
            )
        if not x.dtype & _ARITHMETIC:
            raise DTypeError("uint8 arithmetic would wrap around", remedy=CONVERT)


def _mixed(a: Spec, b: Spec, result_of: Callable[[DType, DType], DType | None]) -> DTypes:
    """The dtypes that some successful run may give; empty if there is none."""
    results = (result_of(x, y) for x in a.dtype for y in b.dtype)
    return frozenset(result for result in results if result is not None)


def _product_dtype(a: DType, b: DType) -> DType | None:
    if dtypes.bool in (a, b):
        return b if a is dtypes.bool else a
    if a in _ARITHMETIC and b in _ARITHMETIC:
        return a if a is b else _float_among(a, b)
    return None


def _float_among(a: DType, b: DType) -> DType | None:
    """The float dtype of two operands, unless they have none or two that differ."""
    floats = dtypes.FLOATS & {a, b}
    return next(iter(floats)) if len(floats) == 1 else None


def _quotient_dtype(a: DType, b: DType) -> DType | None:
    """Integers and bools are divided as floats: as the other operand's, or else as float32."""
    return _float_among(a, b) if dtypes.FLOATS & {a, b} else dtypes.float32


def _scaled(x: Spec, dtype: DTypes) -> Spec:
    """A tensor times a number, which keeps a sparse tensor sparse."""
    return replace(x, dtype=dtype)


def _additive(input: object, other: object, alpha: object = 1) -> Spec:
    tensors = _tensors(input, other)
    _refuse_non_arithmetic(tensors)
    check_number("alpha", alpha)
    check_fits(alpha, tensors[0].dtype)
    if (
        len(tensors) == 2
        and Sparse in (layouts := {x.layout for x in tensors})
        and Dense not in layouts
    ):
        shape = unify_shapes(tensors[0].shape, tensors[1].shape)
        kinds = any_gradient(tensors), Sparse, common_device(tensors), common_dtype(tensors)
        return Spec(*kinds, shape)
    require_dense(*tensors)
    common_device(tensors)
    return _pointwise(tensors, _same_dtype(input, other))


def _mul(input: object, other: object) -> Spec:
    tensors = _tensors(input, other)
    if len(tensors) == 1:
        _refuse_non_arithmetic(tensors)
        return _scaled(tensors[0], _same_dtype(input, other))
    dtype = _mixed(tensors[0], tensors[1], _product_dtype)
    if not dtype:
        _refuse_non_arithmetic(tensors)
        raise dtypes_differ(tensors[0].dtype, tensors[1].dtype)
    return _pointwise(tensors, dtype)


def _div(input: object, other: object, rounding_mode: object = None) -> Spec:
    tensors = _tensors(input, other)
    if rounding_mode is not None:
        if as_choice("rounding_mode", rounding_mode, ("floor", "trunc")) is None:
            return Spec()
        _refuse_non_arithmetic(tensors)
        return _pointwise(tensors, _same_dtype(input, other))
    if len(tensors) == 1:
        (x,) = tensors
        dtype = frozenset(own if own in dtypes.FLOATS else dtypes.float32 for own in x.dtype)
        if x is not input:
            return _pointwise(tensors, dtype)
        if x.layout is Sparse:
            require_dtype(x, dtypes.FLOATS, "a sparse dividend")
        return replace(x, gradient=any_gradient(tensors), dtype=dtype)
    dtype = _mixed(tensors[0], tensors[1], _quotient_dtype)
    if not dtype:
        raise dtypes_differ(tensors[0].dtype, tensors[1].dtype)
    return _pointwise(tensors, dtype)


def _true_divide(input: object, other: object) -> Spec:
    return _div(input, other)


def _pow(input: object, exponent: object) -> Spec:
    tensors = _tensors(input, exponent)
    _refuse_non_arithmetic(tensors)
    dtype = _same_dtype(input, exponent)
    negative = isinstance(exponent, int) and exponent < 0
    if not dtype & dtypes.FLOATS and (negative or isinstance(exponent, Spec)):
        raise DTypeError(
            "the exponent of an integer must be a Python int that is not negative", remedy=CONVERT
        )
    return _pointwise(tensors, dtype)


def _comparison(input: object, other: object) -> Spec:
    _same_dtype(input, other)
    return _pointwise(_tensors(input, other), dtypes.BOOLS)


def _binary(name: str, function: Callable[[object, object], Spec]) -> Rule[Spec]:
    return register(name, function, "left", "right")


add = _binary("add", _additive)
sub = _binary("sub", _additive)
mul = _binary("mul", _mul)
div = _binary("div", _div)
divide = _binary("divide", _div)
true_divide = _binary("true_divide", _true_divide)
pow_ = _binary("pow", _pow)
eq = _binary("eq", _comparison)
ne = _binary("ne", _comparison)
lt = _binary("lt", _comparison)
le = _binary("le", _comparison)
gt = _binary("gt", _comparison)
ge = _binary("ge", _comparison)

exp = register("exp", float_function)
log = register("log", float_function)
sqrt = register("sqrt", float_function)


@rule
def neg(input: Spec) -> Spec:
    _refuse_non_arithmetic([input])
    return input


@rule
def abs_(input: Spec) -> Spec:
    require_dense(input)
    require_dtype(input, dtypes.NUMBERS)
    return input


@rule
def where(
    condition: Spec, input: object = None, other: object = None
) -> Spec | tuple[Spec, ...] | Repeated:
    if input is not None and other is not None:
        return _choice(condition, input, other)
    if input is not None or other is not None:
        raise ArgumentError("expected both input and other, or neither")
    require_dtype(condition, dtypes.BOOLS, "condition")
    require_dense(condition)
    found = Spec(False, Dense, condition.device, dtypes.only(dtypes.int64), (Axis(None, None),))
    return Repeated(found) if condition.rank is None else (found,) * max(condition.rank, 1)


def _choice(condition: Spec, input: object, other: object) -> Spec:
    require_dtype(condition, dtypes.BOOLS, "condition")
    if isinstance(input, Spec) or isinstance(other, Spec):
        dtype = _same_dtype(input, other)
    else:
        dtype = default_dtype(input, other)
        check_fits(input, dtype)
        check_fits(other, dtype)
    condition = replace(condition, dtype=dtypes.BOOLS)
    return _pointwise(_tensors(condition, input, other), dtype)


choice = Rule("where", _choice)


def default_dtype(*numbers: object) -> DTypes:
    """The dtype of a tensor made from Python numbers: float32, else int64, else bool."""
    if any(isinstance(value, float) for value in numbers):
        return dtypes.only(dtypes.float32)
    kinds = {number_type(value) for value in numbers}
    if None in kinds:
        return dtypes.ALL
    if float in kinds or not kinds:
        return dtypes.only(dtypes.float32)
    return dtypes.only(dtypes.int64 if int in kinds else dtypes.bool)
