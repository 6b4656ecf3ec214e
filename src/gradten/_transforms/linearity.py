"""The guard of `jvp`, which differentiates a backward pass by the gradients that it starts from.

A user's backward function may detach its gradient, as to compute in NumPy. That is harmless in a
backward pass, but would make the tangent zero.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from gradten._core.autograd import Node, ancestors, recording
from gradten._core.boundary import is_internal
from gradten._core.interception import Interceptor
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten.errors import TransformError

_DETACHING = ("detach", "data", "tensor")


class LinearityGuard(Interceptor):
    """Refuses a share that the user's code has cut off from the `probes`."""

    def __init__(self, probes: Iterable[Tensor]) -> None:
        self._probes = {node for x in probes if (node := x._value.node)}
        self._oldest = min((node.order for node in self._probes), default=0)
        self._is_cut = False

    def _depends_on_probe(self, x: object) -> bool:
        node = x._value.node if is_tensor(x) else None
        return node is not None and not self._probes.isdisjoint(ancestors(node, self._oldest))

    def on_backward(self, node: Node | None) -> None:
        self._is_cut = False

    def on_enter(self, callee: object, arguments: Mapping[Any, object]) -> None:
        cuts = getattr(callee, "__name__", "") in _DETACHING or not recording.get()
        # The frames in between are those of `AnnouncedCall` and of the public wrapper.
        if cuts and not self._is_cut and not is_internal(sys._getframe(3)):
            self._is_cut = any(map(self._depends_on_probe, arguments.values()))

    def on_gradient(self, node: Node, gradient: object, share: object, total: object) -> None:
        if self._is_cut and is_tensor(share) and not self._depends_on_probe(share):
            raise TransformError(
                f"the forward mode cannot pass through {node.operation}, "
                "whose backward function takes its gradient out of the graph",
                remedy="write the backward function with tensor operations, or use vjp or jacrev",
            )
