"""Cutting a tensor into views whose gradients are joined in one pass.

As separate slices, each of n pieces would pad its gradient to the full size, and the backward
pass would add up n such tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING

from gradten._autograd import Edge, Node, recording
from gradten._interception import anywhere
from gradten._ops.dispatch import has_data, wrap
from gradten._ops.movement import view_as
from gradten._ops.structure.primitives import filled, joined, part
from gradten._rules.structure.common import replaced
from gradten._spec.spec import Axis
from gradten._storage import Meta, meta_of
from gradten.backend.protocol import Array

if TYPE_CHECKING:
    from gradten._aliases import Tensor


@lru_cache(2048)
def _piece(x: Meta, axis: int, size: int | None) -> Meta:
    kept = [] if size is None else [Axis(x.names[axis], size)]
    return meta_of(replace(x.spec, shape=replaced(x.spec.shape, axis, *kept)))


def cut(
    operation: str, x: Tensor, axis: int, sizes: Sequence[int], keep: bool = True
) -> Iterator[Tensor]:
    """Pieces of these `sizes`, which fill the axis. Unless they `keep` it, each has size 1.

    They are made on demand, but from the values and the graph as they are now.
    """
    meta, value = x._meta, x._value
    value.shared = True
    if anywhere or not has_data(x):
        views = _seen_views(wrap(meta.plain, value.data), axis, sizes, keep)
    else:
        views = meta.backend.slicing.cut(value.data, axis, sizes, keep)
    whole = None
    if value.node is not None and meta.requires_grad and recording.get():
        whole = Node(operation, [Edge(value.node, partial(_join, meta.shape, axis, sizes), ())], [])

    def pieces() -> Iterator[Tensor]:
        for index, (size, view) in enumerate(zip(sizes, views, strict=True)):
            piece = wrap(_piece(meta, axis, size if keep else None), view)
            piece._value.shared = True
            if whole is not None:
                piece._value.node = Node(operation, [Edge(whole, partial(_send, index), ())], [])
            yield piece

    return pieces()


def _seen_views(x: Tensor, axis: int, sizes: Sequence[int], keep: bool) -> Iterator[Array]:
    """The same views by one operation each, which an interceptor can follow."""
    for size, end in zip(sizes, accumulate(sizes), strict=True):
        yield part(x, axis, range(end - size, end) if keep else end - size)._value.data


def _send(index: int, gradient: Tensor) -> list[tuple[int, Tensor]]:
    """The backward pass joins lists where it would add tensors."""
    return [(index, gradient.to_dense())]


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
            parts.append(filled(like, (*before, missing, *after), 0))
        parts.append(view_as(gradients[index], (*before, size, *after)))
        missing = 0
    if missing:
        parts.append(filled(like, (*before, missing, *after), 0))
    return joined(parts, axis)
