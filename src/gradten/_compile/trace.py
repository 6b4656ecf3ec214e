"""A finished trace: when it fits a call, and how its program is tied to that call's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from gradten._compile.fitting import Fitting, is_written_through
from gradten._compile.graphs import runner
from gradten._compile.outcome import Outcome, Survey, commit
from gradten._compile.program import Journal, Program, Runner
from gradten._compile.structure import NoReplay, Parts, builder, form
from gradten._compile.tracer import Tracer
from gradten._core.autograd import Node
from gradten._core.dispatch import handle, wrap
from gradten._core.interrupts import uninterrupted
from gradten._core.namesakes import renamed
from gradten._core.storage import Meta, Value, is_tensor, pin_device
from gradten._spec.kinds import CUDA

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


class Restart(Exception):
    """A replay has failed before it changed anything, so the plain function can show why."""


Fit = tuple[list[Value], list[object]]
"""A call's older values by their places, and the older objects that it returns."""


class _Entry(NamedTuple):
    """What a key of the journal stands for: the value at a place, or that value's `.grad`."""

    place: int
    is_gradient: bool
    meta: Meta | None


class Trace:
    """It refers only weakly to the call's objects, and is given to `forget` when one has died."""

    def __init__(
        self,
        tracer: Tracer,
        arguments: Sequence[Value],
        parts: Parts,
        result: object,
        forget: Callable[[Trace], object],
    ) -> None:
        if tracer.obstacle:
            raise NoReplay(tracer.obstacle)
        on_death = partial(_forget, ref(self), forget)
        returned = Parts([], [], [])
        form(result, returned)
        gradients = {node: node.grad for node in tracer.set}
        if any(x is not None and x._value.node for x in gradients.values()):
            raise NoReplay("it leaves a `.grad` that has a graph")
        survey = Survey(tracer, [*returned.tensors, *filter(is_tensor, gradients.values())])
        fitting = self._fitting = Fitting(tracer, arguments, survey, on_death)
        places, leaves = fitting.places, fitting.leaves
        outcome = self._outcome = Outcome(tracer, survey, places)
        self._steps, self._variables = tracer.steps, tracer.variables
        self._read = list(tracer.inputs.values())
        self._gradients = [
            (leaves[node], None, 0) if x is None else (leaves[node], x._meta, places[x._value])
            for node, x in gradients.items()
        ]
        self._cleared = [(tracer.entries[n], leaves[n]) for n in gradients if n not in tracer.found]
        self._entries = {
            key: _Entry(leaves[held], True, tracer.gradient_types.get(held))
            if isinstance(held, Node)
            else _Entry(places[held], False, None)
            for held, key in tracer.entries.items()
        }
        self._parted = [places[value] for value in tracer.parted]
        self._streams = [stream.bit_generator for stream in tracer.rewound]
        self._is_atomic = outcome.moves_nodes or any(step.mutates for step in tracer.steps)
        on_gpu = any(meta and isinstance(meta.device, CUDA) for meta in tracer.variables.metas)
        self._gpu = pin_device("cuda") if on_gpu else None
        self._guard = tracer.state.guard(self._plan_result(tracer, parts, result, places), on_death)
        # A form takes a dict or a dataclass by its contents. But if the state holds such an object
        # too, the function can tell which one it was given, as by `is` or as a key.
        self._held = tracer.state.reached_among({*map(type, parts.containers)})
        self._given = self._held_among(parts)
        fitting.forget_trace()
        if any(map(is_written_through, tracer.written)) and not self._writes_in_place:
            raise NoReplay("it writes to memory that another library has, and needs the old values")

    def _held_among(self, parts: Parts) -> list[int | None]:
        return [id(each) if id(each) in self._held else None for each in parts.containers]

    def _plan_result(
        self, tracer: Tracer, parts: Parts, result: object, places: dict[Value, int]
    ) -> list[object]:
        """A result is built from the arguments' parts, the state's objects and the new tensors."""
        given = {id(x): index for index, x in enumerate([*parts.tensors, *parts.containers])}
        offset = len(parts.tensors) + len(parts.containers)
        wanted: list[object] = []
        self._made: list[tuple[Meta, int] | None] = []
        copied: set[int] = set()
        made: list[Value] = []

        def place(item: object) -> int | None:
            if id(item) not in given:
                if tracer.state.reaches(item):
                    wanted.append(item)
                    self._made.append(None)
                elif is_tensor(item):
                    self._made.append((item._meta, places[item._value]))
                    made.append(item._value)
                elif id(item) in copied and not isinstance(item, tuple | type):
                    raise NoReplay(f"it returns one new {type(item).__name__} twice")
                else:
                    copied.add(id(item))
                    return None
                given[id(item)] = offset + len(self._made) - 1
            return given[id(item)]

        self._result = builder(result, place)
        self._registers = self._outcome.has_aliases or len(self._made) + len(parts.tensors) > len(
            {x._value for x in parts.tensors}.union(made)
        ) + len(wanted)
        if self._registers:
            for x in tracer.state.tensors:
                _register(x)
        return wanted

    @cached_property
    def _program(self) -> Program:
        """Built at the first replay, which many traces never see."""
        return Program(self._steps, self._variables, self._read, self._outcome.variables)

    @cached_property
    def _lenders(self) -> set[int]:
        return self._outcome.plan_memory(self._program, self._fitting.inputs)

    @cached_property
    def _targets(self) -> list[tuple[int, bool]]:
        """The places that the program overwrites, and whether older graphs keep what they saved."""
        writers = dict(self._outcome.written)
        places = [self._fitting.inputs[index] for index in self._program.written]
        return [(place, writers[place] is None) for place in places]

    @cached_property
    def _run(self) -> Runner:
        program, outcome = self._program, self._outcome
        if outcome.saves:
            # A graph would have to copy all that is saved for the backward pass.
            return program.run
        cleared = {leaf for _, leaf in self._cleared}
        dropped = [at for leaf, meta, at in self._gradients if meta and leaf in cleared]
        return runner(program, outcome.positions(dropped))

    @cached_property
    def _writes_in_place(self) -> bool:
        return set(self._program.in_place()).issuperset(range(len(self._outcome.written)))

    def fit(self, arguments: Sequence[Value], parts: Parts) -> Fit | str:
        """What a replay of a call with the same form of arguments needs, or what has changed."""
        if self._held and self._held_among(parts) != self._given:
            return "an argument that it also reaches in another way"
        objects = self._guard.test(parts.objects)
        if isinstance(objects, str):
            return objects
        if self._gpu is not None and pin_device("cuda") != self._gpu:
            return "the current GPU"
        values = self._fitting.values(arguments)
        if isinstance(values, str):
            return values
        lenders = self._lenders
        if (lenders or self._fitting.minds_memory) and not self._fitting.lie_alike(
            values, lenders, self._writes_in_place
        ):
            return "how its tensors lie in memory"
        return values, objects

    def replay(self, fit: Fit, parts: Parts) -> object:
        values, objects = fit
        if self._is_atomic:
            with uninterrupted():
                self._compute(values)
        else:
            self._compute(values)
        older = iter(objects)
        made = [
            next(older) if each is None else handle(each[0], values[each[1]]) for each in self._made
        ]
        if self._registers:
            for x in filter(is_tensor, [*parts.tensors, *made]):
                _register(x)
        return self._result([*parts.tensors, *parts.containers, *made])

    def _compute(self, values: list[Any]) -> None:
        run, parents = self._run, self._outcome.parents(values)
        for place in self._parted:
            _part_from_twin(values[place])
        inputs = [values[place].data for place in self._fitting.inputs]
        # An optimiser writes to many values, on which there mostly are no claims to ask about.
        is_unclaimed = self._fitting.are_unclaimed(values)
        if is_unclaimed:
            writable = [True] * len(self._targets)
        else:
            writable = [
                values[place].is_writable(keeps) and values[place].origin is None
                for place, keeps in self._targets
            ]
        # The journal holds an old gradient until the step at which the function drops it.
        journal: Journal = {}
        for key, place in self._cleared:
            leaf = values[place].leaf
            journal[key], leaf.grad = leaf.grad, None
        positions = [stream.state for stream in self._streams] if self._streams else []
        try:
            arrays = run(inputs, writable, journal)
        except BaseException as error:
            if not self._fail(error, values, journal):
                raise
            for stream, position in zip(self._streams, positions, strict=True):
                stream.state = position
            raise Restart from None
        self._outcome.apply(values, arrays, parents, is_unclaimed)
        for place, meta, source in self._gradients:
            values[place].leaf.grad = None if meta is None else handle(meta, values[source])

    def _fail(self, error: BaseException, values: Sequence[Any], journal: Journal) -> bool:
        """Leave what the plain function would have left, or tell that the call can start again."""
        steps, index = self._program.steps, self._program.stopped_at(error)
        restarts = isinstance(error, Exception) and index is not None and steps[index].may_fail
        restarts = restarts and not any(step.lasting for step in steps[:index])
        writers = dict(self._outcome.written)
        with uninterrupted():
            for key, data in journal.items():
                place, is_gradient, meta = self._entries[key]
                if is_tensor(data) or (is_gradient and data is None and not restarts):
                    values[place].leaf.grad = data
                elif is_gradient and not restarts:
                    values[place].leaf.grad = _shared(meta, data)
                elif not restarts:
                    commit(values[place], data, writers[place])
                    values[place].share()
        if not restarts and isinstance(error, Exception) and index is not None:
            step = steps[index]
            if step.line:
                error.add_note(f"in a replay of {step.line}")
            if step.explain:
                step.explain(error)
        return restarts


def _part_from_twin(value: Value) -> None:
    """Leave what `.data` gave earlier with the present values, as setting `.data` does."""
    if (twin := value.twin) is not None:
        value.twin = twin.origin = None
        value.share()
        twin.share()


def _register(x: Tensor) -> None:
    """Let a write through another tensor on the same memory put a gradient in the type of `x`."""
    if x._meta.can_gain_gradient:
        renamed(x._meta, x)


def _shared(meta: Meta | None, data: object) -> Tensor:
    assert meta is not None
    tensor = wrap(meta, data)
    tensor._value.shared = True
    return tensor


def _forget(trace: ref[Trace], forget: Callable[[Trace], object], _: object) -> None:
    if (found := trace()) is not None:
        forget(found)
