"""Limits and masks: operations that select among their operands' values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, overload

import numpy as np

from gradten._backend.protocol import ArrayType
from gradten._backend.retention import retained
from gradten._core.arguments import frozen, number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Op, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._formulas import elementwise as formulas
from gradten._formulas.arithmetic import GT, LT
from gradten._formulas.formula import Formula
from gradten._ops.arithmetic import binary
from gradten._ops.conversions import copier
from gradten._ops.pointwise import formula_op, pointwise
from gradten._rules import elementwise as rules
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor, TensorT

_LARGEST = {
    dtypes.float16: float(np.finfo(np.float16).max),
    dtypes.bfloat16: (2 - 2.0**-7) * 2.0**127,
    dtypes.float32: float(np.finfo(np.float32).max),
    dtypes.float64: float(np.finfo(np.float64).max),
}


def _lower_selection(formula: Formula, result: Meta, *operands: object) -> Plan:
    compute = "uint8" if result.dtype is dtypes.bool else None
    return pointwise(formula, result, *operands, compute=compute)


_MAXIMUM = Op(rules.maximum, partial(_lower_selection, formulas.primitive("maximum")))
_MINIMUM = Op(rules.minimum, partial(_lower_selection, formulas.primitive("minimum")))
_MASKED_FILL = Op(rules.masked_fill, partial(_lower_selection, formulas.MASKED_FILL))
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


def _clamping(rule: Rule[Spec]) -> Callable[[Tensor, object, object, Tensor | None], Tensor]:
    """A limit that is `None` is no operand, so each combination is an operation of its own."""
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


_clamp = _clamping(rules.clamp)
_clip = _clamping(rules.clip)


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
@public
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
@public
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


@overload
def masked_fill(input: TensorT, mask: Tensor, value: float) -> TensorT: ...
@overload
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor: ...
@public
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """`input` with `value`, a number or a 0-d tensor, wherever the bool `mask` holds.

    The mask broadcasts to the input, never the reverse: the result has the input's dims.

    >>> gt.masked_fill(gt.ones(2, 2), gt.tensor([True, False]), 0.0).tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    return apply(_MASKED_FILL, (input, mask, operand(value, input)))


@operation(rules.nan_to_num)
def _NAN_TO_NUM(
    result: Meta, x: Meta, nan: float | None, high: float | None, low: float | None
) -> Plan:
    if x.dtype not in _LARGEST:
        return pointwise(formulas.IDENTITY, result, x)
    largest = _LARGEST[x.dtype]
    constants = nan or 0.0, largest if high is None else high, -largest if low is None else low
    return pointwise(formulas.NAN_TO_NUM, result, x, constants=constants)


@public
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
    return apply(_NAN_TO_NUM, (input,), (number(nan), number(posinf), number(neginf)), out)


def _triangle(rule: Rule[Spec], outside: Formula) -> Op:
    """Zero the elements where `outside(column, row + diagonal)` holds."""

    @operation(rule)
    def op(result: Meta, x: Meta, diagonal: int) -> Plan:
        derivative = Derivative(lambda gradient: apply(op, (gradient,), (diagonal,)))
        if not x.size:
            return Plan(copier(x, result), derivative)
        backend, (height, width) = x.backend, x.shape[-2:]
        shift = max(-height, min(diagonal, width))
        indices = np.arange(width), np.arange(shift, shift + height)[:, None]
        mask = ArrayType((height, width), "bool")
        compare = backend.pointwise(
            outside, [ArrayType(each.shape, "int64") for each in indices], "int64", mask
        )
        # The plan keeps the two vectors, and not the mask, which may be large.
        columns, rows = (backend.from_host(retained(each)) for each in indices)
        compute = "uint8" if x.dtype is dtypes.bool else x.array_type.dtype
        fill = backend.pointwise(
            formulas.MASKED_FILL, [x.array_type, mask, None], compute, x.array_type
        )
        return Plan(lambda data: fill(data, compare(columns, rows), 0), derivative)

    return op


_TRIL = _triangle(rules.tril, GT)
_TRIU = _triangle(rules.triu, LT)


@public
def tril(input: TensorT, diagonal: int = 0) -> TensorT:
    """Each matrix in the last two dims, with zeros above `diagonal`; 1 is above the main one.

    >>> gt.tril(gt.ones(2, 2)).tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """
    no_out: TensorT | None = None
    return apply(_TRIL, (input,), (frozen(diagonal),), no_out)


@public
def triu(input: TensorT, diagonal: int = 0) -> TensorT:
    """Each matrix in the last two dims, with zeros below `diagonal`; 1 is above the main one.

    >>> gt.triu(gt.ones(2, 2), 1).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    no_out: TensorT | None = None
    return apply(_TRIU, (input,), (frozen(diagonal),), no_out)
