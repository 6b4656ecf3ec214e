"""Running a program as one captured CUDA graph, which saves the cost of launching each kernel.

A captured graph always uses the same addresses, so arrays that move are copied in and out.
"""

import sys
import threading
import weakref
from collections.abc import Callable, Collection, Sequence

from gradten._backend.protocol import Array, Backend, CapturedGraph
from gradten._compile.program import Journal, ReplayProgram, Runner
from gradten._core.storage import Meta

MIN_KERNELS = 12
"""A program with fewer kernels is as quick without a graph."""

_BYTES_PER_KERNEL = 1 << 21
"""About how many bytes a GPU copies in the time that the graph saves on one launch."""


def choose_runner(program: ReplayProgram, lendable: Collection[int]) -> Runner:
    """`program.run`, or a function that uses a graph. For `lendable`, see `_GraphRunner`."""
    used = (v for step in program.steps for v in (*step.operands, *step.results))
    metas = [meta for v in (*used, *program.outputs) if (meta := program.variables.metas[v])]
    kernels = sum(
        not (step.view or step.on_host) and step.journal is None for step in program.steps
    )
    is_uniform = len({meta.device for meta in metas}) == 1 and not any(m.sparse for m in metas)
    if (
        is_uniform
        and metas[0].backend.captures
        and kernels >= MIN_KERNELS
        and _is_capturable(program)
    ):
        return _GraphRunner(program, metas[0].backend, kernels, lendable).run
    return program.run


def _is_capturable(program: ReplayProgram) -> bool:
    """Whether no step waits for the device or a process, and the host's steps can all run first.

    The host's steps cannot run first if an optimiser steps twice, since a schedule may change the
    optimiser's settings in between.
    """
    settings = [step.operands[0] for step in program.steps if step.mutates]
    waits = any(step.collective or step.reads for step in program.steps)
    return len(set(settings)) == len(settings) and not waits


class _GraphRunner:
    """Captures a program once two runs have shown which inputs keep their address (parameters do).

    The other inputs are copied in, and the outputs are copied out. The `lendable` outputs are
    gradients that the next call drops, so they are returned without a copy. If one of those is
    still in use at the next call, the program runs without the graph.
    """

    def __init__(
        self, program: ReplayProgram, backend: Backend, kernels: int, lendable: Collection[int]
    ) -> None:
        self._program, self._backend, self._kernels = program, backend, kernels
        self._lendable = lendable
        self._lock = threading.Lock()
        self._possible = True
        self._last: list[Callable[[], Array]] | None = None
        self._graph: CapturedGraph | None = None
        self._inputs: list[Array] = []
        self._moving: list[int] = []
        self._fixed: list[int] = []
        self._copied: list[int] = []
        self._references: list[int] = []

    def run(self, inputs: list[Array], writable: Sequence[bool], journal: Journal) -> list[Array]:
        if self._possible and self._lock.acquire(blocking=False):
            try:
                # The journal holds the last call's gradients, whose memory the graph reuses.
                journal.clear()
                if all(writable) and (graph := self._usable_graph(inputs)):
                    return self._launch(graph, inputs)
            finally:
                self._lock.release()
        return self._program.run(inputs, writable, journal)

    def _usable_graph(self, inputs: list[Array]) -> CapturedGraph | None:
        """The graph, if it can run on these inputs now. It is captured when that is due."""
        if self._graph and all(inputs[i] is self._inputs[i] for i in self._fixed):
            return self._graph if self._count_references(self._graph) == self._references else None
        self._graph, self._inputs = None, []
        last, self._last = self._last, list(map(weakref.ref, inputs))
        if last is not None:
            self._last = None
            self._capture(inputs, {i for i, array in enumerate(inputs) if last[i]() is not array})
        return self._graph

    def _capture(self, inputs: list[Array], moved: set[int]) -> None:
        """Capture the graph, unless the copies would cost more time than it saves."""
        program = self._program
        self._moving = sorted(moved.union(self._moving) - set(program.written))
        if not moved.isdisjoint(program.written):
            return
        self._fixed = [i for i in range(len(inputs)) if i not in self._moving]
        uncopied = {*self._lendable, *program.in_place()}
        self._copied = [i for i in range(len(program.outputs)) if i not in uncopied]
        copies = [self._meta(program.inputs[i]) for i in self._moving]
        copies += [self._meta(program.outputs[i]) for i in self._copied]
        cost = sum(1 + meta.size * meta.dtype.itemsize / _BYTES_PER_KERNEL for meta in copies)
        held = list(inputs)
        if cost < self._kernels / 2:
            for i in self._moving:
                held[i] = self._copy(held[i], program.inputs[i])
            writable = [True] * len(program.written)
            graph = self._backend.capture(
                lambda host: program.function(host)([*held], writable, {})
            )
            self._graph, self._inputs = graph, held
        self._possible = self._graph is not None
        self._references = self._count_references(self._graph) if self._graph else []

    def _launch(self, graph: CapturedGraph, inputs: list[Array]) -> list[Array]:
        for i in self._moving:
            self._backend.write(self._inputs[i], inputs[i])
        graph.launch()
        outputs = list(graph.results)
        for i in self._copied:
            outputs[i] = self._copy(outputs[i], self._program.outputs[i])
        return outputs

    def _count_references(self, graph: CapturedGraph) -> list[int]:
        """The reference counts of the lent arrays, and of their bases, to which views refer."""
        lent = [graph.results[i] for i in self._lendable]
        return list(map(sys.getrefcount, [*lent, *(x.base for x in lent if x.base is not None)]))

    def _meta(self, variable: int) -> Meta:
        return self._program.variables.meta(variable)

    def _copy(self, array: Array, variable: int) -> Array:
        return self._backend.astype(array, self._meta(variable).array_type.dtype)
