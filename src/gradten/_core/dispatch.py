"""Running an operation: find its plan, call the kernel, and record the result in the graph.

`apply` makes a new tensor and `overwrite` changes one. Both are on the path of every small
operation, so they avoid even the cost of a function call where they can.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NoReturn

from gradten._backend.protocol import Array
from gradten._core.autograd import (
    OWN_RESULT,
    Edge,
    JointNode,
    MemoryClaim,
    Node,
    Pick,
    leaf,
    recording,
)
from gradten._core.batching import Batched, leading, whole_array
from gradten._core.boundary import on_bad_index
from gradten._core.interception import (
    KernelCall,
    announce_change,
    any_interceptor,
    execute,
    interceptors,
    is_computing,
)
from gradten._core.plan_cache import announce_eviction
from gradten._core.plans import OPERATIONS, PAYLOAD, PLANS_PER_OPERATION
from gradten._core.plans import RESULT as RESULT
from gradten._core.plans import Derivative as Derivative
from gradten._core.plans import Host as Host
from gradten._core.plans import Joint as Joint
from gradten._core.plans import Op as Op
from gradten._core.plans import Operand as Operand
from gradten._core.plans import Plan as Plan
from gradten._core.plans import Shares as Shares
from gradten._core.plans import operation as operation
from gradten._core.size_patterns import forget_patterns, infer, spec_or_self
from gradten._core.storage import Handle, Meta, NoData, Value, is_tensor, meta_of, no_data
from gradten._core.type_aliases import Tensor, TensorT
from gradten._rules.common.table import RULES, Rule
from gradten._spec.printing import show
from gradten._spec.spec import Spec
from gradten.errors import AllocationError, ArgumentError, DeviceError, TensorError

_new, _new_tuple = object.__new__, tuple.__new__
_meta_of, _data_of = attrgetter("_meta"), attrgetter("_value.data")

WRITES_THAT_RESET_A_LEAF = (None, "assign", "load_state_dict", "optimizer.step")
"""The writes after which a leaf forgets the edges that it got from `to` or as an `out`."""


def apply(
    op: Op,
    operands: tuple[Operand, ...],
    options: tuple[object, ...] = (),
    out: TensorT | None = None,
) -> TensorT:
    """Run `op`. The `options` are hashable, and follow the operands in its rule's parameters."""
    if out is not None:
        from gradten._core.writing import apply_into  # That module imports this one.

        apply_into(op, operands, options, out)
        return out
    if any_interceptor:
        return apply_several(op, operands, options)[0]  # type: ignore[return-value]
    try:
        # Each count has its own branch, since a comprehension costs as much as a small kernel.
        count = len(operands)
        if count == 1:
            (x,) = operands
            plan = op.plan(*(x._meta,) + options)
            data = plan.kernel(x._value.data)
        elif count == 2:
            x, y = operands
            plan = op.plan(*(x._meta, y._meta) + options)
            data = plan.kernel(x._value.data, y._value.data)
        elif count == 3:
            x, y, z = operands
            plan = op.plan(*(x._meta, y._meta, z._meta) + options)
            data = plan.kernel(x._value.data, y._value.data, z._value.data)
        elif count:
            plan = op.plan(*map(_meta_of, operands), *options)
            data = plan.kernel(*map(_data_of, operands))
        else:
            plan = op.plan(*options)
            data = plan.kernel()
    except Exception as error:
        explain(error, op.rule, operands, options)
    result: Any = _new(Handle._concrete)
    result._meta = plan.meta
    result._value = value = Value()
    value.data = data
    if plan.view:
        borrow(result, operands[0]._value)
    elif plan.packed:
        value.counts_as_packed = True
    if plan.records:
        _record(plan, operands, result)
    return result  # type: ignore[no-any-return]  # `cast` would cost a call.


def apply_several(
    op: Op, operands: tuple[Operand, ...], options: tuple[object, ...] = ()
) -> list[Tensor]:
    """`apply`, for a rule and a kernel that give tuples. Only the first result has a gradient."""
    try:
        plan = plan_of(op, operands, options)
        data = tuple(map(_data_of, operands))
        call = KernelCall(plan, operands, options, data) if any_interceptor else None
        data = execute(call) if call else plan.kernel(*data)
    except Exception as error:
        explain(error, op.rule, operands, options)
    results = list(map(wrap, plan.metas, data if len(plan.metas) > 1 else (data,)))
    if plan.view:
        borrow(results[0], operands[0]._value)
    elif plan.packed:
        results[0]._value.counts_as_packed = True
    if plan.records:
        _record(plan, operands, results[0], results[:0:-1])
    if call:
        for each in interceptors():
            each.on_result(call, results[0])
    return results


def plan_of(op: Op, operands: tuple[Operand, ...], options: tuple[object, ...]) -> Plan:
    """The cached plan for the operands' types, which in a dry run has no real kernel."""
    cache = op.sketch if any_interceptor and not is_computing() else op.plan
    plan: Plan = cache(*map(_meta_of, operands), *options)
    return plan


def borrow(result: Tensor, source: Value) -> None:
    """Let `result` use the memory of `source`, while neither sees later writes to the other."""
    value, pin = result._value, source.pin or source.ensure_pin()
    if pin.lent:
        value.data = copy_of(result)._value.data
    else:
        value.pin = value.graph_claim = pin
        value.shared = value.borrowed = value.counts_as_packed = True


def stop_borrowing(value: Value) -> None:
    """Give a borrowed value claims of its own, as a leaf needs. No write uses its memory again."""
    value.share()
    value.graph_claim = value.pin = None
    value.borrowed = False


@operation(Rule("copy", lambda x: replace(x, gradient=False)))
def _COPY(result: Meta, x: Meta) -> Plan:
    dtype = x.array_type.dtype
    if x.sparse:
        return Plan(partial(x.backend.sparse.astype, dtype=dtype), batch=leading())
    return Plan(x.backend.converter(x.array_type, dtype), batch=leading())


def copy_of(x: Tensor) -> Tensor:
    """The values of `x` in new memory, outside the graph."""
    return apply(_COPY, (x,))


def stable_data(x: Tensor) -> Array:
    """The array of `x`, which no later write will change. Usually this needs no copy."""
    value = x._value
    data, pin = value.data, value.pin
    if pin is not None and pin.lent:
        return copy_of(x)._value.data
    value.share()
    return data


def overwrite(
    target: Tensor,
    op: Op,
    operands: tuple[Operand, ...],
    options: tuple[object, ...] = (),
    writer: str | None = None,
    keep_saved: bool = False,
) -> None:
    """Make the result of `op` the data of `target`, outside the graph.

    The target is a root: for a view or a detached tensor, `writing` finds the root first. The
    kernel takes `out`, which is the target's array, or `None` if that must stay as it is. With
    `keep_saved`, a backward pass that has saved the old elements of a leaf can still run.
    """
    value = target._value
    try:
        if any_interceptor or type(value.data) is NoData:
            plan = plan_of(op, operands, options)
            written = _write_intercepted(target, plan, operands, options, keep_saved)
        else:
            out = value.data if value.is_writable(keep_saved) else None
            if len(operands) == 1:  # `assign` has its own branch for speed, as in `apply`.
                plan = op.plan(*(operands[0]._meta,) + options)
                written = plan.kernel(operands[0]._value.data, out=out)
            else:
                plan = op.plan(*map(_meta_of, operands), *options)
                written = plan.kernel(*map(_data_of, operands), out=out)
    except Exception as error:
        explain(error, op.rule, operands, options)
    if keep_saved and value.graph_claim is not value.pin:
        value.graph_claim = None
    # In a dry run, a real tensor keeps its data.
    if type(written) is not NoData:
        value.data, value.shared = written, False
    value.finish_write(writer or plan.operation)
    if value.leaf is not None and value.node is not None and writer in WRITES_THAT_RESET_A_LEAF:
        value.node = value.leaf
        value.leaf.edges = []


def _write_intercepted(
    target: Tensor,
    plan: Plan,
    operands: tuple[Operand, ...],
    options: tuple[object, ...],
    keep_saved: bool,
) -> Array:
    value = target._value
    if is_computing() and not has_data(target):
        raise no_data().during(plan.operation, [("target", target._describe())])
    out = value.data if value.is_writable(keep_saved) else None
    announce_write(value)
    data = tuple([x._value.data for x in operands])
    return execute(KernelCall(plan, operands, options, data, target, out))


def announce_write(value: Value) -> None:
    """Tell a dry run of all that a write changes about `value`, apart from its data."""
    announce_change(value, "node", "retained", "graph_claim", "pin", "borrowed", "version")
    if value.graph_claim is not None:
        announce_change(value.graph_claim, "writer")
    if value.leaf is not None:
        announce_change(value.leaf, "edges")
    if value.twin is not None:
        announce_change(value.twin, "shared", "graph_claim", "pin", "version")


def _record(
    plan: Plan, operands: tuple[Operand, ...], result: Tensor, further: Sequence[Tensor] = ()
) -> None:
    """Make the node of a result that has a gradient. The `further` results are in reverse order.

    The result of a plan without derivatives, such as `zeros(requires_grad=True)`, becomes a leaf.
    """
    value = result._value
    if not plan.derivatives and not plan.joint:
        if value.borrowed:
            stop_borrowing(value)
        value.node = value.leaf = leaf()
        return
    if not recording.get():
        return
    # In this order, `RESULT - k` is an index like those of the operands.
    tensors = (*operands, *further, result) if further else operands + (result,)
    value.node = OWN_RESULT
    if plan.joint:
        value.node = _joint_node(plan, plan.joint, tensors, len(operands))
        return
    edges: list[Edge] = []
    claims: list[MemoryClaim] = []
    # A comprehension, `zip` and `Edge(...)` would each cost as much as the rest of this loop.
    index = 0
    for derivative in plan.derivatives[: len(operands)]:
        if derivative is not None and (parent := operands[index]._value.node) is not None:
            saved: tuple[Operand, ...] = ()
            for needed in derivative.needs:
                saved += (_save(tensors[needed], claims),)
            edges.append(_new_tuple(Edge, (parent, derivative.function, saved)))
        index += 1  # noqa: SIM113
    value.node = Node(plan.operation, edges, claims) if edges else None


def _joint_node(plan: Plan, joint: Joint, tensors: tuple[Operand, ...], count: int) -> Node | None:
    """The node for a `Joint`, of which the first `count` tensors are the operands."""
    edges: list[Edge] = []
    claims: list[MemoryClaim] = []
    saved = None
    for index in range(count):
        if (parent := tensors[index]._value.node) is not None:
            if saved is None:
                saved = tuple([_save(tensors[needed], claims) for needed in joint.needs])
            edges.append(_new_tuple(Edge, (parent, Pick(index), saved)))
    if not edges:
        return None
    node = JointNode(plan.operation, edges, claims)
    node.joint = Shares(joint, count)
    return node


def _save(operand: Operand, claims: list[MemoryClaim]) -> Operand:
    """A tensor that keeps the operand's present array for the backward pass, under a claim."""
    if isinstance(operand, Host):
        return operand
    value = operand._value
    data, claim = value.data, value.graph_claim
    if claim is None:
        # No call lies between the test and the assignment, so no other thread can run there.
        fresh = MemoryClaim()
        claim = value.graph_claim = value.graph_claim or fresh
    elif claim.lent or (value.root is not None and _is_small_part_of_written(operand, value.root)):
        data, claim = copy_of(operand)._value.data, MemoryClaim()
    claims.append(claim)
    saved = _new(Handle._concrete)
    saved._meta = operand._meta.plain
    saved._value = copy = Value()
    copy.data, copy.node, copy.pin = data, value.node, claim
    return saved


def _is_small_part_of_written(part: Tensor, root: Value) -> bool:
    """Whether to copy `part`, because a claim would make each write copy its much larger `root`."""
    return root.version != 0 and has_data(part) and is_small_part(part._meta.size, root.data.size)


def is_small_part(part: int, whole: int) -> bool:
    """Whether to copy `part` elements now, so that the next write need not copy `whole`."""
    return 2 * part <= whole


def has_data(x: Tensor) -> bool:
    """Whether `x` has values, unlike one that was made in a dry run."""
    return type(whole_array(x._value.data)) is not NoData


def reveal(x: Tensor, operation: str, sizing: bool = False) -> Array:
    """The array of `x`, on its device, for Python code to look at. All such reads must use this.

    `sizing` says that the values decide the shape of the operation's result.
    """
    data = x._value.data
    if type(data) is NoData:
        raise no_data(sizing).during(operation, x._as_operand())
    if isinstance(data, Batched):
        raise data.refusal(sizing).during(operation, x._as_operand())
    if any_interceptor:
        for each in interceptors():
            each.on_read(x, operation, sizing)
    return data


def wrap(meta: Meta, data: Array) -> Tensor:
    """A tensor of `data`, outside the graph."""
    tensor = _new(Handle._concrete)
    tensor._meta = meta
    tensor._value = value = Value()
    value.data = data
    return tensor


def handle(meta: Meta, value: Value) -> Tensor:
    """A new tensor of type `meta` on an existing value."""
    tensor = _new(Handle._concrete)
    tensor._meta, tensor._value = meta, value
    return tensor


def check(rule: Rule[Any], operands: Sequence[Tensor | None], *options: object) -> Any:
    """Run only a rule, with a cache. A `Spec` is returned as its `Meta`."""
    try:
        # The usual counts have their own branches, as in `apply`.
        if len(operands) == 1 and (x := operands[0]) is not None:
            return run_rule(*(rule, x._meta) + options)
        if len(operands) == 2:
            x, y = operands
            metas = None if x is None else x._meta, None if y is None else y._meta
            return run_rule(*(rule,) + metas + options)
        return run_rule(rule, *[None if x is None else x._meta for x in operands], *options)
    except (AttributeError, TypeError, DeviceError) as error:
        explain(error, rule, operands, options)


# `check` and `checks.check_mixed` share this cache.
@lru_cache(4 * PLANS_PER_OPERATION, typed=True)
def run_rule(rule: Rule[Any], *arguments: object) -> object:
    return infer(rule, arguments)


def require_tensor(value: object, name: str) -> None:
    if not isinstance(value, Handle):
        raise ArgumentError(
            f"{name} must be a tensor, got {type(value).__name__}",
            remedy="make one with gt.tensor or gt.from_numpy",
        )


def explain(
    error: Exception, rule: Rule[Any], operands: Sequence[object], options: tuple[object, ...]
) -> NoReturn:
    """Raise the failure of an operation as a `TensorError` that names it and its operands.

    The cause is worked out only here, so that a call which succeeds pays for no such tests.
    """
    for name, operand in zip(rule.parameters, operands, strict=False):
        if not isinstance(operand, Host) and (operand is not None or name == rule.parameters[0]):
            try:
                require_tensor(operand, name)
            except ArgumentError as refusal:
                raise refusal.during(rule.name) from None
    keys = [getattr(operand, "_meta", None) for operand in operands]
    arguments = [spec_or_self(key) for key in (*keys, *options) if key is not PAYLOAD]
    # A kernel may fail in any way on the `NoData` of a tensor from a dry run.
    refused = isinstance(error, TensorError) and not isinstance(error, DeviceError)
    if not refused and is_computing() and any(is_tensor(x) and not has_data(x) for x in operands):
        error = no_data()
    for data in [] if refused else [x._value.data for x in operands if is_tensor(x)]:
        if isinstance(data, Batched) and not data.level.open_blocks:
            error = data.refusal()
    if isinstance(error, TensorError):
        raise error.during(rule.name, rule.operands(*arguments)) from None
    if not isinstance(error, AttributeError | TypeError | MemoryError):
        raise error
    if None in operands and isinstance(error, AttributeError):
        name = rule.parameters[[operand is None for operand in operands].index(True)]
        raise ArgumentError(f"{name} must be a tensor, got None").during(rule.name) from None
    try:
        # The cache fails on an option that cannot be hashed. The rule says better what is wrong.
        result = rule(*arguments)
    except TensorError as refusal:
        raise refusal from None
    if isinstance(error, MemoryError):
        first = result if isinstance(result, Spec) else result[0]
        raise out_of_memory(first).during(rule.name, rule.operands(*arguments)) from None
    raise error


def _list_given_operands(error: TensorError, name: str, arguments: Mapping[str, object]) -> None:
    """List the tensors that the user gave, as the checker does, and not those of an inner step."""
    if error.operands and name == error.operation and name in RULES:
        specs = {key: x._meta.spec for key, x in arguments.items() if is_tensor(x)}
        # A function of `nn.functional` may have the same name, and other parameters.
        if specs.keys() <= set(RULES[name].parameters):
            error.operands = tuple(RULES[name].operands(**specs)) or error.operands


on_bad_index.append(_list_given_operands)


def out_of_memory(result: Spec) -> AllocationError:
    meta = meta_of(result)
    amount = meta.size * meta.dtype.itemsize
    return AllocationError(f"cannot allocate {amount:,} bytes on {meta.device} for {show(result)}")


def clear_plans() -> None:
    """Forget every plan, so that the next calls ask the back ends again."""
    for op in OPERATIONS:
        op.plan.cache_clear()
        op.sketch.cache_clear()
    run_rule.cache_clear()
    forget_patterns()
    announce_eviction()
