"""Records the kernels that a function runs, while it runs on real data."""

import copy
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import FrameType, MethodType
from typing import Any, NamedTuple

import numpy as np

from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.protocol import Array, Kernel
from gradten._compile.guards.observer import Observer
from gradten._compile.guards.state import ReachedState
from gradten._compile.steps import Step, Variables
from gradten._core.aliases import View, counts_as_packed, is_twin, packing_in_pytorch
from gradten._core.autograd import MemoryClaim, Node, leaf
from gradten._core.boundary import is_internal, user_line
from gradten._core.dispatch import explain, wrap
from gradten._core.interception import Interceptor, KernelCall, execute
from gradten._core.places import WritePlace
from gradten._core.plans import Host, Operand, Plan
from gradten._core.storage import Meta, Value, is_tensor
from gradten._formulas import expr
from gradten._ops.training.updates import InPlacePlan
from gradten._tensor import Tensor
from gradten.errors import OutOfRangeError, WriteError

_INFALLIBLE_ON_INTEGERS = ("assign", "to", "copy", "clone", "optimizer.step")
"""Operations that cannot fail because of the values in an integer operand."""

_PURE_FAMILIES = ("pointwise", "reduce", "shape", "index", "losses", "neural", "linalg.products")
_PURE_MODULES = tuple(f"gradten._ops.{family}" for family in _PURE_FAMILIES)
"""The kernels of these operations run no code of a user's, and give no address to LAPACK."""

_DIVISIONS = ("floor_divide", "remainder", "fmod")


class OuterValue(NamedTuple):
    """The state of an outer value when the tracer first met it."""

    meta: Meta
    node: Node | None
    leaf: Node | None
    retained: Node | None
    layout: object


class Tracer(Interceptor):
    """The interceptor that turns each kernel call into a `Step`, and notes what else the call does.

    It recognises arrays by their identity, without keeping them alive. When the function does
    something that a replay could not repeat, the tracer sets `obstacle` and lets the call go on.
    """

    traces = True

    def __init__(self, arguments: Iterable[Tensor], roots: Sequence[object]) -> None:
        self.variables = Variables()
        self.steps: list[Step] = []
        # A node whose `order` is below `start` was made before the call.
        self.start = leaf().order
        self.outer: dict[Value, OuterValue] = {}
        self.inputs: dict[Value, int] = {}
        """The variable of each outer value whose data the call reads."""

        self.written: dict[Value, int] = {}
        """The latest variable of each outer value that the call writes to."""

        self.writers: dict[Value, MemoryClaim] = {}
        """For each written leaf, a claim whose `writer` shows if its write spoils older graphs."""

        self.grads_read: dict[Node, Tensor | None] = {}
        """The `.grad` of each outer leaf whose `.grad` was read before it was set."""

        self.grads_set: dict[Node, None] = {}
        self.entries: dict[Value | Node, int] = {}
        """The journal key of each written value, and of each leaf whose `.grad` is set."""

        self.rebound: dict[Value, None] = {}
        """The values whose `.data` was assigned. An earlier `.data` keeps their old elements."""

        self.written_through: weakref.WeakSet[Value] = weakref.WeakSet()
        """The detached values through which a write has reached another tensor."""

        self.hooks_run: dict[Node, list[int]] = {}
        """The keys of the hooks that a backward pass has found on each outer leaf."""

        self.gradient_types: dict[Node, Meta] = {}
        self.streams_to_rewind: list[np.random.Generator] = []
        """The random generators to set back if a failed replay restarts as a plain call."""

        self._streams: dict[np.random.Generator, None] = {}
        self.has_backward = self.has_writes = False
        self._obstacle: str | None = None
        self._arrays: dict[int, tuple[int, Callable[[], object]]] = {}
        self._input_variables: set[int] = set()
        self._unread: dict[int, tuple[Value, Array]] = {}
        self._unjournaled: list[Node] = []
        self._is_irreversible = self._in_backward = self._fails_in_block = False
        for x in arguments:
            self._note_outer(x)
        self.state = ReachedState(roots, self._note_outer)
        self.observer = Observer(self.state)

    @property
    def obstacle(self) -> str | None:
        """Why a replay would not do what the function does."""
        return self._obstacle or self.state.log.obstacle

    def refuse(self, reason: str) -> None:
        """Note that the call cannot be replayed. The first reason is the one that the user sees."""
        self._obstacle = self._obstacle or reason

    def finish(self) -> None:
        self._journal_gradients()
        self.state.finish()
        if self._fails_in_block and self.observer.leaves_blocks:
            self.refuse("an operation that may fail comes after a write, within a `with` block")

    def _note_outer(self, x: Tensor) -> None:
        """Note the state of an outer tensor, before the function can have changed it."""
        value = x._value
        if value in self.outer:
            return
        # A stale view is no input: reading it derives it from its root, by recorded steps.
        is_derived = isinstance(value, View) and value._seen != value.root.version
        root = value.root
        if root is not None and root not in self.outer and not (root.origin and is_twin(root)):
            _give_separate_array(root)
        data = value.data
        if not is_derived:
            is_alias = root is not None or value.origin is not None
            if is_alias or id(data) in self._unread or self._variable_of(data) is not None:
                _give_separate_array(value)
            self._unread[id(value.data)] = value, value.data
        self._note_state(value, x._meta)

    def _note_state(self, value: Value, meta: Meta) -> None:
        layout = None if meta.sparse else layout_of(value)
        self.outer.setdefault(
            value, OuterValue(meta, value.node, value.leaf, value.retained, layout)
        )

    def _bind(self, array: Array, meta: Meta) -> int:
        """Make a new variable that stands for `array`."""
        variable = self.variables.new(meta)
        try:
            self._arrays[id(array)] = variable, weakref.ref(array)
        except TypeError:
            self._arrays[id(array)] = variable, lambda: array
        return variable

    def _variable_of(self, array: Array) -> int | None:
        variable, alive = self._arrays.get(id(array), (None, None))
        return variable if alive is not None and alive() is array else None

    def variable(self, x: Operand) -> int:
        """The variable of an operand. An array that no step has made becomes an input."""
        data = x._value.data
        if isinstance(x, Host):
            # An array is copied, since a kernel may return it and the result may be written to.
            return self.variables.constant(data.copy() if isinstance(data, np.ndarray) else data)
        if (variable := self._variable_of(data)) is not None:
            return variable
        value, _ = self._unread.pop(id(data), (None, None))
        if value is None:
            value = x._value
            if value.origin is not None and is_twin(value):
                value = value.origin.value() or value
        if value in self.inputs or value.root in self.written:
            self.refuse("it changes a tensor in a way that cannot be followed")
        self._note_state(value, x._meta)
        variable = self.inputs[value] = self._bind(data, self.outer[value].meta)
        self._input_variables.add(variable)
        return variable

    def run(self, call: KernelCall) -> Array:
        return self.observer.run_unwatched(self._record, call)

    def _record(self, call: KernelCall) -> Array:
        """Run the kernel, and add its step."""
        if self.obstacle:
            return execute(call)
        self._journal_gradients()
        plan, operands = call.plan, tuple(map(self.variable, call.operands))
        place = None if call.target is None else _place_of_write()
        self.written_through.update(place.detached if place else ())
        # Indexing by a tensor gives a view to the user, but its kernel makes a copy.
        is_view = plan.view and not (plan.write_back and any(map(is_tensor, call.operands[1:])))
        step = Step(plan.kernel, operands, (), plan.operation, user_line(), view=is_view)
        step = step._replace(collective=plan.collective, irreversible=plan.collective)
        step = step._replace(explain=_explainer(call, place), is_pure=_is_pure(plan))
        step = step._replace(may_fail=not is_view and self._may_fail(call))
        target = None if call.target is None else call.target._value
        if call.target is not None:
            old, written = self.variable(call.target), call.target._value
            is_borrowed = old in self._input_variables and old != self.inputs.get(written)
            step = step._replace(replaces=old, keeps_old=is_borrowed)
            prepares = plan.operation == "optimizer.step"
            step = step._replace(prepares=prepares and not call.target._meta.sparse)
            self.has_writes |= not prepares
        try:
            data = execute(call)
        except Exception:
            self.refuse(f"it goes on after {plan.operation} has failed")
            raise
        if plan.view and isinstance(call.operands[0], Host):
            self.refuse("it makes a tensor on the memory of a NumPy array")
        if call.target is not None and plan.pointwise and len(call.target._meta.shape) > 1:
            lay_out = partial(_with_layout_of, call.target._meta)
            data = lay_out(call.target._value.data, data)
            kernel = partial(_write_keeping_layout, plan.kernel, lay_out)
            step = step._replace(kernel=kernel, operands=(old, *operands))
        if place and place.writer == "data" and operands[-1] in self._input_variables:
            self.refuse("it sets a tensor's `.data` to a tensor from outside")
        if isinstance(plan, InPlacePlan):
            self._add(
                step._replace(kernel=plan.replayed, effect=True, mutates=True, irreversible=True)
            )
            return data
        if is_view and data is call.data[0]:
            results: tuple[int, ...] = operands[:1]
        elif target is None and not plan.collective and _returns_operand(data, call):
            # A kernel that returns its own operand only checks it, so there is no new variable.
            self._add(step._replace(effect=True))
            return data
        else:
            step = self._with_results(step, call, data)
            results = step.results
            self._add(step._replace(irreversible=step.irreversible or target in self.outer))
        if target is not None and target in self.outer:
            if place and place.writer == "data" and not (place.steps or place.detached):
                if target in self.written and target not in self.rebound:
                    self.refuse("it writes to a tensor, and then sets that tensor's `.data`")
                self.rebound[target] = None
            self._note_write(target, results[0])
        return data

    def _with_results(self, step: Step, call: KernelCall, data: Array) -> Step:
        plan, several = call.plan, len(call.plan.metas) > 1
        metas = plan.metas if call.target is None else (call.target._meta,)
        results = tuple(map(self._bind, data if several else (data,), metas))
        packed = not (several or step.view or plan.meta.sparse) and data.flags.c_contiguous
        draws = [operand for operand in call.data if isinstance(operand, np.random.Generator)]
        self._streams.update(dict.fromkeys(draws))
        step = step._replace(results=results, packed=packed, effect=bool(draws) or plan.collective)
        if (pointwise := plan.pointwise) and pointwise.public is step.kernel:
            numbers = tuple(map(self.variables.constant, pointwise.constants))
            step = step._replace(kernel=pointwise.kernel, operands=step.operands + numbers)
            by_numpy = plan.meta.device == "cpu" and not is_large(plan.meta.shape)
            follows = by_numpy and any(map(_is_transposed, call.data))
            step = step._replace(
                formula=pointwise.formula, compute=pointwise.compute, follows_layout=follows
            )
        return step

    def _may_fail(self, call: KernelCall) -> bool:
        """Whether the kernel could fail on other data: on an index, a count or an integer divisor.

        A backward pass cannot, since it reuses the integers that the forward pass has accepted.
        """
        plan = call.plan
        if self._in_backward or plan.operation in _INFALLIBLE_ON_INTEGERS:
            return False
        metas = [x._meta for x in call.operands if not isinstance(x, Host)]
        if not any("int" in meta.array_type.dtype for meta in metas):
            return False
        return plan.pointwise is None or any(
            isinstance(node, expr.Call) and node.function in _DIVISIONS
            for node in expr.walk(plan.pointwise.formula.body)
        )

    def _add(self, step: Step) -> None:
        if step.may_fail and not self._is_irreversible:
            self.streams_to_rewind = list(self._streams)
        elif step.may_fail and not self.obstacle:
            self._require_unnoticed_failure(step)
        self._is_irreversible |= step.irreversible
        self.steps.append(step)

    def _require_unnoticed_failure(self, step: Step) -> None:
        """Refuse the trace if Python code could notice that this step failed in a replay.

        The step follows an irreversible one, so a replay that fails here cannot restart as a plain
        call. No `except` clause would run, and no Python state would have changed.
        """
        blocks = self.observer.open_statements()
        self._fails_in_block |= bool(blocks)
        changed = "the code is in a `try` block" if True in blocks else None
        if name := self.state.log.first_change():
            changed = f"{name} is changed"
        if any(value.node is not self.outer[value].node for value in self.written):
            changed = "a tensor from outside has a new gradient"
        if changed:
            self.refuse(f"{step.operation} may fail after a write, while {changed}")

    def _note_write(self, value: Value, variable: int) -> None:
        if value not in self.written and value.leaf is not None:
            value.graph_claim = self.writers[value] = value.graph_claim or MemoryClaim()
        self.written[value] = variable
        self._journal(value, (variable,))

    def _journal(self, holder: Value | Node, operands: tuple[int, ...]) -> None:
        """Add a step that notes the new array of a written value, or the new `.grad` of a leaf."""
        key = self.entries.setdefault(holder, len(self.entries))
        self.steps.append(Step(tuple, operands, effect=True, journal=key))

    def _journal_gradients(self) -> None:
        """Journal each `.grad` set since the last step. `on_change` is called before it is set."""
        nodes, self._unjournaled = self._unjournaled, []
        for node in () if self.obstacle else nodes:
            self._journal(node, () if node.grad is None else (self.variable(node.grad),))
            if node.grad is not None:
                self.gradient_types[node] = node.grad._meta

    def on_repeat(self, action: Callable[[], object]) -> None:
        self._journal_gradients()
        if isinstance(action, MethodType):
            if not self.state.log.reaches(action.__self__):
                self.refuse(f"it makes a new {type(action.__self__).__name__}")
            action = partial(_call_weakly, weakref.ref(action.__self__), action.__func__)
        self._add(Step(action, effect=True, on_host=True, irreversible=True))

    def on_validate(self, check: Callable[..., object], tensors: tuple[Tensor, ...]) -> None:
        self._journal_gradients()
        kernel = partial(_validate, check, [x._meta.without_gradient for x in tensors])
        step = Step(kernel, tuple(map(self.variable, tensors)), (), "a check", user_line())
        self._add(step._replace(effect=True, may_fail=True, reads=True))

    def on_bypass(self, deed: str) -> None:
        self.refuse(f"it {deed}")

    def on_read(self, x: Tensor, operation: str, sizing: bool) -> None:
        deed = f"the shape from {operation} depends on values" if sizing else "it reads a value"
        self.refuse(f"{deed}, at {user_line()}")

    def on_grad_read(self, node: Node) -> None:
        if node.order < self.start and node not in self.grads_set and node not in self.grads_read:
            self.grads_read[node] = node.grad
            if node.grad is not None:
                self._note_outer(node.grad)

    def on_change(self, holder: object, attributes: tuple[str, ...]) -> None:
        if isinstance(holder, Node) and "grad" in attributes and holder.order < self.start:
            self.grads_set[holder] = None
            self._unjournaled.append(holder)
        elif "_value" in attributes:
            self.refuse("it moves a tensor to other elements, by `.data =` or a module's `to`")
        elif "param_groups" in attributes:
            self.refuse("it changes the options of an optimiser")
        elif isinstance(holder, Node) and "hooks" in attributes and holder.order < self.start:
            self.refuse("it puts a hook on a tensor from outside")

    def on_backward(self, node: Node | None) -> None:
        self.has_backward, self._in_backward = True, node is not None
        if node is not None and node.order < self.start and node.edges != []:
            self.refuse("its backward pass runs on into a graph that was made outside it")
        elif node is not None and node.order < self.start and node.hooks:
            self.hooks_run.setdefault(node, [*node.hooks])
            for hook in node.hooks.values():
                self.state.reach((hook.function, hook.tensor), "a hook")


def layout_of(value: Value) -> object:
    """The facts about a dense value's memory that decide whether a reshape of it is a view."""
    return value.data.strides, counts_as_packed(value), packing_in_pytorch(value)


def _is_pure(plan: Plan) -> bool:
    return plan.pointwise is not None or plan.op.module.startswith(_PURE_MODULES)


def _is_transposed(array: Array) -> bool:
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return False
    steps = [
        abs(step) for step, n in zip(array.strides, array.shape, strict=True) if step and n > 1
    ]
    return steps != sorted(steps, reverse=True)


def _give_separate_array(value: Value) -> None:
    """Give a value an array object of its own on the same memory, so that it gets its own variable.

    Two values that hold one array in the traced call need not do so in a replay.
    """
    data = value.data
    value.data = data[...] if hasattr(data, "strides") else copy.copy(data)
    if value.twin is not None:
        value.twin.data = value.data


def _with_layout_of(meta: Meta, old: Array, new: Array) -> Array:
    """`new` with the strides of `old`. A write must keep those, since reshapes depend on them."""
    if (
        new is old
        or new.strides == old.strides
        or (new.flags.c_contiguous and old.flags.c_contiguous)
    ):
        return new
    result = meta.backend.astype(old, meta.array_type.dtype)
    meta.backend.write(result, new)
    return result


def _write_keeping_layout(
    kernel: Kernel, lay_out: Kernel, old: Array, *arrays: Array, out: Array
) -> Array:
    return lay_out(old, kernel(*arrays, out=out))


def _returns_operand(data: Array, call: KernelCall) -> bool:
    given = any(data is operand for operand in call.data)
    return given and not isinstance(call.operands[0], Host)


def _explainer(call: KernelCall, place: WritePlace | None) -> Callable[[Exception], object]:
    """A function that raises a kernel's error with the operation's message. It holds no data."""
    keys = [(isinstance(x, Host), x._meta) for x in call.operands]
    explainer = partial(_explain, call.plan, keys, call.options)
    if place is None:
        return explainer
    return partial(_blame, explainer, place.writer, place.target._meta)


def _place_of_write() -> WritePlace | None:
    """The user's write that is in progress. A kernel call shows only the root that it changes.

    It is found as the local variable `place` of the library's frames, so that writes pay nothing
    for this when no trace is made.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_internal(frame):
        if "place" in frame.f_code.co_varnames and isinstance(
            found := frame.f_locals.get("place"), WritePlace
        ):
            return found
        frame = frame.f_back
    return None


def _blame(
    explainer: Callable[[Exception], object], writer: str, meta: Meta, error: Exception
) -> None:
    if isinstance(error, WriteError | OutOfRangeError):
        target = wrap(meta, None)
        raise WritePlace(target, writer, target, (), target._value).blame(error) from None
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
