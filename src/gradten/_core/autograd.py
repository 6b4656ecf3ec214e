"""The autograd graph and the backward pass. They know nothing of tensors or operations.

A node passes a *share* of its gradient along each edge. A parent's gradient is its shares' sum.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from inspect import iscoroutinefunction, isgeneratorfunction
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, cast

from gradten._core.boundary import public
from gradten._core.interception import announce_change, any_interceptor, interceptors
from gradten.errors import GradientError

_G = TypeVar("_G")
_Function = TypeVar("_Function", bound=Callable[..., Any])

recording: ContextVar[bool] = ContextVar("gradten.recording", default=True)

MOST_FOLDED = 1024
"""The most nodes that a `FoldedNode` may stand for. Their orders lie in the gap below its own."""

_next_order = count(step=MOST_FOLDED).__next__
_order_of = attrgetter("order")


class Recording:
    """Turns the recording of the graph on or off, as a `with` block or a decorator."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(recording.get())
        recording.set(self._enabled)

    def __exit__(self, *_: object) -> None:
        recording.set(self._before.pop())

    def __call__(self, function: _Function) -> _Function:
        def call(*arguments: object, **keywords: object) -> Any:
            with Recording(self._enabled):
                return function(*arguments, **keywords)

        def generate(*arguments: object, **keywords: object) -> Any:
            return (yield from _GeneratorInMode(function(*arguments, **keywords), self))

        async def wait(*arguments: object, **keywords: object) -> Any:
            with Recording(self._enabled):
                return await function(*arguments, **keywords)

        # The body of a generator or coroutine runs only after the call has returned.
        if isgeneratorfunction(function):
            return cast(_Function, wraps(function)(generate))
        return cast(_Function, wraps(function)(wait if iscoroutinefunction(function) else call))


class _GeneratorInMode:
    """Wraps a generator so that its steps run under `mode`, and its consumer's code does not."""

    def __init__(self, generator: Generator[Any, Any, Any], mode: Recording) -> None:
        self._next = mode(generator.__next__)
        self.send = mode(generator.send)
        self.throw = mode(generator.throw)
        self.close = mode(generator.close)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self._next()


class MemoryClaim:
    """A token which says that the present contents of a value's memory are still needed.

    The value holds the claim, and so does each node or other value that needs the memory. At a
    write, the value drops its own reference. If the claim lives on, the write goes to new memory.
    """

    writer: str | None = None
    """The write that has overwritten a leaf in place. Nodes that saved the leaf then refuse."""

    pinned: bool = False
    """Whether the memory has a user that holds no claim, so that no write may ever use it."""

    lent: bool = False
    """Whether another library has the memory, and may write to it at any time."""


class Loan(MemoryClaim):
    """The claim of another library, such as PyTorch. To keep such values, one must copy them."""

    pinned = lent = True

    def __init__(self, place: object = None) -> None:
        self.place = place
        """Where the other library's tensor lies, if the two libraries share a module's state."""
        self.writable = place is not None
        """Whether gradten writes to the memory too. If not, a write ends the loan."""


class Edge(NamedTuple):
    """`function(gradient, *saved)` turns a node's gradient into its share for `parent`."""

    parent: Node
    function: Callable[..., Any]
    saved: tuple[object, ...]


class GradientHook:
    """A user's `function`, which runs when a backward pass has the gradient of a node."""

    function: Callable[..., object]

    tensor: object = None
    """The tensor that `function` is given, if that is no gradient."""

    def replace(self, gradient: Any) -> Any:
        """The gradient that the pass goes on with."""
        return gradient

    def finish(self, create_graph: bool) -> None:
        """A pass has succeeded, and has added to the node's `grad`."""


any_gradient_hook: list[None] = []
"""Has an item once any node has been given a hook."""


class Node:
    """One recorded operation, or a leaf. With `keeps_grad`, it sums its gradient in `grad`.

    `claims` are on the tensors that its edges have saved. `edges` is `None` once they are freed.
    """

    __slots__ = ("claims", "edges", "grad", "hooks", "keeps_grad", "operation", "order", "origin")

    origin: object
    """Where the operation was called. Only `detect_anomaly` sets it."""

    joint: Callable[..., Any] | None = None
    unfold: Callable[[Any], None] | None = None

    def __init__(
        self, operation: str, edges: list[Edge], claims: list[MemoryClaim], keeps_grad: bool = False
    ) -> None:
        self.operation = operation
        self.edges: list[Edge] | None = edges
        self.claims = claims
        self.keeps_grad = keeps_grad
        self.grad: Any = None
        self.hooks: dict[int, GradientHook] | None = None
        # A node is younger than its parents, so age alone sorts the graph.
        self.order = _next_order()


class JointNode(Node):
    """A node whose shares all come from one call, `joint(gradient, indices, saved)`.

    `indices` lists the operands whose shares are needed. Each edge's function is a `Pick`.
    """

    __slots__ = ("joint",)


class FoldedNode(JointNode):
    """A node that stands for all the nodes of one operation, and serves only the usual pass.

    For any other pass, `unfold(node)` first puts those nodes in its place. See `_ops/recipes/`.
    """

    __slots__ = ("unfold",)


@dataclass(slots=True)
class Pick:
    """Takes one operand's share from the result of a `JointNode`'s call."""

    operand: int

    def __call__(self, shares: Any, *_: object) -> Any:
        return shares[self.operand]


OWN_RESULT = Node("result", [], [])
"""The node of a saved result. It stands for the node that saved it, to avoid a cycle."""


def leaf() -> Node:
    return Node("leaf", [], [], keeps_grad=True)


@public
def backpropagate(
    root: Node,
    seed: _G,
    targets: Collection[Node] | None,
    add: Callable[[_G, _G], _G],
    retain: bool,
    inspect: Callable[[Collection[Node]], None] | None = None,
    relink: Callable[[Node], Node] | None = None,
) -> dict[Node, _G]:
    """Run a backward pass. Return the gradients at `targets`, or else at each node that keeps one.

    Every refusal comes before anything is computed or freed. For that purpose, `inspect` is shown
    the nodes that will get a gradient. `relink` gives the node to compute in place of each node.
    """
    # A node that is older than every target cannot lead to a target.
    oldest = -1
    for target in targets or ():
        if oldest < 0 or target.order < oldest:
            oldest = target.order
    nodes = ancestors(root, oldest)
    needed = set(nodes) if targets is None else _nodes_that_reach(targets, nodes)
    if _unfold(nodes, needed, bool(relink or (any_interceptor and interceptors()))):
        return backpropagate(root, seed, targets, add, retain, inspect, relink)
    _check_intact(nodes, needed, oldest)
    if inspect:
        inspect(needed)
    pending = {root: seed}
    # The nodes whose pending gradients are sums that this pass made, and that nothing else holds.
    summed: set[Node] = set()
    found: dict[Node, _G] = {}
    observers = interceptors() if any_interceptor else ()
    try:
        for node in nodes:
            if node not in needed or (gradient := pending.pop(node, None)) is None:
                continue
            if observers:
                announce_change(node, "edges", "claims")
                for each in observers:
                    each.on_backward(node)
            if node.hooks:
                for hook in list(node.hooks.values()):
                    gradient = hook.replace(gradient)
            if node.keeps_grad if targets is None else node in targets:
                found[node] = gradient
            if not (node.edges or relink):
                continue
            step = relink(node) if relink else node
            given = gradient if step.joint is None else _joint_shares(step, gradient, needed)
            used = False
            for parent, function, saved in step.edges or ():
                if parent in needed:
                    used = True
                    if parent in pending and not observers:
                        add_to = getattr(function, "add_to", None)
                        total = add_to and add_to(pending[parent], parent in summed, given, *saved)
                        if total is not None:
                            pending[parent] = total
                            summed.add(parent)
                            continue
                    # A call with a `*` costs three times as much as a plain one.
                    if not saved:
                        share = function(given)
                    elif len(saved) == 1:
                        share = function(given, saved[0])
                    else:
                        share = function(given, *saved)
                    # A node has no share for an operand whose gradient is not used.
                    if share is None:
                        continue
                    pending[parent] = add(pending[parent], share) if parent in pending else share
                    if observers:
                        for each in observers:
                            each.on_gradient(node, gradient, share, pending[parent])
            if used and node.claims and not retain:
                node.edges, node.claims = None, []
    finally:
        for each in observers:
            each.on_backward(None)
    return found


def _unfold(nodes: list[Node], needed: set[Node], is_watched: bool) -> bool:
    """Unfold each `FoldedNode` that the pass needs only in part, looks into, or may refuse."""
    has_unfolded = False
    for node in nodes:
        if node.unfold is not None and node.edges and node in needed:
            is_usual = not is_watched
            for edge in node.edges:
                is_usual = is_usual and edge.parent in needed
            for claim in node.claims:
                is_usual = is_usual and not claim.writer
            if not is_usual:
                node.unfold(node)
                has_unfolded = True
    return has_unfolded


def _joint_shares(node: Any, gradient: object, needed: set[Node]) -> Any:
    indices = [pick.operand for parent, pick, _ in node.edges if parent in needed]
    return node.joint(gradient, indices, node.edges[0].saved) if indices else None


def ancestors(root: Node, oldest: int = -1) -> list[Node]:
    """`root` and the nodes that it depends on, down to the order `oldest`, youngest first."""
    seen = {root}
    nodes = [root]
    for node in nodes:  # The list grows during the loop.
        for edge in node.edges or ():
            parent = edge.parent
            if parent not in seen and parent.order >= oldest:
                seen.add(parent)
                nodes.append(parent)
    nodes.sort(key=_order_of, reverse=True)
    return nodes


def _nodes_that_reach(targets: Collection[Node], nodes: list[Node]) -> set[Node]:
    needed: set[Node] = set()
    for node in nodes[::-1]:
        if node in targets:
            needed.add(node)
            continue
        for edge in node.edges or ():
            if edge.parent in needed:
                needed.add(node)
                break
    return needed


def _check_intact(nodes: list[Node], needed: set[Node], oldest: int) -> None:
    """Refuse a pass that needs a node whose saved tensors are freed or overwritten."""
    # A freed node has lost its parents, and any older target may have been among them.
    for node in nodes:
        if node.edges is None:
            if node.order > oldest:
                raise GradientError(
                    f"an earlier backward pass freed what {node.operation} had saved",
                    remedy="compute the result again, or pass retain_graph=True the first time",
                )
            continue
        for claim in node.claims:
            if claim.writer and any(edge.parent in needed for edge in node.edges):
                raise GradientError(
                    f"a value that {node.operation} needs was overwritten by {claim.writer}",
                    remedy="write to another tensor, or write after the backward pass",
                )
