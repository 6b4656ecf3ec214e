"""Cutting a tensor into views whose gradients are joined in one pass.

As separate slices, each of n pieces would pad its gradient to the full size, and the backward
pass would add up n such tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from threading import get_ident
from typing import TYPE_CHECKING

from gradten._autograd import Edge, Node, recording
from gradten._ops.creation import ones
from gradten._ops.dispatch import wrap
from gradten._ops.movement import view_as
from gradten._ops.structure.primitives import along, filled, joined
from gradten._rules.structure.common import replaced
from gradten._spec import dtypes
from gradten._spec.spec import Axis
from gradten._storage import Meta, meta_of
from gradten.backend.protocol import Kernel

if TYPE_CHECKING:
    from gradten._aliases import Tensor


@lru_cache(256)
def _plan(x: Meta, axis: int, sizes: tuple[int, ...], keep: bool) -> list[tuple[Meta, Kernel]]:
    def meta(size: int) -> Meta:
        kept = [Axis(x.names[axis], size)] if keep else []
        return meta_of(replace(x.spec, shape=replaced(x.spec.shape, axis, *kept)))

    metas = {size: meta(size) for size in set(sizes)}
    plan, start = [], 0
    for size in sizes:
        window = along(x.shape, axis, range(start, start + size) if keep else start)
        plan.append((metas[size], x.backend.slicing.view(window)))
        start += size
    return plan


def cut(
    operation: str, x: Tensor, axis: int, sizes: tuple[int, ...], keep: bool = True
) -> tuple[Tensor, ...]:
    """Pieces of these `sizes`, which fill the axis. Unless they `keep` it, each has size 1."""
    data, parent = x._value.data, x._value.node
    pieces = tuple([wrap(meta, view(data)) for meta, view in _plan(x._meta, axis, sizes, keep)])
    x._value.shared = True
    for piece in pieces:
        piece._value.shared = True
    if parent is not None and x._meta.requires_grad and recording.get():
        collector = _Collector(x._meta.shape, axis, sizes)
        whole = Node(operation, [Edge(parent, collector.join, ())], [])
        for index, piece in enumerate(pieces):
            edge = Edge(whole, partial(collector.receive, index), ())
            piece._value.node = Node(operation, [edge], [])
    return pieces


class _Collector:
    """Holds the pieces' gradients until the node of the whole has its turn.

    The graph only sums, so each piece sends a 1 along it. The sum tells how many gradients
    belong to this backward pass; any older ones were left by a pass that failed.
    """

    def __init__(self, shape: tuple[int, ...], axis: int, sizes: Sequence[int]) -> None:
        self._shape, self._axis, self._sizes = shape, axis, sizes
        self._one = ones(dtype=dtypes.int64)
        self._received: dict[int, list[tuple[int, Tensor]]] = {}

    def receive(self, index: int, gradient: Tensor) -> Tensor:
        self._received.setdefault(get_ident(), []).append((index, gradient.to_dense()))
        return self._one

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
