"""Rules for pointwise mathematics, limits, rounding and logic. Nothing is promoted silently."""

from dataclasses import replace
from functools import reduce

from gradten._rules.activations import float_function
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import combine, require_dtype
from gradten._rules.table import Rule, alias, register, rule
from gradten._rules.values import UNKNOWN, Unknown, as_flag, check_fits, check_number, number_type
from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.printing import count, show_dtype, show_item, show_shape
from gradten._spec.spec import UNCHECKED, Axis, Dims, Spec, trailing
from gradten.errors import ArgumentError, DTypeError, ShapeError


def tensors_among(*operands: object) -> list[Spec]:
    """The operands that may be tensors. The others must be numbers."""
    tensors = []
    for x in operands:
        if isinstance(x, Spec) or x == UNKNOWN:
            tensors.append(x if isinstance(x, Spec) else UNCHECKED)
        elif not isinstance(x, Unknown) and number_type(x) is None:
            raise ArgumentError(
                f"expected a tensor or a number, got {x!r}",
                remedy="make a tensor with gt.tensor or gt.from_numpy",
            )
    if not tensors:
        raise ArgumentError("at least one operand must be a tensor")
    return tensors


def joined(*operands: object, allowed: DTypes = dtypes.ALL) -> Spec:
    """Tensors of one dtype, and numbers that take it, broadcast together."""
    tensors = tensors_among(*operands)
    result = combine(*tensors)
    require_dtype(result, allowed, "input" if len(tensors) == 1 else "the operands")
    for x in operands:
        if not isinstance(x, Spec):
            check_fits(x, result.dtype)
    return result.shaped(reduce(broadcast, (x.shape for x in tensors)))


def _truths(x: Spec) -> Spec:
    return replace(x, gradient=False, dtype=dtypes.BOOLS)


def _check_int(name: str, value: object) -> None:
    if not isinstance(value, Unknown) and number_type(value) is not int:
        raise ArgumentError(f"{name} must be an int, got {value!r}")


def _operator(method: str, entry: Rule[Spec]) -> None:
    alias(f"__{method}__", entry)
    alias(f"__r{method}__", entry)


# Functions of one tensor


def _of_numbers(input: Spec) -> Spec:
    return joined(input, allowed=dtypes.NUMBERS)


def _test(input: Spec) -> Spec:
    return _truths(joined(input))


FLOAT_FUNCTIONS = {
    name: register(name, float_function)
    for name in (
        *("rsqrt", "reciprocal", "frac", "exp2", "expm1", "log2", "log10", "log1p"),
        *("sin", "cos", "tan", "asin", "acos", "atan"),
        *("sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc", "erfinv", "lgamma"),
        *("silu", "logsigmoid", "mish", "hardsigmoid", "softsign"),
    )
}
floor = register("floor", _of_numbers)
ceil = register("ceil", _of_numbers)
trunc = register("trunc", _of_numbers)
sign = register("sign", _of_numbers)
relu6 = register("relu6", _of_numbers)
isnan = register("isnan", _test)
isinf = register("isinf", _test)
isfinite = register("isfinite", _test)
logical_not = register("logical_not", _test)


@rule
def square(input: Spec) -> Spec:
    return joined(input, allowed=dtypes.FLOATS | dtypes.SIGNED)


@rule
def positive(input: Spec) -> Spec:
    require_dtype(input, dtypes.NUMBERS)
    return input


alias("__pos__", positive)


@rule
def round_(input: Spec, decimals: object = 0) -> Spec:
    _check_int("decimals", decimals)
    if not isinstance(decimals, int) or decimals == 0:
        return _of_numbers(input)
    if abs(decimals) > 38:
        raise ArgumentError(f"decimals must be from -38 to 38, got {decimals}")
    return float_function(input)


@rule
def softplus(input: Spec, beta: object = 1.0, threshold: object = 20.0) -> Spec:
    check_number("beta", beta)
    check_number("threshold", threshold)
    if beta == 0:
        raise ArgumentError("beta cannot be 0")
    return float_function(input)


@rule
def logit(input: Spec, eps: object = None) -> Spec:
    if eps is not None:
        check_number("eps", eps)
    if isinstance(eps, int | float) and not 0 <= eps <= 0.5:
        raise ArgumentError(f"eps must be from 0 to 0.5, got {eps}")
    return float_function(input)


@rule
def nan_to_num(
    input: Spec, nan: object = 0.0, posinf: object = None, neginf: object = None
) -> Spec:
    for name, value in (("nan", nan), ("posinf", posinf), ("neginf", neginf)):
        if value is not None:
            check_number(name, value)
    return joined(input)


def _triangle(input: Spec, diagonal: object = 0) -> Spec:
    _check_int("diagonal", diagonal)
    if input.rank is not None and input.rank < 2:
        raise ShapeError(f"input must have at least 2 dims, got {show_shape(input.shape)}")
    return joined(input)


tril = register("tril", _triangle)
triu = register("triu", _triangle)


# Functions of several


def _of_any(input: object, other: object) -> Spec:
    return joined(input, other)


def _of_floats(input: object, other: object) -> Spec:
    return joined(input, other, allowed=dtypes.FLOATS)


def _division(input: object, other: object) -> Spec:
    result = joined(input, other, allowed=dtypes.NUMBERS)
    if isinstance(other, int) and other == 0 and not result.dtype & dtypes.FLOATS:
        raise ArgumentError("an integer is divided by zero")
    return result


maximum = register("maximum", _of_any)
minimum = register("minimum", _of_any)
atan2 = register("atan2", _of_floats)
logaddexp = register("logaddexp", _of_floats)
xlogy = register("xlogy", _of_floats)
floor_divide = register("floor_divide", _division, "left", "right")
remainder = register("remainder", _division, "left", "right")
fmod = register("fmod", _division, "left", "right")
_operator("floordiv", floor_divide)
_operator("mod", remainder)


@rule
def lerp(input: object, end: object, weight: object) -> Spec:
    return joined(input, end, weight, allowed=dtypes.FLOATS)


def _added_product(input: Spec, tensor1: Spec, tensor2: Spec, value: object = 1) -> Spec:
    check_number("value", value)
    return joined(input, tensor1, tensor2, allowed=dtypes.FLOATS)


addcmul = register("addcmul", _added_product)
addcdiv = register("addcdiv", _added_product)


def _limited(input: Spec, min: object = None, max: object = None) -> Spec:
    limits = [limit for limit in (min, max) if limit is not None]
    if not limits:
        raise ArgumentError("there is no limit", remedy="give min, max or both")
    return joined(input, *limits, allowed=dtypes.NUMBERS)


clamp = register("clamp", _limited)
clip = register("clip", _limited)


@rule
def clamp_min(input: Spec, min: object) -> Spec:
    return joined(input, min, allowed=dtypes.NUMBERS)


@rule
def clamp_max(input: Spec, max: object) -> Spec:
    return joined(input, max, allowed=dtypes.NUMBERS)


@rule
def masked_fill(input: Spec, mask: Spec, value: object) -> Spec:
    require_dtype(mask, dtypes.BOOLS, "mask", remedy="compare it first, as with mask == 0")
    if isinstance(value, Spec) and any(isinstance(item, Axis) for item in value.shape):
        raise ShapeError(
            f"value must be a number or a 0-d tensor, got {show_shape(value.shape)}",
            remedy="select between two tensors with gt.where",
        )
    filled = joined(input, value)
    result = combine(filled, _truths(mask), dtype=filled.dtype)
    return result.shaped(_masked_shape(input, mask))


def _masked_shape(input: Spec, mask: Spec) -> Dims:
    """The input's own shape, to which the mask must stretch."""
    remedy = "the mask broadcasts to the input; gt.where broadcasts both ways"
    least = sum(isinstance(item, Axis) for item in mask.shape)
    if input.rank is not None and least > input.rank:
        raise ShapeError(f"mask has {count(least, 'dim')}, more than the input", remedy=remedy)
    ends = [reversed(trailing(x.shape)) for x in (input, mask)]
    for own, masks in zip(*ends, strict=False):
        if own.size == 1 and masks.size not in (1, None):
            raise ShapeError(
                f"mask would stretch the input: {show_item(masks)} and {show_item(own)}",
                remedy=remedy,
            )
    broadcast(input.shape, mask.shape)
    return input.shape


# Logic


def _logical(input: Spec, other: Spec) -> Spec:
    """Each side is true where it is not zero, so the dtypes may differ."""
    return joined(_truths(input), _truths(other))


def _bits(*operands: object) -> Spec:
    for tensor in tensors_among(*operands):
        if tensor.dtype <= dtypes.FLOATS:
            raise DTypeError(
                f"expected a bool or integer tensor, got {show_dtype(tensor.dtype)}",
                remedy="& and | bind tighter than a comparison: write (a < b) & (c < d)"
                if len(operands) > 1
                else "~ binds tighter than a comparison: write ~(a < b)",
            )
    result = joined(*operands)
    for x in operands:
        if isinstance(x, float):
            check_fits(x, result.dtype - dtypes.FLOATS)
    return replace(result, gradient=False)


def _bitwise(input: object, other: object) -> Spec:
    return _bits(input, other)


logical_and = register("logical_and", _logical)
logical_or = register("logical_or", _logical)
logical_xor = register("logical_xor", _logical)
bitwise_and = register("bitwise_and", _bitwise, "left", "right")
bitwise_or = register("bitwise_or", _bitwise, "left", "right")
bitwise_xor = register("bitwise_xor", _bitwise, "left", "right")
_operator("and", bitwise_and)
_operator("or", bitwise_or)
_operator("xor", bitwise_xor)


@rule
def bitwise_not(input: Spec) -> Spec:
    return _bits(input)


alias("__invert__", bitwise_not)


@rule
def isclose(
    input: Spec, other: Spec, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: object = False
) -> Spec:
    for name, value in (("rtol", rtol), ("atol", atol)):
        check_number(name, value)
        if isinstance(value, int | float) and not value >= 0:
            raise ArgumentError(f"{name} cannot be negative, got {value}")
    as_flag("equal_nan", equal_nan)
    return _truths(joined(input, other))


@rule
def allclose(
    input: Spec, other: Spec, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: object = False
) -> None:
    isclose.function(input, other, rtol, atol, equal_nan)


@rule
def equal(input: Spec, other: Spec) -> None:
    """Sizes may differ, which makes the answer False, and names do not count."""
    combine(input, other)
