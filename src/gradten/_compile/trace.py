"""A finished trace: when it fits a call, and how its program is tied to that call's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from gradten._autograd import Node, Watch
from gradten._compile.backward import Backward
from gradten._compile.graphs import runner
from gradten._compile.program import Program, Runner
from gradten._compile.state import State
from gradten._compile.structure import HOLE, Parts, form, rebuilt
from gradten._compile.tracer import Tracer
from gradten._ops.dispatch import handle, wrap
from gradten._storage import Meta, Value


class NoReplay(Exception):
    """A replay would not do what the function does. The text says why."""


class _Leaf(NamedTuple):
    """An older leaf whose `.grad` the trace uses: that of an argument, by its place, or a node."""

    holder: int | Node

    def of(self, arguments: Sequence[Value]) -> Node:
        node = arguments[self.holder].leaf if isinstance(self.holder, int) else self.holder
        assert node is not None
        return node


class Trace:
    """A replay numbers its values: the arguments, the fixed ones, the gradients found, the new."""

    def __init__(
        self, tracer: Tracer, state: State, arguments: Sequence[Value], result: object
    ) -> None:
        parts = Parts([], [])
        form(result, parts)
        for held in parts.objects:
            if not state.reaches(held) and not isinstance(held, type):
                raise NoReplay(f"it returns a new {type(held).__name__}")
        self._result = rebuilt(result, repeat(HOLE))
        captured = {x._value for x in state.tensors}
        found = [x._value for x in tracer.found.values() if x is not None]
        if not captured.union(arguments).isdisjoint(found):
            raise NoReplay("it gets one tensor both as a `.grad` and in another way")

        # Looking a result up makes it known to the tracer, if it is an older tensor.
        variables = {x._value: tracer.variable(x) for x in parts.tensors}
        older = captured.union(arguments, found, tracer.outside)
        new = {x._value: x for x in parts.tensors if x._value not in older}
        graded = {value: x for value, x in new.items() if value.node is not None}
        if any(v.leaf or (v.node and v.node.order < tracer.start) for v in graded):
            raise NoReplay("it returns a new trainable tensor")
        gradients = {node: node.grad for node in tracer.set if node.grad is not None}
        if any(x._value.node for x in gradients.values()):
            raise NoReplay("it leaves a `.grad` that has a graph")
        stored = [*tracer.written.values(), *map(tracer.variable, gradients.values())]
        watched = {value for value in tracer.outside if value.watch is not None}
        self._backward = Backward(tracer, list(graded.values())) if graded else None
        if any(each.value.node is not each.node for each in tracer.outside.values()):
            raise NoReplay("it writes a result with a gradient to a tensor from outside")
        for step in tracer.steps:
            owner = getattr(step.kernel, "__self__", None) if step.on_host else None
            if owner is not None and not state.reaches(owner):
                raise NoReplay(f"it makes a new {type(owner).__name__}")
        if tracer.obstacle:
            raise NoReplay(tracer.obstacle)

        given = {*arguments, *found}
        used = dict.fromkeys([*tracer.outside, *(v for v in variables if v not in new)])
        self._fixed = [value for value in used if value not in given]
        place = {value: i for i, value in enumerate([*arguments, *self._fixed, *found, *new])}
        self._captured = captured.union(self._fixed)
        self._pinned = [value if value in captured else None for value in arguments]
        self._unreached = [(v, v.node) for v in self._fixed if v not in captured]
        self._guard = state.guard()

        leaves = {v.leaf: i for i, v in enumerate(arguments) if v.leaf is not None}
        leaf = {node: _Leaf(leaves.get(node, node)) for node in (*tracer.found, *tracer.set)}
        self._found: list[tuple[_Leaf, Meta | None]] = [
            (leaf[node], None if x is None else x._meta) for node, x in tracer.found.items()
        ]
        self._cleared = [leaf[n] for n in tracer.set if n not in tracer.found or n not in gradients]
        self._gradients = [(leaf[node], x._meta) for node, x in gradients.items()]
        self._inputs = [place[value] for value in tracer.outside]
        self._written = [place[value] for value in tracer.written]
        self._watched = {place[value] for value in watched}
        self._new = [type(value) for value in new]
        self._graded = [place[value] for value in graded]
        self._parents = [place[v] for v in self._backward.take_parents()] if self._backward else []
        self._returned = [(x._meta, place[x._value]) for x in parts.tensors]
        self._steps, self._variables = tracer.steps, tracer.variables
        self._read = [each.variable for each in tracer.outside.values()]
        self._outputs = [*stored, *(variables[value] for value in new)]

    @cached_property
    def _program(self) -> Program:
        """Built at the first replay, which many traces never see."""
        outputs = self._outputs
        if self._backward:
            self._backward.choose_saved(outputs)
            outputs = [*outputs, *self._backward.saved]
        return Program(self._steps, self._variables, self._read, outputs)

    @cached_property
    def _run(self) -> Runner:
        program, first = self._program, len(self._written)
        if len(program.outputs) > len(self._outputs):
            # A graph would have to copy all that is saved for the backward pass.
            return program.run
        dropped = (i for i, (leaf, _) in enumerate(self._gradients, first) if leaf in self._cleared)
        return runner(program, list(dropped))

    @cached_property
    def _targets(self) -> list[int]:
        return [self._inputs[index] for index in self._program.written]

    @cached_property
    def _lent(self) -> tuple[list[int], list[int]]:
        """The values whose memory lives on: those that a write must copy, and those to watch.

        A parameter that is only saved for the backward pass is watched, as it would be uncompiled.
        """
        program = self._program
        shown = {self._inputs[index] for index in program.lent(self._outputs)}
        lent = {self._inputs[index] for index in program.lent(program.outputs)}
        watched = (lent - shown - set(self._written)) & self._watched
        return list(lent - watched), list(watched)

    def misfit(self, arguments: Sequence[Value]) -> str | None:
        """What keeps the trace from serving a call with the same form of arguments."""
        for value, pinned in zip(arguments, self._pinned, strict=True):
            if value is not pinned and (pinned is not None or value in self._captured):
                return "an argument that it also reaches in another way"
        for leaf, meta in self._found:
            gradient = leaf.of(arguments).grad
            if (None if gradient is None else gradient._meta) is not meta:
                return "a .grad"
        for value, node in self._unreached:
            if value.node is not node:
                return "a parameter"
        return self._guard.broken()

    def replay(self, arguments: Sequence[Value]) -> object:
        program = self._program
        values = [*arguments, *self._fixed]
        values += [leaf.of(arguments).grad._value for leaf, meta in self._found if meta]
        inputs = [values[place].data for place in self._inputs]
        # Most values are not watched, and a call for each would cost as much as a small kernel.
        targets = map(values.__getitem__, self._targets)
        writable = [x.is_writable() if x.watch else not x.shared for x in targets]
        written = [values[place] for place in self._written]
        for leaf in self._cleared:
            leaf.of(arguments).grad = None
        try:
            outputs = zip(self._run(inputs, writable), program.exclusive, strict=True)
        finally:
            # Even a replay that failed may have written.
            for value in written:
                if value.watch:
                    value.overwritten_by("a compiled function")
        shared, watched = self._lent
        for place in shared:
            values[place].shared = True
        for value, (data, exclusive) in zip(written, outputs, strict=False):
            value.data, value.shared = data, not exclusive
        for (leaf, meta), (data, _) in zip(self._gradients, outputs, strict=False):
            gradient = leaf.of(arguments).grad = wrap(meta, data)
            gradient._value.shared = True
        for kind, (data, exclusive) in zip(self._new, outputs, strict=False):
            values.append(value := kind())
            value.data, value.shared = data, not exclusive
        if self._backward:
            parents = [values[place] for place in self._parents]
            watches = [_watch(values[place]) for place in watched]
            nodes = self._backward.nodes(parents, [data for data, _ in outputs], watches)
            for place, node in zip(self._graded, nodes, strict=True):
                values[place].node = node
        tensors = [handle(meta, values[place]) for meta, place in self._returned]
        return tensors[0] if self._result is HOLE else rebuilt(self._result, iter(tensors))


def _watch(value: Value) -> Watch:
    if value.watch is None:
        value.watch = Watch()
    return value.watch
