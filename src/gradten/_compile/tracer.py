"""Records the kernels that a function runs, while it runs on real data."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import FrameType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradten._backend.cpu.device import is_large
from gradten._backend.protocol import Array, Kernel
from gradten._compile.steps import Step, Variables
from gradten._core.aliases import View, counts_as_packed, is_twin
from gradten._core.autograd import Node, Watch, leaf
from gradten._core.boundary import is_internal
from gradten._core.dispatch import explain, wrap
from gradten._core.interception import Call, Interceptor, execute
from gradten._core.places import Place
from gradten._core.plans import Host, Operand, Plan
from gradten._core.storage import Meta, Value, is_tensor
from gradten._debugging.frames import user_line
from gradten._formulas import expr
from gradten._ops.training.updates import InPlacePlan
from gradten._watching.observer import Observer
from gradten._watching.state import State
from gradten.errors import OutOfRangeError, WriteError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

_COPIES = ("assign", "to", "copy", "clone", "optimizer.step")
"""Operations that take integers as they come."""

_DIVISIONS = ("floor_divide", "remainder", "fmod")


class Older(NamedTuple):
    """A value from before the call, as it was when the trace first met it."""

    meta: Meta
    node: Node | None
    leaf: Node | None
    retained: Node | None
    layout: object


class Tracer(Interceptor):
    """Follows arrays by identity, without keeping them alive."""

    traces = True

    def __init__(self, arguments: Iterable[Tensor], roots: Sequence[object]) -> None:
        self.variables = Variables()
        self.steps: list[Step] = []
        self.start = leaf().order
        self.older: dict[Value, Older] = {}
        self.inputs: dict[Value, int] = {}
        """The variable of each older value whose data is used."""

        self.written: dict[Value, int] = {}
        """The latest variable of each older value that is written to."""

        self.writers: dict[Value, Watch] = {}
        """For a leaf among those, a watch that shows what its first write told older graphs."""

        self.found: dict[Node, Tensor | None] = {}
        """The `.grad` of older leaves, where it was read before it was set."""

        self.set: dict[Node, None] = {}
        self.entries: dict[Value | Node, int] = {}
        """The journal's key for each written value and for each leaf whose `.grad` is set."""

        self.parted: dict[Value, None] = {}
        """The values whose `.data` is set, so that an earlier `.data` keeps the old values."""

        self.detours: weakref.WeakSet[Value] = weakref.WeakSet()
        """The detached values through which writes have gone."""

        self.gradient_types: dict[Node, Meta] = {}
        self.rewound: list[np.random.Generator] = []
        """The random streams that a replay must set back if it starts again as a plain call."""

        self._streams: dict[np.random.Generator, None] = {}
        self.has_backward = self.has_writes = False
        self._obstacle: str | None = None
        self._arrays: dict[int, tuple[int, Callable[[], object]]] = {}
        self._input_variables: set[int] = set()
        self._unused: dict[int, tuple[Value, Array]] = {}
        self._unjournaled: list[Node] = []
        self._is_committed = self._in_backward = self._fails_in_block = False
        for x in arguments:
            self._meet(x)
        self.state = State(roots, self._meet)
        self.observer = Observer(self.state)

    @property
    def obstacle(self) -> str | None:
        """Why a replay would not do what the function does."""
        return self._obstacle or self.state.obstacle

    def refuse(self, reason: str) -> None:
        self._obstacle = self._obstacle or reason

    def finish(self) -> None:
        self._journal_gradients()
        self.state.finish()
        if self._fails_in_block and self.observer.leaves_blocks:
            self.refuse("an operation that may fail comes after a write, within a `with` block")

    def _meet(self, x: Tensor) -> None:
        """Note an older tensor, before the function can have used it."""
        value = x._value
        if value in self.older:
            return
        # Reading a view that is out of date derives it from its root, by steps that are recorded.
        is_derived = isinstance(value, View) and value._seen != value.root.version
        root = value.root
        if root is not None and root not in self.older and not (root.origin and is_twin(root)):
            _set_apart(root)
        data = value.data
        if not is_derived:
            is_alias = root is not None or value.origin is not None
            if is_alias or id(data) in self._unused or self._bound(data) is not None:
                _set_apart(value)
            self._unused[id(value.data)] = value, value.data
        self._remember(value, x._meta)

    def _remember(self, value: Value, meta: Meta) -> None:
        layout = None if meta.sparse else layout_of(value)
        self.older.setdefault(value, Older(meta, value.node, value.leaf, value.retained, layout))

    def _bind(self, array: Array, meta: Meta) -> int:
        """A new variable, which `array` stands for from now on."""
        variable = self.variables.new(meta)
        try:
            self._arrays[id(array)] = variable, weakref.ref(array)
        except TypeError:
            self._arrays[id(array)] = variable, lambda: array
        return variable

    def _bound(self, array: Array) -> int | None:
        variable, alive = self._arrays.get(id(array), (None, None))
        return variable if alive is not None and alive() is array else None

    def variable(self, x: Operand) -> int:
        data = x._value.data
        if isinstance(x, Host):
            # A kernel may hand a host array on, to be written to.
            return self.variables.constant(data.copy() if isinstance(data, np.ndarray) else data)
        if (variable := self._bound(data)) is not None:
            return variable
        value, _ = self._unused.pop(id(data), (None, None))
        if value is None:
            value = x._value
            if value.origin is not None and is_twin(value):
                value = value.origin.value() or value
        if value in self.inputs or value.root in self.written:
            self.refuse("it changes a tensor in a way that cannot be followed")
        self._remember(value, x._meta)
        variable = self.inputs[value] = self._bind(data, self.older[value].meta)
        self._input_variables.add(variable)
        return variable

    def run(self, call: Call) -> Array:
        return self.observer.unwatched(self._record, call)

    def _record(self, call: Call) -> Array:
        if self.obstacle:
            return execute(call)
        self._journal_gradients()
        plan, operands = call.plan, tuple(map(self.variable, call.operands))
        place = None if call.target is None else _place_of_write()
        self.detours.update(place.detached if place else ())
        # A view by an index tensor is a copy to its kernel.
        is_view = plan.view and not (plan.write_back and any(map(is_tensor, call.operands[1:])))
        step = Step(plan.kernel, operands, (), plan.operation, user_line(), view=is_view)
        step = step._replace(collective=plan.collective, lasting=plan.collective)
        step = step._replace(
            explain=_explainer(call, place), may_fail=not is_view and self._may_fail(call)
        )
        target = None if call.target is None else call.target._value
        if call.target is not None:
            old = self.variable(call.target)
            is_borrowed = (
                old != self.inputs.get(call.target._value) and old in self._input_variables
            )
            step = step._replace(replaces=old, keeps_old=is_borrowed)
            self.has_writes |= plan.operation != "optimizer.step"
        try:
            data = execute(call)
        except Exception:
            self.refuse(f"it goes on after {plan.operation} has failed")
            raise
        if plan.view and isinstance(call.operands[0], Host):
            self.refuse("it makes a tensor on the memory of a NumPy array")
        if call.target is not None and plan.pointwise and len(call.target._meta.shape) > 1:
            relay = partial(_laid_out, call.target._meta)
            data = relay(call.target._value.data, data)
            kernel = partial(_write_alike, plan.kernel, relay)
            step = step._replace(kernel=kernel, operands=(old, *operands))
        if place and place.writer == "data" and operands[-1] in self._input_variables:
            self.refuse("it sets a tensor's `.data` to a tensor from outside")
        if isinstance(plan, InPlacePlan):
            self._add(step._replace(kernel=plan.replayed, effect=True, mutates=True, lasting=True))
            return data
        if is_view and data is call.data[0]:
            results: tuple[int, ...] = operands[:1]
        elif target is None and not plan.collective and _is_handed_on(data, call):
            # The kernel only checks its operand.
            self._add(step._replace(effect=True))
            return data
        else:
            step = self._with_results(step, call, data)
            results = step.results
            self._add(step._replace(lasting=step.lasting or target in self.older))
        if target is not None and target in self.older:
            if place and place.writer == "data" and not (place.steps or place.detached):
                if target in self.written and target not in self.parted:
                    self.refuse("it writes to a tensor, and then sets that tensor's `.data`")
                self.parted[target] = None
            self._wrote(target, results[0])
        return data

    def _with_results(self, step: Step, call: Call, data: Array) -> Step:
        plan, several = call.plan, len(call.plan.metas) > 1
        metas = plan.metas if call.target is None else (call.target._meta,)
        results = tuple(map(self._bind, data if several else (data,), metas))
        packed = not (several or step.view or plan.meta.sparse) and data.flags.c_contiguous
        draws = [operand for operand in call.data if isinstance(operand, np.random.Generator)]
        self._streams.update(dict.fromkeys(draws))
        step = step._replace(results=results, packed=packed, effect=bool(draws) or plan.collective)
        if (how := plan.pointwise) and how.public is step.kernel:
            numbers = tuple(map(self.variables.constant, how.constants))
            step = step._replace(kernel=how.kernel, operands=step.operands + numbers)
            by_numpy = plan.meta.device == "cpu" and not is_large(plan.meta.shape)
            follows = by_numpy and any(map(_is_transposed, call.data))
            step = step._replace(formula=how.formula, compute=how.compute, follows_layout=follows)
        return step

    def _may_fail(self, call: Call) -> bool:
        """Only integers can be wrong, as indices, counts or divisors. Gradients reuse good ones."""
        plan = call.plan
        if self._in_backward or plan.operation in _COPIES:
            return False
        metas = [x._meta for x in call.operands if not isinstance(x, Host)]
        if not any("int" in meta.array_type.dtype for meta in metas):
            return False
        return plan.pointwise is None or any(
            isinstance(node, expr.Call) and node.function in _DIVISIONS
            for node in expr.walk(plan.pointwise.formula.body)
        )

    def _add(self, step: Step) -> None:
        if step.may_fail and not self._is_committed:
            self.rewound = list(self._streams)
        elif step.may_fail and not self.obstacle:
            self._require_plain_failure(step)
        self._is_committed |= step.lasting
        self.steps.append(step)

    def _require_plain_failure(self, step: Step) -> None:
        """A replay that fails here cannot start again, so no Python may depend on the failure."""
        blocks = self.observer.open_blocks()
        self._fails_in_block |= bool(blocks)
        changed = "the code is in a `try` block" if True in blocks else None
        if name := self.state.changed():
            changed = f"{name} is changed"
        if any(value.node is not self.older[value].node for value in self.written):
            changed = "a tensor from outside has a new gradient"
        if changed:
            self.refuse(f"{step.operation} may fail after a write, while {changed}")

    def _wrote(self, value: Value, variable: int) -> None:
        if value not in self.written and value.leaf is not None:
            if value.watch is None:
                value.watch = Watch()
            self.writers[value] = value.watch
        self.written[value] = variable
        self._journal(value, (variable,))

    def _journal(self, holder: Value | Node, operands: tuple[int, ...]) -> None:
        key = self.entries.setdefault(holder, len(self.entries))
        self.steps.append(Step(tuple, operands, effect=True, journal=key))

    def _journal_gradients(self) -> None:
        """A `.grad` is announced before it is set, so it is looked at only at the next step."""
        nodes, self._unjournaled = self._unjournaled, []
        for node in () if self.obstacle else nodes:
            self._journal(node, () if node.grad is None else (self.variable(node.grad),))
            if node.grad is not None:
                self.gradient_types[node] = node.grad._meta

    def repeating(self, action: Callable[[], object]) -> None:
        self._journal_gradients()
        if isinstance(action, MethodType):
            if not self.state.reaches(action.__self__):
                self.refuse(f"it makes a new {type(action.__self__).__name__}")
            action = partial(_call_weakly, weakref.ref(action.__self__), action.__func__)
        self._add(Step(action, effect=True, on_host=True, lasting=True))

    def validating(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> None:
        self._journal_gradients()
        kernel = partial(_validate, check, [x._meta.without_gradient for x in tensors])
        step = Step(kernel, tuple(map(self.variable, tensors)), (), "a check", user_line())
        self._add(step._replace(effect=True, may_fail=True, reads=True))

    def bypassing(self, deed: str) -> None:
        self.refuse(f"it {deed}")

    def reading(self, x: Tensor, operation: str, sizing: bool) -> None:
        deed = f"the shape from {operation} depends on values" if sizing else "it reads a value"
        self.refuse(f"{deed}, at {user_line()}")

    def looking(self, node: Node) -> None:
        if node.order < self.start and node not in self.set and node not in self.found:
            self.found[node] = node.grad
            if node.grad is not None:
                self._meet(node.grad)

    def changing(self, holder: object, attributes: tuple[str, ...]) -> None:
        if isinstance(holder, Node) and "grad" in attributes and holder.order < self.start:
            self.set[holder] = None
            self._unjournaled.append(holder)
        elif "_value" in attributes:
            self.refuse("it moves a tensor to other elements, by `.data =` or a module's `to`")
        elif "param_groups" in attributes:
            self.refuse("it changes the options of an optimiser")

    def differentiating(self, node: Node | None) -> None:
        self.has_backward, self._in_backward = True, node is not None
        if node is not None and node.order < self.start and node.edges != []:
            self.refuse("its backward pass runs on into a graph that was made outside it")


def layout_of(value: Value) -> object:
    """What decides whether a reshape of a dense value is a view."""
    return value.data.strides, counts_as_packed(value)


def _is_transposed(array: Array) -> bool:
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return False
    steps = [
        abs(step) for step, n in zip(array.strides, array.shape, strict=True) if step and n > 1
    ]
    return steps != sorted(steps, reverse=True)


def _set_apart(value: Value) -> None:
    """Give a value an array object of its own, on the same memory.

    Two values may hold the same array today, but need not at a replay.
    """
    data = value.data
    value.data = data[...] if hasattr(data, "strides") else copy.copy(data)
    if value.twin is not None:
        value.twin.data = value.data


def _laid_out(meta: Meta, old: Array, new: Array) -> Array:
    """`new` in the layout of `old`, on which it depends whether a later reshape is a view."""
    if (
        new is old
        or new.strides == old.strides
        or (new.flags.c_contiguous and old.flags.c_contiguous)
    ):
        return new
    result = meta.backend.astype(old, meta.array_type.dtype)
    meta.backend.write(result, new)
    return result


def _write_alike(kernel: Kernel, relay: Kernel, old: Array, *arrays: Array, out: Array) -> Array:
    return relay(old, kernel(*arrays, out=out))


def _is_handed_on(data: Array, call: Call) -> bool:
    given = any(data is operand for operand in call.data)
    return given and not isinstance(call.operands[0], Host)


def _explainer(call: Call, place: Place | None) -> Callable[[Exception], object]:
    """A function that raises a kernel's error in the words of the operation. It holds no data."""
    keys = [(isinstance(x, Host), x._meta) for x in call.operands]
    explainer = partial(_explain, call.plan, keys, call.options)
    return (
        explainer if place is None else partial(_blame, explainer, place.writer, place.target._meta)
    )


def _place_of_write() -> Place | None:
    """The user's write that is being performed, of which a kernel's call shows only the root."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_internal(frame):
        if "place" in frame.f_code.co_varnames and isinstance(
            found := frame.f_locals.get("place"), Place
        ):
            return found
        frame = frame.f_back
    return None


def _blame(
    explainer: Callable[[Exception], object], writer: str, meta: Meta, error: Exception
) -> None:
    if isinstance(error, WriteError | OutOfRangeError):
        target = wrap(meta, None)
        raise Place(target, writer, target, (), target._value).blame(error) from None
    explainer(error)


def _explain(
    plan: Plan, keys: list[tuple[bool, Any]], options: tuple[object, ...], error: Exception
) -> None:
    operands = [Host(None, key) if is_host else wrap(key, None) for is_host, key in keys]
    explain(error, plan.op.rule, operands, options)


def _call_weakly(owner: Callable[[], object], method: Callable[[object], object]) -> None:
    method(owner())


def _validate(check: Callable[..., object], metas: list[Meta], *arrays: Array) -> None:
    check(*map(wrap, metas, arrays))
