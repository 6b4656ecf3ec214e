"""`finfo` and `iinfo`: the numbers that each dtype can hold."""

from __future__ import annotations

from typing import NamedTuple

from gradten._core.boundary import public
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten.errors import DTypeError

__all__ = ["finfo", "iinfo"]

# The bits of the fraction, and the greatest exponent.
_FORMATS: dict[object, tuple[int, int]] = {
    dtypes.float16: (10, 15),
    dtypes.bfloat16: (7, 127),
    dtypes.float32: (23, 127),
    dtypes.float64: (52, 1023),
}


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    min: float
    max: float
    tiny: float


class IntegerLimits(NamedTuple):
    bits: int
    min: int
    max: int


@public
def finfo(type: DType) -> FloatLimits:
    """A float dtype's finite `min` and `max`, its `eps`, and `tiny`, its least normal number.

    >>> gt.finfo(gt.float16).min
    -65504.0
    """
    type = dtypes.PARTS.get(type, type)
    if type not in _FORMATS:
        raise DTypeError(f"expected a float dtype, got {type!r}", remedy="iinfo takes integers")
    fraction, exponent = _FORMATS[type]
    eps = 2.0**-fraction
    greatest = (2 - eps) * 2.0**exponent
    return FloatLimits(8 * type.itemsize, eps, -greatest, greatest, 2.0 ** (1 - exponent))


@public
def iinfo(type: DType) -> IntegerLimits:
    """An integer dtype's `min` and `max`.

    >>> gt.iinfo(gt.int8).max
    127
    """
    if type not in dtypes.NUMBERS - dtypes.FLOATS:
        raise DTypeError(f"expected an integer dtype, got {type!r}", remedy="finfo takes floats")
    held = dtypes.integer_range(type)
    return IntegerLimits(8 * type.itemsize, held.start, held.stop - 1)
