"""The gradient of a compiled function's results, for a backward pass that runs outside it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

from gradten._autograd import Edge, JointNode, Node, Pick, Watch, backpropagate
from gradten._compile.fusion import fused
from gradten._compile.program import Program
from gradten._compile.steps import Step, pruned, read_by
from gradten._compile.tracer import Tracer
from gradten._interception import intercepting, interceptors
from gradten._ops.dispatch import wrap
from gradten._ops.gradients import add_gradients, filled
from gradten._storage import Meta, Value
from gradten.backend.protocol import Array
from gradten.errors import GradientError, TensorError

if TYPE_CHECKING:
    from gradten._aliases import Tensor


class Backward:
    """Traces the backward pass of `results`, whose graph it leaves whole.

    `parents` are the values from outside that get a gradient. `saved` are the variables that the
    forward program must hand over.
    """

    def __init__(self, tracer: Tracer, results: Sequence[Tensor]) -> None:
        self._variables, self._count = tracer.variables, len(results)
        self._refusal: GradientError | None = None
        self.parents: list[Value] = []
        self._forward, self._gradients = list(tracer.steps), list[int]()
        seeds = [filled(result, 1) for result in results]
        self._seeds = [tracer.bind(seed._value.data, seed._meta) for seed in seeds]
        written, tracer.rehearsing = dict(tracer.written), True
        found = self._traced(tracer, results, seeds)
        for each in list(tracer.outside.values()):
            if each.node is not None and self._refusal:
                self.parents.append(each.value)
            elif each.node is not None and each.node in found:
                self.parents.append(each.value)
                self._gradients.append(tracer.variable(found.pop(each.node)))
        if tracer.written != written:
            tracer.obstacle = "a backward function writes to a tensor"
        self._steps = tracer.steps[len(self._forward) :]
        del tracer.steps[len(self._forward) :]
        self._program = lru_cache(16)(self._make_program)
        self.saved: list[int] = []

    def _traced(
        self, tracer: Tracer, results: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> dict[Node, Tensor]:
        edges = [
            Edge(node, Pick(index), ())
            for index, result in enumerate(results)
            if (node := result._value.node)
        ]
        # The pass must end at the tensors from outside, even if one was made from another.
        ends = {each.node: each.node.edges for each in tracer.outside.values() if each.node}
        started: list[object] = []
        root, seed = Node("compile", edges, []), list[Any](seeds)
        try:
            for node in ends:
                node.edges = []
            with intercepting(tracer):
                found: Any = backpropagate(root, seed, ends, add_gradients, True, started.append)
                return dict(found)
        except TensorError as error:
            if isinstance(error, GradientError) and not started:
                self._refusal = GradientError(error.reason, remedy=error.remedy)
            else:
                tracer.obstacle = f"its backward pass cannot be traced: {error.reason}"
            return {}
        finally:
            for node, before in ends.items():
                node.edges = before

    def take_parents(self) -> list[Value]:
        """Hand them over, so that the first call's arguments and their graphs are not kept."""
        parents, self.parents = self.parents, []
        return parents

    def choose_saved(self, outputs: Sequence[int]) -> None:
        """Save what the backward pass would read if both passes were fused as one."""
        wanted = [*outputs, *self._gradients]
        steps = fused(pruned([*self._forward, *self._steps], wanted), self._variables, wanted)
        own = {variable for step in self._steps for variable in step.results}
        needed = read_by(step for step in steps if not own.isdisjoint(step.results))
        needed |= read_by(step for step in self._steps if not step.results)
        given = own | self._variables.constants.keys() | set(self._seeds)
        self.saved = sorted(needed.union(self._gradients) - given)

    def _make_program(self, seeded: tuple[int, ...], wanted: tuple[int, ...]) -> Any:
        """A step is left out if its gradients are all zero, or it could turn them into NaN."""
        seeds = [self._seeds[index] for index in seeded]
        live, zero, made = set(seeds), set(self._seeds).difference(seeds), set[int]()
        steps = [s for s in self._forward if s.formula and s.results[0] not in self.saved]
        for step in self._steps:
            if not live.isdisjoint(step.operands):
                missing = zero.intersection(step.operands) - made
                steps += map(self._zeros, sorted(missing))
                made |= missing
                live.update(step.results)
            elif not zero.isdisjoint(step.operands):
                zero.update(step.results)
                continue
            steps.append(step)
        reached = [index for index in wanted if self._gradients[index] not in zero]
        outputs = [self._gradients[index] for index in reached]
        return Program(steps, self._variables, [*seeds, *self.saved], outputs), reached

    def _zeros(self, variable: int) -> Step:
        return Step(partial(_zeros, self._variables.meta(variable)), (), (variable,))

    def nodes(
        self, parents: Sequence[Value], saved: Sequence[Array], watches: list[Watch]
    ) -> list[Node]:
        """A place in the graph for each result of one replay."""
        if self._refusal is not None:
            refuse = partial(_refuse, self._refusal)
            edges = [Edge(x.node, refuse, ()) for x in parents if x.node is not None]
            return [Node("compile", edges, [])] * self._count
        kept = (saved,)
        edges = [Edge(x.node, Pick(i), kept) for i, x in enumerate(parents) if x.node is not None]
        # With a watch, the pass frees what was saved.
        shared = JointNode("a compiled function", edges, [Watch(), *watches])
        shared.joint = self._shares
        return [Node("compile", [Edge(shared, _numbered, (i,))], []) for i in range(self._count)]

    def _shares(
        self, seeds: list[tuple[int, Tensor]], indices: list[int], kept: tuple[Sequence[Array]]
    ) -> list[Tensor | None]:
        arrays = {index: seed.to_dense()._value.data for index, seed in seeds}
        program, reached = self._program(tuple(arrays), tuple(indices))
        gradients = program.run([*arrays.values(), *kept[0]], [False] * len(program.written))
        shares: list[Tensor | None] = [None] * len(self._gradients)
        for index, variable, data in zip(reached, program.outputs, gradients, strict=True):
            share = shares[index] = wrap(self._variables.meta(variable).plain, data)
            share._value.shared = True
        return shares


def _numbered(gradient: Tensor, index: int) -> list[tuple[int, Tensor]]:
    """The pass adds the results' gradients by joining these lists."""
    if any(each.records_gradients for each in interceptors()):
        raise GradientError(
            "a compiled function cannot be differentiated twice from outside",
            remedy="take both gradients inside the function that is compiled",
        )
    return [(index, gradient)]


def _refuse(refusal: GradientError, *_: object) -> NoReturn:
    raise GradientError(refusal.reason, remedy=refusal.remedy)


def _zeros(meta: Meta) -> Array:
    dense = meta.backend.full(meta.array_type, 0)
    return meta.backend.sparse.from_dense(dense) if meta.sparse else dense
