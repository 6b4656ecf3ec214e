"""`prod`, and products of many factors whose partial products may leave the range of the dtype.

A partial product that overflows and then meets a zero would give NaN, and one that underflows
would hide the large factors after it. The sum of the logarithms has neither fault, so it takes
the place of the plain product wherever the two disagree.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from gradten._backend.protocol import Array, Kernel
from gradten._core.arguments import freeze
from gradten._core.batching import along, elementwise
from gradten._core.dispatch import Derivative, Joint, Plan, apply, operation, wrap
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._formulas.expr import Expr, absolute, equal, exp, is_nan, log, sign, where
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse, widen
from gradten._ops.pointwise.lowering import like_first, pointwise
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import Span, in_dtype, over, span_of, sum_to
from gradten._ops.shape.primitives import (
    permute_axes,
    place_in_window,
    scan_by_doubling,
    slice_axis,
    to_shape,
    window_along,
)
from gradten._rules.common.table import Rule
from gradten._rules.reduce import prod as rules
from gradten._spec import dtypes
from gradten._spec.dtypes import DType

__all__ = ["prod"]


@operation(rules.prod)
def _PROD(result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    span = span_of(x, dim)
    if x.dtype.is_complex:
        return _plan_complex_product(result, x, span)

    def derivative(gradient: Tensor, _: object, input: Tensor) -> list[Tensor]:
        others = product_of_others(widen(input), span)
        return [safe_mul(others, widen(to_shape(gradient, span.kept))).to(x.dtype)]

    def composed(input: Tensor) -> Tensor:
        y = input.to(dtypes.float64)
        for axis in span.axes:
            running = scan_by_doubling(safe_mul, y, axis)
            y = running.narrow(axis, -1, 1) if y.shape[axis] else y.sum(axis, True) + 1
        return to_shape(y, result.shape).to(x.dtype)

    plain = x.backend.ordering.fold("prod", x.array_type, span.axes, result.array_type)
    multiply = partial(plain_product, span=span)
    guarded = guard_range(plain, result, x, multiply, lambda terms: terms.sum(span.dim, True))
    kernel = guarded if span.terms > 1 else plain
    return Plan(
        kernel, joint=Joint(derivative, (0,), composed), packed=True, batch=along(span.axes)
    )


def _plan_complex_product(result: Meta, x: Meta, span: Span) -> Plan:
    def derivative(gradient: Tensor, input: Tensor) -> Tensor:
        # The reduced dims become one last dim, along which each element's others are multiplied.
        order = (*(axis for axis in range(input.ndim) if axis not in span.axes), *span.axes)
        moved = permute_axes(input, order)
        rows = to_shape(moved, (result.size, span.terms))
        others = exclusive_product(rows, 1, False) * exclusive_product(rows, 1, True)
        shares = to_shape(to_shape(gradient, (result.size, 1)) * conjugate(others), moved.shape)
        return permute_axes(shares, tuple(map(order.index, range(input.ndim))))

    kernel = x.backend.ordering.fold("prod", x.array_type, span.axes, result.array_type)
    return Plan(kernel, Derivative(derivative, (0,)), packed=True, batch=along(span.axes))


def exclusive_product(x: Tensor, axis: int, reverse: bool) -> Tensor:
    """The product of the elements before each one along `axis`, or with `reverse` after it."""
    size = x.shape[axis]
    kept = range(1, size) if reverse else range(size - 1)
    placed = range(size - 1) if reverse else range(1, size)
    shifted = place_in_window(
        slice_axis(x, axis, kept), x.shape, window_along(x.shape, axis, placed), 1
    )
    return scan_by_doubling(operator.mul, shifted, axis, reverse)


@pure
def prod(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product over `dim`, or over everything. Bools and integers multiply to int64.

    `dtype` is as for `sum`.

    >>> gt.prod(gt.tensor([2, 3, 4])).item()
    24
    """
    if dtype is not None:
        return in_dtype(_PROD, input, (freeze(dim), keepdim), dtype)
    return apply(_PROD, (input,), (freeze(dim), keepdim))


Total: TypeAlias = "Callable[[Tensor], Tensor]"

_SMALLEST_NORMAL = {4: 2.0**-126, 8: 2.0**-1022}
_TIMES = formula("mul", lambda a, b: where(is_nan(a * b) & ~is_nan(a) & ~is_nan(b), 0, a * b))


def safe_mul(a: Tensor, b: Tensor) -> Tensor:
    """`a * b`, where a zero cancels an infinity, such as a product that overflowed."""
    return apply(_ABSORBING, (a, b))


@operation(Rule("mul", like_first))
def _ABSORBING(result: Meta, a: Meta, b: Meta) -> Plan:
    return Plan(
        pointwise(_TIMES, result, a, b).kernel,
        Derivative(lambda g, other: sum_to(safe_mul(g, other), a.shape), (1,)),
        Derivative(lambda g, other: sum_to(safe_mul(g, other), b.shape), (0,)),
        batch=elementwise,
    )


def _agrees(product: Expr, logs: Expr) -> Expr:
    return absolute(log(absolute(product)) - logs) < 1e-9


def _ordinary(x: Expr) -> Expr:
    """`x`, with 1 in place of a zero, and with 1 or -1 in place of an infinity."""
    return where(equal(x, 0), 1, where(equal(absolute(x), math.inf), sign(x), x))


def _product_without(
    x: Expr, product: Expr, logs: Expr, signs: Expr, zeros: Expr, infs: Expr
) -> Expr:
    factor = _ordinary(x)
    from_logs = signs * sign(factor) * exp(logs - log(absolute(factor)))
    share = where(_agrees(product, logs), product / factor, from_logs)
    other_zero, other_inf = zeros > equal(x, 0), infs > equal(absolute(x), math.inf)
    with_zero = where(other_inf | is_nan(share), math.nan, 0)
    with_inf = where(is_nan(share), share, signs * sign(factor) * math.inf)
    return where(other_zero, with_zero, where(other_inf, with_inf, share))


_log_size = fuse(formula("prod_logs", lambda x: log(absolute(x))))
_signs = fuse(formula("prod_signs", lambda x: where(equal(x, 0), x, sign(x))))
_ordinary_factors = fuse(formula("prod_factors", _ordinary))
_of_the_others = fuse(formula("prod_grad", _product_without))
_mend = fuse(
    formula(
        "prod",
        lambda product, logs, signs: where(_agrees(product, logs), product, signs * exp(logs)),
    )
)


def _is_in_range(products: Array) -> bool:
    """Whether an array on the host has no zero, no subnormal number, no infinity and no NaN."""
    sizes = products if products.itemsize > 2 else products.astype(np.float32)
    # `argmin` costs a fraction of `min` on a small array, and it finds a NaN too.
    if (least := sizes.item(sizes.argmin())) < 0:
        sizes = np.abs(sizes)
        least = sizes.item(sizes.argmin())
    most = sizes.item(sizes.argmax())
    return bool(least >= _SMALLEST_NORMAL[sizes.itemsize] and most < math.inf)


def guard_range(plain: Kernel, result: Meta, x: Meta, multiply: Total, add: Total) -> Kernel:
    """The kernel `plain` of a product or running product, corrected where it left the range.

    `multiply` and `add` combine a tensor's elements over the same dims as `plain` does, the first
    by multiplying and the second by adding.
    """
    if not (x.size and x.dtype.is_floating_point):
        return plain
    # Reading the plain product would wait for a GPU, so a GPU always takes the logarithms too.
    on_host = x.device == "cpu"

    def kernel(data: Array) -> Array:
        if on_host:
            products = plain(data)
            if _is_in_range(products):
                return products
            # If no factor is larger than 1, a product that underflows is right to stay at 0.
            with np.errstate(invalid="ignore"):
                if data.min() >= -1 and data.max() <= 1:
                    return products
        factors = wrap(x.plain, data).to(dtypes.float64)
        y = multiply(factors)
        if not (on_host and _is_in_range(y._value.data)):
            y = _mend(y, add(_log_size(factors)), multiply(_signs(factors)))
        return x.backend.reshape(y.to(result.dtype)._value.data, result.shape)

    return kernel


@operation(Rule("prod", lambda x, span: x.shaped(unnamed_axes(span.kept))))
def _PLAIN_PRODUCT(result: Meta, x: Meta, span: Span) -> Plan:
    return Plan(
        x.backend.ordering.fold("prod", x.array_type, span.axes, result.array_type),
        batch=over(span),
    )


def plain_product(x: Tensor, span: Span) -> Tensor:
    return apply(_PLAIN_PRODUCT, (x,), (span,))


def product_of_others(x: Tensor, span: Span) -> Tensor:
    """For each element of a float32 or float64 tensor, the product of the others in its group."""
    return apply(_OTHERS, (x,), (span,))


@operation(Rule("backward", lambda x, span: x))
def _OTHERS(result: Meta, x: Meta, span: Span) -> Plan:
    multiply, on_host = partial(plain_product, span=span), x.device == "cpu"

    def add(terms: Tensor) -> Tensor:
        return terms.sum(span.dim, True)

    def kernel(data: Array) -> Array:
        if not x.size:
            return x.backend.full(result.array_type, 1)
        input = wrap(x.plain, data)
        if on_host and _is_in_range((product := multiply(input))._value.data):
            return (product / input)._value.data
        input = input.to(dtypes.float64)
        if on_host and _is_in_range((product := multiply(input))._value.data):
            return (product / input).to(x.dtype)._value.data
        counts = [add(mask).to(dtypes.float64) for mask in (input.eq(0), input.isinf())]
        factors = _ordinary_factors(input)
        totals = multiply(factors), add(_log_size(factors)), multiply(_signs(factors))
        del factors
        return _of_the_others(input, *totals, *counts).to(x.dtype)._value.data

    return Plan(kernel, batch=over(span))


class Methods:
    __slots__ = ()

    prod = prod
