"""Activation checkpointing: dropping what a block saves, and computing it again when it is read.

A `Tape` records the block's kernel calls. The graph is built as usual, so gradients of any order
and hooks need nothing special. Only the arrays within the saved tensors are dropped. The first read
of one runs the recorded kernels again, and not the block's Python code, whose effects thus happen
once: a batch norm counts its batch once, and a hook is called once.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.autograd import Node, recording
from gradten._core.dispatch import Host, Plan, wrap
from gradten._core.interception import (
    Interceptor,
    KernelCall,
    execute,
    intercept,
    interceptors,
    is_computing,
)
from gradten._core.storage import Meta, Value, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.training.state import moment

_IMMUTABLE = (int, float, complex, str, range, slice, np.generic, type(None), type(...))


class _Step(NamedTuple):
    """One kernel call. An operand is a variable's number, a `Host`, or the value of a constant."""

    plan: Plan
    operands: tuple[int | Host | Value, ...]
    metas: tuple[Any, ...]
    options: tuple[object, ...]
    results: range


class _Dropped(Value):
    """A saved tensor's value without its array. Reading `data` makes it a plain `Value` again."""

    is_dropped = True

    tape: Tape
    variable: int
    former: Callable[[], Array | None]
    """Gives the array for as long as something else keeps it alive."""

    @property
    def data(self) -> Array:
        self.tape.recompute()
        return vars(self)["data"]


class Tape(Interceptor):
    """Records the kernel calls of one block, with the arrays from outside that they read."""

    def __init__(self) -> None:
        self._start = moment()
        self._tracer = next((each for each in interceptors() if each.traces), None)
        self._steps: list[_Step] = []
        self._count = 0
        self._variables: dict[int, tuple[int, Callable[[], Array | None]]] = {}
        """By an array's address, its variable and a weak reference to the array."""

        self._constants: dict[int, Value] = {}
        self._nodes: list[Node] = []
        self._inner: list[Tape] = []
        self._dropped: list[ref[_Dropped]] = []

    def run(self, call: KernelCall) -> Array:
        operands = self._operands_of(call) if self._is_repeatable(call) else None
        data = execute(call)
        if call.out is not None:
            self._variables.pop(id(call.out), None)
        results = data if isinstance(data, tuple) else (data,)
        # A kernel that returns its own operand has only checked or relabelled it.
        is_new = call.target is not None or all(data is not given for given in call.data)
        if operands is not None and is_new and all(map(_is_array, results)):
            variables = range(self._count, self._count + len(results))
            self._count = variables.stop
            for variable, array in zip(variables, results, strict=True):
                self._variables[id(array)] = variable, ref(array)
            plan = call.plan if call.target is None else _into_new_memory(call.plan, call.target)
            metas = tuple([x._meta for x in call.operands])
            self._steps.append(_Step(plan, operands, metas, call.options, variables))
        return data

    def _is_repeatable(self, call: KernelCall) -> bool:
        """Whether running the kernel later would give the same. If not, its result is kept."""
        if call.plan.collective or hasattr(call.plan, "writes"):
            return False
        if call.out is not None and self._variable_of(call.out) is None:
            return False
        for x, data in zip(call.operands, call.data, strict=True):
            if not isinstance(x, Host):
                pin = x._value.pin
                if not hasattr(type(data), "dtype") or (pin is not None and pin.lent):
                    return False
            elif isinstance(data, np.random.Generator):
                # A replay of a trace would draw other numbers than the recorded state gives.
                if self._tracer or type(data) is not np.random.Generator:
                    return False
            elif not _is_immutable(data):
                return False
        return True

    def _variable_of(self, array: Array) -> int | None:
        variable, alive = self._variables.get(id(array), (None, None))
        return variable if alive is not None and alive() is array else None

    def _operands_of(self, call: KernelCall) -> tuple[int | Host | Value, ...]:
        operands: list[int | Host | Value] = []
        for x, data in zip(call.operands, call.data, strict=True):
            if isinstance(x, Host):
                is_random = isinstance(data, np.random.Generator)
                operands.append(Host(_RandomState(data.bit_generator.state)) if is_random else x)
            elif (variable := self._variable_of(data)) is not None:
                operands.append(variable)
            else:
                if id(data) not in self._constants:
                    # The claim sends any later write to new memory.
                    held = self._constants[id(data)] = Value()
                    held.data, held.pin = data, x._value.pin or x._value.ensure_pin()
                operands.append(self._constants[id(data)])
        return tuple(operands)

    def on_result(self, call: KernelCall, result: Tensor) -> None:
        if (node := result._value.node) is not None:
            self._nodes.append(node)

    def on_node(self, node: Node) -> None:
        self._nodes.append(node)

    def drop(self, results: Iterable[Tensor]) -> None:
        """End the block: take the arrays that can be computed again out of all that it saved."""
        self._nodes += filter(None, [y._value.node for y in results])
        held = [*_saved_values(self._nodes, self._start)]
        # The tape of a block within this one holds that block's inputs.
        held += [value for tape in self._inner for value in tape._constants.values()]
        for value in held:
            if type(value) is Value and (variable := self._variable_of(value.data)) is not None:
                dropped: Any = value
                former = ref(vars(value).pop("data"))
                dropped.__class__, dropped.tape = _Dropped, self
                dropped.variable, dropped.former = variable, former
                self._dropped.append(ref(dropped))
        self._nodes, self._inner, self._variables = [], [], {}
        outer = [each for each in interceptors() if isinstance(each, Tape)]
        if outer:
            outer[-1]._inner.append(self)

    def recompute(self) -> None:
        """Give each dropped value that is still in use its array again."""
        dropped = [value for each in self._dropped if (value := each()) is not None]
        arrays = {x.variable: array for x in dropped if (array := x.former()) is not None}
        wanted = {value.variable for value in dropped}
        is_traced = self._tracer is not None and self._tracer in interceptors()
        for step, last_uses in _schedule(self._steps, wanted, set(arrays)):
            data = _run_again(step, arrays, is_traced)
            arrays.update(zip(step.results, data if type(data) is tuple else (data,), strict=True))
            for variable in last_uses:
                del arrays[variable]
        for value in dropped:
            restored: Any = value
            restored.__class__ = Value
            restored.data = arrays[value.variable]
            del restored.tape, restored.former
        self._steps, self._constants, self._dropped = [], {}, []


class _RandomState(NamedTuple):
    """Where a generator stood before a draw."""

    state: Any

    def generator(self) -> np.random.Generator:
        bits = np.random.PCG64(0)
        bits.state = self.state
        return np.random.Generator(bits)


def _is_array(data: object) -> bool:
    """False for a NumPy scalar, and for the stand-ins of a dry run and of `vmap`."""
    return hasattr(type(data), "dtype") and bool(type(data).__weakrefoffset__)


def _is_immutable(data: object) -> bool:
    return all(map(_is_immutable, data)) if type(data) is tuple else isinstance(data, _IMMUTABLE)


def _into_new_memory(write: Plan, target: Tensor) -> Plan:
    """The plan of a write as that of an ordinary operation."""
    plan = copy.copy(write)
    plan.kernel, plan.pointwise = partial(write.kernel, out=None), None
    plan.meta, plan.metas = target._meta, (target._meta,)
    return plan


def _saved_values(ends: Sequence[Node], start: int) -> Iterator[Value]:
    """The values that were saved by these nodes, and by their ancestors from after `start`."""
    stack = list(ends)
    seen: set[Node] = set()
    while stack:
        if (node := stack.pop()).order > start and node not in seen:
            seen.add(node)
            for parent, _, saved in node.edges or ():
                stack.append(parent)
                # The indices of a view are the user's own tensors, which are under no claim.
                for value in [x._value for x in saved if is_tensor(x)]:
                    if value.graph_claim is None and value.pin in node.claims:
                        yield value


def _schedule(
    steps: Sequence[_Step], wanted: set[int], known: set[int]
) -> list[tuple[_Step, set[int]]]:
    """The steps that give the `wanted` variables, each with those that it is the last to need."""
    needed, chosen = set(wanted), []
    for step in reversed(steps):
        if any(variable in needed and variable not in known for variable in step.results):
            used = {*step.results, *(each for each in step.operands if type(each) is int)}
            chosen.append((step, used - needed))
            needed |= used
    return chosen[::-1]


def _run_again(step: _Step, arrays: dict[int, Array], is_traced: bool) -> Array:
    data: list[Any] = []
    for operand in step.operands:
        if isinstance(operand, Host):
            given = operand._value.data
            data.append(given.generator() if type(given) is _RandomState else given)
        else:
            data.append(arrays[operand] if isinstance(operand, int) else operand.data)
    if not is_traced:
        return step.plan.kernel(*data)
    operands = [
        operand if isinstance(operand, Host) else _as_tensor(meta, array)
        for operand, meta, array in zip(step.operands, step.metas, data, strict=True)
    ]
    return execute(KernelCall(step.plan, tuple(operands), step.options, tuple(data)))


def _as_tensor(meta: Meta, array: Array) -> Tensor:
    return wrap(meta.without_gradient, array)


def run_without_saving(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """`function(*args, **kwargs)`, whose saved tensors are computed again by the backward pass."""
    if not (recording.get() and is_computing()):
        return function(*args, **kwargs)
    tape = Tape()
    with intercept(tape):
        result = function(*args, **kwargs)
    tape.drop(filter(is_tensor, result if isinstance(result, tuple | list) else [result]))
    return result
