"""A finished trace: testing whether it fits a call, and replaying it on that call's tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from gradten._backend.cpu import huge_pages
from gradten._compile.capture import choose_runner
from gradten._compile.guards.allowed import module_of
from gradten._compile.guards.guard import Guard
from gradten._compile.inputs import Inputs, is_written_through
from gradten._compile.outcome import NewValues, Outcome, commit_write
from gradten._compile.program import Journal, ReplayProgram, Runner
from gradten._compile.structure import (
    Contents,
    NoReplay,
    is_rebuilt_by_attributes,
    key_of,
    make_builder,
)
from gradten._compile.tracer import Tracer
from gradten._core.autograd import Node
from gradten._core.dispatch import handle, wrap
from gradten._core.handles import handle_as
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import Meta, Value, is_tensor, pin_device
from gradten._spec.kinds import CUDA
from gradten._tensor import Tensor

if TYPE_CHECKING:
    from gradten._compile.taping import Taper

GATHER_AFTER = 32
"""After so many replays, a trace asks for huge pages for the weights that it reads."""

TAPE_AFTER = 1000
"""After so many replays, a trace puts its small steps on tapes."""


class Restart(Exception):
    """A replay failed before it changed anything. The plain function is run, to raise the error."""


Match = tuple[list[Value], list[object], bool]
"""The outer values by slot, the outer objects that the call returns, and `Inputs.are_unclaimed`."""


class _JournalEntry(NamedTuple):
    """What a journal key stands for: the value in a slot, or that value's `.grad`."""

    slot: int
    is_gradient: bool
    meta: Meta | None


class Trace:
    """All that is needed to replay one traced call. Raises `NoReplay` if that cannot be done.

    A trace refers to the call's objects weakly, and passes itself to `forget` when one is freed.
    """

    def __init__(
        self,
        tracer: Tracer,
        arguments: Sequence[Value],
        contents: Contents,
        result: object,
        forget: Callable[[Trace], object],
    ) -> None:
        if tracer.obstacle:
            raise NoReplay(tracer.obstacle)
        on_death = partial(_forget, ref(self), forget)
        returned = _contents_of(result, tracer)
        gradients = {node: node.grad for node in tracer.grads_set}
        if any(x is not None and x._value.node for x in gradients.values()):
            raise NoReplay("it leaves a `.grad` that has a graph")
        new = NewValues(tracer, [*returned.tensors, *filter(is_tensor, gradients.values())])
        inputs = self._inputs = Inputs(tracer, arguments, new, on_death)
        slots, leaves = inputs.slots, inputs.leaves
        outcome = self._outcome = Outcome(tracer, new, slots)
        self._steps, self._variables = tracer.steps, tracer.variables
        self._read = list(tracer.inputs.values())
        self._gradients = [
            (leaves[node], None, 0) if x is None else (leaves[node], x._meta, slots[x._value])
            for node, x in gradients.items()
        ]
        self._set_grads = [
            (tracer.entries[n], leaves[n]) for n in gradients if n not in tracer.grads_read
        ]
        self._entries = {
            key: _JournalEntry(leaves[held], True, tracer.gradient_types.get(held))
            if isinstance(held, Node)
            else _JournalEntry(slots[held], False, None)
            for held, key in tracer.entries.items()
        }
        self._replays, self._taping_at = 0, TAPE_AFTER
        self._taper: Taper | None = None
        self._rebound = [slots[value] for value in tracer.rebound]
        self._streams = [stream.bit_generator for stream in tracer.streams_to_rewind]
        self._is_atomic = outcome.moves_nodes or any(step.mutates for step in tracer.steps)
        on_gpu = any(meta and isinstance(meta.device, CUDA) for meta in tracer.variables.metas)
        self._gpu = pin_device("cuda") if on_gpu else None
        wanted = self._plan_result(tracer, contents, result, slots)
        self._guard = Guard(tracer.state.log, wanted, on_death)
        # An argument key compares a dict or a dataclass by its contents. If the function also
        # reaches such an object through its state, it can tell which object it was given, as by
        # `is`. So the identity of those objects is compared too.
        self._reached = tracer.state.log.reached_among({*map(type, contents.containers)})
        self._container_ids = self._ids_if_reached(contents)
        inputs.forget_trace()
        if any(map(is_written_through, tracer.written)) and not self._writes_in_place:
            raise NoReplay("it writes to memory that another library has, and needs the old values")

    def _ids_if_reached(self, contents: Contents) -> list[int | None]:
        return [id(each) if id(each) in self._reached else None for each in contents.containers]

    def _plan_result(
        self, tracer: Tracer, contents: Contents, result: object, slots: dict[Value, int]
    ) -> list[object]:
        """Make the builder of the result, and return the outer objects that the result holds.

        The builder takes the arguments' tensors and containers, and then one object for each item
        of `_made`: a new tensor of that type and slot, or for `None` the next outer object.
        """
        given = {id(x): index for index, x in enumerate([*contents.tensors, *contents.containers])}
        offset = len(contents.tensors) + len(contents.containers)
        wanted: list[object] = []
        self._made: list[tuple[Meta, int] | None] = []
        copied: set[int] = set()
        made: list[Value] = []

        def slot(item: object) -> int | None:
            if id(item) not in given:
                if tracer.state.log.reaches(item):
                    wanted.append(item)
                    self._made.append(None)
                elif is_tensor(item):
                    self._made.append((item._meta, slots[item._value]))
                    made.append(item._value)
                elif id(item) in copied and not _may_repeat(item):
                    raise NoReplay(f"it returns one new {type(item).__name__} twice")
                else:
                    copied.add(id(item))
                    return None
                given[id(item)] = offset + len(self._made) - 1
            return given[id(item)]

        self._result = make_builder(result, slot)
        # If several tensors share a value, they must be listed, so that their types change alike.
        tensors = len(self._made) - len(wanted) + len(contents.tensors)
        values = {x._value for x in contents.tensors}.union(made)
        self._lists_handles = self._outcome.has_aliases or tensors > len(values)
        if self._lists_handles:
            for x in tracer.state.tensors:
                _register(x)
        return wanted

    @cached_property
    def _program(self) -> ReplayProgram:
        """The program is built at the first replay, since many traces are never replayed."""
        return ReplayProgram(self._steps, self._variables, self._read, self._outcome.variables)

    @cached_property
    def _lenders(self) -> set[int]:
        """The slots of the inputs whose memory a result uses."""
        return self._outcome.plan_memory(self._program, self._inputs.read)

    @cached_property
    def _targets(self) -> list[tuple[int, bool]]:
        """Each slot that the program overwrites, and whether older graphs keep its old elements."""
        writers = dict(self._outcome.written)
        slots = [self._inputs.read[index] for index in self._program.written]
        return [(slot, writers[slot] is None) for slot in slots]

    @cached_property
    def _run(self) -> Runner:
        program, outcome = self._program, self._outcome
        if outcome.saves:
            # A CUDA graph would have to copy out every array that is saved for the backward pass.
            return program.run
        replaced = {leaf for _, leaf in self._set_grads}
        dropped = [at for leaf, meta, at in self._gradients if meta and leaf in replaced]
        return choose_runner(program, outcome.positions(dropped))

    @cached_property
    def _writes_in_place(self) -> bool:
        return set(self._program.in_place()).issuperset(range(len(self._outcome.written)))

    def fit(self, arguments: Sequence[Value], contents: Contents) -> Match | str:
        """The `Match` for a call with this trace's argument key, or else a text on what differs."""
        if self._reached and self._ids_if_reached(contents) != self._container_ids:
            return "an argument that it also reaches in another way"
        objects = self._guard.test(contents.objects)
        if isinstance(objects, str):
            return objects
        if self._gpu is not None and pin_device("cuda") != self._gpu:
            return "the current GPU"
        values = self._inputs.values(arguments)
        if isinstance(values, str):
            return values
        # An optimiser writes to many values, which rarely have claims. One test covers them all.
        lenders, is_unclaimed = self._lenders, self._inputs.are_unclaimed(values)
        if (lenders or self._inputs.depends_on_memory) and not self._inputs.memory_matches(
            values, lenders, self._writes_in_place, is_unclaimed
        ):
            return "how its tensors lie in memory"
        return values, objects, is_unclaimed

    def replay(self, fit: Match, contents: Contents) -> object:
        values, objects, is_unclaimed = fit
        self._replays = replays = self._replays + 1
        if replays == GATHER_AFTER:
            huge_pages.gather([values[slot].data for slot in self._inputs.read])
        if replays >= self._taping_at:
            self._advance_taping()
        if self._is_atomic:
            with uninterrupted():
                self._compute(values, is_unclaimed)
        else:
            self._compute(values, is_unclaimed)
        outer = iter(objects)
        made = [
            next(outer) if each is None else handle(each[0], values[each[1]]) for each in self._made
        ]
        if self._lists_handles:
            for x in filter(is_tensor, [*contents.tensors, *made]):
                _register(x)
        return self._result([*contents.tensors, *contents.containers, *made])

    def _advance_taping(self) -> None:
        """Watch the next replay, or after such a replay, put the small steps on tapes."""
        taper, self._taper, self._taping_at = self._taper, None, sys.maxsize
        if taper is not None:
            self._run = self._program.run
            self._run = taper.taped()
        elif not _can_tape():
            self._taping_at = self._replays + TAPE_AFTER
        elif self._gpu is None:
            from gradten._compile.taping import Taper

            self._taper = Taper(self._program)
            self._run, self._taping_at = self._taper.watching(), self._replays + 1

    def _compute(self, values: list[Any], is_unclaimed: bool) -> None:
        """Run the program, update the written values, and append the new values to `values`."""
        run, parents = self._run, self._outcome.parents(values)
        for slot in self._rebound:
            _detach_twin(values[slot])
        inputs = [values[slot].data for slot in self._inputs.read]
        if is_unclaimed:
            writable = [True] * len(self._targets)
        else:
            writable = [
                values[slot].is_writable(keep_saved) and values[slot].origin is None
                for slot, keep_saved in self._targets
            ]
        # An old gradient waits in the journal until the step at which the function would drop it.
        journal: Journal = {}
        for key, slot in self._set_grads:
            leaf = values[slot].leaf
            journal[key], leaf.grad = leaf.grad, None
        positions = [stream.state for stream in self._streams] if self._streams else []
        try:
            arrays = run(inputs, writable, journal)
        except BaseException as error:
            if not self._recover(error, values, journal):
                raise
            for stream, position in zip(self._streams, positions, strict=True):
                stream.state = position
            raise Restart from None
        self._outcome.apply(values, arrays, parents, is_unclaimed)
        for slot, meta, source in self._gradients:
            values[slot].leaf.grad = None if meta is None else handle(meta, values[source])

    def _recover(self, error: BaseException, values: Sequence[Any], journal: Journal) -> bool:
        """Handle a failed replay, and return whether the call can restart as a plain call.

        If it cannot, the journal is applied, which leaves the tensors as the plain function would.
        """
        steps, index = self._program.steps, self._program.stopped_at(error)
        restarts = isinstance(error, Exception) and index is not None and steps[index].may_fail
        restarts = restarts and not any(step.irreversible for step in steps[:index])
        writers = dict(self._outcome.written)
        with uninterrupted():
            for key, data in journal.items():
                slot, is_gradient, meta = self._entries[key]
                if is_tensor(data) or (is_gradient and data is None and not restarts):
                    values[slot].leaf.grad = data
                elif is_gradient and not restarts:
                    values[slot].leaf.grad = _wrap_shared(meta, data)
                elif not restarts:
                    commit_write(values[slot], data, writers[slot])
                    values[slot].share()
        if not restarts and isinstance(error, Exception) and index is not None:
            step = steps[index]
            if step.line:
                error.add_note(f"in a replay of {step.line}")
            if step.explain:
                step.explain(error)
        return restarts


def _can_tape() -> bool:
    """Tapes need the GIL and Numba. Loading Numba would take longer than they may save."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return has_gil and "numba" in sys.modules


def _detach_twin(value: Value) -> None:
    """Let an earlier `.data` of `value` keep the present elements, as assigning `.data` does."""
    if (twin := value.twin) is not None:
        value.twin = twin.origin = None
        value.share()
        twin.share()


def _register(x: Tensor) -> None:
    """List `x`, so that its type follows if a write through another tensor gives it a gradient."""
    if x._meta.can_gain_gradient:
        handle_as(x._meta, x)


def _wrap_shared(meta: Meta | None, data: object) -> Tensor:
    assert meta is not None
    tensor = wrap(meta, data)
    tensor._value.shared = True
    return tensor


def _forget(trace: ref[Trace], forget: Callable[[Trace], object], _: object) -> None:
    if (found := trace()) is not None:
        forget(found)


def _may_repeat(item: object) -> bool:
    """Whether nothing changes the object, so that a result may hold two copies in place of one."""
    return isinstance(item, tuple | type) or module_of(item) == "gradten.distributions.constraints"


def _contents_of(result: object, tracer: Tracer) -> Contents:
    """What a result holds, also within the distributions that the call has made."""
    contents, opened = Contents([], [], []), set()
    key_of(result, contents)
    for each in contents.objects:  # The list grows while it is read.
        is_new = is_rebuilt_by_attributes(type(each)) and not tracer.state.log.reaches(each)
        if is_new and id(each) not in opened:
            opened.add(id(each))
            key_of(vars(each), contents)
    return contents
