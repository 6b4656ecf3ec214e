"""`prod`, the product over dims."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.dispatch import Joint, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._ops.compose import widened
from gradten._ops.reduce.cumulative import doubling
from gradten._ops.reduce.overflow import guarded, plain_product, product_of_others, times
from gradten._ops.reduce.primitives import in_dtype, over
from gradten._ops.shape.primitives import view_as
from gradten._rules.reduce import prod as rules
from gradten._spec import dtypes

if TYPE_CHECKING:
    from gradten._spec.dtypes import DType
    from gradten._tensor.type_aliases import DimsLike, Tensor

__all__ = ["prod"]


@operation(rules.prod)
def _PROD(result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    span = over(x, dim)

    def derivative(gradient: Tensor, _: object, input: Tensor) -> list[Tensor]:
        others = product_of_others(widened(input), span)
        return [times(others, widened(view_as(gradient, span.kept))).to(x.dtype)]

    def composed(input: Tensor) -> Tensor:
        y = input.to(dtypes.float64)
        for axis in span.axes:
            running = doubling(times, y, axis)
            y = running.narrow(axis, -1, 1) if y.shape[axis] else y.sum(axis, True) + 1
        return view_as(y, result.shape).to(x.dtype)

    plain = x.backend.ordering.fold("prod", x.array_type, span.axes, result.array_type)
    multiply = partial(plain_product, span=span)
    kernel = guarded(plain, result, x, multiply, lambda terms: terms.sum(span.dim, True))
    return Plan(kernel, joint=Joint(derivative, (0,), composed))


@public
def prod(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product over `dim`, or over everything. Bools and integers multiply to int64.

    `dtype` is as for `sum`.

    >>> gt.prod(gt.tensor([2, 3, 4])).item()
    24
    """
    if dtype is not None:
        return in_dtype(_PROD, input, (frozen(dim), keepdim), dtype)
    return apply(_PROD, (input,), (frozen(dim), keepdim))


class Methods:
    __slots__ = ()

    prod = prod
