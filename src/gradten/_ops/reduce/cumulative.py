"""Running results along one dim, such as `cumsum`, and `diff`, which undoes that sum."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gradten._backend.ordering import ScanKind
from gradten._backend.protocol import Array
from gradten._core.arguments import freeze, number
from gradten._core.batching import along
from gradten._core.dispatch import Derivative, Joint, Op, Plan, apply, check, operation, wrap
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor
from gradten._formulas.expr import absolute, equal, exp, log, where
from gradten._formulas.formula import formula
from gradten._ops.compose import conform, drop_names, fuse, prepare, widen
from gradten._ops.create.primitives import constant_table, positions_along
from gradten._ops.linalg.products import MATMUL
from gradten._ops.pointwise.clamping import maximum, minimum
from gradten._ops.pointwise.exp_log import logaddexp
from gradten._ops.pointwise.lowering import pass_through
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import in_dtype
from gradten._ops.reduce.prod import exclusive_product, guard_range, safe_mul
from gradten._ops.reduce.sorting import ValuesIndices, pick_along
from gradten._ops.shape.joining import cat
from gradten._ops.shape.primitives import (
    permute_axes,
    place_in_window,
    scan_by_doubling,
    slice_axis,
    to_shape,
    window_along,
)
from gradten._rules.common.operands import as_indices
from gradten._rules.common.selection import position
from gradten._rules.common.shapes import joined_dim
from gradten._rules.common.table import Rule
from gradten._rules.reduce import cumulative as rules
from gradten._spec import dtypes
from gradten._spec.dtypes import DType

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "logcumsumexp", "trapezoid"]

# A matrix product adds its terms in order, which is accurate enough for this many.
_SHORT_SUM = 4096


def _lower(how: ScanKind, result: Meta, x: Meta, dim: object, reverse: bool = False) -> Plan:
    if not x.shape:
        return Plan(
            partial(x.backend.astype, dtype=result.array_type.dtype),
            Derivative(pass_through),
            batch=along(0),
        )
    axis = position(x.spec.shape, dim)
    kernel = x.backend.ordering.scan(how, x.array_type, axis, reverse, result.array_type)
    if how == "cumsum":
        return Plan(
            kernel,
            Derivative(partial(_scan, how, axis=axis, reverse=not reverse)),
            batch=along(axis),
        )
    if x.dtype.is_complex:
        return Plan(
            kernel,
            Derivative(partial(_complex_product_gradient, axis=axis), (0,)),
            batch=along(axis),
        )

    # The two functions below work in float64, because a narrower result is too coarse to be
    # subtracted, and may have left the range of its dtype.
    def derivative(gradient: Tensor, _: object, input: Tensor) -> list[Tensor]:
        return [_GRADIENTS[how](gradient, input.to(dtypes.float64), axis, reverse).to(x.dtype)]

    def composed(input: Tensor) -> Tensor:
        combine = safe_mul if how == "cumprod" else logaddexp
        return scan_by_doubling(combine, input.to(dtypes.float64), axis, reverse).to(x.dtype)

    return Plan(kernel, joint=Joint(derivative, (0,), composed), batch=along(axis))


def _lower_cumprod(result: Meta, x: Meta, dim: object) -> Plan:
    plan = _lower("cumprod", result, x, dim)
    if x.shape:
        axis = position(x.spec.shape, dim)
        scan = partial(_scan, axis=axis, reverse=False)
        totals = partial(scan, "cumprod"), partial(scan, "cumsum")
        plan.kernel = guarded = guard_range(plan.kernel, result, x, *totals)
        if quick := x.backend.ordering.cumprod_in_range(x.array_type, axis):
            plan.kernel = lambda data: guarded(data) if (y := quick(data)) is None else y
    return plan


def _scan(how: ScanKind, x: Tensor, axis: int, reverse: bool) -> Tensor:
    return apply(_IN_EITHER_DIRECTION[how], (x,), (axis, reverse))


_up_to_first_zero = fuse(
    formula("cumprod_factors", lambda x, zeros: where(equal(x, 0) & (zeros <= 1), 1, x))
)
_kept = fuse(formula("cumprod_terms", lambda terms, zeros: where(zeros > 0, 0, terms)))
_product_share = fuse(
    formula(
        "cumprod_grad",
        lambda x, zeros, before, whole: where(
            equal(zeros, 0), before / x, where(equal(x, 0) & equal(zeros, 1), whole, 0)
        ),
    )
)
_log_term = fuse(
    formula(
        "logcumsumexp_terms",
        lambda y, g: where((g <= 0) | equal(y, -math.inf), -math.inf, log(absolute(g)) - y),
    )
)
_exp_of_sum = fuse(formula("logcumsumexp_grad", lambda x, total: exp(x + total)))


def _product_gradient(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """The gradient of `cumprod`.

    Before the first zero of `x` it is a quotient. At that zero it is made of the products that
    leave the zero out, and after that zero it is 0.
    """
    zeros = _scan("cumsum", x.eq(0).to(dtypes.float32), axis, False)
    terms = safe_mul(apply(_CUMPROD, (_up_to_first_zero(x, zeros),), (axis,)), g)
    before = _scan("cumsum", _kept(terms, zeros), axis, True)
    # From the first zero on, the terms are the products that leave that zero out.
    terms = _scan("cumsum", terms, axis, True)
    return _product_share(x, zeros, before, terms)


@operation(Rule("backward", lambda g, x, axis: x))
def _PRODUCT_GRADIENT(result: Meta, g: Meta, x: Meta, axis: int) -> Plan:
    """`_product_gradient`, which is just the quotient without zeros or products out of range."""
    quick = x.backend.ordering.cumprod_in_range(x.array_type, axis)

    def kernel(gradient: Array, data: Array) -> Array:
        weights, factors = wrap(g.plain, gradient), wrap(x.plain, data)
        if not (quick and data.all()) or (products := quick(data)) is None:
            return _product_gradient(weights, factors, axis)._value.data
        totals = _scan("cumsum", safe_mul(wrap(x.plain, products), weights), axis, True)
        return (totals / factors)._value.data

    return Plan(kernel, batch=along(axis))


def _complex_product_gradient(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """The gradient of a complex `cumprod`, without a division, so that it holds at zeros too.

    The totals `t[i] = g[i] + conj(x[i + 1]) * t[i + 1]` are found in about log2(size) steps.
    """
    size, step, factors = x.shape[axis], 1, conjugate(x)

    def later(y: Tensor, by: int) -> Tensor:
        window = window_along(y.shape, axis, range(size - by))
        return place_in_window(slice_axis(y, axis, range(by, size)), y.shape, window)

    links = later(factors, 1)
    while step < size:
        g, links = g + links * later(g, step), links * later(links, step)
        step *= 2
    return g * exclusive_product(factors, axis, False)


def _log_sum_gradient(g: Tensor, x: Tensor, axis: int, reverse: bool) -> Tensor:
    """The sum of `g[j] * exp(x[i] - y[j])` over `j >= i`, in logarithms for each sign of `g`."""
    y = _scan("logcumsumexp", x, axis, reverse)

    def of_positive(part: Tensor) -> Tensor:
        return _exp_of_sum(x, _scan("logcumsumexp", _log_term(y, part), axis, not reverse))

    return of_positive(g) - of_positive(-g)


_GRADIENTS: dict[ScanKind, Callable[[Tensor, Tensor, int, bool], Tensor]] = {
    # Only the gradients of the other scans run from the end.
    "cumprod": lambda g, x, axis, _: apply(_PRODUCT_GRADIENT, (g, x), (axis,)),
    "logcumsumexp": _log_sum_gradient,
}
_SCANS: tuple[ScanKind, ...] = ("cumsum", "cumprod", "logcumsumexp")
_IN_EITHER_DIRECTION = {
    how: Op(Rule(how, lambda input, *_: input), partial(_lower, how)) for how in _SCANS
}
_CUMSUM = Op(rules.cumsum, partial(_lower, "cumsum"))
_CUMPROD = Op(rules.cumprod, _lower_cumprod)
_LOGCUMSUMEXP = Op(rules.logcumsumexp, partial(_lower, "logcumsumexp"))


@pure
def cumsum(input: Tensor, dim: DimLike, *, dtype: DType | None = None) -> Tensor:
    """The running sum along `dim`. Bools and integers sum to int64. `dtype` is as for `sum`.

    >>> gt.cumsum(gt.tensor([1, 2, 3], names=("seq",)), "seq").tolist()
    [1, 3, 6]
    """
    if dtype is not None:
        return in_dtype(_CUMSUM, input, (freeze(dim),), dtype)
    return apply(_CUMSUM, (input,), (freeze(dim),))


@pure
def cumprod(input: Tensor, dim: DimLike, *, dtype: DType | None = None) -> Tensor:
    """The running product along `dim`. Bools and integers multiply to int64.

    `dtype` is as for `sum`.

    >>> gt.cumprod(gt.tensor([0.5, 0.5, 2.0]), 0).tolist()
    [0.5, 0.25, 0.5]
    """
    if dtype is not None:
        return in_dtype(_CUMPROD, input, (freeze(dim),), dtype)
    return apply(_CUMPROD, (input,), (freeze(dim),))


@operation(Rule("cummax", lambda x, axis, largest: as_indices(x)))
def _LEADERS(result: Meta, x: Meta, axis: int, largest: bool) -> Plan:
    kernel = x.backend.ordering.leaders(x.array_type, axis, largest)
    return Plan(kernel, batch=along(axis)) if kernel else declined_plan()


def _running_extreme(largest: bool, x: Tensor, axis: int) -> Tensor:
    """For each element, the last position up to its own that holds the extreme so far."""
    if is_offered(_LEADERS, (x,), (axis, largest)):
        return apply(_LEADERS, (x,), (axis, largest))
    x, pick = x.detach(), maximum if largest else minimum
    # From the first NaN on, the running extreme is NaN, which no element equals.
    leads = x.eq(scan_by_doubling(pick, x, axis)) | x.isnan()
    positions = positions_along(x._meta, x.shape, axis)
    return scan_by_doubling(maximum, positions * leads, axis)


@pure
def cummax(input: Tensor, dim: DimLike) -> ValuesIndices[Tensor, Tensor]:
    """The running maximum along `dim`, and where each came from.

    NaN counts as the largest value. Of equal values the latest is taken, and gets the gradient.

    >>> [x.tolist() for x in gt.cummax(gt.tensor([1, 3, 2, 3]), 0)]
    [[1, 3, 3, 3], [0, 1, 1, 3]]
    """
    specs = check(rules.cummax, (input,), freeze(dim))
    return pick_along(input, dim, specs, partial(_running_extreme, True))


@pure
def cummin(input: Tensor, dim: DimLike) -> ValuesIndices[Tensor, Tensor]:
    """The running minimum along `dim`, and where each came from. Ties and NaN are as in `cummax`.

    >>> [x.tolist() for x in gt.cummin(gt.tensor([3, 1, 2]), 0)]
    [[3, 1, 1], [0, 1, 1]]
    """
    specs = check(rules.cummin, (input,), freeze(dim))
    return pick_along(input, dim, specs, partial(_running_extreme, False))


@pure
def logcumsumexp(input: Tensor, dim: DimLike) -> Tensor:
    """`log(cumsum(exp(x), dim))`, without the overflow.

    >>> gt.logcumsumexp(gt.tensor([0.0, 1000.0, 0.0]), 0).tolist()
    [0.0, 1000.0, 1000.0]
    """
    return apply(_LOGCUMSUMEXP, (input,), (freeze(dim),))


@pure
def diff(
    input: Tensor,
    n: int = 1,
    *,
    dim: DimLike,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Each element along `dim` less the one before it, `n` times over.

    `prepend` and `append` are joined to the input first.

    >>> gt.diff(gt.tensor([1, 4, 9, 16]), dim=0).tolist()
    [3, 5, 7]
    """
    selector = freeze(dim)
    result: Meta = check(rules.diff, (input, prepend, append), selector, number(n))
    parts = [x for x in (prepend, input, append) if x is not None]
    axis = joined_dim([x._meta.spec.shape for x in parts], selector)
    x = widen(drop_names(cat(parts, axis) if parts[1:] else input))
    for _ in range(n):
        size = x.shape[axis] - 1
        x = x.narrow(axis, 1, size) - x.narrow(axis, 0, size)
    return conform(x, result)


def _trapezoid_weights(size: int) -> Array:
    """Each sample but those at the ends belongs to two trapezoids."""
    weights = np.ones(size)
    weights[[0, -1]] = 0.5
    return weights


@pure
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: DimLike) -> Tensor:
    """The integral of the samples `y` along `dim`, by the trapezoid rule.

    The samples lie `dx` apart, or at the positions `x`: a vector, or a tensor of the rank of `y`.

    >>> gt.trapezoid(gt.tensor([0.0, 1.0, 4.0]), dim=0).item()
    3.0
    """
    result: Meta = check(rules.trapezoid, (y, x), number(dx), freeze(dim))
    axis = position(y._meta.spec.shape, freeze(dim))
    samples, size = prepare(y), y.shape[axis]
    if x is None and 1 < size <= _SHORT_SUM and samples.dtype.is_floating_point:
        weights = constant_table(samples, samples.dtype, _trapezoid_weights, size)
        order = (*[i for i in range(y.ndim) if i != axis], axis)
        return conform(apply(MATMUL, (permute_axes(samples, order), weights)) * dx, result)
    earlier, later = range(size - 1), range(min(1, size), size)
    heights = slice_axis(samples, axis, earlier) + slice_axis(samples, axis, later)
    if x is None:
        return conform(heights.sum(axis) * (dx / 2), result)
    places = to_shape(widen(x), (size, *(1,) * (y.ndim - axis - 1))) if x.ndim == 1 else prepare(x)
    along = places.ndim - y.ndim + axis
    widths = slice_axis(places, along, later) - slice_axis(places, along, earlier)
    return conform((heights * widths).sum(axis) / 2, result)


class Methods:
    __slots__ = ()

    cummax = cummax
    cummin = cummin
    cumprod = cumprod
    cumsum = cumsum
    diff = diff
    logcumsumexp = logcumsumexp
