"""The one point that every operation passes through."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from gradten._autograd import OWN_RESULT, Edge, JointNode, Node, Pick, Watch, leaf, recording
from gradten._interception import Call, anywhere, changing, computing, execute, interceptors
from gradten._ops.plans import (
    OPERATIONS,
    PAYLOAD,
    PLANS_PER_OPERATION,
    RESULT,
    Derivative,
    Host,
    Joint,
    Op,
    Operand,
    Plan,
    Shares,
    operation,
    spec_or_self,
)
from gradten._rules.table import Rule
from gradten._spec.printing import show
from gradten._spec.spec import Spec
from gradten._storage import Handle, Meta, NoData, Value, is_tensor, meta_of, no_data
from gradten.backend.protocol import Array
from gradten.errors import AllocationError, ArgumentError, DeviceError, TensorError

if TYPE_CHECKING:
    from gradten._aliases import Tensor, TensorT

__all__ = [
    "RESULT",
    "Derivative",
    "Host",
    "Joint",
    "Op",
    "Operand",
    "Plan",
    "Shares",
    "apply",
    "apply_several",
    "check",
    "clear_plans",
    "handle",
    "has_data",
    "operation",
    "out_of_memory",
    "overwrite",
    "require_tensor",
    "reveal",
    "wrap",
]

_new = object.__new__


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
    if anywhere:
        return apply_several(op, operands, options)[0]  # type: ignore[return-value]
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
    except Exception as error:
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


def apply_several(
    op: Op, operands: tuple[Operand, ...], options: tuple[object, ...] = ()
) -> list[Tensor]:
    """`apply`, for a rule and a kernel that give tuples. Only the first result has a gradient."""
    try:
        plan = _plan(op, operands, options)
        data = tuple([x._value.data for x in operands])
        call = Call(plan, operands, options, data) if anywhere else None
        data = execute(call) if call else plan.kernel(*data)
    except Exception as error:
        _explain(error, op.rule, operands, options)
    results = list(map(wrap, plan.metas, data if len(plan.metas) > 1 else (data,)))
    if plan.view:
        results[0]._value.shared = operands[0]._value.shared = True
    if plan.records:
        _record(plan, operands, results[0], results[:0:-1])
    if call:
        for each in interceptors():
            each.finished(call, results[0])
    return results


def _plan(op: Op, operands: tuple[Operand, ...], options: tuple[object, ...]) -> Plan:
    plan: Plan = (op.plan if computing() else op.sketch)(*[x._meta for x in operands], *options)
    return plan


def overwrite(
    target: Tensor, op: Op, operands: tuple[Operand, ...], options: tuple[object, ...] = ()
) -> None:
    """Give `target` the result of `op` as its values, outside the graph.

    The kernel takes `out`, which is the target's memory, or `None` if that must stay as it is.
    """
    value = target._value
    try:
        if len(operands) == 1 and not (anywhere or options or type(value.data) is NoData):
            # Spelled out for `assign`, as in `apply`.
            (x,) = operands
            plan = op.plan(x._meta)
            out = value.data if value.is_writable() else None
            value.data, value.shared = plan.kernel(x._value.data, out=out), False
        else:
            plan = _plan(op, operands, options)
            _run_into(target, plan, operands, options, value.is_writable())
    except Exception as error:
        _explain(error, op.rule, operands, options)
    value.overwritten_by(plan.operation)
    if value.leaf is not None:
        value.node = value.leaf
        value.leaf.edges = []


def _run_into(
    target: Tensor,
    plan: Plan,
    operands: tuple[Operand, ...],
    options: tuple[object, ...],
    in_place: bool,
) -> Call | None:
    value = target._value
    data = [x._value.data for x in operands]
    out = value.data if in_place else None
    if not anywhere and type(value.data) is not NoData:
        value.data, value.shared = plan.kernel(*data, out=out), False
        return None
    if computing() and not has_data(target):
        raise no_data().during(plan.operation, [("target", target._describe())])
    changing(value, "node", "watch")
    if value.watch is not None:
        changing(value.watch, "writer")
    if value.leaf is not None:
        changing(value.leaf, "edges")
    call = Call(plan, operands, options, tuple(data), target, out)
    written = execute(call)
    # A dry run leaves a real tensor its data.
    if type(written) is not NoData:
        value.data, value.shared = written, False
    return call


def _apply_into(
    op: Op, operands: tuple[Operand, ...], options: tuple[object, ...], out: Tensor
) -> None:
    try:
        require_tensor(out, "out")
        plan = _plan(op, operands, options)
        _check_out(op.rule, plan.meta, out._meta)
        target = out._value
        # If the operation's own backward needs the input that it replaces, the old memory stays.
        in_place = target.is_writable() and not (
            recording.get()
            and any(
                index >= 0 and operands[index]._value is target
                for x, derivative in zip(
                    operands, plan.derivatives or [plan.joint] * len(operands), strict=False
                )
                if derivative and x._value.node
                for index in derivative.needs
            )
        )
        before = wrap(out._meta, target.data)
        call = _run_into(out, plan, operands, options, in_place)
    except Exception as error:
        _explain(error, op.rule, operands, options)
    before._value.node = target.node
    result = wrap(plan.meta, target.data)
    if plan.records:
        _record(plan, tuple(before if x._value is target else x for x in operands), result)
    target.overwritten_by(f"{plan.operation}(out=...)")
    target.watch = result._value.watch
    target.node = result._value.node or target.leaf
    if call:
        for each in interceptors():
            each.finished(call, out)


@lru_cache(PLANS_PER_OPERATION)
def _check_out(rule: Rule[Spec], result: Meta, out: Meta) -> None:
    rule.into(result.spec, out.spec)


def _record(
    plan: Plan, operands: tuple[Operand, ...], result: Tensor, further: Sequence[Tensor] = ()
) -> None:
    """Give a result that has a gradient its place in the graph. `further` ones come last first."""
    value = result._value
    if not plan.derivatives and not plan.joint:
        value.node = value.leaf = leaf()
        return
    if not recording.get():
        return
    # So `RESULT - k` is an index too.
    tensors = (*operands, *further, result)
    value.node = OWN_RESULT
    edges: list[Edge] = []
    watches: list[Watch] = []
    if plan.joint:
        parents = [(i, x._value.node) for i, x in enumerate(operands) if x._value.node]
        if parents:
            saved = tuple([_save(tensors[i], watches) for i in plan.joint.needs])
            edges = [Edge(parent, Pick(i), saved) for i, parent in parents]
            value.node = node = JointNode(plan.operation, edges, watches)
            node.joint = Shares(plan.joint, len(operands))
        else:
            value.node = None
        return
    for operand, derivative in zip(operands, plan.derivatives, strict=False):
        parent = operand._value.node
        if parent is not None and derivative is not None:
            function, needs = derivative
            edges.append(Edge(parent, function, tuple([_save(tensors[i], watches) for i in needs])))
    value.node = Node(plan.operation, edges, watches) if edges else None


def _save(operand: Operand, watches: list[Watch]) -> Operand:
    """A copy of the handle. That of a result has `OWN_RESULT` as its node, to form no cycle."""
    if isinstance(operand, Host):
        return operand
    value = operand._value
    if value.watch is None:
        value.watch = Watch()
    watches.append(value.watch)
    saved = _new(Handle._concrete)
    saved._meta = operand._meta.plain
    saved._value = copy = Value()
    copy.data, copy.node = value.data, value.node
    return saved


def has_data(x: Tensor) -> bool:
    """Whether `x` has values, unlike one that was made in a dry run."""
    return type(x._value.data) is not NoData


def reveal(x: Tensor, operation: str, sizing: bool = False) -> Array:
    """The data of `x`, on its device, for Python to look at. Every such use asks here.

    With `sizing`, the values decide the shape of the operation's result.
    """
    data = x._value.data
    if type(data) is NoData:
        raise no_data(sizing).during(operation, x._as_operand())
    if anywhere:
        for each in interceptors():
            each.reading(x, operation, sizing)
    return data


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


@lru_cache(4 * PLANS_PER_OPERATION, typed=True)
def _checked(rule: Rule[Any], *arguments: object) -> object:
    result = rule(*map(spec_or_self, arguments))
    return meta_of(result) if isinstance(result, Spec) else result


def require_tensor(value: object, name: str) -> None:
    if not is_tensor(value):
        raise ArgumentError(
            f"{name} must be a tensor, got {type(value).__name__}",
            remedy="make one with gt.tensor or gt.from_numpy",
        )


def _explain(
    error: Exception, rule: Rule[Any], operands: Sequence[object], options: tuple[object, ...]
) -> NoReturn:
    """Raise what went wrong as a `TensorError`. It is worked out only now, off the hot path."""
    for name, operand in zip(rule.parameters, operands, strict=False):
        if not isinstance(operand, Host) and (operand is not None or name == rule.parameters[0]):
            try:
                require_tensor(operand, name)
            except ArgumentError as refusal:
                raise refusal.during(rule.name) from None
    keys = [getattr(operand, "_meta", None) for operand in operands]
    arguments = [spec_or_self(key) for key in (*keys, *options) if key is not PAYLOAD]
    # A kernel may fail in any way on what stands for a dry tensor's data.
    refused = isinstance(error, TensorError) and not isinstance(error, DeviceError)
    if not refused and computing() and any(is_tensor(x) and not has_data(x) for x in operands):
        error = no_data()
    if isinstance(error, TensorError):
        raise error.during(rule.name, rule.operands(*arguments)) from None
    if not isinstance(error, AttributeError | TypeError | MemoryError):
        raise error
    if None in operands and isinstance(error, AttributeError):
        name = rule.parameters[[operand is None for operand in operands].index(True)]
        raise ArgumentError(f"{name} must be a tensor, got None").during(rule.name) from None
    try:
        # An option that cannot be hashed never reached the rule.
        result = rule(*arguments)
    except TensorError as refusal:
        raise refusal from None
    if isinstance(error, MemoryError):
        first = result if isinstance(result, Spec) else result[0]
        raise out_of_memory(first).during(rule.name, rule.operands(*arguments)) from None
    raise error


def out_of_memory(result: Spec) -> AllocationError:
    meta = meta_of(result)
    amount = meta.size * meta.dtype.itemsize
    return AllocationError(f"cannot allocate {amount:,} bytes on {meta.device} for {show(result)}")


def clear_plans() -> None:
    """Forget every plan, so that the next calls ask the back ends again."""
    for op in OPERATIONS:
        op.plan.cache_clear()
        op.sketch.cache_clear()
    _checked.cache_clear()
    _check_out.cache_clear()
