"""The graph of gradients that a call leaves behind, which each replay builds anew.

A replay's results get the same nodes as the plain function's, on the replay's own arrays. So a
backward pass that runs after the call is an ordinary one, whichever results it starts from.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from gradten._backend.protocol import Array
from gradten._compile.structure import NoReplay, Parts, form, holds_tensor
from gradten._compile.tracer import Tracer
from gradten._core.autograd import OWN_RESULT, Edge, Node, Watch
from gradten._core.dispatch import wrap
from gradten._core.plans import Host
from gradten._core.storage import Meta, Value, is_tensor

_NO_NODE, _OWN_RESULT = 0, 1


class _Saved(NamedTuple):
    """A saved tensor: the position of its array among `Graph.saved`, and its node's number."""

    meta: Meta
    array: int
    node: int


class _Template(NamedTuple):
    kind: type[Node]
    operation: str
    edges: list[tuple[int, Callable[..., Any], tuple[object, ...]]] | None
    joint: Any
    arrays: slice
    """The part of `Graph.saved` whose claims the node holds, and which a backward pass frees."""


class Graph:
    """The nodes that the trace made on the way to `ends`.

    `parents` are the places of the older values whose nodes the graph leads to. `saved` are the
    variables whose arrays the nodes keep, and `watches` has the traced claim on each of those.
    """

    def __init__(self, tracer: Tracer, ends: Iterable[Node], places: Mapping[Value, int]) -> None:
        self._tracer: Any = tracer
        self.saved: list[int] = []
        self.watches: list[Watch] = []
        nodes = _ancestors(ends, tracer.start)
        outer = [node for node in nodes if node.order < tracer.start]
        older: dict[Node | None, list[int]] = {}
        for value, before in tracer.older.items():
            older.setdefault(before.node, []).append(places[value])
        if not all(len(older.get(node, ())) == 1 for node in outer):
            raise NoReplay("a result's gradient goes to a tensor that cannot be followed")
        self.parents = [older[node][0] for node in outer]
        self.is_needed = bool(nodes)
        self.numbers: dict[Node | None, int] = {None: _NO_NODE, OWN_RESULT: _OWN_RESULT}
        self.numbers.update((node, number) for number, node in enumerate(nodes, 2))
        self._templates = [self._template(node) for node in nodes[len(outer) :]]
        del self._tracer

    def _template(self, node: Node) -> _Template:
        if node.keeps:
            raise NoReplay("a result depends on a new tensor that holds a `.grad`")
        first, edges = len(self.saved), None
        if node.edges is not None:
            if any(holds_tensor(getattr(edge.function, "args", ())) for edge in node.edges):
                raise NoReplay("a result's gradient passes through a write to `x[index tensor]`")
            # The edges of a `JointNode` share what is saved.
            tuples = {id(edge.saved): edge.saved for edge in node.edges}
            saved = {key: tuple(map(self._item, each)) for key, each in tuples.items()}
            edges = [(self.numbers[e.parent], e.function, saved[id(e.saved)]) for e in node.edges]
        arrays = slice(first, len(self.saved) if node.watches else first)
        return _Template(type(node), node.operation, edges, node.joint, arrays)

    def _item(self, saved: Any) -> object:
        if is_tensor(saved):
            self.saved.append(self._tracer.variable(saved))
            self.watches.append(saved._value.pin or Watch())
            return _Saved(saved._meta, len(self.saved) - 1, self.numbers[saved._value.node])
        payload: Any = saved._value.data if isinstance(saved, Host) else None
        if hasattr(payload, "_for_replay"):
            # The backward function of a `custom_op` must be the same at each call.
            function, arguments = payload._for_replay()
            form(arguments, parts := Parts([], [], []))
            held = [function, *parts.objects, *parts.containers]
            if parts.tensors or not all(map(self._tracer.state.reaches, held)):
                raise NoReplay("the backward pass of a custom operation needs a new object")
        return saved

    def forget_trace(self) -> None:
        """Let go of the traced call's own graph."""
        self.numbers, self.watches = {}, []

    def build(
        self, parents: Sequence[Node | None], arrays: Sequence[Array], watches: list[Watch]
    ) -> list[Node | None]:
        """The nodes of one replay, by their numbers. There is a watch for each saved array."""
        nodes: list[Any] = [None, OWN_RESULT, *parents]

        def restored(item: Any) -> object:
            if type(item) is not _Saved:
                return item
            tensor = wrap(item.meta, arrays[item.array])
            tensor._value.node, tensor._value.pin = nodes[item.node], watches[item.array]
            return tensor

        for kind, operation, edges, joint, own in self._templates:
            node: Any = kind(operation, [], watches[own])
            nodes.append(node)
            if joint is not None:
                node.joint = joint
            if edges is None:
                node.edges = None
                continue
            made, last = [], None
            saved: tuple[object, ...] = ()
            for parent, function, items in edges:
                if items is not last:
                    last, saved = items, tuple(map(restored, items))
                made.append(Edge(nodes[parent], function, saved))
            node.edges = made
        return nodes


def _ancestors(ends: Iterable[Node], start: int) -> list[Node]:
    """Oldest first. The search stops at the nodes from before the call."""
    seen = set(ends)
    stack = list(seen)
    while stack:
        node = stack.pop()
        for parent, _, saved in node.edges or () if node.order >= start else ():
            for each in (parent, *(x._value.node for x in saved if is_tensor(x))):
                if each is not None and each is not OWN_RESULT and each not in seen:
                    seen.add(each)
                    stack.append(each)
    return sorted(seen, key=attrgetter("order"))
