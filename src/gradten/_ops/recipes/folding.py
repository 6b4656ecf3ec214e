"""One node in place of all the nodes that an operation makes, with a recipe for their derivatives.

The node has an edge for each edge that leaves those nodes, in the order of the backward pass. So
the shares of an operand's gradient are summed in the usual order, and round as usual.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from gradten._core.autograd import (
    MOST_FOLDED,
    OWN_RESULT,
    Edge,
    FoldedNode,
    JointNode,
    MemoryClaim,
    Node,
    Pick,
    backpropagate,
    leaf,
)
from gradten._core.dispatch import wrap
from gradten._core.interception import intercept
from gradten._core.storage import Value, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.recipes.program import RecipeSource
from gradten._ops.recipes.recorder import Placeholder, RecipeRecorder, owner_of, require
from gradten._ops.training.gradients import add_gradients

_INNER_CLAIM = MemoryClaim()
"""Stands for the claims on arrays that nothing can write to."""

_NODE_BYTES = 2048


def _claim_for_graph(value: Value) -> MemoryClaim | None:
    """The claim that a node takes when it saves `value`, or `None` if the node may need a copy."""
    claim = value.graph_claim
    if claim is None:
        fresh = MemoryClaim()
        claim = value.graph_claim = value.graph_claim or fresh
    return None if claim.lent or (value.root is not None and value.root.version) else claim


def _claim_to_borrow(value: Value) -> MemoryClaim | None:
    """Like `_claim_for_graph`, for a node that saves a view of `value`."""
    claim = value.pin or value.ensure_pin()
    return None if claim.lent or (value.root is not None and value.root.version) else claim


class FoldedGraph:
    """The graph that a recorded call has built from `operands` to `result`, on placeholders.

    A folded node saves the real `arrays`, then the operands' nodes, and then the claims on the
    operands' memory. From those, the graph can be built again with real tensors.
    """

    def __init__(self, operation: str, result: Tensor, operands: Sequence[Tensor]) -> None:
        self._operation, self._operands = operation, [x._value for x in operands]
        self._outer = {x.node: index for index, x in enumerate(self._operands) if x.node}
        assert result._value.node is not None
        self._nodes = self._inner_nodes(result._value.node)
        """The nodes from the result's to the oldest."""

        saved = [x._value.data for node in self._nodes for x in _saved_tensors(node)]
        self.arrays = list({id(x): x for x in saved if isinstance(x, Placeholder)}.values())
        held = {id(claim) for node in self._nodes for claim in node.claims}
        self._claims = [
            (claim, index, take)
            for index, x in enumerate(self._operands)
            for claim, take in ((x.graph_claim, _claim_for_graph), (x.pin, _claim_to_borrow))
            if id(claim) in held
        ]
        self._exits = [edge.parent for edge in _edges_of(self._nodes) if edge.parent in self._outer]
        self.bytes_held = _NODE_BYTES * len(self._nodes)
        self._backward = self._record_backward(result)

    def _inner_nodes(self, root: Node) -> list[Node]:
        found, stack = {root}, [root]
        while stack:
            node = stack.pop()
            require(node.edges and not node.keeps_grad and not node.hooks)
            stack += {edge.parent for edge in _edges_of([node])} - found - self._outer.keys()
            found.update(stack)
        # A saved tensor whose node no edge leads to would matter to second derivatives.
        known = {None, OWN_RESULT, *found, *self._outer}
        require(all(x._value.node in known for node in found for x in _saved_tensors(node)))
        require(len(found) < MOST_FOLDED)
        return sorted(found, key=attrgetter("order"), reverse=True)

    def _record_backward(self, result: Tensor) -> Any:
        """The folded node's `joint`: a function that gives the share of each of its edges."""
        meta = result._meta.plain
        gradient, saved = wrap(meta, Placeholder(meta)), self._placeholders()
        with intercept(recorder := RecipeRecorder()):
            shares = self._shares_by_nodes(gradient, saved)
        require(not recorder.draws and all(x is None or is_tensor(x) for x in shares))
        source = RecipeSource(["gradient", "indices", "saved"])
        source.add("if gradient._meta.sparse: gradient = gradient.to_dense()")
        reads = [f"{source.define(gradient._value.data)} = gradient._value.data"]
        reads += [f"{source.define(x)} = saved[{index}]" for index, x in enumerate(self.arrays)]
        given = [x._value.data for x in shares if x is not None]
        # The nodes themselves say best what is wrong.
        failed = f"{source.name(self._shares_by_nodes)}(gradient, saved)"
        source.run_steps(reads, recorder.steps, given, failed)
        owners = [id(owner_of(data)) for data in given]
        require(not {id(owner_of(x)) for x in self.arrays}.intersection(owners))
        shared = {owner for owner in owners if owners.count(owner) > 1}
        lenders = {id(gradient._value.data): "gradient._value"}
        made = [
            "None" if x is None else source.make_tensor(x, False, lenders, shared) for x in shares
        ]
        source.add(f"return [{', '.join(made)}]")
        self.bytes_held += source.bytes_held
        return source.function()

    def _placeholders(self) -> tuple[Any, ...]:
        """What a folded node would have saved of the recorded call."""
        return *self.arrays, *self._outer, *(claim for claim, _, _ in self._claims)

    def take_claims(self, source: RecipeSource) -> None:
        """Add the lines that claim the memory of the operands which the graph saves."""
        for number, (_, index, take) in enumerate(self._claims):
            source.add(f"if (k{number} := {source.name(take)}(v{index})) is None: return")

    def node_source(self, source: RecipeSource) -> str:
        """Add the lines that make the folded node, and give its variable."""
        nodes = "".join(f"n{index}, " for index in self._outer.values())
        claims = "".join(f"k{number}, " for number in range(len(self._claims)))
        source.add(f"saved = ({source.names(self.arrays)}{nodes}{claims})")
        make = f"{source.name(tuple.__new__)}({source.name(Edge)}"
        edges = ", ".join(
            f"{make}, (n{self._outer[parent]}, {source.name(Pick(index))}, saved))"
            for index, parent in enumerate(self._exits)
        )
        if not claims and any(node.claims for node in self._nodes):
            claims = source.name(_INNER_CLAIM)  # A backward pass frees only nodes with claims.
        operation = source.name(self._operation)
        source.add(f"node = {source.name(FoldedNode)}({operation}, [{edges}], [{claims}])")
        source.add(f"node.joint = {source.name(self._backward)}")
        source.add(f"node.unfold = {source.name(self._unfold)}")
        return "node"

    def _rebuilt(self, saved: Sequence[Any]) -> list[Node]:
        """The nodes again, with what a folded node has `saved` in place of the placeholders."""
        real: dict[int, Any] = dict(zip(map(id, self._placeholders()), saved, strict=True))

        def copy(x: Any) -> Any:
            if not is_tensor(x):
                return x
            old = x._value
            tensor = wrap(x._meta, real.get(id(old.data), old.data))
            tensor._value.node = real.get(id(old.node), old.node)
            tensor._value.pin = real.get(id(old.pin), _INNER_CLAIM)
            return tensor

        nodes: list[Node] = []
        for old in reversed(self._nodes):
            edges = [
                Edge(real[id(parent)], function, tuple(map(copy, needed)))
                for parent, function, needed in old.edges or ()
            ]
            claims = [real.get(id(claim), _INNER_CLAIM) for claim in old.claims]
            new = real[id(old)] = JointNode(old.operation, edges, claims)
            new.joint = old.joint
            nodes.append(new)
        return nodes[::-1]

    def _unfold(self, node: FoldedNode) -> None:
        """Turn a folded node into the result's node of the graph that it stands for."""
        assert node.edges
        first, *others = self._rebuilt(node.edges[0].saved)
        # The other nodes must be older than this one, and yet younger than the operands' nodes.
        for index, other in enumerate(others, 1):
            other.order = node.order - index
        node.operation, node.edges, node.claims = first.operation, first.edges, first.claims
        node.joint, node.unfold = first.joint, None

    def _shares_by_nodes(self, gradient: Tensor, saved: Sequence[Any]) -> list[Any]:
        """Run a backward pass through the nodes, and give the share of each edge that leaves."""
        ends = [leaf() for _ in self._exits]
        nodes, unused = self._rebuilt(saved), iter(ends)
        inner = set(nodes)
        for node in nodes:
            node.edges = [
                edge if edge.parent in inner else Edge(next(unused), edge.function, edge.saved)
                for edge in node.edges or ()
            ]
        found = backpropagate(nodes[0], gradient, None, add_gradients, True)
        return [found.get(end) for end in ends]


def _edges_of(nodes: Sequence[Node]) -> list[Edge]:
    return [edge for node in nodes for edge in node.edges or ()]


def _saved_tensors(node: Node) -> list[Tensor]:
    return [x for edge in node.edges or () for x in edge.saved if is_tensor(x)]
