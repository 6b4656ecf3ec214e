"""Rules for extremes, moments, running totals and norms."""

import sys
from contextlib import suppress
from dataclasses import replace

from gradten._rules.activations import float_function
from gradten._rules.alignment import around
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import combine, require_dense, require_dtype
from gradten._rules.reductions import mean, reduced_shape, sum_
from gradten._rules.selection import Undecided, position, positions
from gradten._rules.table import register, rule
from gradten._rules.values import UncheckedDim, Unknown, as_flag, check_number
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec, trailing
from gradten.errors import ArgumentError, ShapeError


def as_indices(x: Spec) -> Spec:
    """Indices or counts in the shape of `x`."""
    return replace(x, gradient=False, dtype=dtypes.only(dtypes.int64))


def require_one_dim(dim: object) -> None:
    if isinstance(dim, tuple):
        raise ShapeError(
            f"dim must be one name or index, got {dim!r}", remedy="flatten those dims first"
        )


def shape_along(shape: Dims, dim: object) -> Dims:
    """The shape of a result that runs along one dim and keeps it."""
    try:
        position(shape, dim, scalar_ok=True)
    except Undecided:
        if isinstance(dim, UncheckedDim):
            return ANY_SHAPE
    return shape


def extreme(input: Spec, dim: object = None, keepdim: object = False) -> Spec:
    """The rule of a reduction that picks an element, and so needs one."""
    require_dense(input)
    shape = reduced_shape(input.shape, dim, keepdim)
    with suppress(Undecided):
        everything = dim is None or not input.shape
        for index in range(len(input.shape)) if everything else positions(input.shape, dim):
            item = input.shape[index]
            if isinstance(item, Axis) and item.size == 0:
                raise ShapeError(f"there is nothing to pick from a dim of {show_item(item)}")
    return input.shaped(shape)


def extreme_index(input: Spec, dim: object = None, keepdim: object = False) -> Spec:
    require_one_dim(dim)
    return as_indices(extreme(input, dim, keepdim))


def _truth(input: Spec, dim: object = None, keepdim: object = False) -> Spec:
    require_dense(input)
    shape = reduced_shape(input.shape, dim, keepdim)
    return replace(input, gradient=False, dtype=dtypes.BOOLS, shape=shape)


amax = register("amax", extreme)
amin = register("amin", extreme)
argmax = register("argmax", extreme_index)
argmin = register("argmin", extreme_index)
any_ = register("any", _truth)
all_ = register("all", _truth)
prod = register("prod", sum_.function)


@rule
def count_nonzero(input: Spec, dim: object = None) -> Spec:
    return as_indices(_truth(input, dim))


def _spread(
    input: Spec,
    dim: object = None,
    keepdim: object = False,
    correction: object = None,
    unbiased: object = None,
) -> Spec:
    if correction is not None:
        check_number("correction", correction)
    if unbiased is not None:
        as_flag("unbiased", unbiased)
    if all(value is not None and value != Unknown() for value in (correction, unbiased)):
        raise ArgumentError("correction and unbiased are both given", remedy="leave unbiased out")
    return mean.function(input, dim, keepdim)


var = register("var", _spread)
std = register("std", _spread)


@rule
def var_mean(
    input: Spec,
    dim: object = None,
    keepdim: object = False,
    correction: object = None,
    unbiased: object = None,
) -> tuple[Spec, Spec]:
    result = _spread(input, dim, keepdim, correction, unbiased)
    return result, result


def _require_dim(dim: object) -> None:
    if dim is None:
        raise ShapeError("dim must be a name or an index, or several, got None")


@rule
def logsumexp(input: Spec, dim: object, keepdim: object = False) -> Spec:
    _require_dim(dim)
    return mean.function(input, dim, keepdim)


def _running_total(input: Spec, dim: object, dtype: object = None) -> Spec:
    return sum_.function(input, dtype=dtype).shaped(shape_along(input.shape, dim))


cumsum = register("cumsum", _running_total)
cumprod = register("cumprod", _running_total)


@rule
def logcumsumexp(input: Spec, dim: object) -> Spec:
    return float_function(input).shaped(shape_along(input.shape, dim))


def _check_order(p: object) -> None:
    """The `p` of a norm."""
    if isinstance(p, str) and p != "fro":
        raise ArgumentError(
            f"p must be a number or 'fro', got {p!r}", remedy=f"to select a dim, write dim={p!r}"
        )
    if p != "fro":
        check_number("p", p)
    if isinstance(p, float) and p != p:
        raise ArgumentError("p must be a number, got nan")


@rule
def norm(input: Spec, dim: object = None, keepdim: object = False, p: object = 2) -> Spec:
    _check_order(p)
    if isinstance(p, int | float) and not 0 <= p <= sys.float_info.max:
        # These have no neutral element.
        extreme(input, dim, keepdim)
    return mean.function(input, dim, keepdim)


def _check_eps(eps: object) -> None:
    check_number("eps", eps)
    if isinstance(eps, int | float) and not eps >= 0:
        raise ArgumentError(f"eps must be at least 0, got {eps}")


@rule
def normalize(input: Spec, dim: object, p: object = 2.0, eps: object = 1e-12) -> Spec:
    _require_dim(dim)
    _check_eps(eps)
    norm.function(input, dim, True, p)
    return input if isinstance(dim, tuple) else input.shaped(shape_along(input.shape, dim))


@rule
def cosine_similarity(x1: Spec, x2: Spec, dim: object, eps: object = 1e-8) -> Spec:
    _check_eps(eps)
    result = combine(x1, x2)
    require_dtype(result, dtypes.FLOATS, "the operands")
    shape = broadcast(x1.shape, x2.shape)
    with suppress(Undecided):
        index = position(shape, dim)
        if len(shape) - index <= len(trailing(shape)):
            _check_lengths(x1.shape, x2.shape, len(shape) - index)
    return result.shaped(reduced_shape(shape, dim, False))


def _check_lengths(a: Dims, b: Dims, place: int) -> None:
    """Vectors along the dim at `place` from the right are not stretched to each other's length."""
    first, second = (around(x, 0, place, role)[2][0] for x, role in ((a, "x1"), (b, "x2")))
    if not agree(first.size, second.size):
        raise ShapeError(f"the vectors' lengths differ: {show_item(first)} and {show_item(second)}")
