"""Reductions."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from gradten._backend.protocol import Reduction
from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Op, Plan, apply, check
from gradten._core.storage import Meta
from gradten._ops.movement import stretch, view_as
from gradten._rules import reductions as rules
from gradten._rules.selection import positions

if TYPE_CHECKING:
    from gradten._spec.dtypes import DType
    from gradten._tensor.type_aliases import DimsLike, Tensor

__all__ = ["mean", "sum"]


def reduced_axes(x: Meta, dim: object) -> tuple[int, ...]:
    if dim is None or not x.shape:
        return tuple(range(len(x.shape)))
    return tuple(sorted(positions(x.spec.shape, dim)))


def _lower(how: Reduction, result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    axes = reduced_axes(x, dim)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    terms = math.prod(x.shape[axis] for axis in axes)

    def derivative(gradient: Tensor) -> Tensor:
        share = gradient / terms if how == "mean" else gradient
        return stretch(view_as(share, kept), x.shape)

    kernel = x.backend.reduce(how, x.array_type, axes, result.array_type)
    return Plan(kernel, Derivative(derivative))


_SUM = Op(rules.sum_, partial(_lower, "sum"))
_MEAN = Op(rules.mean, partial(_lower, "mean"))


def in_dtype(op: Op, input: Tensor, options: tuple[object, ...], dtype: DType) -> Tensor:
    """`op` on the input converted to `dtype`, which the result has too, even an integer one."""
    check(op.rule, (input,), *options, dtype)
    total: Tensor = apply(op, (input.to(dtype),), options)
    return total.to(dtype)


@public
def sum(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over `dim`, or over everything. Bools and integers sum to int64.

    With `dtype`, the input is converted to that first, and the result has it.

    >>> gt.sum(gt.ones(batch=2, feature=3), "feature").tolist()
    [3.0, 3.0]
    """
    if dtype is not None:
        return in_dtype(_SUM, input, (frozen(dim), keepdim), dtype)
    return apply(_SUM, (input,), (frozen(dim), keepdim))


@public
def mean(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean over `dim`, or over everything. `dtype` is as for `sum`.

    >>> gt.mean(gt.tensor([1.0, 2.0])).item()
    1.5
    """
    if dtype is not None:
        return in_dtype(_MEAN, input, (frozen(dim), keepdim), dtype)
    return apply(_MEAN, (input,), (frozen(dim), keepdim))


def sum_to(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Undo broadcasting: sum over the dims that an operand of `shape` was stretched along."""
    full = gradient._meta.shape
    if full == shape:
        return gradient
    padded = (1,) * (len(full) - len(shape)) + shape
    axes = tuple([axis for axis, size in enumerate(padded) if size != full[axis]])
    return view_as(apply(_SUM, (gradient,), (axes, True)) if axes else gradient, shape)


class Methods:
    __slots__ = ()

    mean = mean
    sum = sum
