"""Cutting a tensor into views whose gradients are joined in one pass.

As separate slices, each of n pieces would pad its gradient to the full size, and the backward
pass would add up n such tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from threading import get_ident
from typing import TYPE_CHECKING

from gradten._autograd import Edge, Node, recording
from gradten._ops.creation import ones
from gradten._ops.dispatch import wrap
from gradten._ops.movement import view_as
from gradten._ops.structure.primitives import filled, joined
from gradten._rules.structure.common import replaced
from gradten._spec import dtypes
from gradten._spec.spec import Axis
from gradten._storage import Meta, meta_of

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
    views = meta.backend.slicing.cut(value.data, axis, sizes, keep)
    whole = None
    if value.node is not None and meta.requires_grad and recording.get():
        collector = _Collector(meta.shape, axis, sizes)
        whole = Node(operation, [Edge(value.node, collector.join, ())], [])

    def pieces() -> Iterator[Tensor]:
        for index, (size, view) in enumerate(zip(sizes, views, strict=True)):
            piece = wrap(_piece(meta, axis, size if keep else None), view)
            piece._value.shared = True
            if whole is not None:
                edge = Edge(whole, partial(collector.receive, index), ())
                piece._value.node = Node(operation, [edge], [])
            yield piece

    return pieces()


@cache
def _one() -> Tensor:
    return ones(dtype=dtypes.int64)


class _Collector:
    """Holds the pieces' gradients until the node of the whole has its turn.

    The graph only sums, so each piece sends a 1 along it. The sum tells how many gradients
    belong to this backward pass; any older ones were left by a pass that failed.
    """

    def __init__(self, shape: tuple[int, ...], axis: int, sizes: Sequence[int]) -> None:
        self._shape, self._axis, self._sizes = shape, axis, sizes
        self._received: dict[int, list[tuple[int, Tensor]]] = {}

    def receive(self, index: int, gradient: Tensor) -> Tensor:
        self._received.setdefault(get_ident(), []).append((index, gradient.to_dense()))
        return _one()

    def join(self, count: Tensor) -> Tensor:
        received = self._received[get_ident()]
        gradients = dict(received[-int(count) :])
        del received[-len(gradients) :]
        like = next(iter(gradients.values()))
        before, after = self._shape[: self._axis], self._shape[self._axis + 1 :]
        parts, missing = [], 0
        for index, size in enumerate(self._sizes):
            if index not in gradients:
                missing += size
                continue
            if missing:
                parts.append(filled(like, (*before, missing, *after), 0))
            parts.append(view_as(gradients[index], (*before, size, *after)))
            missing = 0
        if missing:
            parts.append(filled(like, (*before, missing, *after), 0))
        return joined(parts, self._axis)
