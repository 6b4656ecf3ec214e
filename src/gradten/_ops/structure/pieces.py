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

from gradten._backend.protocol import Array
from gradten._core.aliases import view
from gradten._core.autograd import Edge, Node
from gradten._core.dispatch import Derivative, Host, Plan, operation
from gradten._core.storage import Meta, meta_of
from gradten._ops.movement import view_as
from gradten._ops.structure.primitives import along, filled, joined, placed
from gradten._rules.structure.common import replaced
from gradten._rules.table import Rule
from gradten._spec.spec import Axis

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


@lru_cache(2048)
def _piece(x: Meta, axis: int, size: int | None) -> Meta:
    kept = [] if size is None else [Axis(x.names[axis], size)]
    return meta_of(replace(x.spec, shape=replaced(x.spec.shape, axis, *kept)))


@operation(Rule("indexing", lambda x, axis, size: _piece(meta_of(x), axis, size).spec))
def _PIECE(result: Meta, x: Meta, axis: int, size: int | None) -> Plan:
    """One piece. Its position is a host operand, so that one plan serves all pieces of a size."""
    piece = x.backend.slicing.piece

    def kernel(data: Array, item: int | range) -> Array:
        return piece(data, axis, item)

    def derivative(gradient: Tensor, item: Host) -> Tensor:
        return placed(gradient, x.shape, along(x.shape, axis, item._value.data))

    return Plan(kernel, Derivative(derivative, (1,)), view=True)


def cut(
    operation: str, x: Tensor, axis: int, sizes: Sequence[int], keep: bool = True
) -> Iterator[Tensor]:
    """Views of these `sizes`, which fill the axis. Unless they `keep` it, each has size 1.

    They are made on demand.
    """
    shape = x._meta.shape

    def pieces() -> Iterator[Tensor]:
        parent = whole = None
        for index, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
            # A write between two pieces gives `x` another node.
            if (now := x._value.node) is not parent and now is not None:
                parent = now
                whole = Node(operation, [Edge(now, partial(_join, shape, axis, sizes), ())], [])
            item = Host(range(end - size, end) if keep else end - size)
            piece = view(_PIECE, (x, item), (axis, size if keep else None))
            if whole is not None and (node := piece._value.node) is not None:
                node.operation, node.edges = operation, [Edge(whole, partial(_send, index), ())]
            yield piece

    return pieces()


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
