"""Joining tensors, and cutting one into pieces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.checks import check_mixed, members_of
from gradten._core.dispatch import check
from gradten._ops.movement import view_as
from gradten._ops.structure.pieces import cut
from gradten._ops.structure.primitives import joined, labelled
from gradten._rules.selection import position
from gradten._rules.structure import joining as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor


@public
def cat(tensors: Sequence[Tensor], dim: DimLike = 0) -> Tensor:
    """Join tensors along `dim`. Their other dims must agree.

    The joined dim keeps its name, unless the tensors give it different ones.

    >>> gt.cat([gt.zeros(batch=2, seq=3), gt.zeros(batch=2, seq=1)], "seq").shape
    (2, 4)
    """
    selector = frozen(dim)
    items, key = members_of(tensors)
    result = check_mixed(rules.cat, key, selector)
    axis = rules.joined_dim([x._meta.spec.shape for x in items], selector)
    return labelled(joined(items, axis % len(result.shape)), result)


@public
def stack(tensors: Sequence[Tensor], dim: DimLike = 0) -> Tensor:
    """Join tensors of one shape along a new, unnamed dim, placed as in `unsqueeze`.

    >>> gt.stack([gt.zeros(batch=2, feature=3)] * 5, 1).shape
    (2, 5, 3)
    """
    selector = frozen(dim)
    items, key = members_of(tensors)
    result = check_mixed(rules.stack, key, selector)
    if isinstance(selector, int):
        axis = selector % len(result.shape)
    else:
        axis = position(result.spec.shape, selector) - 1
    shape = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
    return labelled(joined([view_as(x, shape) for x in items], axis), result)


@public
def chunk(input: Tensor, chunks: int, dim: DimLike = 0) -> tuple[Tensor, ...]:
    """Exactly `chunks` pieces of equal size, which must divide the dim. `split` allows a rest.

    >>> [piece.shape for piece in gt.chunk(gt.zeros(batch=2, width=6), 3, "width")]
    [(2, 2), (2, 2), (2, 2)]
    """
    selector = frozen(dim)
    check(rules.chunk, (input,), frozen(chunks), selector)
    axis = position(input._meta.spec.shape, selector)
    return tuple(cut("chunk", input, axis, (input._meta.shape[axis] // int(chunks),) * chunks))


@public
def split(
    input: Tensor, split_size_or_sections: int | Sequence[int], dim: DimLike = 0
) -> tuple[Tensor, ...]:
    """Pieces of one size, of which the last may be smaller, or pieces of the listed sizes.

    >>> [piece.tolist() for piece in gt.split(gt.arange(5), 2)]
    [[0, 1], [2, 3], [4]]
    """
    wanted, selector = frozen(split_size_or_sections), frozen(dim)
    check(rules.split, (input,), wanted, selector)
    axis = position(input._meta.spec.shape, selector)
    if isinstance(wanted, int):
        whole, rest = divmod(input._meta.shape[axis], wanted)
        wanted = (wanted,) * whole + (rest,) * bool(rest)
    assert isinstance(wanted, tuple)
    return tuple(cut("split", input, axis, wanted))


@public
def unbind(input: Tensor, dim: DimLike = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`, without that dim. In a loop, its backward pass beats `x[:, i]`.

    >>> [step.names for step in gt.unbind(gt.zeros(batch=4, seq=2), "seq")]
    [('batch',), ('batch',)]
    """
    selector = frozen(dim)
    check(rules.unbind, (input,), selector)
    axis = position(input._meta.spec.shape, selector)
    return tuple(cut("unbind", input, axis, (1,) * input._meta.shape[axis], keep=False))
