"""A backward pass that is recorded itself, so that its gradients have gradients.

Derivatives call recordable operations, so it is enough to put what a node saved back into the
graph. Where that fails, the graph gets a node that refuses a later pass, and never a gap.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

from gradten._core.autograd import (
    OWN_RESULT,
    Edge,
    JointNode,
    Node,
    Recording,
    backpropagate,
    recording,
)
from gradten._core.dispatch import Operand, Shares, stable_data, wrap
from gradten._core.interception import (
    Interceptor,
    KernelCall,
    any_interceptor,
    intercept,
    interceptors,
)
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.convert.sparse import to_dense
from gradten._ops.pointwise.lowering import pass_through
from gradten.errors import GradientError


def recorded_pass(
    root: Node,
    seed: Tensor,
    targets: Collection[Node] | None,
    add: Callable[[Tensor, Tensor], Tensor],
    retain: bool,
    inspect: Callable[[Collection[Node]], None] | None = None,
) -> dict[Node, Tensor]:
    """`backpropagate`, with gradients that are in the graph."""
    recorder = _Recorder(add)
    with Recording(True), intercept(recorder):
        return backpropagate(root, seed, targets, add, retain, inspect, recorder.relink)


def is_recorded_pass() -> bool:
    """Whether the backward pass that is running has `create_graph` set."""
    return bool(any_interceptor) and any(isinstance(each, _Recorder) for each in interceptors())


def refuse_second_pass(reason: str) -> None:
    """Let the user's backward function that is running have no derivative, for this `reason`."""
    for each in interceptors():
        if isinstance(each, _Recorder):
            each.note_escape(reason)


def in_graph(x: Tensor) -> Tensor:
    """`x` without names, with a gradient and a node of its own, even if it is a constant."""
    parent = x._value.node
    return _at_node(Node("grad", [Edge(parent, pass_through, ())] if parent else [], []), x)


def _at_node(node: Node, x: Tensor) -> Tensor:
    result = wrap(x._meta.plain.with_gradient, stable_data(x))
    result._value.node, result._value.shared = node, True
    return result


def _relink_saved(node: Node, saved: Any) -> Any:
    """What `node` saved, at the place in the graph that it had then."""
    if not is_tensor(saved) or saved._value.node is None:
        return saved
    return _at_node(node if saved._value.node is OWN_RESULT else saved._value.node, saved)


def _nodes(operands: Iterable[object]) -> list[Node]:
    return [x._value.node for x in operands if is_tensor(x) and x._value.node]


def _refuse(operation: str, reason: str, *_: object) -> NoReturn:
    raise GradientError(
        f"{operation} cannot be differentiated twice: {reason}",
        remedy="write it with other operations, or detach() the gradient that passes through it",
    )


def _refusal_node(operation: str, reason: str, parents: Iterable[Node]) -> Node:
    refuse = partial(_refuse, operation, reason)
    return Node(operation, [Edge(parent, refuse, ()) for parent in parents], [])


_NO_DERIVATIVE = "its backward kernel has no derivative"
_ESCAPED = "its backward function takes values out of the graph"


class _Recorder(Interceptor):
    """Links each node's saved tensors, and watches its derivatives for breaks in the graph."""

    def __init__(self, add: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._add = add
        self._operation, self._reason = "", _ESCAPED
        self._escapes = 0
        """How often values left the graph: by a read, or in a pass that is not recorded."""

    def note_escape(self, reason: str) -> None:
        self._escapes += 1
        self._reason = reason

    def on_read(self, x: Tensor, operation: str, sizing: bool) -> None:
        self._escapes += x._value.node is not None and not sizing

    def on_backward(self, node: Node | None) -> None:
        # If the node belongs to this pass, `relink` subtracts the count again.
        self._escapes += node is not None

    def on_result(self, call: KernelCall, result: Tensor) -> None:
        plan, value = call.plan, result._value
        differentiable = plan.derivatives or plan.joint or plan.operation == "backward"
        if not (differentiable and result.dtype.is_inexact and recording.get()):
            return
        parents = _nodes(call.operands)
        if len(value.node.edges or () if value.node else ()) < len(parents):
            value.node, value.leaf = _refusal_node(self._operation, _NO_DERIVATIVE, parents), None
            result._meta = result._meta.with_gradient

    def relink(self, node: Node) -> Node:
        self._escapes -= 1
        self._operation, self._reason = node.operation, _ESCAPED
        for claim in node.claims:
            claim.pinned = True
        edges = [
            Edge(parent, function, tuple([_relink_saved(node, x) for x in saved]))
            for parent, function, saved in node.edges or ()
        ]
        if node.joint is None:
            watched = partial(self._watched, node, self._escapes)
            edges = [edge._replace(function=partial(watched, edge.function)) for edge in edges]
            return Node(node.operation, edges, [])
        step = JointNode(node.operation, edges, [])
        call = self._jointly if isinstance(node.joint, Shares) else self._watched_jointly
        step.joint = partial(call, node, node.joint)
        return step

    def _watched(
        self,
        node: Node,
        escapes: int,
        function: Callable[..., Tensor],
        gradient: Tensor,
        *saved: Operand,
    ) -> Tensor:
        share = function(gradient, *saved)
        if self._escapes == escapes:
            return share
        return _at_node(_refusal_node(node.operation, _ESCAPED, [node, *_nodes([gradient])]), share)

    def _watched_jointly(
        self, node: Node, function: Any, gradient: Any, indices: list[int], saved: Sequence[Any]
    ) -> Sequence[Tensor | None]:
        """Run a user's backward function, which is recorded like any other code."""
        escapes = self._escapes
        shares: Sequence[Tensor | None] = function(gradient, indices, saved)
        if self._escapes == escapes:
            return shares
        given = [x for _, x in gradient] if isinstance(gradient, list) else [gradient]
        parents = [*(edge.parent for edge in node.edges or ()), *_nodes(given)]
        refusal = _refusal_node(node.operation, self._reason, parents)
        return [None if share is None else _at_node(refusal, share) for share in shares]

    def _jointly(
        self, node: Node, shares: Any, gradient: Tensor, indices: list[int], saved: Sequence[Any]
    ) -> dict[int, Tensor]:
        assert isinstance(shares, Shares)
        _, needs, composed = shares.joint
        if composed is None or not set(indices) <= set(needs):
            refusal = _refusal_node(node.operation, _NO_DERIVATIVE, [node, *_nodes([gradient])])
            plain = [wrap(x._meta.plain, x._value.data) if is_tensor(x) else x for x in saved]
            given = shares(gradient.detach(), indices, plain)
            return {
                i: _at_node(refusal, x)
                for i, x in enumerate(given)
                if x is not None and i in indices
            }
        # One operand may have been computed from another, so each gets a node of its own.
        needed = [in_graph(x) if i in indices else x for i, x in zip(needs, saved, strict=True)]
        inputs = {i: needed[needs.index(i)] for i in indices}
        (root,), targets = _nodes([composed(*needed)]), _nodes(inputs.values())
        found = backpropagate(root, to_dense(gradient), targets, self._add, True, None, self.relink)
        return {
            i: found[target] if target in found else x.detach().new_zeros(x.shape)
            for (i, x), target in zip(inputs.items(), targets, strict=True)
        }
