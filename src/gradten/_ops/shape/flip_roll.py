"""Reordering the elements along dims: `flip`, `roll` and `rot90`."""

from __future__ import annotations

from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.dispatch import Derivative, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._ops.compose import conform, finish
from gradten._ops.convert.dtype_device import copier
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, take_window, to_shape
from gradten._ops.shape.splitting import cut
from gradten._rules.common.selection import positions
from gradten._rules.common.shapes import spread
from gradten._rules.shape import flip_roll as rules

__all__ = ["flip", "roll", "rot90"]


@operation(rules.flip)
def _FLIP(result: Meta, x: Meta, each: object, dims: object) -> Plan:
    axes = positions(x.spec.shape, spread("dims", each or (dims,)))
    window = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)]
    # A copy lies in memory as PyTorch's result does, which decides when a later reshape is a view.
    reverse, copy = x.backend.slicing.view(tuple(window)), copier(x, result)
    return Plan(
        lambda data: copy(reverse(data)),
        Derivative(lambda gradient: apply(_FLIP, (gradient,), ((), tuple(axes)))),
        batch=lambda call: take_window(call.whole(0), (range(call.size), *window)).clone(),
    )


@pure
def flip(input: Tensor, *each: DimsLike, dims: DimsLike | None = None) -> Tensor:
    """Reverse the elements along some dims, given one by one, as a sequence, or as `dims=`.

    >>> gt.flip(gt.arange(3, name="seq"), "seq").tolist()
    [2, 1, 0]
    """
    return apply(_FLIP, (input,), (freeze(each), freeze(dims)))


@pure
def roll(input: Tensor, shifts: int | Sequence[int], dims: DimsLike | None = None) -> Tensor:
    """Shift elements along `dims`, bringing those that fall off one end in at the other.

    Without `dims` they move along the flattened tensor.

    >>> gt.roll(gt.arange(4), 1, 0).tolist()
    [3, 0, 1, 2]
    """
    amounts, selectors = freeze(shifts), freeze(dims)
    result = check(rules.roll, (input,), amounts, selectors)
    x = to_shape(input, (result.size,) if dims is None else result.shape)
    axes = [0] if dims is None else positions(result.spec.shape, selectors)
    for axis, shift in zip(
        axes, amounts if isinstance(amounts, tuple) else (amounts,), strict=True
    ):
        size = x._meta.shape[axis]
        if size and shift % size:
            middle = -shift % size
            head, tail = cut("roll", x, axis, (middle, size - middle))
            x = concatenate([tail, head], axis)
    return finish(to_shape(x, result.shape), result)


@pure
def rot90(input: Tensor, k: int = 1, dims: DimsLike = (0, 1)) -> Tensor:
    """Turn the plane of two dims by `k` quarter turns, from the first dim towards the second.

    After an odd number of turns the two dims have no names, since each has the other's elements.

    >>> gt.rot90(gt.tensor([[1, 2], [3, 4]])).tolist()
    [[2, 4], [1, 3]]
    """
    result = check(rules.rot90, (input,), freeze(k), freeze(dims))
    first, second = positions(input._meta.spec.shape, freeze(dims))
    reversed_dims = [(), (second,), (first, second), (first,)][k % 4]
    x = flip(input, reversed_dims) if reversed_dims else input.clone()
    return conform(x.transpose(first, second) if k % 2 else x, result)


class Methods:
    __slots__ = ()

    flip = flip
    roll = roll
    rot90 = rot90
