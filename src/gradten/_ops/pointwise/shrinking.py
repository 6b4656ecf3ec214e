"""The activations that move values towards zero."""

from __future__ import annotations

from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.dispatch import apply
from gradten._core.type_aliases import TensorT
from gradten._formulas.pointwise import shrinking as formulas
from gradten._ops.pointwise.lowering import option_op
from gradten._rules.pointwise import shrinking as rules

__all__ = ["hardshrink", "softshrink", "tanhshrink"]

_HARDSHRINK = option_op(rules.hardshrink, formulas.HARDSHRINK)
_SOFTSHRINK = option_op(rules.softshrink, formulas.SOFTSHRINK)
_TANHSHRINK = option_op(rules.tanhshrink, formulas.TANHSHRINK)


@public
def hardshrink(input: TensorT, lambd: float = 0.5, *, out: TensorT | None = None) -> TensorT:
    """0 where `abs(x) <= lambd`, and `x` elsewhere.

    >>> gt.hardshrink(gt.tensor([-2.0, 0.25])).tolist()
    [-2.0, 0.0]
    """
    return apply(_HARDSHRINK, (input,), (number(lambd),), out)


@public
def softshrink(input: TensorT, lambd: float = 0.5, *, out: TensorT | None = None) -> TensorT:
    """`x` moved towards 0 by `lambd`, and no further than that.

    >>> gt.softshrink(gt.tensor([-2.0, 0.25])).tolist()
    [-1.5, 0.0]
    """
    return apply(_SOFTSHRINK, (input,), (number(lambd),), out)


@public
def tanhshrink(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`x - tanh(x)`.

    >>> gt.tanhshrink(gt.tensor([0.0, 20.0])).tolist()
    [0.0, 19.0]
    """
    return apply(_TANHSHRINK, (input,), (), out)


class Methods:
    __slots__ = ()

    hardshrink = hardshrink
