"""Keeping values within limits: `clamp`, `clip`, `maximum`, `minimum` and `nan_to_num`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import overload

from gradten._core.arguments import number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.pointwise import clamping as formulas
from gradten._formulas.pointwise.arithmetic import IDENTITY
from gradten._ops.convert.finfo import finfo
from gradten._ops.pointwise.lowering import binary, formula_op, lower_selection, pointwise
from gradten._ops.pointwise.primitives import from_pairs, to_pairs
from gradten._ops.recipes import pure
from gradten._rules.common.table import Rule
from gradten._rules.pointwise import clamping as rules
from gradten._spec.spec import Spec

__all__ = ["clamp", "clamp_max", "clamp_min", "clip", "maximum", "minimum", "nan_to_num"]

_MAXIMUM = Op(rules.maximum, partial(lower_selection, primitive("maximum")))
_MINIMUM = Op(rules.minimum, partial(lower_selection, primitive("minimum")))
_CLAMP_MIN = formula_op(rules.clamp_min, formulas.CLAMP_MIN)
_CLAMP_MAX = formula_op(rules.clamp_max, formulas.CLAMP_MAX)


@public
def maximum(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The larger of each pair, broadcast. NaN wins, and a tie splits the gradient.

    >>> gt.maximum(gt.tensor([1, 4]), gt.tensor([3, 2])).tolist()
    [3, 4]
    """
    return binary(_MAXIMUM, input, other)


@public
def minimum(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The smaller of each pair, broadcast. NaN wins, and a tie splits the gradient.

    >>> gt.minimum(gt.tensor([1, 4]), gt.tensor([3, 2])).tolist()
    [1, 2]
    """
    return binary(_MINIMUM, input, other)


def _make_clamp(rule: Rule[Spec]) -> Callable[[Tensor, object, object, Tensor | None], Tensor]:
    """A function that clamps. A limit of `None` is no operand, so each case has its own `Op`."""
    both = formula_op(rule, formulas.CLAMP)
    below = formula_op(rule, formulas.CLAMP_MIN)
    only_max = Rule(rule.name, lambda input, max: rule.function(input, None, max))
    above = formula_op(only_max, formulas.CLAMP_MAX)

    def run(x: Tensor, low: object, high: object, out: Tensor | None) -> Tensor:
        if high is None:
            return apply(below, (x, operand(low, x)), (), out)
        if low is None:
            return apply(above, (x, operand(high, x)), (), out)
        return apply(both, (x, operand(low, x), operand(high, x)), (), out)

    return run


_clamp = _make_clamp(rules.clamp)
_clip = _make_clamp(rules.clip)


@overload
def clamp(
    input: TensorT, min: float | None = ..., max: float | None = ..., *, out: TensorT | None = ...
) -> TensorT: ...
@overload
def clamp(
    input: Tensor,
    min: Tensor | float | None = ...,
    max: Tensor | float | None = ...,
    *,
    out: Tensor | None = ...,
) -> Tensor: ...
@pure
def clamp(
    input: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`input` kept within limits, which are numbers or tensors that broadcast with it.

    The gradient passes at a limit. Where `min > max` the result is `max`.

    >>> gt.clamp(gt.tensor([-2.0, 0.5, 2.0]), -1, 1).tolist()
    [-1.0, 0.5, 1.0]
    """
    return _clamp(input, min, max, out)


@overload
def clip(
    input: TensorT, min: float | None = ..., max: float | None = ..., *, out: TensorT | None = ...
) -> TensorT: ...
@overload
def clip(
    input: Tensor,
    min: Tensor | float | None = ...,
    max: Tensor | float | None = ...,
    *,
    out: Tensor | None = ...,
) -> Tensor: ...
@pure
def clip(
    input: Tensor,
    min: Tensor | float | None = None,
    max: Tensor | float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`clamp`, under NumPy's name.

    >>> gt.clip(gt.tensor([1, 5]), max=3).tolist()
    [1, 3]
    """
    return _clip(input, min, max, out)


@overload
def clamp_min(input: TensorT, min: float, *, out: TensorT | None = ...) -> TensorT: ...
@overload
def clamp_min(input: Tensor, min: Tensor | float, *, out: Tensor | None = ...) -> Tensor: ...
@public
def clamp_min(input: Tensor, min: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`clamp` with a lower limit alone.

    >>> gt.clamp_min(gt.tensor([1, 5]), 3).tolist()
    [3, 5]
    """
    return apply(_CLAMP_MIN, (input, operand(min, input)), (), out)


@overload
def clamp_max(input: TensorT, max: float, *, out: TensorT | None = ...) -> TensorT: ...
@overload
def clamp_max(input: Tensor, max: Tensor | float, *, out: Tensor | None = ...) -> Tensor: ...
@public
def clamp_max(input: Tensor, max: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`clamp` with an upper limit alone.

    >>> gt.clamp_max(gt.tensor([1, 5]), 3).tolist()
    [1, 3]
    """
    return apply(_CLAMP_MAX, (input, operand(max, input)), (), out)


_COPY = formula_op(Rule("nan_to_num", lambda input: input), IDENTITY)


@operation(rules.nan_to_num)
def _NAN_TO_NUM(
    result: Meta, x: Meta, nan: float | None, high: float | None, low: float | None
) -> Plan:
    if not x.dtype.is_floating_point:
        return pointwise(IDENTITY, result, x)
    largest = finfo(x.dtype).max
    constants = nan or 0.0, largest if high is None else high, -largest if low is None else low
    return pointwise(formulas.NAN_TO_NUM, result, x, constants=constants)


@pure
def nan_to_num(
    input: TensorT,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: TensorT | None = None,
) -> TensorT:
    """Replace NaN and the infinities; by default with 0 and the dtype's extreme finite values.

    >>> gt.nan_to_num(gt.tensor([np.nan, np.inf, 1.0]), posinf=9.0).tolist()
    [0.0, 9.0, 1.0]
    """
    options = number(nan), number(posinf), number(neginf)
    if not (is_tensor(input) and input._meta.dtype.is_complex):
        return apply(_NAN_TO_NUM, (input,), options, out)
    result = from_pairs(apply(_NAN_TO_NUM, (to_pairs(input),), options))
    return apply(_COPY, (result,), (), out)


class Methods:
    __slots__ = ()

    clamp = clamp
    clamp_max = clamp_max
    clamp_min = clamp_min
    clip = clip
    maximum = maximum
    minimum = minimum
    nan_to_num = nan_to_num
