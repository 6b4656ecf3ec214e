"""The autograd graph that a call leaves behind, which each replay builds anew.

A replay's results get the same nodes as those of the plain function, with the replay's arrays saved
in them. So a backward pass after the call is an ordinary one, from whichever result it starts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from gradten._backend.protocol import Array
from gradten._compile.structure import Contents, NoReplay, holds_tensor, key_of
from gradten._compile.tracer import Tracer
from gradten._core.autograd import OWN_RESULT, Edge, MemoryClaim, Node
from gradten._core.dispatch import wrap
from gradten._core.plans import Host
from gradten._core.storage import Meta, Value, is_tensor

_NO_NODE, _OWN_RESULT = 0, 1


class _Saved(NamedTuple):
    """A saved tensor: its type, its index in `GradientGraph.saved`, and its node's number."""

    meta: Meta
    array: int
    node: int


class _Template(NamedTuple):
    """How to make one node. An edge has its parent's number, its function and its saved items."""

    kind: type[Node]
    operation: str
    edges: list[tuple[int, Callable[..., Any], tuple[object, ...]]] | None
    joint: Any
    arrays: slice
    """The node's part of `GradientGraph.saved`, on which it holds claims until it is freed."""


class GradientGraph:
    """Templates of the nodes that the traced call made on the way to `ends`.

    `parents` has the slots of the outer values whose nodes the graph leads to. `saved` has the
    variables whose arrays the nodes keep, and `claims` the traced claim on each of those arrays.
    """

    def __init__(self, tracer: Tracer, ends: Iterable[Node], slots: Mapping[Value, int]) -> None:
        self._tracer: Any = tracer
        self.saved: list[int] = []
        self.claims: list[MemoryClaim] = []
        nodes = _ancestors(ends, tracer.start)
        outer_nodes = [node for node in nodes if node.order < tracer.start]
        slots_by_node: dict[Node | None, list[int]] = {}
        for value, before in tracer.outer.items():
            slots_by_node.setdefault(before.node, []).append(slots[value])
        if not all(len(slots_by_node.get(node, ())) == 1 for node in outer_nodes):
            raise NoReplay("a result's gradient goes to a tensor that cannot be followed")
        self.parents = [slots_by_node[node][0] for node in outer_nodes]
        self.is_needed = bool(nodes)
        self.numbers: dict[Node | None, int] = {None: _NO_NODE, OWN_RESULT: _OWN_RESULT}
        self.numbers.update((node, number) for number, node in enumerate(nodes, 2))
        self._templates = [self._template(node) for node in nodes[len(outer_nodes) :]]
        del self._tracer

    def _template(self, node: Node) -> _Template:
        if node.keeps_grad:
            raise NoReplay("a result depends on a new tensor that holds a `.grad`")
        if node.hooks:
            raise NoReplay("a result depends on a new tensor that has a hook")
        first, edges = len(self.saved), None
        if node.edges is not None:
            if any(holds_tensor(getattr(edge.function, "args", ())) for edge in node.edges):
                raise NoReplay("a result's gradient passes through a write to `x[index tensor]`")
            # The edges of a `JointNode` share what is saved.
            tuples = {id(edge.saved): edge.saved for edge in node.edges}
            saved = {key: tuple(map(self._saved_template, each)) for key, each in tuples.items()}
            edges = [(self.numbers[e.parent], e.function, saved[id(e.saved)]) for e in node.edges]
        arrays = slice(first, len(self.saved) if node.claims else first)
        return _Template(type(node), node.operation, edges, node.joint, arrays)

    def _saved_template(self, saved: Any) -> object:
        if is_tensor(saved):
            if saved._value.is_dropped:
                raise NoReplay("it has a checkpoint, and leaves the backward pass to its caller")
            self.saved.append(self._tracer.variable(saved))
            self.claims.append(saved._value.pin or MemoryClaim())
            return _Saved(saved._meta, len(self.saved) - 1, self.numbers[saved._value.node])
        payload: Any = saved._value.data if isinstance(saved, Host) else None
        if hasattr(payload, "_for_replay"):
            # Every replay shares the backward function of a custom operation and its other values,
            # so the guard must cover them.
            if (shared := payload._for_replay()) is None:
                raise NoReplay("it calls a module with a backward hook, but runs no backward pass")
            function, arguments = shared
            key_of(arguments, contents := Contents([], [], []))
            held = [function, *contents.objects, *contents.containers]
            if contents.tensors:
                raise NoReplay("a custom operation keeps a tensor outside `save_for_backward`")
            if not all(map(self._tracer.state.log.reaches, held)):
                raise NoReplay("the backward pass of a custom operation needs a new object")
        return saved

    def forget_trace(self) -> None:
        """Drop the references to the traced call's own graph, so that it can be freed."""
        self.numbers, self.claims = {}, []

    def build(
        self, parents: Sequence[Node | None], arrays: Sequence[Array], claims: list[MemoryClaim]
    ) -> list[Node | None]:
        """Make the nodes of one replay, listed by number. `claims` is parallel to `arrays`."""
        nodes: list[Any] = [None, OWN_RESULT, *parents]

        def restore(item: Any) -> object:
            if type(item) is not _Saved:
                return item
            tensor = wrap(item.meta, arrays[item.array])
            tensor._value.node, tensor._value.pin = nodes[item.node], claims[item.array]
            return tensor

        for kind, operation, edges, joint, claimed in self._templates:
            node: Any = kind(operation, [], claims[claimed])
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
                    last, saved = items, tuple(map(restore, items))
                made.append(Edge(nodes[parent], function, saved))
            node.edges = made
        return nodes


def _ancestors(ends: Iterable[Node], start: int) -> list[Node]:
    """The nodes that `ends` depend on, oldest first. The search stops at each outer node."""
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
