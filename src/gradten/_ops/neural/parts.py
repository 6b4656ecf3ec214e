"""What the operations of this family are composed with."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from gradten._formulas.formula import Formula
from gradten._ops.dispatch import Op
from gradten._ops.movement import nameless, relabel, view_as
from gradten._ops.pointwise import formula_op
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import any_gradient
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten._storage import Meta

if TYPE_CHECKING:
    from gradten._aliases import Tensor


def wide(x: Tensor) -> Tensor:
    """`x` without names, and as float32 if it is a 16-bit float."""
    dtype = x._meta.dtype
    return nameless(x.to(dtypes.float32) if dtype.is_floating_point and dtype.itemsize == 2 else x)


def shaped(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`x` under `shape`, without names."""
    return nameless(x) if x._meta.shape == shape else view_as(x, shape)


def finish(x: Tensor, result: Meta) -> Tensor:
    """`x` with the dtype, shape and names that the rule gave."""
    if x._meta.dtype is not result.dtype:
        x = x.to(result.dtype)
    return relabel(x if x._meta.shape == result.shape else view_as(x, result.shape), result.names)


def _stretched(*operands: object) -> Spec:
    tensors = [x for x in operands if isinstance(x, Spec)]
    first, shape = tensors[0], reduce(broadcast, (x.shape for x in tensors))
    return Spec(any_gradient(tensors), first.layout, first.device, first.dtype, shape)


def fused(formula: Formula) -> Op:
    """A formula over checked, nameless operands. The first gives the result its dtype."""
    return formula_op(Rule(formula.name, _stretched), formula)
