"""The special functions of statistics: the normal distribution's, Bessel's, and entropy terms."""

from __future__ import annotations

import math

from gradten._core.boundary import public
from gradten._core.dispatch import apply
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.pointwise import statistical as formulas
from gradten._ops.pointwise.lowering import binary, formula_op
from gradten._ops.pointwise.scipy_special import in_float64, special_function
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._rules.pointwise import statistical as rules

__all__ = [
    "entr",
    "erfcx",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "sinc",
    "xlog1py",
]

_ROOT_TWO_PI = math.sqrt(2 * math.pi)

_ENTR = formula_op(rules.entr, formulas.ENTR)
_NDTR = formula_op(rules.ndtr, formulas.NDTR)
_SINC = formula_op(rules.sinc, formulas.SINC)
_XLOG1PY = formula_op(rules.xlog1py, formulas.XLOG1PY)


@public
def entr(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`-input * log(input)`, but 0 at 0, and minus infinity below.

    >>> round(gt.special.entr(gt.tensor([0.5, 0.5, 0.0])).sum().item(), 4)
    0.6931
    """
    return apply(_ENTR, (input,), (), out)


@public
def xlog1py(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input * log1p(other)`, but 0 where `input` is 0 and `other` is not NaN.

    >>> gt.special.xlog1py(0, gt.tensor(-1.0)).item()
    0.0
    """
    return binary(_XLOG1PY, input, other)


@public
def sinc(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`sin(pi * input) / (pi * input)`, and 1 at 0.

    >>> gt.sinc(gt.tensor(0.0)).item()
    1.0
    """
    return apply(_SINC, (input,), (), out)


@public
def ndtr(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The probability that a standard normal variable is below `input`.

    >>> gt.special.ndtr(gt.tensor(0.0)).item()
    0.5
    """
    return apply(_NDTR, (input,), (), out)


def _log_ndtr_slope(y: Tensor, x: Tensor) -> Tensor:
    """The density over the probability. On the left, both underflow, and `erfcx` cancels them."""
    left = 2 / _erfcx(where(x < 0, x, 0) * -math.sqrt(0.5))
    return where(x < 0, left, (-x * x / 2 - where(x < 0, 0, y)).exp()) / _ROOT_TWO_PI


_erfcx = special_function("erfcx", lambda y, x: 2 * x * y - 2 / math.sqrt(math.pi))
_log_ndtr = special_function("log_ndtr", _log_ndtr_slope)
_ndtri = special_function("ndtri", lambda y, x: _ROOT_TWO_PI * (y * y / 2).exp())


@pure
def erfcx(input: Tensor) -> Tensor:
    """`exp(input ** 2) * erfc(input)`, which neither overflows nor underflows on the right.

    >>> round(gt.special.erfcx(gt.tensor(100.0)).item(), 4)
    0.0056
    """
    return in_float64(rules.erfcx, _erfcx, input)


@pure
def log_ndtr(input: Tensor) -> Tensor:
    """The logarithm of `ndtr`, accurate in both tails.

    >>> round(gt.special.log_ndtr(gt.tensor(-40.0)).item(), 1)
    -804.6
    """
    return in_float64(rules.log_ndtr, _log_ndtr, input)


@pure
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`; NaN outside [0, 1].

    >>> round(gt.special.ndtri(gt.tensor(0.975)).item(), 2)
    1.96
    """
    return in_float64(rules.ndtri, _ndtri, input)


def _over(y: Tensor, x: Tensor, scale: Tensor | float) -> Tensor:
    """`y / x`, where `y` is `scale * i1(x)`. Near 0 a series keeps the derivatives accurate."""
    is_near = x.abs() < 1e-2
    square = where(is_near, x, 0).square()
    series = 1 / 2 + square * (1 / 16 + square * (1 / 384 + square / 18432))
    return where(is_near, series * scale, y / where(is_near, 1, x))


def _i1e_slope(y: Tensor, x: Tensor) -> Tensor:
    return _i0e(x) - x.sign() * y - _over(y, x, (-x.abs()).exp())


def _i1_slope(y: Tensor, x: Tensor) -> Tensor:
    return _i0(x) - _over(y, x, 1)


def _i0e_slope(y: Tensor, x: Tensor) -> Tensor:
    return _i1e(x) - x.sign() * y


_i1 = special_function("i1", _i1_slope)
_i0 = special_function("i0", lambda y, x: _i1(x))
_i0e = special_function("i0e", _i0e_slope)
_i1e = special_function("i1e", _i1e_slope)


@pure
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0.

    >>> round(gt.i0(gt.tensor(1.0)).item(), 4)
    1.2661
    """
    return in_float64(rules.i0, _i0, input)


@pure
def i0e(input: Tensor) -> Tensor:
    """`exp(-abs(input)) * i0(input)`, which does not overflow.

    >>> round(gt.special.i0e(gt.tensor(1.0)).item(), 4)
    0.4658
    """
    return in_float64(rules.i0e, _i0e, input)


@pure
def i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1.

    >>> round(gt.special.i1(gt.tensor(1.0)).item(), 4)
    0.5652
    """
    return in_float64(rules.i1, _i1, input)


@pure
def i1e(input: Tensor) -> Tensor:
    """`exp(-abs(input)) * i1(input)`, which does not overflow.

    >>> round(gt.special.i1e(gt.tensor(1.0)).item(), 4)
    0.2079
    """
    return in_float64(rules.i1e, _i1e, input)


class Methods:
    __slots__ = ()

    i0 = i0
    sinc = sinc
