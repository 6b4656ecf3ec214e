"""What the losses share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._core.storage import Meta
from gradten._ops.compose import finish, nameless, relabel
from gradten._spec import dtypes

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


def reduced(losses: Tensor, reduction: str, result: Meta) -> Tensor:
    if reduction != "none":
        losses = losses.mean() if reduction == "mean" else losses.sum()
    return finish(losses, result)


def wide_operand(x: Tensor) -> Tensor:
    """An operand without names; a 16-bit float as float32, so that the loss is rounded once."""
    narrow = x.dtype.is_floating_point and x.dtype.itemsize == 2
    return nameless(x.to(dtypes.float32) if narrow else x)


def finish_loss(
    losses: Tensor, result: Meta, reduction: str, count: Tensor | None = None
) -> Tensor:
    if reduction == "mean":
        losses = losses.mean() if count is None else losses.sum() / count
    elif reduction == "sum":
        losses = losses.sum()
    return relabel(losses.to(result.dtype), result.names)
