"""The tensors that a call leaves behind, and how a replay makes them from its program's arrays.

These are the older values that were written to, and the new values that are returned or kept as a
`.grad`. Each has a *place* in a replay's list of values, after the places of the older ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from gradten._backend.protocol import Array
from gradten._compile.backward import Graph
from gradten._compile.program import Program
from gradten._compile.structure import NoReplay, holds_tensor
from gradten._compile.tracer import Tracer
from gradten._core import aliases
from gradten._core.aliases import Copy, Origin, View, is_twin, living
from gradten._core.autograd import Node, Recording, Watch
from gradten._core.dispatch import handle
from gradten._core.namesakes import gain_gradient
from gradten._core.storage import Meta, Value, is_tensor, next_version

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


class Survey:
    """Finds the new values behind some tensors: their own, and those that they are aliases of."""

    def __init__(self, tracer: Tracer, tensors: Sequence[Tensor]) -> None:
        self.arrays: dict[Value, int] = {}
        """The variable of each new value that holds an array of its own."""

        self.aliases: dict[Value, None] = {}
        """The new views and `.data` values, each after its parent."""

        self.origins: dict[Value, tuple[Value, Origin]] = {}
        self.anchors: set[Value] = set()
        """The older values that a new value names as its origin."""

        self.refers_to_older = False
        """Whether one of the tensors is an older one, or an alias of one."""

        self._tracer = tracer
        self._roots = {value.root: None for value in tracer.older}
        for x in tensors:
            self._add(x._value, x._meta)

    def _add(self, value: Value, meta: Meta) -> None:
        self.refers_to_older |= value in self._tracer.older or value in self._roots
        if value in self._tracer.older or value in self.arrays or value in self.aliases:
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
        if found := living(value.origin):
            source, origin = self.origins[value] = found
            if holds_tensor(origin.steps):
                raise NoReplay("it returns a detached part that an index tensor has chosen")
            if isinstance(value, Copy) and value._seen != source.version:
                raise NoReplay(f"it returns a copy that {origin.copier} made before a write")
            self._add(source, origin.meta)
            if source in self._tracer.older:
                self.anchors.add(source)
        if found and is_twin(value):
            self.aliases[value] = None
        else:
            variable = self._tracer.variable(handle(meta, value))
            if value not in self._tracer.older:
                self.arrays[value] = variable


class _View(NamedTuple):
    parent: int
    step: aliases.Step
    """Each index tensor in it is replaced by that tensor's type and place."""

    tracks: bool
    heads: bool
    node: int


class _Twin(NamedTuple):
    source: int
    meta: Meta


class _Link(NamedTuple):
    """The origin of a detached value, or of a copy, which `again` makes."""

    place: int
    source: int
    origin: Origin
    again: Callable[[Tensor], Tensor] | None
    is_outdated: bool


class Outcome:
    """`variables` are those of the written values, the new values and the saved arrays."""

    def __init__(self, tracer: Tracer, survey: Survey, places: dict[Value, int]) -> None:
        first = len(places)
        for value in (*survey.arrays, *survey.aliases):
            places[value] = len(places)
        self.written: list[tuple[int, str | None]] = [
            (places[v], tracer.writers[v].writer if v in tracer.writers else "a write")
            for v in tracer.written
        ]
        """Each written place, and what an older graph that saved the value is told, if any."""

        self._kinds = [Value if type(v) is Copy else type(v) for v in survey.arrays]
        self._holders = [place for place, _ in self.written]
        self._packed = [places[v] for v in survey.arrays if v.counts_as_packed]
        self._packed += [places[v] for v in tracer.parted]
        self._holders += range(first, first + len(self._kinds))
        moved = [v for v in tracer.written if v.node is not tracer.older[v].node]
        self.moves_nodes = bool(moved)
        ends = {v: v.node for v in (*moved, *survey.arrays, *survey.aliases) if v.node is not None}
        graph = self._graph = Graph(tracer, ends.values(), places)
        self._nodes = [
            (places[v], graph.numbers[v.node], tracer.older[v].meta if v in tracer.older else None)
            for v in (*moved, *(v for v in survey.arrays if v in ends))
        ]
        self._aliases = [
            _View(
                places[v.parent], _placed(v.step, places), v.tracks, v.heads, graph.numbers[v.node]
            )
            if isinstance(v, View)
            else _Twin(places[survey.origins[v][0]], survey.origins[v][1].meta)
            for v in survey.aliases
        ]
        self._links = [
            _Link(
                places[v],
                places[source],
                origin._replace(further=None),
                vars(v).get("_again"),
                aliases.is_outdated_snapshot(v),
            )
            for v, (source, origin) in survey.origins.items()
            if v in survey.arrays
        ]
        self.saves = bool(graph.saved)
        self.has_aliases = bool(self._aliases or self._links)
        watched = {v.watch: places[v] for v in tracer.older if v.leaf and v.watch and v in places}
        self._watched = [watched.get(watch) for watch in graph.watches]
        self._writers = [watch.writer for watch in graph.watches]
        self.variables = [*tracer.written.values(), *survey.arrays.values(), *graph.saved]
        graph.forget_trace()

    def plan_memory(self, program: Program, inputs: Sequence[int]) -> set[int]:
        """Work out which arrays share memory. Gives the places of the inputs that lend theirs."""
        written = {place for place, _ in self.written}
        owners = {v: at for v, at in zip(program.inputs, inputs, strict=True) if at not in written}
        lenders = set(owners.values())
        for variable, place in zip(program.outputs, self._holders, strict=False):
            if program.is_own(variable):
                owners.setdefault(variable, place)
        found = [owners.get(program.owner(variable)) for variable in program.outputs]
        self._shared = [
            at for at, owner in zip(self._holders, found, strict=False) if owner is None
        ]
        self._borrowers = [
            (place, owner, place in written)
            for place, owner in zip(self._holders, found, strict=False)
            if owner is not None and owner != place
        ]
        self._claims = found[len(self._holders) :]
        return lenders.intersection(found)

    def positions(self, places: Sequence[int]) -> list[int]:
        """Where the arrays of the new values among these places are in the program's outputs."""
        new = self._holders[len(self.written) :]
        return [self._holders.index(place) for place in places if place in new]

    def parents(self, values: Sequence[Value]) -> list[Node | None]:
        """The older nodes that `apply` needs. They are read first, since a write moves views."""
        places = self._graph.parents
        return [values[place].node for place in places] if places else []

    def apply(
        self,
        values: list[Value],
        arrays: Sequence[Array],
        parents: Sequence[Node | None],
        is_unclaimed: bool,
    ) -> None:
        """Give the written values their arrays, and add the new values to `values`."""
        version = next_version()
        for (place, writer), data in zip(self.written, arrays, strict=False):
            value = values[place]
            if is_unclaimed and data is value.data:
                value.version = version
            else:
                commit(value, data, writer)
        for index, kind in enumerate(self._kinds, len(self.written)):
            values.append(value := kind())
            value.data = arrays[index]
        for place in self._packed:
            values[place].counts_as_packed = True
        for place in self._shared:
            values[place].shared = True
        for place, owner, is_older in self._borrowers:
            _borrow(values[place], values[owner], is_older)
        nodes: Sequence[Node | None] = (None,)
        if self._graph.is_needed:
            saved = arrays[len(self._holders) :]
            nodes = self._graph.build(parents, saved, self._watches(values) if saved else [])
        for place, number, meta in self._nodes:
            value = values[place]
            had_none = value.node is None
            value.set_node(nodes[number])
            if meta is not None:
                value.moved()
                if had_none:
                    gain_gradient(handle(meta, value), value)
        if self.has_aliases:
            self._add_aliases(values, nodes)

    def _watches(self, values: Sequence[Value]) -> list[Watch]:
        """For each saved array, the claim by which a later write knows of it."""
        watches = []
        for leaf, owner, writer in zip(self._watched, self._claims, self._writers, strict=True):
            if leaf is not None:
                if (watch := values[leaf].watch) is None:
                    watch = values[leaf].watch = Watch()
            elif owner is not None and writer is None:
                watch = values[owner].pin or values[owner].claim()
            else:
                watch = Watch()
                watch.writer, watch.pinned = writer, True
            watches.append(watch)
        return watches

    def _add_aliases(self, values: list[Value], nodes: Sequence[Node | None]) -> None:
        pending = list(self._links)

        def link() -> None:
            while pending and pending[0].source < len(values):
                _set_origin(pending[0], values)
                del pending[0]

        link()
        for each in self._aliases:
            if isinstance(each, _Twin):
                whole: Any = aliases.without_graph(handle(each.meta, values[each.source]))._value
                values.append(whole.root)
            else:
                values.append(_view(each, values, nodes[each.node]))
            link()


def commit(value: Value, data: Array, writer: str | None) -> None:
    """Do to an older value what `overwrite` does once its kernel has run."""
    if writer is None and value.watch is not value.pin:
        value.watch = None
    value.data, value.shared = data, False
    value.overwritten_by(writer or "")


def _borrow(value: Value, owner: Value, for_good: bool) -> None:
    if for_good:
        value.shared = True
        owner.share()
    else:
        value.pin = value.watch = owner.pin or owner.claim()
        value.shared = value.borrowed = True


def _set_origin(link: _Link, values: Sequence[Value]) -> None:
    value: Any = values[link.place]
    source = values[link.source]
    further = living(source.origin)
    value.origin = link.origin._replace(value=ref(source), further=further and further[1])
    if link.again is None:
        value.version = -1 if link.is_outdated else source.version
    else:
        data = vars(value).pop("data")
        value.__class__ = Copy
        value._data, value._again, value._seen = data, link.again, source.version


def _placed(step: aliases.Step, places: dict[Value, int]) -> aliases.Step:
    indices: Any = [(x._meta, places[x._value]) if is_tensor(x) else x for x in step.indices]
    return step._replace(indices=indices)


def _view(how: _View, values: Sequence[Value], node: Node | None) -> Value:
    (op, meta, indices, options), parent = how.step, values[how.parent]
    hosts = [handle(x[0], values[x[1]]) if isinstance(x, tuple) else x for x in indices]
    with Recording(how.tracks):
        source = handle(meta if parent.node is None else meta.with_gradient, parent)
        view = aliases.view(op, (source, *hosts), options, may_copy=False)._value
    assert isinstance(view, View)
    view.node, view.heads = node, how.heads
    return view
