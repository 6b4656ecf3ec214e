"""What the losses share."""

from __future__ import annotations

from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish


def reduce_losses(losses: Tensor, reduction: str, count: Tensor | None = None) -> Tensor:
    """The losses, their sum or their mean. The mean divides by `count`, if that is given."""
    if reduction == "mean":
        return losses.mean() if count is None else losses.sum() / count
    return losses.sum() if reduction == "sum" else losses


def finish_losses(losses: Tensor, reduction: str, result: Meta) -> Tensor:
    """`reduce_losses`, and then `finish`."""
    return finish(reduce_losses(losses, reduction), result)
