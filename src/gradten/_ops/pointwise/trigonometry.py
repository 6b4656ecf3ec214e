"""Trigonometric and hyperbolic functions. `tanh` is among the activations."""

from __future__ import annotations

import math

from gradten._core.boundary import public
from gradten._core.dispatch import apply, check
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.pointwise import trigonometry as formulas
from gradten._ops.pointwise.lowering import binary, formula_op, holomorphic_op
from gradten._ops.recipes import pure
from gradten._rules.pointwise import trigonometry as rules

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "deg2rad",
    "rad2deg",
    "sin",
    "sinh",
    "tan",
]

_SIN = formula_op(rules.sin, primitive("sin"))
_COS = formula_op(rules.cos, primitive("cos"))
_TAN = formula_op(rules.tan, primitive("tan"))
_ASIN = formula_op(rules.asin, primitive("arcsin"))
_ACOS = formula_op(rules.acos, primitive("arccos"))
_ATAN = formula_op(rules.atan, primitive("arctan"))
_SINH = formula_op(rules.sinh, primitive("sinh"))
_COSH = formula_op(rules.cosh, primitive("cosh"))
_ASINH = holomorphic_op(rules.asinh, primitive("arcsinh"), formulas.COMPLEX_ASINH)
_ACOSH = holomorphic_op(rules.acosh, primitive("arccosh"), formulas.COMPLEX_ACOSH)
_ATANH = formula_op(rules.atanh, primitive("arctanh"))
_ATAN2 = formula_op(rules.atan2, primitive("arctan2"))


@public
def sin(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The sine of an angle in radians.

    >>> round(gt.sin(gt.tensor(1.0)).item(), 4)
    0.8415
    """
    return apply(_SIN, (input,), (), out)


@public
def cos(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The cosine of an angle in radians.

    >>> round(gt.cos(gt.tensor(1.0)).item(), 4)
    0.5403
    """
    return apply(_COS, (input,), (), out)


@public
def tan(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The tangent of an angle in radians.

    >>> round(gt.tan(gt.tensor(1.0)).item(), 4)
    1.5574
    """
    return apply(_TAN, (input,), (), out)


@public
def asin(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse sine; NaN outside [-1, 1].

    >>> round(gt.asin(gt.tensor(0.5)).item(), 4)
    0.5236
    """
    return apply(_ASIN, (input,), (), out)


@public
def acos(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse cosine; NaN outside [-1, 1].

    >>> round(gt.acos(gt.tensor(0.5)).item(), 4)
    1.0472
    """
    return apply(_ACOS, (input,), (), out)


@public
def atan(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse tangent.

    >>> round(gt.atan(gt.tensor(1.0)).item(), 4)
    0.7854
    """
    return apply(_ATAN, (input,), (), out)


@public
def sinh(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The hyperbolic sine.

    >>> round(gt.sinh(gt.tensor(1.0)).item(), 4)
    1.1752
    """
    return apply(_SINH, (input,), (), out)


@public
def cosh(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The hyperbolic cosine.

    >>> round(gt.cosh(gt.tensor(1.0)).item(), 4)
    1.5431
    """
    return apply(_COSH, (input,), (), out)


@public
def asinh(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse hyperbolic sine.

    >>> round(gt.asinh(gt.tensor(1.0)).item(), 4)
    0.8814
    """
    return apply(_ASINH, (input,), (), out)


@public
def acosh(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse hyperbolic cosine; NaN below 1.

    >>> round(gt.acosh(gt.tensor(2.0)).item(), 4)
    1.317
    """
    return apply(_ACOSH, (input,), (), out)


@public
def atanh(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse hyperbolic tangent; NaN outside [-1, 1].

    >>> round(gt.atanh(gt.tensor(0.5)).item(), 4)
    0.5493
    """
    return apply(_ATANH, (input,), (), out)


@public
def atan2(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The angle of the point with y = `input` and x = `other`, from -pi to pi.

    >>> round(gt.atan2(gt.tensor(1.0), gt.tensor(-1.0)).item(), 4)
    2.3562
    """
    return binary(_ATAN2, input, other)


@pure
def deg2rad(input: Tensor) -> Tensor:
    """An angle in degrees as radians.

    >>> round(gt.deg2rad(gt.tensor(180.0)).item(), 4)
    3.1416
    """
    check(rules.deg2rad, (input,))
    return input * (math.pi / 180)


@pure
def rad2deg(input: Tensor) -> Tensor:
    """An angle in radians as degrees.

    >>> round(gt.rad2deg(gt.tensor(1.0)).item(), 2)
    57.3
    """
    check(rules.rad2deg, (input,))
    return input * (180 / math.pi)


class Methods:
    __slots__ = ()

    acos = acos
    acosh = acosh
    asin = asin
    asinh = asinh
    atan = atan
    atan2 = atan2
    atanh = atanh
    cos = cos
    cosh = cosh
    deg2rad = deg2rad
    rad2deg = rad2deg
    sin = sin
    sinh = sinh
    tan = tan
