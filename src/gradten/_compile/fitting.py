"""The older tensors that a trace uses, and whether another call has the like of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from operator import call
from typing import Any
from weakref import ref

from gradten._compile.outcome import Survey
from gradten._compile.structure import NoReplay
from gradten._compile.ties import (
    Tie,
    derivation,
    feels_writes,
    follow_ties,
    has_index_tensors,
    sources,
    way_to,
)
from gradten._compile.tracer import Tracer, layout_of
from gradten._core.aliases import Copy, View, is_twin, living
from gradten._core.autograd import Loan
from gradten._core.storage import Value


class Fitting:
    """Gives each older value a *place* in a list: the arguments, the fixed values that the function
    reaches in other ways, the `.grad`s that it finds, and the roots of tied views.

    The references to fixed values are weak, and call `on_death`. The exception is a tensor that
    only gradten holds, such as an optimiser's settings.
    """

    def __init__(
        self,
        tracer: Tracer,
        arguments: Sequence[Value],
        survey: Survey,
        on_death: Callable[[object], object],
    ) -> None:
        _require_followed(tracer)
        places = self.places = self._place_values(tracer, arguments, survey, on_death)
        """The places of the traced values. `forget_trace` empties it."""

        leaves = self.leaves = {v.leaf: place for v, place in places.items() if v.leaf is not None}
        if not all(node in leaves for node in (*tracer.found, *tracer.set)):
            raise NoReplay("it uses the `.grad` of a tensor that cannot be followed")
        self._found = [(leaves[n], None if x is None else x._meta) for n, x in tracer.found.items()]
        self._ties: list[Tie] = []
        self._loose: list[int] = []
        """The values that must be no aliases of the written ones."""

        self._tie_views(tracer, survey)
        self.inputs = [places[value] for value in tracer.inputs]
        self._anchors = [places[value] for value in survey.anchors]
        self._written = [places[value] for value in tracer.written]
        self._changing = [place for place in self._written if place not in self._steady]
        self._lent = {places[value] for value in tracer.inputs if isinstance(value.pin, Loan)}
        self._has_backward = tracer.has_backward
        # A reshape is a view or a copy by the strides, and only a write can tell the two apart.
        tells = tracer.has_writes or survey.refers_to_older
        self._layouts = [
            (place, layout)
            for place, value in enumerate(arguments)
            if tells and (layout := tracer.older[value].layout) is not None
        ]

        self.minds_memory = bool(self._layouts or self._anchors or self._written)
        """Whether `lie_alike` has more to test than the lenders."""

    def forget_trace(self) -> None:
        self.places, self.leaves = {}, {}

    def _place_values(
        self,
        tracer: Tracer,
        arguments: Sequence[Value],
        survey: Survey,
        on_death: Callable[[object], object],
    ) -> dict[Value, int]:
        captured = dict.fromkeys(x._value for x in tracer.state.tensors)
        found = [x._value for x in tracer.found.values() if x is not None]
        given = {*arguments, *found}
        if len(given) < len(arguments) + len(found) or not captured.keys().isdisjoint(found):
            raise NoReplay("it gets one tensor both as a `.grad` and in another way")
        roots = {value.root for value in given} - captured.keys()
        hidden = [
            v for v in tracer.older if v not in captured and v not in given and v not in roots
        ]
        behind = {source for value in given for source in sources(value)}
        if not behind.isdisjoint(hidden):
            raise NoReplay("it writes through a detached tensor from outside, or takes its `.data`")
        # A read of `x.data` cannot be told from a read of `x`, since both have one array.
        twins = [value.root for value in given if value.root and is_twin(value.root)]
        if any(next(sources(twin)) in tracer.inputs for twin in twins):
            raise NoReplay("it uses a tensor, and is given its `.data` too")
        anchors = [v for v in survey.anchors if v not in tracer.older and v not in roots]
        fixed = [*(v for v in captured if v not in given), *hidden, *anchors]
        self._fixed = [ref(value, on_death) for value in fixed]
        held = {source for value in captured for source in sources(value)}
        self._hidden = [(v, v.node) for v in hidden if v not in held]
        self._steady = {
            place for place, v in enumerate(fixed, len(arguments)) if not (v.root or v.origin)
        }
        """The places whose value is the same at each call, and is no alias of another."""

        self._captured = {*map(id, captured), *map(id, fixed)}
        self._pinned = [id(value) if value in captured else None for value in arguments]
        return {value: place for place, value in enumerate([*arguments, *fixed, *found])}

    def _tie_views(self, tracer: Tracer, survey: Survey) -> None:
        """Find the ties, and make the trace derive each view of a written root from that root."""
        places, written, inputs = self.places, tracer.written, tracer.inputs
        known = dict(places)
        for value, place in known.items():
            if isinstance(value, View) and (
                (root := value.root) in written
                or root in survey.anchors
                or (root in inputs and (root not in known or root.twin is not None))
            ):
                if has_index_tensors(value):
                    raise NoReplay("it writes to a tensor, and is given a view by an index tensor")
                self._ties.append(Tie(place, places.setdefault(root, len(places)), way_to(value)))
                if root in written and value in inputs:
                    tracer.steps[:0] = derivation(tracer, value, inputs[root], inputs.pop(value))
                # The root may itself be an alias of a written value.
                value, place = root, places[root]
            if feels_writes(value, written):
                raise NoReplay("it writes to a tensor, and is given its `.data` or a reshaped copy")
            if place not in self._steady:
                self._loose.append(place)

    def values(self, arguments: Sequence[Value]) -> list[Value] | str:
        """The older values of a call by their places, or else what is not as it was traced."""
        for index, value in enumerate(arguments):
            pinned = self._pinned[index]
            if id(value) != pinned and (pinned is not None or id(value) in self._captured):
                return "an argument that it also reaches in another way"
            if self._has_backward and value.leaf is not None and value.leaf.edges != []:
                return "the graph of an argument"
        values: list[Any] = [*arguments, *map(call, self._fixed)]
        for place, meta in self._found:
            gradient = values[place].leaf.grad
            if (None if gradient is None else gradient._meta) is not meta:
                return "a .grad"
            if gradient is not None:
                values.append(gradient._value)
        for value, node in self._hidden:
            if value.node is not node:
                return "a parameter"
        if (self._ties or self._found) and not (
            follow_ties(self._ties, values) and len(set(values)) == len(values)
        ):
            return "which of its tensors are views of others"
        return values

    def lie_alike(self, values: Sequence[Value], lenders: Collection[int], in_place: bool) -> bool:
        """Whether the values share memory, and lie in it, as the traced ones did.

        Results use the memory of the `lenders`. With `in_place`, no write moves to new memory.
        """
        for place, layout in self._layouts:
            if layout_of(values[place]) != layout:
                return False
        for place in self._anchors:
            if values[place].root is not None:
                return False
        for place in lenders:
            if isinstance(values[place].pin, Loan):
                return False
        for place in self._changing:
            if not self._takes_writes(values[place], values, in_place):
                return False
        for place in self._written:
            if values[place].pin and not self._takes_writes(values[place], values, in_place):
                return False
        aliases = [v for place in self._loose if (v := values[place]).root or v.origin]
        if not (aliases and self._written):
            return True
        written = {values[place] for place in self._written}
        return not any(feels_writes(value, written) for value in aliases)

    def are_unclaimed(self, values: Sequence[Value]) -> bool:
        """Whether the written values are the traced ones, and nothing else uses their memory."""
        for place in self._written:
            value = values[place]
            if value.shared or value.watch or value.pin or value.twin:
                return False
        return not self._changing

    def _takes_writes(self, value: Value, values: Sequence[Value], in_place: bool) -> bool:
        """Whether the program's writes to `value` are all that the plain writes would do."""
        if value.root is not None or living(value.origin) or isinstance(value, Copy):
            return False
        if value.leaf is not None and value.leaf.edges:
            return False  # Some writes cut a converted parameter off from its original.
        if not is_written_through(value):
            return True
        lent = {place for place in self.inputs if isinstance(values[place].pin, Loan)}
        return in_place and lent == self._lent


def is_written_through(value: Value) -> bool:
    """Whether another library has the memory, and is to see each write."""
    return isinstance(value.pin, Loan) and value.pin.writable


def _require_followed(tracer: Tracer) -> None:
    """Refuse a call that has changed an older tensor by anything but a write to it."""
    for value, before in tracer.older.items():
        retains = value.retained is not None and value.retained is not before.retained
        if value.leaf is not before.leaf or (retains and before.retained is None):
            raise NoReplay("it changes which tensors from outside hold a `.grad`")
        is_left = value not in tracer.written and not isinstance(value, View)
        if is_left and value.node is not before.node:
            raise NoReplay("it changes which tensors from outside have a gradient")
        node = value._node if isinstance(value, View) and value.root in tracer.written else None
        if node is not None and node.order >= tracer.start:
            raise NoReplay("it gives a tensor a new gradient, and reads an older view of it")
        if (value.root or value) in tracer.detours:
            raise NoReplay("it writes through a detached tensor from outside")
        # Whether a pass would run on from such a result differs from one graph to the next.
        is_result = before.node not in (None, before.leaf) and value in tracer.inputs
        if tracer.has_backward and is_result and before.node and before.node.order < tracer.start:
            raise NoReplay("it has a backward pass, and uses a result from outside with a gradient")
