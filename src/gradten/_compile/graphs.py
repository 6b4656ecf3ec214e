"""A program as one graph of its device, whose arrays must stay at the same addresses."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Collection, Sequence

from gradten._backend.protocol import Array, Backend, Graph
from gradten._compile.program import Journal, Program, Runner
from gradten._core.storage import Meta

MIN_KERNELS = 12
"""Fewer are launched as quickly one by one."""

_BYTES_PER_KERNEL = 1 << 21
"""About what a GPU copies in the time that the host saves on a launch."""


def runner(program: Program, lendable: Collection[int]) -> Runner:
    """`program.run`, through a graph if one can serve. For `lendable`, see `_Graphed`."""
    used = (v for step in program.steps for v in (*step.operands, *step.results))
    metas = [meta for v in (*used, *program.outputs) if (meta := program.variables.metas[v])]
    kernels = sum(
        not (step.view or step.on_host) and step.journal is None for step in program.steps
    )
    alone = len({meta.device for meta in metas}) == 1 and not any(meta.sparse for meta in metas)
    if alone and metas[0].backend.captures and kernels >= MIN_KERNELS and _is_local(program):
        return _Graphed(program, metas[0].backend, kernels, lendable).run
    return program.run


def _is_local(program: Program) -> bool:
    """Whether no step waits for the device or a process, and the host's steps can all run first.

    They cannot if an optimiser steps twice, since its settings may change in between.
    """
    settings = [step.operands[0] for step in program.steps if step.mutates]
    waits = any(step.collective or step.reads for step in program.steps)
    return len(set(settings)) == len(settings) and not waits


class _Graphed:
    """Captures once two runs in a row have shown which inputs stay in place, as parameters do.

    The other inputs are copied in, and the outputs are copied out. But the `lendable` outputs,
    which are gradients that the next step drops, are handed out as they are. Whenever the graph's
    arrays are not free or not the right ones, the program runs without it.
    """

    def __init__(
        self, program: Program, backend: Backend, kernels: int, lendable: Collection[int]
    ) -> None:
        self._program, self._backend, self._kernels = program, backend, kernels
        self._lendable = lendable
        self._lock = threading.Lock()
        self._possible = True
        self._last: list[Callable[[], Array]] | None = None
        self._graph: Graph | None = None
        self._inputs: list[Array] = []
        self._moving: list[int] = []
        self._fixed: list[int] = []
        self._copied: list[int] = []
        self._references: list[int] = []

    def run(self, inputs: list[Array], writable: Sequence[bool], journal: Journal) -> list[Array]:
        if self._possible and self._lock.acquire(blocking=False):
            try:
                journal.clear()  # It holds the last step's gradients, which the graph must reuse.
                if all(writable) and (graph := self._ready(inputs)):
                    return self._launch(graph, inputs)
            finally:
                self._lock.release()
        return self._program.run(inputs, writable, journal)

    def _ready(self, inputs: list[Array]) -> Graph | None:
        if self._graph and all(inputs[place] is self._inputs[place] for place in self._fixed):
            return self._graph if self._counted(self._graph) == self._references else None
        self._graph, self._inputs = None, []
        last, self._last = self._last, list(map(weakref.ref, inputs))
        if last is not None:
            self._last = None
            self._capture(inputs, {i for i, array in enumerate(inputs) if last[i]() is not array})
        return self._graph

    def _capture(self, inputs: list[Array], moved: set[int]) -> None:
        program = self._program
        self._moving = sorted(moved.union(self._moving) - set(program.written))
        if not moved.isdisjoint(program.written):
            return
        self._fixed = [place for place in range(len(inputs)) if place not in self._moving]
        kept = {*self._lendable, *program.in_place()}
        self._copied = [place for place in range(len(program.outputs)) if place not in kept]
        copies = [self._meta(program.inputs[place]) for place in self._moving]
        copies += [self._meta(program.outputs[place]) for place in self._copied]
        cost = sum(1 + meta.size * meta.dtype.itemsize / _BYTES_PER_KERNEL for meta in copies)
        own = list(inputs)
        if cost < self._kernels / 2:
            for place in self._moving:
                own[place] = self._copy(own[place], program.inputs[place])
            writable = [True] * len(program.written)
            graph = self._backend.capture(lambda host: program.function(host)([*own], writable, {}))
            self._graph, self._inputs = graph, own
        self._possible = self._graph is not None
        self._references = self._counted(self._graph) if self._graph else []

    def _launch(self, graph: Graph, inputs: list[Array]) -> list[Array]:
        for place in self._moving:
            self._backend.write(self._inputs[place], inputs[place])
        graph.launch()
        outputs = list(graph.results)
        for place in self._copied:
            outputs[place] = self._copy(outputs[place], self._program.outputs[place])
        return outputs

    def _counted(self, graph: Graph) -> list[int]:
        """The references to the arrays that are lent. A view refers to the array's `base`."""
        lent = [graph.results[place] for place in self._lendable]
        return list(map(sys.getrefcount, [*lent, *(x.base for x in lent if x.base is not None)]))

    def _meta(self, variable: int) -> Meta:
        return self._program.variables.meta(variable)

    def _copy(self, array: Array, variable: int) -> Array:
        return self._backend.astype(array, self._meta(variable).array_type.dtype)
