"""Joining tensors, and cutting one into pieces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from gradten._ops.arguments import foreign, frozen
from gradten._ops.dispatch import check
from gradten._ops.movement import view_as
from gradten._ops.structure.pieces import cut
from gradten._ops.structure.primitives import joined, labelled
from gradten._public import public
from gradten._rules.selection import position
from gradten._rules.structure import joining as rules
from gradten._rules.table import Rule
from gradten._storage import is_tensor

if TYPE_CHECKING:
    from gradten._aliases import DimLike, Tensor


def check_members(rule: Rule[Any], tensors: object, *options: object) -> tuple[list[Tensor], Any]:
    """The tensors of a sequence, and what the rule makes of them."""
    if is_tensor(tensors) or not isinstance(tensors, Iterable):
        return [], check(
            rule, (), tensors._meta if is_tensor(tensors) else foreign(tensors), *options
        )
    items = list(tensors)
    if all(map(is_tensor, items)):
        return items, check(rule, (), tuple([x._meta for x in items]), *options)
    return items, rule(tuple(x._meta.spec if is_tensor(x) else foreign(x) for x in items), *options)


@public
def cat(tensors: Sequence[Tensor], dim: DimLike = 0) -> Tensor:
    """Join tensors along `dim`. Their other dims must agree.

    The joined dim keeps its name, unless the tensors give it different ones.

    >>> gt.cat([gt.zeros(batch=2, seq=3), gt.zeros(batch=2, seq=1)], "seq").shape
    (2, 4)
    """
    selector = frozen(dim)
    items, result = check_members(rules.cat, tensors, selector)
    axis = rules.joined_dim([x._meta.spec.shape for x in items], selector)
    return labelled(joined(items, axis % len(result.shape)), result)


@public
def stack(tensors: Sequence[Tensor], dim: DimLike = 0) -> Tensor:
    """Join tensors of one shape along a new, unnamed dim, placed as in `unsqueeze`.

    >>> gt.stack([gt.zeros(batch=2, feature=3)] * 5, 1).shape
    (2, 5, 3)
    """
    selector = frozen(dim)
    items, result = check_members(rules.stack, tensors, selector)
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
    return cut("chunk", input, axis, (input._meta.shape[axis] // int(chunks),) * chunks)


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
    return cut("split", input, axis, wanted)


@public
def unbind(input: Tensor, dim: DimLike = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`, without that dim. In a loop, its backward pass beats `x[:, i]`.

    >>> [step.names for step in gt.unbind(gt.zeros(batch=4, seq=2), "seq")]
    [('batch',), ('batch',)]
    """
    selector = frozen(dim)
    check(rules.unbind, (input,), selector)
    axis = position(input._meta.spec.shape, selector)
    return cut("unbind", input, axis, (1,) * input._meta.shape[axis], keep=False)
