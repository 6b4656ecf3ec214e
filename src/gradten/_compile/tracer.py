"""Records the kernels that a function runs, while it runs on real data."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gradten._autograd import Node, leaf
from gradten._compile.steps import Step, Variables
from gradten._debugging.frames import user_line
from gradten._interception import Call, Interceptor, execute
from gradten._ops.plans import Host, Operand
from gradten._ops.updates import InPlacePlan
from gradten._storage import Meta, Value
from gradten.backend.protocol import Array
from gradten.errors import CompileError

if TYPE_CHECKING:
    from gradten._aliases import Tensor


class Outside(NamedTuple):
    """A value from before the trace, as it was when the trace first used it."""

    value: Value
    meta: Meta
    variable: int
    node: Node | None


class Tracer(Interceptor):
    """Follows arrays by identity, without keeping them alive."""

    checks_values = False
    traces = True

    def __init__(self, known: Iterable[Tensor]) -> None:
        self.variables = Variables()
        self.steps: list[Step] = []
        self.start = leaf().order
        self.outside: dict[Value, Outside] = {}
        self.found: dict[Node, Tensor | None] = {}
        """The `.grad` of older leaves, where it was read before it was set."""
        self.set: dict[Node, None] = {}
        self.written: dict[Value, int] = {}
        self.obstacle: str | None = None
        """Why a replay would not do what the function does."""
        self.rehearsing = False
        """Whether results serve only the trace. Other ranks then take no part."""
        self._arrays: dict[int, tuple[int, Callable[[], object]]] = {}
        self._known: dict[int, tuple[Value, Meta, Node | None]] = {}
        for x in known:
            self._know(x)

    def _know(self, x: Tensor) -> None:
        value = x._value
        other = self._known.get(id(value.data), (value,))[0]
        if other is not value:
            # They hold the same array today, but need not at a replay.
            value.data = copy.copy(value.data) if x._meta.sparse else value.data[...]
        if value not in self.outside:
            self._known.setdefault(id(value.data), (value, x._meta, value.node))

    def bind(self, array: Array, meta: Meta) -> int:
        """A new variable, which `array` stands for from now on."""
        variable = self.variables.new(meta)
        try:
            self._arrays[id(array)] = variable, weakref.ref(array)
        except TypeError:
            self._arrays[id(array)] = variable, lambda: array
        return variable

    def variable(self, x: Operand) -> int:
        data = x._value.data
        if isinstance(x, Host):
            # A kernel may hand a host array on, to be written to.
            return self.variables.constant(data.copy() if isinstance(data, np.ndarray) else data)
        variable, alive = self._arrays.get(id(data), (0, None))
        if alive is not None and alive() is data:
            return variable
        value, meta, node = self._known.pop(id(data), (None, x._meta, None))
        if value is None or value.data is not data:
            value, meta, node = x._value, x._meta, x._value.node
        if value in self.outside:
            self.obstacle = "it changes a tensor in a way that cannot be followed"
        variable = self.bind(data, meta)
        self.outside[value] = Outside(value, meta, variable, node)
        return variable

    def run(self, call: Call) -> Array:
        plan, operands = call.plan, tuple(map(self.variable, call.operands))
        step = Step(plan.kernel, operands, (), plan.operation, str(user_line()), view=plan.view)
        step = step._replace(collective=plan.collective)
        if call.target is not None:
            step = step._replace(replaces=self.variable(call.target))
        try:
            data = copy.copy(call.data[0]) if self.rehearsing and plan.collective else execute(call)
        except Exception:
            self.obstacle = f"it goes on after {plan.operation} has failed"
            raise
        unchanged = call.target is None and any(data is operand for operand in call.data)
        if isinstance(plan, InPlacePlan):
            step = step._replace(kernel=plan.replayed, effect=True, mutates=True)
        elif unchanged and not plan.collective and not isinstance(call.operands[0], Host):
            if plan.view:
                return data
            # The kernel only checks its operand.
            step = step._replace(effect=True)
        else:
            several = len(plan.metas) > 1
            results = tuple(map(self.bind, data if several else (data,), plan.metas))
            packed = not (several or plan.view or plan.meta.sparse) and data.flags.c_contiguous
            random = any(isinstance(operand, np.random.Generator) for operand in call.data)
            step = step._replace(results=results, packed=packed, effect=random or plan.collective)
            if (how := plan.pointwise) and how.public is plan.kernel:
                numbers = tuple(map(self.variables.constant, how.constants))
                step = step._replace(kernel=how.kernel, operands=operands + numbers)
                step = step._replace(formula=how.formula, compute=how.compute)
            if call.target is not None and call.target._value in self.outside:
                self.written[call.target._value] = results[0]
        self.steps.append(step)
        return data

    def repeating(self, action: Callable[[], object]) -> None:
        self.steps.append(Step(action, effect=True, on_host=True))

    def bypassing(self, deed: str) -> None:
        self.obstacle = f"it {deed}"

    def reading(self, x: Tensor, operation: str, sizing: bool) -> None:
        if sizing:
            reason = "the result's shape depends on values, which change from replay to replay"
            remedy = "use a form of fixed shape here, such as a mask with gt.where"
        else:
            reason = "a value is read while gt.compile traces, and would be stale in a replay"
            remedy = "return the tensor and read it outside, or choose with gt.where"
        self.obstacle = "it reads a value"  # In case the error is caught.
        error = CompileError(f"{reason}, at {user_line()}", remedy=remedy)
        raise error.during(operation, x._as_operand())

    def looking(self, node: Node) -> None:
        if node.order < self.start and node not in self.set and node not in self.found:
            self.found[node] = node.grad
            if node.grad is not None:
                self._know(node.grad)

    def changing(self, holder: object, attributes: tuple[str, ...]) -> None:
        if isinstance(holder, Node) and "grad" in attributes and holder.order < self.start:
            self.set[holder] = None

    def differentiating(self, node: Node | None) -> None:
        if node is not None and node.order < self.start and node.edges != []:
            self.obstacle = "its backward pass runs on into a graph that was made outside it"
