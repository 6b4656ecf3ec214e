"""Calling a model so that nothing of the call remains, and watching its kernels meanwhile."""

from __future__ import annotations

import random
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.autograd import Node, recording
from gradten._core.boundary import Line, is_internal, user_line
from gradten._core.interception import KernelCall, execute
from gradten._core.storage import Value, is_tensor
from gradten._debugging.anomaly import is_operation, operation_name
from gradten._debugging.dry import DryRun, run_dry
from gradten._ops.create.generators import default_generator
from gradten._ops.create.primitives import SURVIVORS, UNIFORM
from gradten._ops.neural import dropout
from gradten._ops.training import state
from gradten._tensor import Tensor

StepKey: TypeAlias = tuple[Line, str, int]
"""A kernel's line, its name, and how often the two have come. It pairs the steps of two calls."""


class Culprit(NamedTuple):
    """A public operation, the user's line that called it, and the innermost layer around it."""

    operation: str
    line: Line
    layer: object = None


@dataclass(eq=False)
class WatchedStep:
    """One call of a kernel. `sources` has the step that made each operand, if one did."""

    number: int
    key: StepKey
    site: Culprit
    call: KernelCall
    sources: list[WatchedStep | None]
    results: tuple[Array, ...]
    in_graph: list[bool]
    """Whether each operand had a node in the graph."""
    records: bool
    """Whether a gradient can pass back through the step."""


class WatchedRead(NamedTuple):
    """Python has looked at the values of `x`, which were in `array`, after `number` steps."""

    number: int
    key: StepKey
    site: Culprit
    x: Tensor
    array: Array
    source: WatchedStep | None


class Sandbox(DryRun):
    """Computes as usual, but undoes its changes as a dry run does, and rewinds the random numbers.

    Dropout keeps every element, since dropping one could only hide a dependence. With
    `traces_steps`, every kernel is noted, and none writes in place, so that all arrays keep their
    values.
    """

    computes = checks_values = True

    def __init__(self, traces_steps: bool = False, seed: int | None = None) -> None:
        super().__init__()
        self.modules: dict[int, Any] = {}
        self.parameters: dict[Value, tuple[Tensor, Culprit]] = {}
        """The trainable tensors that kernels have read, each with the first such operation."""
        self.steps: dict[StepKey, WatchedStep] = {}
        self.reads: list[WatchedRead] = []
        self.detached: dict[int, Culprit] = {}
        """Where arrays were taken out of the graph, by their addresses."""
        self.origins: dict[Node | None, Culprit] = {}
        self.is_random = False
        self._traces_steps, self._seed = traces_steps, seed
        self._makers: dict[int, WatchedStep] = {}
        self._counts: Counter[tuple[Line, str]] = Counter()
        self._new_arrays: set[int] = set()
        self._streams: dict[np.random.Generator, Mapping[str, Any]] = {}
        self._open_calls: list[tuple[str, Mapping[Any, object]]] = []
        self._layers: list[object] = []

    @contextmanager
    def opened(self, model: object) -> Iterator[None]:
        """Install the sandbox for a block in which `model` is called."""
        of_python, of_numpy = random.getstate(), np.random.get_state()
        if self._seed is not None:
            random.seed(self._seed)
            np.random.seed(self._seed)
        self._keep_stream(default_generator._stream())
        start = _global_random_state()
        owner: Any = getattr(model, "__self__", model)
        for module in owner.modules() if hasattr(owner, "named_modules") else ():
            self._keep_contents(vars(module))
        try:
            with run_dry(self):
                yield
        finally:
            self.is_random |= start != _global_random_state()
            random.setstate(of_python)
            np.random.set_state(of_numpy)
            for stream, before in self._streams.items():
                stream.bit_generator.state = before

    def _keep_stream(self, stream: np.random.Generator) -> None:
        if stream not in self._streams:
            self._streams[stream] = stream.bit_generator.state
            if self._seed is not None:
                stream.bit_generator.state = np.random.PCG64([self._seed, len(self._streams)]).state

    def is_new(self, value: Value) -> bool:
        """Whether the value was made in the sandbox, and so has nothing to be restored to."""
        root = value.root or value
        return id(root.data) in self._new_arrays and (id(root), "data") not in self._attributes

    def stop_tracing(self) -> None:
        self._traces_steps = False

    def maker_of(self, array: Array) -> WatchedStep | None:
        return self._makers.get(id(array))

    def site(self, kernel_name: str) -> Culprit:
        """Where the program is. An operator has no name of its own, and gets that of its kernel."""
        name = self._open_calls[0][0] if self._open_calls else "_"
        layer = self._layers[-1] if self._layers else None
        return Culprit(kernel_name if name.startswith("_") else name, user_line(), layer)

    def _key(self, site: Culprit, name: str) -> StepKey:
        self._counts[site.line, name] += 1
        return site.line, name, self._counts[site.line, name]

    def on_enter(self, callee: Any, arguments: Mapping[Any, object]) -> None:
        super().on_enter(callee, arguments)
        if hasattr(callee, "named_modules"):
            self._layers.append(self.modules.setdefault(id(callee), callee))
        elif is_operation(callee):
            self._open_calls.append((operation_name(callee), arguments))
        elif getattr(callee, "__name__", "") == "detach" and self._traces_steps:
            for x in filter(is_tensor, arguments.values()):
                self.detached[id(x._value.data)] = self.site("detach")

    def on_exit(self, callee: Any, result: object) -> None:
        if hasattr(callee, "named_modules"):
            self._layers.pop()
        elif is_operation(callee):
            self._open_calls.pop()

    def on_change(self, holder: Any, attributes: tuple[str, ...]) -> None:
        if isinstance(holder, Value):
            if self.is_new(holder):
                return
            attributes += ("data", "shared") if holder.root is None else ()
        super().on_change(holder, attributes)

    def on_read(self, x: Tensor, operation: str, sizing: bool) -> None:
        if self._traces_steps:
            site, array = self.site(operation), x._value.data
            key = self._key(site, f"read by {operation}")
            self.reads.append(
                WatchedRead(len(self.steps), key, site, x, array, self.maker_of(array))
            )

    def on_result(self, call: KernelCall, result: Tensor) -> None:
        if self._traces_steps and (node := result._value.node) is not None:
            self.origins.setdefault(node, self.site(call.plan.operation))

    def run(self, call: KernelCall) -> Array:
        site = self.site(call.plan.operation)
        key = self._key(site, call.plan.operation)
        for x in filter(is_tensor, call.operands):
            if state.is_trainable(x):
                self.parameters.setdefault(x._value, (x, site))
        is_old = call.target is not None and not self.is_new(call.target._value)
        if is_old or self._traces_steps:
            call = call._replace(out=None)
        result = self.compute(call, key)
        results = result if len(call.plan.metas) > 1 else (result,)
        if self._traces_steps:
            sources = [self.maker_of(array) for array in call.data]
            in_graph = [x._value.node is not None for x in call.operands]
            # A write is entered in the graph apart from its kernel.
            records = recording.get() and (call.plan.records or call.target is not None)
            step = WatchedStep(
                len(self.steps), key, site, call, sources, results, in_graph, records
            )
            self.steps[key] = step
        for array in results:
            if all(array is not operand for operand in call.data):
                self._new_arrays.update(() if is_old else [id(array)])
                if self._traces_steps:
                    self._makers[id(array)] = step
        return result

    def compute(self, call: KernelCall, key: StepKey) -> Array:
        if call.plan.op is SURVIVORS:
            return call.plan.meta.backend.full(call.plan.meta.array_type, call.data[1] < 1)
        if call.plan.op is UNIFORM and _is_within_dropout():
            return call.plan.meta.backend.full(call.plan.meta.array_type, 1 - 2**-24)
        for operand in call.data:
            if isinstance(operand, np.random.Generator):
                self.is_random = True
                self._keep_stream(operand)
        return execute(call)


def _global_random_state() -> object:
    legacy: Any = np.random.get_state()
    return random.getstate(), legacy[1].tobytes(), legacy[2:]


def _is_within_dropout() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_internal(frame):
        if frame.f_globals is vars(dropout):
            return True
        frame = frame.f_back
    return False
