"""One call of a user's forward function as a part of the graph, whose backward is the user's too.

The call has one `JointNode`, which holds the saved tensors. A single result takes that node as its
own. Of several results, each has a further node, which passes its gradient on in a list.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any
from weakref import ref

from gradten._core.aliases import DETACH
from gradten._core.autograd import OWN_RESULT, Edge, JointNode, MemoryClaim, Node, Pick, recording
from gradten._core.dispatch import Host, _save, apply, require_tensor
from gradten._core.interception import interceptors
from gradten._core.storage import Meta, is_tensor
from gradten._ops.create.constants import zeros
from gradten._ops.training.gradients import add_gradients
from gradten._ops.training.hooks import for_user, from_user
from gradten._ops.training.second_order import is_recorded_pass
from gradten._rules.training.hooks import require_like
from gradten._spec.printing import show
from gradten._tensor import Tensor
from gradten.errors import TensorError


class _ResultNode(Node):
    __slots__ = ("__weakref__",)


class _CallNode(JointNode):
    __slots__ = ("results",)

    results: dict[int, ref[_ResultNode]]
    """The nodes of several results. Strong references would form a cycle."""


class CustomCall:
    """What the backward pass needs of one call, apart from tensors. A subclass gives `backward`.

    `inputs` has the label and the type of each argument, and `results` the type of each result.
    What is no tensor has no type.
    """

    def __init__(self, name: str, inputs: Sequence[tuple[str, object]]) -> None:
        self.name = name
        self.inputs = [(label, x._meta if is_tensor(x) else None) for label, x in inputs]
        self.results: list[Meta | None] = []
        # The type of each saved tensor, and its place among the results if it is one.
        self._saved: list[tuple[Meta, int | None]] = []

    def backward(self, gradients: list[Tensor | None], saved: list[Tensor]) -> Sequence[object]:
        """A gradient or `None` for each input, from those of the results."""
        raise NotImplementedError

    def _for_replay(self) -> tuple[object, tuple[object, ...]] | None:
        """The function and the values that every replay of a trace would share with this call."""
        return None

    def link(
        self,
        parents: Sequence[Node | None],
        results: Sequence[object],
        saved: Sequence[Tensor] = (),
        constants: Collection[int] = (),
    ) -> list[Any]:
        """The `results` as new tensors, whose gradients go to the inputs' nodes, the `parents`.

        `constants` has the places of the results that get no gradient.
        """
        outputs = [apply(DETACH, (y,)) if is_tensor(y) else y for y in results]
        self.results = [y._meta if is_tensor(y) else None for y in outputs]
        tracked = {
            place: y
            for place, y in enumerate(outputs)
            if is_tensor(y) and y._meta.can_gain_gradient and place not in constants
        }
        if not any(meta and meta.requires_grad for _, meta in self.inputs):
            return outputs
        for y in tracked.values():
            y._meta = y._meta.with_gradient
        if not (tracked and any(parents) and recording.get()):
            return outputs
        claims: list[MemoryClaim] = []
        kept = (Host(self), *self._keep(saved, parents, results, tracked, claims))
        edges = [Edge(parent, Pick(i), kept) for i, parent in enumerate(parents) if parent]
        node = _CallNode(self.name, edges, claims)
        node.joint, node.results = _shares, {}
        for each in interceptors():
            each.on_node(node)
        for place, y in tracked.items():
            y._value.node = node if len(results) == 1 else _result_node(node, place)
        return outputs

    def _keep(
        self,
        saved: Sequence[Tensor],
        parents: Sequence[Node | None],
        results: Sequence[Any],
        tracked: Collection[int],
        claims: list[MemoryClaim],
    ) -> list[object]:
        places = {results[place]._value: place for place in tracked}
        kept: list[Any] = [_save(x, claims) for x in saved]
        for x, copy in zip(saved, kept, strict=True):
            is_input = x._value.node is not None and x._value.node in parents
            place = None if is_input and not self.has_overwritten(x) else places.get(x._value)
            if place is not None:
                copy._value.node = OWN_RESULT
            self._saved.append((x._meta, place))
        return kept

    def has_overwritten(self, x: Tensor) -> bool:
        """Whether the forward function has written a result to this input."""
        return False

    def run_backward(self, received: Any, saved: Sequence[Tensor]) -> list[Tensor | None]:
        given: dict[int, Tensor] = {}
        for place, part in received if len(self.results) > 1 else [(0, received)]:
            # A result that was saved may have had a second node in a recorded pass.
            given[place] = add_gradients(given[place], part) if place in given else part
        gradients = [
            _as_result(given[place], meta) if meta and place in given else None
            for place, meta in enumerate(self.results)
        ]
        restored = [self._restore(x, *about) for x, about in zip(saved, self._saved, strict=True)]
        shares = self.backward(gradients, restored)
        return [
            self._verify(share, *about) for share, about in zip(shares, self.inputs, strict=True)
        ]

    def _restore(self, x: Tensor, meta: Meta, place: int | None) -> Tensor:
        restored = for_user(x, meta)
        node = restored._value.node
        if place is not None and node is not None and len(self.results) > 1:
            alive = node.results.get(place) if hasattr(node, "results") else None
            restored._value.node = (alive and alive()) or _result_node(node, place)
        return restored

    def _verify(self, share: Any, label: str, meta: Meta | None) -> Tensor | None:
        if share is None or meta is None:
            return None
        try:
            require_tensor(share, f"backward returned a wrong gradient for {label}: it")
            require_like(meta.spec, share._meta.spec, "backward returned", label)
        except TensorError as error:
            given = [("gradient", share._describe())] if is_tensor(share) else []
            operands = [(label, show(meta.without_gradient.spec)), *given]
            raise error.during(self.name, operands) from None
        return from_user(share)

    def with_zeros(self, gradients: list[Tensor | None]) -> list[Tensor | None]:
        """The `gradients`, with zeros for each tensor among the results that has got none."""
        return [
            zeros_of(meta) if gradient is None and meta else gradient
            for gradient, meta in zip(gradients, self.results, strict=True)
        ]


def nodes_of(arguments: Sequence[object]) -> list[Node | None]:
    return [x._value.node if is_tensor(x) else None for x in arguments]


def zeros_of(meta: Meta) -> Tensor:
    return _as_result(zeros(meta.shape, dtype=meta.dtype, device=meta.device), meta)


def _as_result(gradient: Tensor, result: Meta) -> Tensor:
    return for_user(gradient.to_sparse() if result.sparse else gradient.to_dense(), result)


def _result_node(call: Node, place: int) -> Node:
    node = _ResultNode(call.operation, [Edge(call, partial(_send, place), ())], [])
    if hasattr(call, "results") and not is_recorded_pass():
        call.results[place] = ref(node)
    return node


def _send(place: int, gradient: Tensor) -> list[tuple[int, Tensor]]:
    """A result's gradient as a list, which the backward pass joins with the others' lists."""
    return [(place, gradient)]


def _shares(received: object, indices: list[int], saved: Sequence[Any]) -> list[Tensor | None]:
    call: CustomCall = saved[0]._value.data
    return call.run_backward(received, saved[1:])
