"""The graph and the backward pass. Gradients are opaque here, and no operation is known."""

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
from gradten._core.interception import changing, interceptors
from gradten.errors import GradientError

_G = TypeVar("_G")
_Function = TypeVar("_Function", bound=Callable[..., Any])

recording: ContextVar[bool] = ContextVar("gradten.recording", default=True)
_next_order = count().__next__


class Recording:
    """Turns recording on or off, as a `with` block or a decorator."""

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
            return (yield from _Steps(function(*arguments, **keywords), self))

        async def wait(*arguments: object, **keywords: object) -> Any:
            with Recording(self._enabled):
                return await function(*arguments, **keywords)

        # The body of a generator or coroutine runs only after the call has returned.
        if isgeneratorfunction(function):
            return cast(_Function, wraps(function)(generate))
        return cast(_Function, wraps(function)(wait if iscoroutinefunction(function) else call))


class _Steps:
    """A generator that runs each step in a mode, and leaves its consumer's mode alone."""

    def __init__(self, generator: Generator[Any, Any, Any], mode: Recording) -> None:
        self._next = mode(generator.__next__)
        self.send = mode(generator.send)
        self.throw = mode(generator.throw)
        self.close = mode(generator.close)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self._next()


class Watch:
    """A claim on a value's memory. The value holds it, and so does each user of that memory.

    A write tells whether the memory is still in use by whether anything else holds the claim.
    """

    writer: str | None = None
    """What has overwritten a leaf's values. A node that saved those values then refuses to run."""

    pinned: bool = False
    """Whether the memory has a user that does not hold the claim, so that no write may use it."""

    lent: bool = False
    """Whether another library has the memory, and may write to it at any time."""


class Loan(Watch):
    """The claim of another library. Whatever must keep its values takes a copy of such memory."""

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


class Node:
    """One recorded operation, or a leaf. A node that `keeps` its gradient sums it in `grad`."""

    __slots__ = ("edges", "grad", "keeps", "operation", "order", "origin", "watches")

    origin: object
    """Where the operation was called. It is set only if an interceptor wants it."""

    joint: Callable[..., Any] | None = None

    def __init__(
        self, operation: str, edges: list[Edge], watches: list[Watch], keeps: bool = False
    ) -> None:
        self.operation = operation
        self.edges: list[Edge] | None = edges
        self.watches = watches
        self.keeps = keeps
        self.grad: Any = None
        # A node is younger than its parents, so age alone sorts the graph.
        self.order = _next_order()


class JointNode(Node):
    """A node whose shares come from one call, `joint(gradient, indices, saved)`.

    Each edge's function is a `Pick`, and `indices` are those of the edges that are needed.
    """

    __slots__ = ("joint",)


@dataclass(slots=True)
class Pick:
    """Takes one operand's share from what a `JointNode` gave."""

    operand: int

    def __call__(self, shares: Any, *_: object) -> Any:
        return shares[self.operand]


OWN_RESULT = Node("result", [], [])
"""Stands for the node that has saved its own result."""


def leaf() -> Node:
    return Node("leaf", [], [], keeps=True)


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
    """The gradients at `targets`, or else at every node that keeps its own.

    Whatever can be refused is refused before anything is computed or freed. For that, `inspect`
    sees the nodes that will get a gradient. `relink` gives a node to compute in each one's place.
    """
    # Nothing that is older than every target leads to one.
    oldest = min((target.order for target in targets or ()), default=-1)
    nodes = ancestors(root, oldest)
    needed = set(nodes) if targets is None else _leading_to(targets, nodes)
    _check_intact(nodes, needed, oldest)
    if inspect:
        inspect(needed)
    pending = {root: seed}
    found: dict[Node, _G] = {}
    watchers = interceptors()
    try:
        for node in nodes:
            if node not in needed or (gradient := pending.pop(node, None)) is None:
                continue
            if node.keeps if targets is None else node in targets:
                found[node] = gradient
            if watchers:
                changing(node, "edges", "watches")
                for each in watchers:
                    each.differentiating(node)
            step = relink(node) if relink else node
            given = gradient if step.joint is None else _jointly(step, gradient, needed)
            used = False
            for parent, function, saved in step.edges or ():
                if parent in needed:
                    share, used = function(given, *saved), True
                    # A compiled function may have none, if only some of its results were used.
                    if share is None:
                        continue
                    pending[parent] = add(pending[parent], share) if parent in pending else share
                    if watchers:
                        for each in watchers:
                            each.passing(node, gradient, share, pending[parent])
            if used and node.watches and not retain:
                node.edges, node.watches = None, []
    finally:
        for each in watchers:
            each.differentiating(None)
    return found


def _jointly(node: Any, gradient: object, needed: set[Node]) -> Any:
    indices = [pick.operand for parent, pick, _ in node.edges if parent in needed]
    return node.joint(gradient, indices, node.edges[0].saved) if indices else None


def ancestors(root: Node, oldest: int = -1) -> list[Node]:
    """`root` and all that it depends on from `oldest` on, youngest first."""
    seen = {root}
    stack = [root]
    while stack:
        for parent, _, _ in stack.pop().edges or ():
            if parent not in seen and parent.order >= oldest:
                seen.add(parent)
                stack.append(parent)
    return sorted(seen, key=attrgetter("order"), reverse=True)


def _leading_to(targets: Collection[Node], nodes: list[Node]) -> set[Node]:
    needed: set[Node] = set()
    for node in reversed(nodes):
        if node in targets or any(edge.parent in needed for edge in node.edges or ()):
            needed.add(node)
    return needed


def _check_intact(nodes: list[Node], needed: set[Node], oldest: int) -> None:
    # A freed node has lost its parents, and any older target may have been among them.
    for node in nodes:
        if node.edges is None:
            if node.order > oldest:
                raise GradientError(
                    f"an earlier backward pass freed what {node.operation} had saved",
                    remedy="compute the result again, or pass retain_graph=True the first time",
                )
            continue
        for watch in node.watches:
            if watch.writer and any(edge.parent in needed for edge in node.edges):
                raise GradientError(
                    f"a value that {node.operation} needs was overwritten by {watch.writer}",
                    remedy="write to another tensor, or write after the backward pass",
                )
