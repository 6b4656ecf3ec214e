"""How tensors, and the graph between them, enter and leave a `vmap`.

Within `vmap`, the graph is recorded as for one example, so `grad` needs nothing special there. When
a result leaves, each batched node that it depends on is *finished*: the node's derivatives are
wrapped so that they run as mapped functions themselves. From then on the node is an ordinary one,
whose gradient has the examples along a first dim.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn

from gradten._core.aliases import DETACH
from gradten._core.autograd import (
    OWN_RESULT,
    Edge,
    GradientHook,
    JointNode,
    Node,
    Recording,
    recording,
)
from gradten._core.batching import Batched, Level
from gradten._core.dispatch import Joint, Shares, apply, handle, wrap
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.pointwise.lowering import pass_through
from gradten._ops.reduce.primitives import SUM
from gradten._ops.shape.primitives import Ints, stretch
from gradten._transforms.calls import resized, whole_of
from gradten._transforms.mapping import Batcher, Deferred
from gradten._transforms.nests import leaves_of, map_tensors
from gradten.errors import TransformError


class Crossing:
    """Brings tensors into the block of `batcher` before it opens, and out after it has closed."""

    def __init__(self, batcher: Batcher) -> None:
        self._batcher, self._level = batcher, batcher.level
        self._entries: dict[Node, Node] = {}

    def enter(self, whole: Tensor, meta: Meta | None = None) -> Tensor:
        """The batched tensor whose examples lie along the first dim of `whole`."""
        parent = whole._value.node if whole._meta.requires_grad else None
        if meta is None:
            meta = resized(whole._meta, whole._meta.shape[1:])
            meta = meta if parent is None else meta.with_gradient
        x = wrap(meta, Batched(self._level, _outside_graph(whole)))
        if parent is not None:
            x._value.node = node = Node("vmap", [Edge(parent, _refuse_exit, ())], [])
            self._entries[node] = parent
        return x

    def finish(self, results: Sequence[Tensor]) -> None:
        """Finish the nodes that the `results` depend on. This comes before `leave` or `total`."""
        batcher, batched = self._batcher, self._level.batched_nodes
        roots = {node: x for x in results if (node := _node_of(x)) is not None}
        if not roots:
            return
        for node, parent in self._entries.items():
            node.edges = [Edge(parent, pass_through, ())]
            batched.add(node.order)
            self._finish_hooks(node)
        seen = batcher.seen | {node.order: batcher.batches(x) for node, x in roots.items()}
        nodes = self._inner_nodes(list(roots))
        for node in nodes:
            if seen.get(node.order) is False:
                for edge in node.edges or ():
                    seen.setdefault(edge.parent.order, False)
        # A node that no operation was seen to use counts as batched. That is always correct, and
        # only costs a gradient for each example.
        for node in reversed(nodes):
            parents = [edge.parent.order for edge in node.edges or ()]
            if seen.get(node.order, not node.keeps_grad or bool(parents)) or not batched.isdisjoint(
                parents
            ):
                batched.add(node.order)
                self._finish_node(node)
                self._finish_hooks(node)

    def _inner_nodes(self, roots: list[Node]) -> list[Node]:
        """The nodes of the block that `roots` depend on, youngest first."""
        start, found, stack = self._batcher.start, set[Node](), roots
        while stack:
            node = stack.pop()
            if node.order > start and node not in found and node not in self._entries:
                found.add(node)
                stack += _dependencies(node)
        return sorted(found, key=attrgetter("order"), reverse=True)

    def _finish_hooks(self, node: Node) -> None:
        if node.hooks:
            # The dict stays the same, since the handles of the hooks refer to it.
            node.hooks.update({k: _MappedHook(self._level, x) for k, x in node.hooks.items()})

    def _finish_node(self, node: Node) -> None:
        level, edges = self._level, node.edges
        if not edges:
            return
        takes_examples = [edge.parent.order in level.batched_nodes for edge in edges]
        if not isinstance(node, JointNode) or node.joint is None:
            node.edges = []
            for (parent, function, saved), separate in zip(edges, takes_examples, strict=True):
                wholes, batched = self._saved(saved)
                mapped = partial(_mapped_share, level, function, batched, separate)
                node.edges.append(Edge(parent, mapped, wholes))
            return
        wholes, batched = self._saved(edges[0].saved)
        picks: list[Any] = [edge.function for edge in edges]
        separately = {pick.operand: each for pick, each in zip(picks, takes_examples, strict=True)}
        node.edges = [edge._replace(saved=wholes) for edge in edges]
        node.joint = _mapped_joint(level, node.joint, batched, separately)

    def _saved(self, saved: tuple[object, ...]) -> tuple[tuple[object, ...], tuple[bool, ...]]:
        """What a node saved, as tensors from outside the block, and which of them are batched."""
        level = self._level
        batched = [
            is_tensor(x) and (self._is_batched(x) or self._has_batched_node(x)) for x in saved
        ]
        wholes = list(saved)
        for index, x in enumerate(saved):
            if batched[index] and is_tensor(x):
                with Recording(False):
                    whole = whole_of(x, level)
                wholes[index] = kept = wrap(whole._meta, whole._value.data)
                kept._value.node, kept._value.pin = x._value.node, whole._value.ensure_pin()
        return tuple(wholes), tuple(batched)

    def _is_batched(self, x: Tensor) -> bool:
        data = x._value.data
        return isinstance(data, Batched) and data.level is self._level

    def _has_batched_node(self, x: Tensor) -> bool:
        node = x._value.node
        return node is OWN_RESULT or (node is not None and node.order in self._level.batched_nodes)

    def is_shared(self, x: Tensor) -> bool:
        """Whether `x` is the same for all examples, and can leave the block as it is."""
        return not self._is_batched(x) and not (_node_of(x) and self._has_batched_node(x))

    def leave(self, x: Tensor) -> Tensor:
        """`x` with the examples along a first dim, without names."""
        if self.is_shared(x):
            return stretch(x, (self._level.size, *x._meta.shape))
        with Recording(False):
            result = _outside_graph(whole_of(x, self._level))
        if x._meta.requires_grad:
            result._meta = result._meta.with_gradient
        if (node := _node_of(x)) is not None:
            result._value.node = node
        return result

    def total(self, x: Tensor) -> Tensor:
        """The sum of `x` over the examples."""
        data = x._value.data
        if type(data) is not Deferred:
            return apply(SUM, (self.leave(x),), (0, False))
        with Recording(False):
            result = _outside_graph(data.total())
        if (node := _node_of(x)) is not None:
            spread = partial(_spread, (self._level.size, *x._meta.shape))
            result._meta = result._meta.with_gradient
            result._value.node = Node("vmap", [Edge(node, spread, ())], [])
        return result


def _spread(shape: Ints, gradient: Tensor) -> Tensor:
    return stretch(gradient.to_dense(), shape)


def _node_of(x: Tensor) -> Node | None:
    return x._value.node if x._meta.requires_grad and recording.get() else None


def _outside_graph(x: Tensor) -> Tensor:
    """A tensor of its own with the present values of `x`, and no names."""
    return apply(DETACH, (handle(x._meta.plain, x._value),))


def _dependencies(node: Node) -> Iterator[Node]:
    for parent, _, saved in node.edges or ():
        yield parent
        # A second derivative may reach a saved tensor's node, even if no edge leads there.
        yield from [x._value.node for x in saved if is_tensor(x) and x._value.node]


def _refuse_exit(gradient: object) -> NoReturn:
    raise TransformError(
        "within vmap, a gradient cannot be taken for the whole of a tensor that is mapped over",
        remedy="take it for the argument of the mapped function",
    )


def _run_mapped(
    level: Level,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    batched: Sequence[bool],
    defers: bool,
) -> tuple[Any, Crossing]:
    """Call `function` on the examples of the `batched` arguments. Its result has yet to leave."""
    batcher = Batcher(level, defers)
    crossing = Crossing(batcher)
    given = [
        map_tensors(lambda x: crossing.enter(x.to_dense()), argument) if is_batched else argument
        for argument, is_batched in zip(arguments, batched, strict=True)
    ]
    with batcher.opened():
        result = function(*given)
    crossing.finish([x for x in leaves_of(result).values() if is_tensor(x)])
    return result, crossing


def _mapped_share(
    level: Level,
    function: Callable[..., object],
    batched: tuple[bool, ...],
    separate: bool,
    *arguments: object,
) -> object:
    """An edge's share: one for each example if they are `separate`, or else the sum of those."""
    share, crossing = _run_mapped(level, function, arguments, (True, *batched), not separate)
    return map_tensors(crossing.leave if separate else crossing.total, share)


class _MappedHook(GradientHook):
    """A hook on a batched tensor, which sees the gradient of one example."""

    def __init__(self, level: Level, hook: GradientHook) -> None:
        self.function, self._level, self._hook = hook.function, level, hook

    def replace(self, gradient: Any) -> Any:
        return _mapped_share(self._level, self._hook.replace, (), True, gradient)


def _mapped_shares(
    level: Level,
    function: Callable[..., Any],
    batched: tuple[bool, ...],
    separately: dict[int, bool],
    gradient: object,
    wanted: object,
    *saved: object,
) -> list[Any]:
    """`_mapped_share`, for a function that gives all operands' shares."""
    arguments, defers = (gradient, wanted, *saved), not all(separately.values())
    shares, crossing = _run_mapped(level, function, arguments, (True, False, *batched), defers)
    found: list[object] = [None] * (max(separately) + 1)
    for index, share in shares.items() if isinstance(shares, dict) else enumerate(shares):
        if index in separately:
            leave = crossing.leave if separately[index] else crossing.total
            found[index] = map_tensors(leave, share)
    return found


def _mapped_result(
    level: Level, function: Callable[..., Tensor], batched: tuple[bool, ...], *saved: object
) -> Tensor:
    result, crossing = _run_mapped(level, function, saved, batched, False)
    return crossing.leave(result)


def _mapped_joint(
    level: Level, joint: Callable[..., Any], batched: tuple[bool, ...], separately: dict[int, bool]
) -> Callable[..., Any]:
    if isinstance(joint, Shares):
        function, needs, composed = joint.joint
        shares = partial(_mapped_shares, level, function, batched, separately)
        result = composed and partial(_mapped_result, level, composed, batched)
        return Shares(Joint(shares, needs, result), joint.count)

    def unpacked(gradient: object, indices: object, *saved: object) -> Any:
        return joint(gradient, indices, saved)

    mapped = partial(_mapped_shares, level, unpacked, batched, separately)
    return lambda gradient, indices, saved: mapped(gradient, indices, *saved)
