"""The one point that every operation passes through."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias
from weakref import WeakSet

from gradten._autograd import Edge, Node, Watch, leaf, recording
from gradten._rules.table import Rule
from gradten._spec.printing import show
from gradten._spec.spec import Spec
from gradten._storage import Handle, Meta, Value, is_tensor, meta_of
from gradten.backend.protocol import Array, Kernel
from gradten.errors import AllocationError, ArgumentError, DeviceError, TensorError

if TYPE_CHECKING:
    from gradten._aliases import Tensor, TensorT

RESULT = -1
"""In `Derivative.needs`, the operation's result; other entries are indices of operands."""

_PLANS_PER_OPERATION = 2048
_PAYLOAD = object()
_new = object.__new__
_OPERATIONS: WeakSet[Op] = WeakSet()


class Host:
    """An operand that is no tensor, such as a number. The kernel gets `data`, the rule `key`.

    Without a key, the rule does not see it at all.
    """

    __slots__ = ("_meta", "_value")

    def __init__(self, data: object, key: object = _PAYLOAD) -> None:
        self._meta = key
        self._value = Value()
        self._value.data = data


Operand: TypeAlias = "Tensor | Host"


class Derivative(NamedTuple):
    """`function(gradient, *needed)` gives one operand's gradient, by recordable operations.

    It sees tensors without names, and is spared a sparse gradient unless the result is sparse.
    """

    function: Callable[..., Tensor]
    needs: tuple[int, ...] = ()


class Plan:
    """How to run an operation on operands of given types. A `view` may share their memory."""

    __slots__ = ("derivatives", "kernel", "meta", "operation", "records", "view")
    meta: Meta
    operation: str
    records: bool

    def __init__(self, kernel: Kernel, *derivatives: Derivative | None, view: bool = False) -> None:
        self.kernel = kernel
        self.derivatives = derivatives
        self.view = view


class Op:
    """A rule, and `lower(result, *operands, *options)`, which makes a `Plan` from `Meta`s."""

    def __init__(self, rule: Rule[Spec], lower: Callable[..., Plan]) -> None:
        self.rule = rule
        self._lower = lower
        self.plan: Any = lru_cache(_PLANS_PER_OPERATION, typed=True)(self._make_plan)
        _OPERATIONS.add(self)

    def _make_plan(self, *keys: object) -> Plan:
        arguments = [key for key in keys if key is not _PAYLOAD]
        meta = meta_of(self.rule(*map(_spec_or_self, arguments)))
        if not meta.sparse and max(meta.size * meta.dtype.itemsize, *meta.shape, 0) > sys.maxsize:
            raise MemoryError
        plan = self._lower(meta, *arguments)
        if not meta.sparse:
            plan.derivatives = tuple(d and _densifying(d) for d in plan.derivatives)
        plan.meta, plan.operation = meta, self.rule.name
        plan.records = meta.requires_grad
        return plan


def operation(rule: Rule[Spec]) -> Callable[[Callable[..., Plan]], Op]:
    """Make an `Op` of the decorated `lower` function."""
    return lambda lower: Op(rule, lower)


def apply(
    op: Op,
    operands: tuple[Operand, ...],
    options: tuple[object, ...] = (),
    out: TensorT | None = None,
) -> TensorT:
    """Run `op`. The `options` are hashable, and follow the operands in its rule's parameters."""
    if out is not None:
        _apply_into(op, operands, options, out)
        return out
    try:
        # Spelled out by count, since a comprehension or a `*` costs as much as a small kernel.
        if len(operands) == 1:
            (x,) = operands
            if not options:
                plan = op.plan(x._meta)
            elif len(options) == 1:
                plan = op.plan(x._meta, options[0])
            else:
                plan = op.plan(x._meta, *options)
            data = plan.kernel(x._value.data)
        elif len(operands) == 2:
            x, y = operands
            plan = op.plan(x._meta, y._meta, *options) if options else op.plan(x._meta, y._meta)
            data = plan.kernel(x._value.data, y._value.data)
        else:
            plan = op.plan(*[x._meta for x in operands], *options)
            data = plan.kernel(*[x._value.data for x in operands])
    except (AttributeError, TypeError, MemoryError, TensorError) as error:
        _explain(error, op.rule, operands, options)
    result: Any = _new(Handle._concrete)
    result._meta = plan.meta
    result._value = value = Value()
    value.data = data
    if plan.view:
        value.shared = operands[0]._value.shared = True
    if plan.records:
        _record(plan, operands, result)
    return result  # type: ignore[no-any-return]  # `cast` would cost a call.


def _apply_into(
    op: Op, operands: tuple[Operand, ...], options: tuple[object, ...], out: Tensor
) -> None:
    try:
        require_tensor(out, "out")
        plan = op.plan(*[x._meta for x in operands], *options)
        _check_out(op.rule, plan.meta, out._meta)
        target = out._value
        # If the operation's own backward needs the input that it replaces, the old memory stays.
        in_place = not target.shared and not (
            recording.get()
            and any(
                index != RESULT and operands[index]._value is target
                for x, derivative in zip(operands, plan.derivatives, strict=False)
                if derivative and x._value.node
                for index in derivative.needs
            )
        )
        data = plan.kernel(
            *[x._value.data for x in operands], out=target.data if in_place else None
        )
    except (AttributeError, TypeError, MemoryError, TensorError) as error:
        _explain(error, op.rule, operands, options)
    before = wrap(out._meta, target.data)
    before._value.node = target.node
    result = wrap(plan.meta, data)
    if plan.records:
        _record(plan, tuple(before if x._value is target else x for x in operands), result)
    target.overwritten_by(f"{plan.operation}(out=...)")
    target.data, target.shared, target.watch = data, False, result._value.watch
    target.node = result._value.node or target.leaf


@lru_cache(_PLANS_PER_OPERATION)
def _check_out(rule: Rule[Spec], result: Meta, out: Meta) -> None:
    rule.into(result.spec, out.spec)


def _record(plan: Plan, operands: tuple[Operand, ...], result: Tensor) -> None:
    """Give a result that has a gradient its place in the graph."""
    value = result._value
    if not plan.derivatives:
        value.node = value.leaf = leaf()
        return
    if not recording.get():
        return
    edges: list[Edge] = []
    watches: list[Watch] = []
    for operand, derivative in zip(operands, plan.derivatives, strict=False):
        parent = operand._value.node
        if parent is not None and derivative is not None:
            function, needs = derivative
            saved = [_save(result if i == RESULT else operands[i], watches) for i in needs]
            edges.append(Edge(parent, function, tuple(saved)))
    if edges:
        value.node = Node(plan.operation, edges, watches)


def _save(operand: Operand, watches: list[Watch]) -> Operand:
    """A copy of the handle that refers to no node, or a result and its node would form a cycle."""
    if isinstance(operand, Host):
        return operand
    value = operand._value
    if value.watch is None:
        value.watch = Watch()
    watches.append(value.watch)
    return wrap(operand._meta.plain, value.data)


def _densifying(derivative: Derivative) -> Derivative:
    function = derivative.function

    def on_dense(gradient: Tensor, *needed: Operand) -> Tensor:
        return function(gradient.to_dense() if gradient._meta.sparse else gradient, *needed)

    return Derivative(on_dense, derivative.needs)


def wrap(meta: Meta, data: Array) -> Tensor:
    """A tensor of `data`, outside the graph."""
    value = Value()
    value.data = data
    return handle(meta, value)


def handle(meta: Meta, value: Value) -> Tensor:
    """Another tensor on the same value."""
    tensor = _new(Handle._concrete)
    tensor._meta, tensor._value = meta, value
    return tensor


def check(rule: Rule[Any], operands: Sequence[Tensor | None], *options: object) -> Any:
    """Run only a rule, cached. A spec comes back as its `Meta`."""
    try:
        return _checked(rule, *[None if x is None else x._meta for x in operands], *options)
    except (AttributeError, TypeError, DeviceError) as error:
        _explain(error, rule, operands, options)


@lru_cache(4 * _PLANS_PER_OPERATION, typed=True)
def _checked(rule: Rule[Any], *arguments: object) -> object:
    result = rule(*map(_spec_or_self, arguments))
    return meta_of(result) if isinstance(result, Spec) else result


def _spec_or_self(argument: object) -> object:
    if type(argument) is tuple and argument and isinstance(argument[0], Meta):
        return tuple(map(_spec_or_self, argument))
    return argument.spec if isinstance(argument, Meta) else argument


def require_tensor(value: object, name: str) -> None:
    if not is_tensor(value):
        raise ArgumentError(
            f"{name} must be a tensor, got {type(value).__name__}",
            remedy="make one with gt.tensor or gt.from_numpy",
        )


def _explain(
    error: Exception, rule: Rule[Any], operands: Sequence[object], options: tuple[object, ...]
) -> NoReturn:
    """Raise what went wrong in the design's form. It is worked out only now, off the hot path."""
    for name, operand in zip(rule.parameters, operands, strict=False):
        if not isinstance(operand, Host) and (operand is not None or name == rule.parameters[0]):
            try:
                require_tensor(operand, name)
            except ArgumentError as refusal:
                raise refusal.during(rule.name) from None
    keys = [getattr(operand, "_meta", None) for operand in operands]
    arguments = [_spec_or_self(key) for key in (*keys, *options) if key is not _PAYLOAD]
    if isinstance(error, TensorError):
        raise error.during(rule.name, rule.operands(*arguments)) from None
    if None in operands and isinstance(error, AttributeError):
        name = rule.parameters[[operand is None for operand in operands].index(True)]
        raise ArgumentError(f"{name} must be a tensor, got None").during(rule.name) from None
    try:
        # An option that cannot be hashed never reached the rule.
        result = rule(*arguments)
    except TensorError as refusal:
        raise refusal from None
    if isinstance(error, MemoryError):
        raise _out_of_memory(result).during(rule.name, rule.operands(*arguments)) from None
    raise error


def _out_of_memory(result: Spec) -> AllocationError:
    meta = meta_of(result)
    amount = meta.size * meta.dtype.itemsize
    return AllocationError(f"cannot allocate {amount:,} bytes on {meta.device} for {show(result)}")


def clear_plans() -> None:
    """Forget every plan, so that the next calls ask the back ends again."""
    for op in _OPERATIONS:
        op.plan.cache_clear()
    _checked.cache_clear()
    _check_out.cache_clear()
