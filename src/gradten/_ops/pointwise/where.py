"""`where`, which chooses between two operands by a condition."""

from __future__ import annotations

from functools import partial
from typing import overload

from gradten._core.arguments import operand
from gradten._core.boundary import public
from gradten._core.dispatch import Op, apply, check
from gradten._core.type_aliases import Tensor
from gradten._formulas.pointwise import where as formulas
from gradten._ops.pointwise.lowering import lower_selection
from gradten._ops.recipes import pure
from gradten._rules.pointwise import where as rules

__all__ = ["where"]

_WHERE = Op(rules.choice, partial(lower_selection, formulas.WHERE))


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Tensor | complex, other: Tensor | complex) -> Tensor: ...
@pure
def where(
    condition: Tensor, input: Tensor | complex | None = None, other: Tensor | complex | None = None
) -> Tensor | tuple[Tensor, ...]:
    """`input` where the bool `condition` holds and `other` elsewhere, all three broadcast.

    With a condition alone, the indices at which it holds: one vector for each dim.

    >>> x = gt.tensor([-1.0, 2.0])
    >>> gt.where(x > 0, x, 0.0).tolist()
    [0.0, 2.0]
    """
    if input is None or other is None:
        check(rules.where, (condition,), *(None if x is None else 0 for x in (input, other)))
        return condition.nonzero(as_tuple=True)
    return apply(_WHERE, (condition, operand(input, other), operand(other, input)))


@public
def keep_where(x: Tensor, /, condition: Tensor, other: Tensor | float) -> Tensor:
    """This tensor where `condition` holds, and `other` elsewhere.

    >>> gt.tensor([1, 2]).where(gt.tensor([True, False]), 0).tolist()
    [1, 0]
    """
    return where(condition, x, other)


class Methods:
    __slots__ = ()

    where = keep_where
