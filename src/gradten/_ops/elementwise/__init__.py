"""Pointwise operations, and tensors made after the model of another."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gradten._core.boundary import public
from gradten._ops.elementwise import copies, filling
from gradten._ops.elementwise.activations import (
    hardsigmoid,
    logsigmoid,
    mish,
    relu6,
    silu,
    softplus,
    softsign,
)
from gradten._ops.elementwise.copies import clone, positive
from gradten._ops.elementwise.filling import full_like, linspace, ones_like, zeros_like
from gradten._ops.elementwise.functions import (
    addcdiv,
    addcmul,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    lerp,
    lgamma,
    log1p,
    log2,
    log10,
    logaddexp,
    logit,
    reciprocal,
    rsqrt,
    square,
    xlogy,
)
from gradten._ops.elementwise.limits import (
    clamp,
    clamp_max,
    clamp_min,
    clip,
    masked_fill,
    maximum,
    minimum,
    nan_to_num,
    tril,
    triu,
)
from gradten._ops.elementwise.logic import (
    allclose,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    equal,
    isclose,
    isfinite,
    isinf,
    isnan,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
)
from gradten._ops.elementwise.ranges import finfo, iinfo
from gradten._ops.elementwise.rounding import (
    ceil,
    floor,
    floor_divide,
    fmod,
    frac,
    remainder,
    round,
    sign,
    trunc,
)
from gradten._ops.elementwise.sampling import (
    bernoulli,
    normal,
    rand_like,
    randint_like,
    randn_like,
    randperm,
)
from gradten._ops.elementwise.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    sin,
    sinh,
    tan,
)

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

__all__ = [
    "acos",
    "acosh",
    "addcdiv",
    "addcmul",
    "allclose",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bernoulli",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "clamp",
    "clamp_max",
    "clamp_min",
    "clip",
    "clone",
    "cos",
    "cosh",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp2",
    "expm1",
    "finfo",
    "floor",
    "floor_divide",
    "fmod",
    "frac",
    "full_like",
    "hardsigmoid",
    "iinfo",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "lerp",
    "lgamma",
    "linspace",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logsigmoid",
    "masked_fill",
    "maximum",
    "minimum",
    "mish",
    "nan_to_num",
    "normal",
    "ones_like",
    "positive",
    "rand_like",
    "randint_like",
    "randn_like",
    "randperm",
    "reciprocal",
    "relu6",
    "remainder",
    "round",
    "rsqrt",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "softsign",
    "square",
    "tan",
    "tril",
    "triu",
    "trunc",
    "xlogy",
    "zeros_like",
]


def _swapped(function: Callable[..., Tensor]) -> Callable[[Tensor, float], Tensor]:
    """The method behind `number & tensor`."""
    return public(lambda tensor, number: function(number, tensor))


class Methods:
    __slots__ = ()

    acos = acos
    acosh = acosh
    addcdiv = addcdiv
    addcmul = addcmul
    allclose = allclose
    asin = asin
    asinh = asinh
    atan = atan
    atan2 = atan2
    atanh = atanh
    bernoulli = bernoulli
    bitwise_and = bitwise_and
    bitwise_not = bitwise_not
    bitwise_or = bitwise_or
    bitwise_xor = bitwise_xor
    ceil = ceil
    clamp = clamp
    clamp_max = clamp_max
    clamp_min = clamp_min
    clip = clip
    clone = clone
    cos = cos
    cosh = cosh
    equal = equal
    erf = erf
    erfc = erfc
    erfinv = erfinv
    exp2 = exp2
    expm1 = expm1
    floor = floor
    floor_divide = floor_divide
    fmod = fmod
    frac = frac
    isclose = isclose
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    lerp = lerp
    lgamma = lgamma
    log10 = log10
    log1p = log1p
    log2 = log2
    logaddexp = logaddexp
    logical_and = logical_and
    logical_not = logical_not
    logical_or = logical_or
    logical_xor = logical_xor
    logit = logit
    masked_fill = masked_fill
    maximum = maximum
    minimum = minimum
    nan_to_num = nan_to_num
    positive = positive
    reciprocal = reciprocal
    remainder = remainder
    round = round
    rsqrt = rsqrt
    sign = sign
    sin = sin
    sinh = sinh
    square = square
    tan = tan
    tril = tril
    triu = triu
    trunc = trunc
    xlogy = xlogy

    contiguous = copies.contiguous
    cpu = copies.cpu
    cuda = copies.cuda
    type_as = copies.type_as
    new_full = filling.new_full
    new_ones = filling.new_ones
    new_zeros = filling.new_zeros

    __and__ = bitwise_and
    __or__ = bitwise_or
    __xor__ = bitwise_xor
    __invert__ = bitwise_not
    __floordiv__ = floor_divide
    __mod__ = remainder
    __pos__ = positive

    __rand__ = _swapped(bitwise_and)
    __ror__ = _swapped(bitwise_or)
    __rxor__ = _swapped(bitwise_xor)
    __rfloordiv__ = _swapped(floor_divide)
    __rmod__ = _swapped(remainder)

    # These hide builtins from the rest of the class body, so they come last.
    bfloat16 = copies.to_bfloat16
    bool = copies.to_bool
    double = copies.to_float64
    float = copies.to_float32
    half = copies.to_float16
    int = copies.to_int32
    long = copies.to_int64
