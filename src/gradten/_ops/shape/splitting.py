"""Cutting a tensor along a dim: `split` and its kin, `unbind`, and the windows of `x.unfold`.

The gradients of the pieces are joined in one pass. As separate slices, each of n pieces would pad
its gradient to the full size, and the backward pass would add up n such tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.aliases import mark_as_copy, view
from gradten._core.arguments import freeze
from gradten._core.autograd import Edge, Node, recording
from gradten._core.batching import along
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.dispatch import Derivative, Host, Plan, apply, check, operation
from gradten._core.interception import any_interceptor
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._core.type_aliases import DimLike, Tensor
from gradten._core.view_shortcuts import Piece, views
from gradten._ops.create.primitives import repeat_number, upload_indices
from gradten._ops.index.primitives import Lookup
from gradten._ops.shape.primitives import (
    Ints,
    concatenate,
    permute_axes,
    place_in_window,
    to_shape,
    window_along,
)
from gradten._rules.common.selection import position
from gradten._rules.common.shapes import replace_item
from gradten._rules.common.table import Rule
from gradten._rules.shape import splitting as rules
from gradten._spec.spec import Axis
from gradten.errors import TensorError

__all__ = ["chunk", "dsplit", "hsplit", "split", "tensor_split", "unbind", "vsplit"]

# Up to so many pieces, the list of the pieces is kept.
_MOST_CACHED = 256
_new_tuple = tuple.__new__


@public
def chunk(input: Tensor, chunks: int, dim: DimLike = 0) -> tuple[Tensor, ...]:
    """Exactly `chunks` pieces of equal size, which must divide the dim. `split` allows a rest.

    >>> [piece.shape for piece in gt.chunk(gt.zeros(batch=2, width=6), 3, "width")]
    [(2, 2), (2, 2), (2, 2)]
    """
    selector = freeze(dim)
    check(rules.chunk, (input,), freeze(chunks), selector)
    axis = _axis_of(input._meta, selector)
    return split_up("chunk", input, axis, (input._meta.shape[axis] // int(chunks),) * int(chunks))


@public
def split(
    input: Tensor, split_size_or_sections: int | Sequence[int], dim: DimLike = 0
) -> tuple[Tensor, ...]:
    """Pieces of one size, of which the last may be smaller, or pieces of the listed sizes.

    >>> [piece.tolist() for piece in gt.split(gt.arange(5), 2)]
    [[0, 1], [2, 3], [4]]
    """
    wanted, selector = freeze(split_size_or_sections), freeze(dim)
    check(rules.split, (input,), wanted, selector)
    axis = _axis_of(input._meta, selector)
    if isinstance(wanted, int):
        whole, rest = divmod(input._meta.shape[axis], wanted)
        wanted = (wanted,) * whole + (rest,) * bool(rest)
    assert isinstance(wanted, tuple)
    return split_up("split", input, axis, wanted)


@public
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: DimLike = 0
) -> tuple[Tensor, ...]:
    """So many sections, of which the first may be larger by one, or the slices between indices.

    A tensor of indices is read into Python, which waits for a GPU.

    >>> [piece.tolist() for piece in gt.tensor_split(gt.arange(5), 3)]
    [[0, 1], [2, 3], [4]]
    >>> [piece.tolist() for piece in gt.tensor_split(gt.arange(5), [1, -1])]
    [[0], [1, 2, 3], [4]]
    """
    wanted: object = indices_or_sections
    selector = freeze(dim)
    if is_tensor(wanted):
        check_mixed(rules.tensor_split, input, wanted, selector)
        wanted = wanted.tolist()
    check(rules.tensor_split, (input,), wanted := freeze(wanted), selector)
    return _sections("tensor_split", input, wanted, _axis_of(input._meta, selector))


def _sections(operation: str, x: Tensor, wanted: object, axis: int) -> tuple[Tensor, ...]:
    """The pieces for a number of sections or for indices, which are `wanted` in frozen form."""
    size = x._meta.shape[axis]
    if isinstance(wanted, int):
        least, larger = divmod(size, wanted)
        return split_up(operation, x, axis, (least + 1,) * larger + (least,) * (wanted - larger))
    assert isinstance(wanted, tuple)
    parts, sizes = _between(size, wanted)
    if sum(sizes) == size:
        return split_up(operation, x, axis, sizes)
    # Indices that go backwards give slices that overlap.
    return tuple(x.narrow(axis, part.start, len(part)) for part in parts)


@lru_cache(64)
def _between(size: int, indices: Ints) -> tuple[list[range], Ints]:
    parts = [range(size)[start:end] for start, end in pairwise((0, *indices, size))]
    return parts, tuple(map(len, parts))


@public
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` along dim 1, or along a vector. A number of sections must divide the dim.

    >>> [piece.shape for piece in gt.hsplit(gt.zeros(2, 6), 2)]
    [(2, 3), (2, 3)]
    """
    check(rules.hsplit, (input,), wanted := freeze(indices_or_sections))
    return _sections("hsplit", input, wanted, 1 if len(input._meta.shape) > 1 else 0)


@public
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`hsplit` along dim 0, of a tensor with at least 2 dims.

    >>> [piece.shape for piece in gt.vsplit(gt.zeros(3, 6), [1])]
    [(1, 6), (2, 6)]
    """
    check(rules.vsplit, (input,), wanted := freeze(indices_or_sections))
    return _sections("vsplit", input, wanted, 0)


@public
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`hsplit` along dim 2.

    >>> [piece.shape for piece in gt.dsplit(gt.zeros(1, 3, 4), 2)]
    [(1, 3, 2), (1, 3, 2)]
    """
    check(rules.dsplit, (input,), wanted := freeze(indices_or_sections))
    return _sections("dsplit", input, wanted, 2)


@public
def unbind(input: Tensor, dim: DimLike = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`, without that dim. In a loop, its backward pass beats `x[:, i]`.

    >>> [step.names for step in gt.unbind(gt.zeros(batch=4, seq=2), "seq")]
    [('batch',), ('batch',)]
    """
    selector = freeze(dim)
    check(rules.unbind, (input,), selector)
    axis = _axis_of(input._meta, selector)
    return split_up("unbind", input, axis, (1,) * input._meta.shape[axis], False)


@lru_cache(2048)
def _axis_of(x: Meta, selector: object) -> int:
    return position(x.spec.shape, selector)


@lru_cache(2048)
def _piece(x: Meta, axis: int, size: int | None) -> Meta:
    kept = [] if size is None else [Axis(x.names[axis], size)]
    return meta_of(replace(x.spec, shape=replace_item(x.spec.shape, axis, *kept)))


@operation(Rule("indexing", lambda x, axis, size: _piece(meta_of(x), axis, size).spec))
def _PIECE(result: Meta, x: Meta, axis: int, size: int | None) -> Plan:
    """One piece. Its position is a host operand, so that one plan serves all pieces of a size."""
    piece = x.backend.slicing.piece

    def kernel(data: Array, item: int | range) -> Array:
        return piece(data, axis, item)

    def derivative(gradient: Tensor, item: Host) -> Tensor:
        return place_in_window(gradient, x.shape, window_along(x.shape, axis, item._value.data))

    return Plan(kernel, Derivative(derivative, (1,)), view=True, batch=along(axis))


@lru_cache(128)
def _pieces(x: Meta, axis: int, sizes: Ints, keep: bool) -> list[Piece]:
    found = []
    for size, end in zip(sizes, accumulate(sizes), strict=True):
        item, kept = (range(end - size, end), size) if keep else (end - size, None)
        kernel = x.backend.slicing.view((*map(range, x.shape[:axis]), item), x.shape)
        found.append(Piece(kernel, _piece(x, axis, kept), Host(item), (axis, kept)))
    return found


def split_up(
    operation: str, x: Tensor, axis: int, sizes: Ints, keep: bool = True
) -> tuple[Tensor, ...]:
    """All the views that `cut` gives. Unless a tool must see each, they are made in one loop."""
    if any_interceptor or len(sizes) > _MOST_CACHED:
        return tuple(cut(operation, x, axis, sizes, keep))
    try:
        pieces = views(_PIECE, x, _pieces(x._meta, axis, sizes, keep))
    except TensorError:
        return tuple(cut(operation, x, axis, sizes, keep))  # This names the operands in the error.
    if x._meta.requires_grad and recording.get() and (parent := x._value.node) is not None:
        whole = _joining_node(operation, parent, x._meta.shape, axis, sizes)
        for index, piece in enumerate(pieces):
            value: Any = piece._value
            edge = _new_tuple(Edge, (whole, partial(_send, index), ()))
            value._node, value._parent_node = Node(operation, [edge], []), parent
    return tuple(pieces)


def _joining_node(
    operation: str, parent: Node, shape: Ints, axis: int, sizes: Sequence[int]
) -> Node:
    return Node(operation, [Edge(parent, partial(_join, shape, axis, sizes), ())], [])


def cut(
    operation: str, x: Tensor, axis: int, sizes: Sequence[int], keep: bool = True
) -> Iterator[Tensor]:
    """Views of `x` along `axis`, made one at a time, whose `sizes` add up to the axis.

    Without `keep`, each size is 1 and the views lack the axis.
    """
    shape = x._meta.shape

    def pieces() -> Iterator[Tensor]:
        parent = whole = None
        for index, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
            # A write between two pieces gives `x` another node.
            if (now := x._value.node) is not parent and now is not None:
                parent = now
                whole = _joining_node(operation, now, shape, axis, sizes)
            item = Host(range(end - size, end) if keep else end - size)
            piece = view(_PIECE, (x, item), (axis, size if keep else None))
            if whole is not None and (node := piece._value.node) is not None:
                node.operation, node.edges = operation, [Edge(whole, partial(_send, index), ())]
            yield piece

    return pieces()


def _send(index: int, gradient: Tensor) -> list[tuple[int, Tensor]]:
    """A piece's gradient as a list, which the backward pass joins with the others' lists."""
    return [(index, gradient.to_dense() if gradient._meta.sparse else gradient)]


def _join(
    shape: tuple[int, ...], axis: int, sizes: Sequence[int], received: list[tuple[int, Tensor]]
) -> Tensor:
    gradients, like = dict(received), received[0][1]
    before, after = shape[:axis], shape[axis + 1 :]
    parts, missing = [], 0
    for index, size in enumerate(sizes):
        if index not in gradients:
            missing += size
            continue
        if missing:
            parts.append(repeat_number(like, (*before, missing, *after), 0))
        part, sized = gradients[index], (*before, size, *after)
        parts.append(part if part._meta.shape == sized else to_shape(part, sized))
        missing = 0
    if missing:
        parts.append(repeat_number(like, (*before, missing, *after), 0))
    return concatenate(parts, axis)


_LOOKUP = Lookup("indexing")


@public
def unfold(x: Tensor, /, dimension: DimLike, size: int, step: int) -> Tensor:
    """Windows of `size` along a dim, one every `step`. Their elements form a new last dim.

    >>> gt.arange(5).unfold(0, 3, 2).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    selector, sizes = freeze(dimension), (freeze(size), freeze(step))
    result = check(rules.unfold, (x,), selector, *sizes)
    again = partial(_windows, (_axis_of(x._meta, selector), *sizes, result))
    return mark_as_copy(again(x), x, "unfold", again)


@operation(Rule("unfold", lambda x, axis, size, step, result: x.shaped(result.shape)))
def _WINDOWS(result: Meta, x: Meta, axis: int, size: int, step: int, _: Meta) -> Plan:
    """The result borrows the operand's memory, on a device that can let elements overlap."""
    rank = len(x.shape)
    order = (*range(axis + 1), rank, *range(axis + 1, rank))

    def derivative(gradient: Tensor) -> Tensor:
        starts = np.array(range(0, result.shape[axis] * step, step))
        places = upload_indices(gradient._meta, starts[:, None] + np.arange(size))
        zeros = repeat_number(gradient, x.shape, 0)
        return _LOOKUP.put(zeros, permute_axes(gradient, order), [places], axis, True)

    kernel = x.backend.slicing.windows(x.array_type, axis, size, step)
    return Plan(kernel, Derivative(derivative), view=True, batch=along(axis))


def _windows(options: tuple[object, ...], x: Tensor) -> Tensor:
    return apply(_WINDOWS, (x,), options)


@public
def split_tensor(
    x: Tensor, /, split_size: int | Sequence[int], dim: DimLike = 0
) -> tuple[Tensor, ...]:
    """`gt.split`, whose second parameter PyTorch's method calls `split_size`."""
    return split(x, split_size, dim)


class Methods:
    __slots__ = ()

    chunk = chunk
    dsplit = dsplit
    hsplit = hsplit
    split = split_tensor
    tensor_split = tensor_split
    unbind = unbind
    unfold = unfold
    vsplit = vsplit
