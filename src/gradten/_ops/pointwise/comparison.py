"""Comparisons such as `eq` and `allclose`, and tests of values such as `isnan`."""

from __future__ import annotations

from functools import partial

import numpy as np

from gradten._backend.protocol import ArrayType
from gradten._core.arguments import as_float, number
from gradten._core.batching import elementwise
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, check, operation
from gradten._core.interception import any_interceptor
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import Input, replace_nodes
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import comparison as formulas
from gradten._ops.compose import drop_names
from gradten._ops.pointwise.lowering import binary, lower_truth, pointwise
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import take_window
from gradten._rules.pointwise import comparison as rules
from gradten._spec.kinds import CPU

__all__ = [
    "allclose",
    "eq",
    "equal",
    "ge",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "le",
    "lt",
    "ne",
]


def _lower_comparison(formula: Formula, result: Meta, a: object, b: object) -> Plan:
    dtype = next(x for x in (a, b) if isinstance(x, Meta)).array_type.dtype
    return pointwise(formula, result, a, b, compute="uint8" if dtype == "bool" else dtype)


EQ = Op(rules.eq, partial(_lower_comparison, formulas.EQ))
NE = Op(rules.ne, partial(_lower_comparison, formulas.NE))
LT = Op(rules.lt, partial(_lower_comparison, formulas.LT))
LE = Op(rules.le, partial(_lower_comparison, formulas.LE))
GT = Op(rules.gt, partial(_lower_comparison, formulas.GT))
GE = Op(rules.ge, partial(_lower_comparison, formulas.GE))


@public
def eq(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """`input == other`, broadcast, as a bool tensor."""
    return binary(EQ, input, other)


@public
def ne(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """`input != other`, broadcast, as a bool tensor."""
    return binary(NE, input, other)


@public
def lt(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input < other`, broadcast, as a bool tensor."""
    return binary(LT, input, other)


@public
def le(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input <= other`, broadcast, as a bool tensor."""
    return binary(LE, input, other)


@public
def gt(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input > other`, broadcast, as a bool tensor."""
    return binary(GT, input, other)


@public
def ge(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input >= other`, broadcast, as a bool tensor."""
    return binary(GE, input, other)


def _lower_test(formula: Formula, of_integers: bool, result: Meta, x: Meta) -> Plan:
    if x.dtype.is_complex:
        # Both parts of a finite number are finite, while one part makes it NaN or infinite.
        of_real, of_imag = (replace_nodes(formula.body, {Input("x"): Input(k)}) for k in "ab")
        both = Formula(
            formula.name, ("a", "b"), of_real & of_imag if of_integers else of_real | of_imag
        )
        part = ArrayType(x.shape, x.dtype.to_real().__name__)
        kernel = x.backend.pointwise(both, [part, part], part.dtype, result.array_type)
        return Plan(lambda z: kernel(z.real, z.imag), batch=elementwise)
    if x.dtype.is_floating_point:
        return lower_truth(formula, result, x)
    return Plan(lambda _: result.backend.full(result.array_type, of_integers), batch=elementwise)


_ISNAN = Op(rules.isnan, partial(_lower_test, formulas.IS_NAN, False))
_ISINF = Op(rules.isinf, partial(_lower_test, formulas.IS_INF, False))
_ISFINITE = Op(rules.isfinite, partial(_lower_test, formulas.IS_FINITE, True))


@public
def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN.

    >>> gt.isnan(gt.tensor([np.nan, np.inf, 1.0])).tolist()
    [True, False, False]
    """
    return apply(_ISNAN, (input,))


@public
def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite.

    >>> gt.isinf(gt.tensor([np.nan, np.inf, 1.0])).tolist()
    [False, True, False]
    """
    return apply(_ISINF, (input,))


@public
def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither NaN nor infinite.

    >>> gt.isfinite(gt.tensor([np.nan, np.inf, 1.0])).tolist()
    [False, False, True]
    """
    return apply(_ISFINITE, (input,))


@operation(rules.isclose)
def _ISCLOSE(result: Meta, a: Meta, b: Meta, rtol: float, atol: float, equal_nan: bool) -> Plan:
    compute = a.array_type.dtype if a.dtype.is_inexact else "float64"
    options = as_float(rtol), as_float(atol), float(equal_nan)
    kernel = pointwise(formulas.IS_CLOSE, result, a, b, *options, compute=compute).kernel
    return Plan(lambda x, y: kernel(x, y, *options), batch=elementwise)


@pure
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`, broadcast.

    >>> gt.isclose(gt.tensor([1.0, 2.0]), gt.tensor([1.000001, 2.1])).tolist()
    [True, False]
    """
    return apply(_ISCLOSE, (input, other), (number(rtol), number(atol), equal_nan))


_PROBED_FROM = 1 << 17


def _everywhere(truths: Tensor) -> bool:
    return truths.sum().item() == truths._meta.size


@public
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere.

    >>> gt.allclose(gt.tensor([0.1]) * 3, gt.tensor([0.3]))
    True
    """
    check(rules.allclose, (input, other), number(rtol), number(atol), equal_nan)
    return _everywhere(isclose(input, other, rtol, atol, equal_nan))


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the sizes and all elements are the same. Names do not count, and NaN equals nothing.

    >>> gt.equal(gt.ones(2), gt.ones(1, 2))
    False
    """
    check(rules.equal, (input, other))
    meta = input._meta
    if meta.shape != other._meta.shape:
        return False
    if meta.size and type(meta.device) is CPU and not any_interceptor:
        first, second = input._value.data, other._value.data
        # Tensors that differ mostly do so in their first element already.
        if type(first) is type(second) is np.ndarray and first.item(0) != second.item(0):
            return False
    a, b = drop_names(input), drop_names(other)
    if a._meta.size >= _PROBED_FROM and a.device == "cpu" and not a._meta.sparse:
        # Tensors that differ mostly do so everywhere, which a few elements show.
        line = (0,) * (a.ndim - 1) + (range(min(a.shape[-1], 256)),)
        if not _everywhere(take_window(a, line) == take_window(b, line)):
            return False
    return _everywhere(a == b)


class Methods:
    __slots__ = ()

    allclose = allclose
    eq = eq
    equal = equal
    ge = ge
    gt = gt
    isclose = isclose
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    le = le
    lt = lt
    ne = ne

    __ge__ = ge
    __gt__ = gt
    __le__ = le
    __lt__ = lt
