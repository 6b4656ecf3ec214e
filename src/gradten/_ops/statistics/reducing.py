"""What this family shares: reductions that are written in other operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from gradten._formulas.formula import Formula
from gradten._ops.dispatch import RESULT, Derivative, Op, Plan, apply, wrap
from gradten._ops.movement import relabel, view_as
from gradten._ops.plans import PLANS_PER_OPERATION
from gradten._ops.pointwise import formula_op, like_first
from gradten._ops.reductions import reduced_axes
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten._storage import Meta
from gradten.backend.protocol import Array

if TYPE_CHECKING:
    from gradten._aliases import Tensor


class Over(NamedTuple):
    """The dims that a reduction takes, the shape with 1 in their place, and their elements."""

    axes: tuple[int, ...]
    kept: tuple[int, ...]
    terms: int

    @property
    def dim(self) -> tuple[int, ...] | None:
        """The axes as an argument, of which a 0-d tensor has none."""
        return self.axes or None


@lru_cache(PLANS_PER_OPERATION)
def over(x: Meta, dim: object) -> Over:
    axes = reduced_axes(x, dim)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return Over(axes, kept, math.prod(x.shape[axis] for axis in axes))


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as float32, and anything else as it is."""
    return x.to(dtypes.float32) if x._meta.dtype in (dtypes.float16, dtypes.bfloat16) else x


def shaped_as(x: Tensor, result: Meta) -> Tensor:
    """The elements of `x` under the sizes and names that a rule gave."""
    return relabel(x if x._meta.shape == result.shape else view_as(x, result.shape), result.names)


def fused(formula: Formula) -> Callable[..., Tensor]:
    """`formula` as one pass over tensors without names, or numbers as `Host(number, None)`.

    The first operand gives its kinds to the result.
    """
    op = formula_op(Rule(formula.name, like_first), formula)
    return lambda *operands: apply(op, operands)


def reduction(
    rule: Rule[Spec],
    forward: Callable[..., Tensor],
    backward: Callable[..., Tensor],
    *,
    needs_result: bool = True,
) -> Op:
    """A float reduction that is one node of the graph, and keeps no intermediate alive.

    `forward(x, over, *options)` gives the result `y` in the shape `over.kept`, and
    `backward(gradient, x, y, over, *options)` the gradient; without `needs_result` it takes no `y`.
    Both see 16-bit floats as float32. The rule takes `(input, dim, keepdim, *options)`.
    """

    def lower(result: Meta, x: Meta, dim: object, keepdim: bool, *options: object) -> Plan:
        span = over(x, dim)

        def kernel(data: Array) -> Array:
            y = forward(widened(wrap(x.plain, data)), span, *options).to(result.dtype)
            return x.backend.reshape(y._value.data, result.shape)

        def derivative(gradient: Tensor, input: Tensor, *saved: Tensor) -> Tensor:
            wide = widened(input)
            # A result that was rounded to 16 bits is too coarse to be divided by or subtracted.
            ys = [
                view_as(y, span.kept) if wide is input else forward(wide, span, *options)
                for y in saved
            ]
            spread = widened(view_as(gradient, span.kept))
            return backward(spread, wide, *ys, span, *options).to(x.dtype)

        return Plan(kernel, Derivative(derivative, (0, RESULT) if needs_result else (0,)))

    return Op(rule, lower)
