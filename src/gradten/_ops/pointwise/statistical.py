"""The special functions of statistics: the normal distribution's, Bessel's, and entropy terms."""

from __future__ import annotations

from gradten._core.boundary import public
from gradten._core.dispatch import Op, apply
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.pointwise import statistical as formulas
from gradten._ops.compose import fuse
from gradten._ops.pointwise.lowering import binary, formula_op
from gradten._ops.pointwise.scipy_special import special_op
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


_erfcx_share, _ndtri_share = fuse(formulas.ERFCX_SHARE), fuse(formulas.NDTRI_SHARE)
_scaled_distance, _log_ndtr_share = fuse(formulas.SCALED_DISTANCE), fuse(formulas.LOG_NDTR_SHARE)

_ERFCX: Op = special_op(rules.erfcx, "erfcx", lambda g, x: _erfcx_share(g, x, erfcx(x)))
_LOG_NDTR = special_op(
    rules.log_ndtr, "log_ndtr", lambda g, x: _log_ndtr_share(g, x, erfcx(_scaled_distance(x)))
)
_NDTRI: Op = special_op(rules.ndtri, "ndtri", lambda g, x: _ndtri_share(g, ndtri(x)))


@public
def erfcx(input: Tensor) -> Tensor:
    """`exp(input ** 2) * erfc(input)`, which neither overflows nor underflows on the right.

    >>> round(gt.special.erfcx(gt.tensor(100.0)).item(), 4)
    0.0056
    """
    return apply(_ERFCX, (input,))


@public
def log_ndtr(input: Tensor) -> Tensor:
    """The logarithm of `ndtr`, accurate in both tails.

    >>> round(gt.special.log_ndtr(gt.tensor(-40.0)).item(), 1)
    -804.6
    """
    return apply(_LOG_NDTR, (input,))


@public
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`; NaN outside [0, 1].

    >>> round(gt.special.ndtri(gt.tensor(0.975)).item(), 2)
    1.96
    """
    return apply(_NDTRI, (input,))


_i0e_share, _i1_share = fuse(formulas.I0E_SHARE), fuse(formulas.I1_SHARE)
_i1e_share = fuse(formulas.I1E_SHARE)

_I0: Op = special_op(rules.i0, "i0", lambda g, x: g * i1(x), cancels=False)
_I0E: Op = special_op(rules.i0e, "i0e", lambda g, x: _i0e_share(g, x, i0e(x), i1e(x)))
_I1: Op = special_op(rules.i1, "i1", lambda g, x: _i1_share(g, x, i0(x), i1(x)), cancels=False)
_I1E: Op = special_op(rules.i1e, "i1e", lambda g, x: _i1e_share(g, x, i0e(x), i1e(x)))


@public
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 0.

    >>> round(gt.i0(gt.tensor(1.0)).item(), 4)
    1.2661
    """
    return apply(_I0, (input,))


@public
def i0e(input: Tensor) -> Tensor:
    """`exp(-abs(input)) * i0(input)`, which does not overflow.

    >>> round(gt.special.i0e(gt.tensor(1.0)).item(), 4)
    0.4658
    """
    return apply(_I0E, (input,))


@public
def i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind, of order 1.

    >>> round(gt.special.i1(gt.tensor(1.0)).item(), 4)
    0.5652
    """
    return apply(_I1, (input,))


@public
def i1e(input: Tensor) -> Tensor:
    """`exp(-abs(input)) * i1(input)`, which does not overflow.

    >>> round(gt.special.i1e(gt.tensor(1.0)).item(), 4)
    0.2079
    """
    return apply(_I1E, (input,))


class Methods:
    __slots__ = ()

    i0 = i0
    sinc = sinc
