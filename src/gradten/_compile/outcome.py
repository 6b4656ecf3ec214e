"""The tensors that a call leaves behind, and how a replay makes them from its program's arrays.

These are the outer values that the call wrote to, and the new values that it returns or stores as a
`.grad`. The new values get the slots after those of the outer values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import ref

from gradten._backend.protocol import Array
from gradten._compile.backward import GradientGraph
from gradten._compile.program import ReplayProgram
from gradten._compile.structure import NoReplay, holds_tensor
from gradten._compile.tracer import Tracer
from gradten._core import aliases
from gradten._core.aliases import Copy, Origin, View, is_twin, live_origin
from gradten._core.autograd import MemoryClaim, Node, Recording
from gradten._core.dispatch import handle
from gradten._core.handles import gain_gradient
from gradten._core.storage import Meta, Value, is_tensor, next_version
from gradten._tensor import Tensor


class NewValues:
    """Collects the new values of some tensors, and the new values that those are aliases of."""

    def __init__(self, tracer: Tracer, tensors: Sequence[Tensor]) -> None:
        self.arrays: dict[Value, int] = {}
        """The variable of each new value that holds an array of its own."""

        self.aliases: dict[Value, None] = {}
        """The new views and `.data` values, each after its parent."""

        self.origins: dict[Value, tuple[Value, Origin]] = {}
        self.anchors: set[Value] = set()
        """The outer values that a new value has as its root or origin."""

        self.refers_to_outer = False
        """Whether one of the tensors is an outer tensor, or an alias of one."""

        self._tracer = tracer
        self._roots = {value.root: None for value in tracer.outer}
        for x in tensors:
            self._add(x._value, x._meta)

    def _add(self, value: Value, meta: Meta) -> None:
        self.refers_to_outer |= value in self._tracer.outer or value in self._roots
        if value in self._tracer.outer or value in self.arrays or value in self.aliases:
            return
        if value in self._roots:
            self.anchors.add(value)
            return
        if value.leaf is not None or value.retained is not None or value.is_parameter:
            raise NoReplay("it returns a new trainable tensor")
        if isinstance(value, View):
            self._add(value.parent, value.step.meta)
            for index in filter(is_tensor, value.step.indices):
                self._add(index._value, index._meta)
            self.aliases[value] = None
            return
        if found := live_origin(value.origin):
            source, origin = self.origins[value] = found
            if holds_tensor(origin.steps):
                raise NoReplay("it returns a detached part that an index tensor has chosen")
            if isinstance(value, Copy) and value._seen != source.version:
                raise NoReplay(f"it returns a copy that {origin.copier} made before a write")
            self._add(source, origin.meta)
            if source in self._tracer.outer:
                self.anchors.add(source)
        if found and is_twin(value):
            self.aliases[value] = None
        else:
            variable = self._tracer.variable(handle(meta, value))
            if value not in self._tracer.outer:
                self.arrays[value] = variable


class _ViewLink(NamedTuple):
    """How to make a new view. `parent` is a slot, and `node` a number in the `GradientGraph`."""

    parent: int
    step: aliases.ViewStep
    """Each index tensor in the step is replaced by that tensor's type and slot."""

    tracks: bool
    has_own_node: bool
    node: int


class _TwinLink(NamedTuple):
    """How to make a new `.data` value from the value in the slot `source`."""

    source: int
    meta: Meta


class _OriginLink(NamedTuple):
    """How to give a new snapshot or `Copy` its origin. Only a `Copy` has `copy_again`."""

    slot: int
    source: int
    origin: Origin
    copy_again: Callable[[Tensor], Tensor] | None
    is_outdated: bool


class Outcome:
    """Turns the arrays that a program returns into values, with their aliases and their graph.

    `variables` are the program's outputs: the arrays of the written values, those of the new
    values, and those that the graph saves.
    """

    def __init__(self, tracer: Tracer, new: NewValues, slots: dict[Value, int]) -> None:
        first = len(slots)
        for value in (*new.arrays, *new.aliases):
            slots[value] = len(slots)
        self.written: list[tuple[int, str | None]] = [
            (slots[v], tracer.writers[v].writer if v in tracer.writers else "a write")
            for v in tracer.written
        ]
        """Each written slot, and the write's name if it spoils older graphs that saved it."""

        self._kinds = [Value if type(v) is Copy else type(v) for v in new.arrays]
        self._output_slots = [slot for slot, _ in self.written]
        self._packed = [slots[v] for v in new.arrays if v.counts_as_packed]
        self._packed += [slots[v] for v in tracer.rebound]
        self._output_slots += range(first, first + len(self._kinds))
        moved = [v for v in tracer.written if v.node is not tracer.outer[v].node]
        self.moves_nodes = bool(moved)
        ends = {v: v.node for v in (*moved, *new.arrays, *new.aliases) if v.node is not None}
        graph = self._graph = GradientGraph(tracer, ends.values(), slots)
        self._nodes = [
            (slots[v], graph.numbers[v.node], tracer.outer[v].meta if v in tracer.outer else None)
            for v in (*moved, *(v for v in new.arrays if v in ends))
        ]
        self._aliases = [
            _ViewLink(
                slots[v.parent],
                _with_slots(v.step, slots),
                v.tracks,
                v.has_own_node,
                graph.numbers[v.node],
            )
            if isinstance(v, View)
            else _TwinLink(slots[new.origins[v][0]], new.origins[v][1].meta)
            for v in new.aliases
        ]
        self._origins = [
            _OriginLink(
                slots[v],
                slots[source],
                origin._replace(further=None),
                vars(v).get("_again"),
                aliases.is_outdated_snapshot(v),
            )
            for v, (source, origin) in new.origins.items()
            if v in new.arrays
        ]
        self.saves = bool(graph.saved)
        self.has_aliases = bool(self._aliases or self._origins)
        claimed = {
            v.graph_claim: slots[v] for v in tracer.outer if v.leaf and v.graph_claim and v in slots
        }
        self._claimed_leaves = [claimed.get(claim) for claim in graph.claims]
        self._writers = [claim.writer for claim in graph.claims]
        self.variables = [*tracer.written.values(), *new.arrays.values(), *graph.saved]
        graph.forget_trace()

    def plan_memory(self, program: ReplayProgram, inputs: Sequence[int]) -> set[int]:
        """Work out which outputs share memory. Return the slots of the inputs that outputs use."""
        written = {slot for slot, _ in self.written}
        owners = {v: at for v, at in zip(program.inputs, inputs, strict=True) if at not in written}
        lenders = set(owners.values())
        for variable, slot in zip(program.outputs, self._output_slots, strict=False):
            if program.is_fresh(variable):
                owners.setdefault(variable, slot)
        found = [owners.get(program.owner(variable)) for variable in program.outputs]
        self._shared = [
            at for at, owner in zip(self._output_slots, found, strict=False) if owner is None
        ]
        self._borrowers = [
            (slot, owner, slot in written)
            for slot, owner in zip(self._output_slots, found, strict=False)
            if owner is not None and owner != slot
        ]
        self._saved_owners = found[len(self._output_slots) :]
        return lenders.intersection(found)

    def positions(self, slots: Sequence[int]) -> list[int]:
        """The positions, among the program's outputs, of the new values in these slots."""
        new = self._output_slots[len(self.written) :]
        return [self._output_slots.index(slot) for slot in slots if slot in new]

    def parents(self, values: Sequence[Value]) -> list[Node | None]:
        """The outer nodes that `apply` needs. Get them first, as a write renews views' nodes."""
        slots = self._graph.parents
        return [values[slot].node for slot in slots] if slots else []

    def apply(
        self,
        values: list[Value],
        arrays: Sequence[Array],
        parents: Sequence[Node | None],
        is_unclaimed: bool,
    ) -> None:
        """Give the written values their arrays, and add the new values to `values`."""
        version = next_version()
        for (slot, writer), data in zip(self.written, arrays, strict=False):
            value = values[slot]
            if is_unclaimed and data is value.data:
                value.version = version
            else:
                commit_write(value, data, writer)
        for index, kind in enumerate(self._kinds, len(self.written)):
            values.append(value := kind())
            value.data = arrays[index]
        for slot in self._packed:
            values[slot].counts_as_packed = True
        for slot in self._shared:
            values[slot].shared = True
        for slot, owner, is_outer in self._borrowers:
            _borrow(values[slot], values[owner], is_outer)
        nodes: Sequence[Node | None] = (None,)
        if self._graph.is_needed:
            saved = arrays[len(self._output_slots) :]
            nodes = self._graph.build(parents, saved, self._saved_claims(values) if saved else [])
        for slot, number, meta in self._nodes:
            value = values[slot]
            had_none = value.node is None
            value.set_node(nodes[number])
            if meta is not None:
                value.note_change()
                if had_none:
                    gain_gradient(handle(meta, value), value)
        if self.has_aliases:
            self._add_aliases(values, nodes)

    def _saved_claims(self, values: Sequence[Value]) -> list[MemoryClaim]:
        """A claim for each saved array, by which a later write learns that the graph needs it."""
        claims = []
        for leaf, owner, writer in zip(
            self._claimed_leaves, self._saved_owners, self._writers, strict=True
        ):
            if leaf is not None:
                claim = values[leaf].graph_claim = values[leaf].graph_claim or MemoryClaim()
            elif owner is not None and writer is None:
                claim = values[owner].pin or values[owner].ensure_pin()
            else:
                claim = MemoryClaim()
                claim.writer, claim.pinned = writer, True
            claims.append(claim)
        return claims

    def _add_aliases(self, values: list[Value], nodes: Sequence[Node | None]) -> None:
        # Append the views and `.data` values, and set each origin once its source exists.
        pending = list(self._origins)

        def link() -> None:
            while pending and pending[0].source < len(values):
                _set_origin(pending[0], values)
                del pending[0]

        link()
        for each in self._aliases:
            if isinstance(each, _TwinLink):
                whole: Any = aliases.data_view(handle(each.meta, values[each.source]))._value
                values.append(whole.root)
            else:
                values.append(_make_view(each, values, nodes[each.node]))
            link()


def commit_write(value: Value, data: Array, writer: str | None) -> None:
    """Give an outer value its written array, as `dispatch.overwrite` does after its kernel."""
    if writer is None and value.graph_claim is not value.pin:
        value.graph_claim = None
    value.data, value.shared = data, False
    value.finish_write(writer or "")


def _borrow(value: Value, owner: Value, is_permanent: bool) -> None:
    """Note that `value` uses the memory of `owner`, as an independent tensor."""
    if is_permanent:
        value.shared = True
        owner.share()
    else:
        value.pin = value.graph_claim = owner.pin or owner.ensure_pin()
        value.shared = value.borrowed = True


def _set_origin(link: _OriginLink, values: Sequence[Value]) -> None:
    value, source = values[link.slot], values[link.source]
    further = live_origin(source.origin)
    value.origin = link.origin._replace(value=ref(source), further=further and further[1])
    if link.copy_again is None:
        value.version = -1 if link.is_outdated else source.version
    else:
        aliases.become_copy(value, value.origin, link.copy_again, source.version)


def _with_slots(step: aliases.ViewStep, slots: dict[Value, int]) -> aliases.ViewStep:
    indices: Any = [(x._meta, slots[x._value]) if is_tensor(x) else x for x in step.indices]
    return step._replace(indices=indices)


def _make_view(link: _ViewLink, values: Sequence[Value], node: Node | None) -> Value:
    (op, meta, indices, options), parent = link.step, values[link.parent]
    hosts = [handle(x[0], values[x[1]]) if isinstance(x, tuple) else x for x in indices]
    with Recording(link.tracks):
        source = handle(meta if parent.node is None else meta.with_gradient, parent)
        view = aliases.view(op, (source, *hosts), options, may_copy=False)._value
    assert isinstance(view, View)
    view.node, view.has_own_node = node, link.has_own_node
    return view
