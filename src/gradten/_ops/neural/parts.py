"""What the operations of this family are composed with."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gradten._backend.protocol import Array
from gradten._backend.retention import constant
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta, unnamed_axes
from gradten._formulas.formula import Formula
from gradten._ops.movement import nameless, relabel, view_as
from gradten._ops.pointwise import formula_op
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import any_gradient
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.kinds import Dense, Device
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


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
    x._value.counts_as_packed = True
    return relabel(x if x._meta.shape == result.shape else view_as(x, result.shape), result.names)


def reduced(losses: Tensor, reduction: str, result: Meta) -> Tensor:
    if reduction != "none":
        losses = losses.mean() if reduction == "mean" else losses.sum()
    return finish(losses, result)


def stretched(*operands: object) -> Spec:
    """The rule of a formula over checked operands. The first gives the result its dtype."""
    tensors = [x for x in operands if isinstance(x, Spec)]
    first, shape = tensors[0], reduce(broadcast, (x.shape for x in tensors))
    return Spec(any_gradient(tensors), first.layout, first.device, first.dtype, shape)


def fused(formula: Formula) -> Op:
    """A formula as an operation within a composed one, on nameless operands."""
    return formula_op(Rule(formula.name, stretched), formula)


def constant_spec(device: Device, dtype: DType, shape: tuple[int, ...]) -> Spec:
    return Spec(False, Dense, device, dtypes.only(dtype), unnamed_axes(shape))


def _table_spec(
    device: Device, dtype: DType, make: Callable[..., NDArray[Any]], *arguments: object
) -> Spec:
    return constant_spec(device, dtype, make(*arguments).shape)


@operation(Rule("table", _table_spec))
def _TABLE(
    result: Meta,
    device: Device,
    dtype: DType,
    make: Callable[..., NDArray[Any]],
    *arguments: object,
) -> Plan:
    def upload() -> Array:
        return result.backend.from_host(make(*arguments).astype(result.array_type.dtype))

    return Plan(constant(upload, result.size * dtype.itemsize))


def table(
    beside: Tensor, dtype: DType, make: Callable[..., NDArray[Any]], *arguments: object
) -> Tensor:
    """The array `make(*arguments)`, which nobody may write to. A small one stays on the device."""
    return apply(_TABLE, (), (beside._meta.device, dtype, make, *arguments))
