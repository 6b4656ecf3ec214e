"""The outer tensors that a trace uses, and the test of whether another call has matching ones."""

from collections.abc import Callable, Collection, Sequence
from operator import call
from typing import Any
from weakref import ref

from gradten._compile.outcome import NewValues
from gradten._compile.structure import NoReplay
from gradten._compile.tied_views import (
    Tie,
    derivation_steps,
    follow_ties,
    has_index_tensors,
    path_to,
    sees_writes,
    write_targets,
)
from gradten._compile.tracer import Tracer, layout_of
from gradten._core.aliases import Copy, View, is_twin, live_origin
from gradten._core.autograd import Loan, any_gradient_hook
from gradten._core.storage import Value

_OnDeath = Callable[[object], object]


class Inputs:
    """Gives each outer value a slot, and finds the values for those slots in a later call.

    The slots hold, in order: the arguments, the *fixed* values that the function reaches in other
    ways (such as parameters), the `.grad`s that it reads, and the roots of tied views.

    Fixed values are referred to weakly, and `on_death` is called when one is freed. The exception
    is a tensor that only gradten holds, such as an optimiser's settings.
    """

    def __init__(
        self, tracer: Tracer, arguments: Sequence[Value], new: NewValues, on_death: _OnDeath
    ) -> None:
        _require_only_writes(tracer)
        slots = self.slots = self._assign_slots(tracer, arguments, new, on_death)
        """The slot of each traced value. `forget_trace` empties it, to let those values go."""

        leaves = self.leaves = {v.leaf: slot for v, slot in slots.items() if v.leaf is not None}
        if not all(node in leaves for node in (*tracer.grads_read, *tracer.grads_set)):
            raise NoReplay("it uses the `.grad` of a tensor that cannot be followed")
        self._grads_read = [
            (leaves[n], None if x is None else x._meta) for n, x in tracer.grads_read.items()
        ]
        self._ties: list[Tie] = []
        self._untied: list[int] = []
        """The slots whose values must not be aliases of written values."""

        self._tie_views(tracer, new)
        self.read = [slots[value] for value in tracer.inputs]
        self._anchors = [slots[value] for value in new.anchors]
        self._written = [slots[value] for value in tracer.written]
        self._varying = [slot for slot in self._written if slot not in self._steady]
        self._lent = {slots[value] for value in tracer.inputs if isinstance(value.pin, Loan)}
        self._has_backward = tracer.has_backward
        self._hooks = _hook_keys(sorted(slots, key=slots.__getitem__))
        # The strides decide whether a reshape is a view or a copy. That matters only if the call
        # writes, or returns an alias of an outer value that the caller may write to.
        layout_matters = tracer.has_writes or new.refers_to_outer
        self._layouts = [
            (slot, layout)
            for slot, value in enumerate(arguments)
            if layout_matters and (layout := tracer.outer[value].layout) is not None
        ]

        self.depends_on_memory = bool(self._layouts or self._anchors or self._written)
        """Whether `memory_matches` has anything to test apart from the lenders."""

    def forget_trace(self) -> None:
        self.slots, self.leaves = {}, {}

    def _assign_slots(
        self, tracer: Tracer, arguments: Sequence[Value], new: NewValues, on_death: _OnDeath
    ) -> dict[Value, int]:
        # Python state leads to the `captured` values, and only gradten to the `hidden` ones.
        captured = dict.fromkeys(x._value for x in tracer.state.tensors)
        found = [x._value for x in tracer.grads_read.values() if x is not None]
        given = {*arguments, *found}
        if len(given) < len(arguments) + len(found) or not captured.keys().isdisjoint(found):
            raise NoReplay("it gets one tensor both as a `.grad` and in another way")
        roots = {value.root for value in given} - captured.keys()
        hidden = [
            v for v in tracer.outer if v not in captured and v not in given and v not in roots
        ]
        underlying = {source for value in given for source in write_targets(value)}
        if not underlying.isdisjoint(hidden):
            raise NoReplay("it writes through a detached tensor from outside, or takes its `.data`")
        # `x` and `x.data` hold the same array, so the tracer cannot tell which of them was read.
        twins = [value.root for value in given if value.root and is_twin(value.root)]
        if any(next(write_targets(twin)) in tracer.inputs for twin in twins):
            raise NoReplay("it uses a tensor, and is given its `.data` too")
        anchors = [v for v in new.anchors if v not in tracer.outer and v not in roots]
        fixed = [*(v for v in captured if v not in given), *hidden, *anchors]
        self._fixed = [ref(value, on_death) for value in fixed]
        held = {source for value in captured for source in write_targets(value)}
        self._hidden = [(v, v.node) for v in hidden if v not in held]
        self._steady = {
            slot for slot, v in enumerate(fixed, len(arguments)) if not (v.root or v.origin)
        }
        """The slots that hold the same value at each call, where that value is no alias."""

        self._captured = {*map(id, captured), *map(id, fixed)}
        self._required_ids = [id(value) if value in captured else None for value in arguments]
        return {value: slot for slot, value in enumerate([*arguments, *fixed, *found])}

    def _tie_views(self, tracer: Tracer, new: NewValues) -> None:
        """Find the ties, and make the trace derive each view of a written root from that root."""
        slots, written, inputs = self.slots, tracer.written, tracer.inputs
        known = dict(slots)
        for value, slot in known.items():
            if isinstance(value, View) and (
                (root := value.root) in written
                or root in new.anchors
                or (root in inputs and (root not in known or root.twin is not None))
            ):
                if has_index_tensors(value):
                    raise NoReplay("it writes to a tensor, and is given a view by an index tensor")
                self._ties.append(Tie(slot, slots.setdefault(root, len(slots)), path_to(value)))
                if root in written and value in inputs:
                    tracer.steps[:0] = derivation_steps(
                        tracer, value, inputs[root], inputs.pop(value)
                    )
                # The root may itself be an alias of a written value.
                value, slot = root, slots[root]
            if sees_writes(value, written):
                raise NoReplay("it writes to a tensor, and is given its `.data` or a reshaped copy")
            if slot not in self._steady:
                self._untied.append(slot)

    def values(self, arguments: Sequence[Value]) -> list[Value] | str:
        """The outer values of a call by slot, or else a text on what differs from the trace."""
        for index, value in enumerate(arguments):
            required = self._required_ids[index]
            if id(value) != required and (required is not None or id(value) in self._captured):
                return "an argument that it also reaches in another way"
            if self._has_backward and value.leaf is not None and value.leaf.edges != []:
                return "the graph of an argument"
        values: list[Any] = [*arguments, *map(call, self._fixed)]
        for slot, meta in self._grads_read:
            gradient = values[slot].leaf.grad
            if (None if gradient is None else gradient._meta) is not meta:
                return "a .grad"
            if gradient is not None:
                values.append(gradient._value)
        for value, node in self._hidden:
            if value.node is not node:
                return "a parameter"
        if (self._ties or self._grads_read) and not (
            follow_ties(self._ties, values) and len(set(values)) == len(values)
        ):
            return "which of its tensors are views of others"
        if any_gradient_hook and self._has_backward and _hook_keys(values) != self._hooks:
            return "the hook of a tensor"
        return values

    def memory_matches(
        self, values: Sequence[Value], lenders: Collection[int], in_place: bool, unclaimed: bool
    ) -> bool:
        """Whether the values have the layouts and the sharing of memory that the trace relies on.

        Results use the memory of the slots `lenders`. `in_place` says that the program makes each
        write in the target's own memory, and `unclaimed` is the result of `are_unclaimed`.
        """
        for slot, layout in self._layouts:
            if layout_of(values[slot]) != layout:
                return False
        for slot in self._anchors:
            if values[slot].root is not None:
                return False
        for slot in lenders:
            if isinstance(values[slot].pin, Loan):
                return False
        for slot in self._varying:
            if not self._accepts_writes(values[slot], values, in_place):
                return False
        for slot in () if unclaimed else self._written:
            if values[slot].pin and not self._accepts_writes(values[slot], values, in_place):
                return False
        aliases = [v for slot in self._untied if (v := values[slot]).root or v.origin]
        if not (aliases and self._written):
            return True
        written = {values[slot] for slot in self._written}
        return not any(sees_writes(value, written) for value in aliases)

    def are_unclaimed(self, values: Sequence[Value]) -> bool:
        """Whether the written values are the traced ones, and nothing else uses their memory."""
        for slot in self._written:
            value = values[slot]
            if value.shared or value.graph_claim or value.pin or value.twin:
                return False
        return not self._varying

    def _accepts_writes(self, value: Value, values: Sequence[Value], in_place: bool) -> bool:
        """Whether the program's writes to `value` are all that the plain writes would do."""
        if value.root is not None or live_origin(value.origin) or isinstance(value, Copy):
            return False
        if value.leaf is not None and value.leaf.edges:
            return False  # A write may cut a converted parameter's edge to its original.
        if not is_written_through(value):
            return True
        lent = {slot for slot in self.read if isinstance(values[slot].pin, Loan)}
        return in_place and lent == self._lent


def _hook_keys(values: Sequence[Value]) -> dict[int, list[int]]:
    return {slot: [*v.leaf.hooks] for slot, v in enumerate(values) if v.leaf and v.leaf.hooks}


def is_written_through(value: Value) -> bool:
    """Whether another library shares the memory of `value`, and must see each write."""
    return isinstance(value.pin, Loan) and value.pin.writable


def _require_only_writes(tracer: Tracer) -> None:
    """Refuse a call that has changed an outer tensor in any other way than by a write."""
    if any(keys != [*(node.hooks or ())] for node, keys in tracer.hooks_run.items()):
        raise NoReplay("it removes the hook of a tensor from outside")
    for value, before in tracer.outer.items():
        retains = value.retained is not None and value.retained is not before.retained
        if value.leaf is not before.leaf or (retains and before.retained is None):
            raise NoReplay("it changes which tensors from outside hold a `.grad`")
        is_untouched = value not in tracer.written and not isinstance(value, View)
        if is_untouched and value.node is not before.node:
            raise NoReplay("it changes which tensors from outside have a gradient")
        node = value._node if isinstance(value, View) and value.root in tracer.written else None
        if node is not None and node.order >= tracer.start:
            raise NoReplay("it gives a tensor a new gradient, and reads an older view of it")
        if (value.root or value) in tracer.written_through:
            raise NoReplay("it writes through a detached tensor from outside")
        # Whether a backward pass goes on past an outer result depends on that result's graph, which
        # differs from call to call.
        is_result = before.node not in (None, before.leaf) and value in tracer.inputs
        if tracer.has_backward and is_result and before.node and before.node.order < tracer.start:
            raise NoReplay("it has a backward pass, and uses a result from outside with a gradient")
