"""PyTorch's short names for what other operations do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._core.arguments import frozen, number, pairs
from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._core.storage import is_tensor
from gradten._ops.creation import tensor, zeros
from gradten._ops.structure.primitives import labelled
from gradten._rules import shorthands as rules
from gradten._rules.selection import position

if TYPE_CHECKING:
    from gradten._spec.dtypes import DType
    from gradten._tensor.type_aliases import (
        DeviceLike,
        DimLike,
        DimsLike,
        NewTensor,
        SizesLike,
        Tensor,
    )


@public
def empty(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """A tensor for an initialiser to fill. It holds zeros, so that no run reads stale memory.

    >>> gt.empty(2, feature=3).shape
    (2, 3)
    """
    check(rules.empty, (), frozen(size), pairs(named), dtype, None, requires_grad)
    return zeros(*size, dtype=dtype, device=device, requires_grad=requires_grad, **named)


@public
def as_tensor(data: object, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """As `gt.tensor`, but a tensor is only converted, and stays in its graph.

    >>> gt.as_tensor(np.zeros(2), dtype=gt.float32).dtype is gt.float32
    True
    """
    if not is_tensor(data):
        return tensor(data, dtype=dtype, device=device)
    moved = data if device is None else data.to(device)
    return moved if dtype is None else moved.to(dtype)


@public
def new_tensor(
    x: Tensor, /, data: object, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`gt.tensor` with this tensor's dtype and device.

    >>> gt.ones(1).new_tensor([1, 2]).tolist()
    [1.0, 2.0]
    """
    dtype = x.dtype if dtype is None else dtype
    return tensor(data, dtype=dtype, device=x.device if device is None else device)


@public
def swapaxes(input: Tensor, axis0: DimLike, axis1: DimLike) -> Tensor:
    """The same as `transpose`.

    >>> gt.swapaxes(gt.zeros(batch=2, seq=3), 0, 1).names
    ('seq', 'batch')
    """
    check(rules.swapaxes, (input,), frozen(axis0), frozen(axis1))
    return input.transpose(axis0, axis1)


@public
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector.

    >>> gt.mv(gt.ones(2, 3), gt.ones(3)).tolist()
    [3.0, 3.0]
    """
    check(rules.mv, (input, vec))
    return input @ vec


@public
def cross(input: Tensor, other: Tensor, dim: DimLike) -> Tensor:
    """The cross products of the vectors of 3 elements along `dim`. The other dims broadcast.

    >>> gt.cross(gt.tensor([1, 0, 0]), gt.tensor([0, 1, 0]), 0).tolist()
    [0, 0, 1]
    """
    selector = frozen(dim)
    result = check(rules.cross, (input, other), selector)
    axis = position(result.spec.shape, selector)
    a, b = input.unnamed(), other.unnamed()
    return labelled((a * b.roll(-1, axis) - a.roll(-1, axis) * b).roll(-1, axis), result)


@public
def std_mean(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over the same dims.

    >>> [x.item() for x in gt.std_mean(gt.tensor([1.0, 3.0, 5.0]))]
    [2.0, 3.0]
    """
    check(rules.std_mean, (input,), frozen(dim), keepdim, number(correction), unbiased)
    spread = input.std(dim, correction=correction, keepdim=keepdim, unbiased=unbiased)
    return spread, input.mean(dim, keepdim)
