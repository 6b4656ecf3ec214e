"""Performing a write, which in general is one `overwrite` of its root, and keeping the graph right.

`store` writes a tensor, `edit` runs a function on the target's elements, `update` serves `x += y`
and the like, and `apply_into` serves `out=`. Each starts from a `WritePlace` that `locate` finds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from weakref import ref

from gradten._backend.protocol import Array, ArrayType, Backend
from gradten._core.aliases import (
    DETACH,
    ViewSteps,
    counts_as_packed,
    follow,
    is_twin,
    live_origin,
)
from gradten._core.autograd import Edge, Node, Recording
from gradten._core.batching import Batched, first_operand, is_batched
from gradten._core.dispatch import (
    WRITES_THAT_RESET_A_LEAF,
    Derivative,
    Host,
    Op,
    Operand,
    Plan,
    announce_write,
    apply,
    check,
    copy_of,
    explain,
    handle,
    has_data,
    is_small_part,
    operation,
    overwrite,
    plan_of,
    require_tensor,
    stable_data,
    wrap,
)
from gradten._core.handles import gain_gradient
from gradten._core.interception import (
    Interceptor,
    KernelCall,
    announce_change,
    any_interceptor,
    intercept,
    is_computing,
    suspend_interceptors,
)
from gradten._core.places import WritePlace, locate
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta, NoData, Value, is_tensor
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._rules.write import in_place as rules
from gradten._spec.spec import Spec
from gradten.errors import GradientError, OutOfRangeError, TensorError, WriteError

Action = Callable[..., object]
"""`action(part, *arrays)` writes to `part`, an array view of the elements to change."""

_OUT = "(out=...)"

NO_ARRAYS = NoData, Batched
"""The kinds of data that a kernel cannot take."""

_LARGE = 1 << 16
"""From this many elements on, finding an update's kernel costs less than a temporary array."""


@operation(Rule("assign", lambda value: value))
def ASSIGN(result: Meta, value: Meta) -> Plan:
    if value.sparse:
        return Plan(lambda data, out: data)
    backend, dtype = value.backend, value.array_type.dtype

    def kernel(data: Array, out: Array) -> Array:
        if out is None:
            return backend.astype(data, dtype)
        backend.write(out, data)
        return out

    return Plan(kernel, batch=first_operand)


ADOPT = Op(
    Rule("assign", lambda value: value),
    lambda *_: Plan(lambda data, out: data, view=True, batch=first_operand),
)
"""The target takes over its operand's memory, and no element is copied."""


@operation(Rule("write", lambda root, *_: root))
def _EDIT(result: Meta, root: Meta, *_: object) -> Plan:
    """The root after `edit(root, *arrays)`. `edit` is an operand, so all edits share one plan."""
    backend, dtype = root.backend, root.array_type.dtype

    def kernel(data: Array, edit: Action, *arrays: Array, out: Array = None) -> Array:
        if out is None:
            out = backend.astype(data, dtype)
        elif out is not data:
            backend.write(out, data)
        edit(out, *arrays)
        return out

    return Plan(kernel, batch=lambda call: call.rewritten(call.operands[1].steps))


class _Editor(Host):
    """The operand of `_EDIT` that does the edit, where the view `steps` lead."""

    __slots__ = ("steps",)
    steps: ViewSteps


def _edit_operands(root: Meta, steps: ViewSteps, action: Action) -> tuple[Operand, ...]:
    """Operands for `_EDIT`: a function that does `action` where `steps` lead, and their indices.

    The function takes the whole array, then the indices, and then the arguments for `action`.
    """
    route = [
        (plan_of(op, (Host(None, meta), *indices), options), len(indices))
        for op, meta, indices, options in steps
    ]

    def edit(array: Array, *arrays: Array) -> None:
        backend, copies = root.backend, []
        for plan, count in route:
            whole, indices, arrays = array, arrays[:count], arrays[count:]
            array = plan.kernel(whole, *indices)
            if plan.write_back and array.size and not backend.overlaps(whole, array):
                copies.append(partial(plan.write_back, _writable(backend, whole), array, *indices))
        action(_writable(backend, array), *arrays)
        for write_back in reversed(copies):
            write_back()

    editor = _Editor(edit)
    editor.steps = steps
    return editor, *(_without_key(x) for step in steps for x in step.indices)


def _without_key(x: Operand) -> Operand:
    """Drop a `Host`'s key, since each different key would need a plan of its own."""
    return x if is_tensor(x) else Host(x._value.data)


def _writable(backend: Backend, part: Array) -> Array:
    require_unexpanded(part)
    return backend.writable(part)


def require_unexpanded(part: Array) -> None:
    strides = part.strides
    if (
        0 in strides
        and part.size
        and any(n > 1 and not strides[i] for i, n in enumerate(part.shape))
    ):
        raise WriteError(
            "the tensor is expanded, so several of its elements are one element of its source",
            remedy="write to the source, or add .clone() after expand",
        )


def _copy_into(root: Meta, part: Array, source: Array) -> None:
    backend = root.backend
    fitting = source if source.shape == part.shape else backend.broadcast(source, part.shape)
    backend.write(part, fitting)


def _write(
    place: WritePlace,
    op: Op,
    operands: tuple[Operand, ...],
    options: tuple[object, ...] = (),
    keep_saved: bool = False,
) -> None:
    """Overwrite the root with the result of `op`."""
    try:
        if place.detached:
            _write_through_detached(place, op, operands, options)
        else:
            overwrite(place.root, op, operands, options, place.writer, keep_saved)
    except (WriteError, OutOfRangeError) as error:
        raise place.blame(error) from None


def _write_through_detached(
    place: WritePlace, op: Op, operands: tuple[Operand, ...], options: tuple[object, ...]
) -> None:
    """Write to the root, and give each snapshot between it and the target the new elements.

    Those snapshots drop their claims first, so that they do not force the root into new memory.
    """
    snapshots = [value for value in place.detached if not is_twin(value)]
    claims = [(value, ref(value.pin)) for value in snapshots if value.borrowed and value.pin]
    for value in snapshots if any_interceptor else ():
        announce_write(value)
    for value, _ in claims:
        value.pin = value.graph_claim = None
    try:
        overwrite(place.root, op, operands, options, place.writer, keep_saved=True)
    except BaseException:
        for value, claim in claims:
            value.pin = value.graph_claim = claim() or place.root._value.ensure_pin()
        raise
    for value in reversed(snapshots) if is_computing() else ():
        _refresh_snapshot(value)


def _refresh_snapshot(snapshot: Value) -> None:
    """Give a snapshot the present elements of its origin."""
    found = live_origin(snapshot.origin)
    assert found is not None
    source, (_, meta, steps, _, _) = found
    part = apply(DETACH, (follow(handle(meta.without_gradient, source), steps),))
    fresh = (copy_of(part) if steps and is_small_part(part._meta.size, meta.size) else part)._value
    snapshot.data, snapshot.shared, snapshot.borrowed = fresh.data, fresh.shared, fresh.borrowed
    snapshot.pin = snapshot.graph_claim = fresh.pin
    snapshot.note_change(source.version)


def _copy_if_aliased(place: WritePlace, x: Operand) -> Operand:
    """`x`, or a copy if the write could change `x` before a kernel has read all of it."""
    owner, root = x._value.root or x._value, place.root._value
    inside = owner is root or owner is root.twin or owner in place.detached
    return copy_of(x) if inside and is_tensor(x) else x


def edit(place: WritePlace, action: Action, operands: Iterable[Operand]) -> None:
    """Let `action` change the target's elements in place, outside the graph.

    An action works on arrays, so a batched target must be written by `store`.
    """
    others = [_without_key(_copy_if_aliased(place, x)) for x in operands]
    editor = _edit_operands(place.root._meta, place.steps, action)
    _write(place, _EDIT, (place.root, *editor, *others))


def store(place: WritePlace, source: Tensor, recorded: bool = True, spent: bool = False) -> None:
    """Write `source`, which has the target's dtype, device and shape. A constant may be 0-d.

    `spent` says that the caller has no further use for `source`, so that the target may take over
    its memory and its node.
    """
    root, value = place.root, source._value
    node, recorded = value.node, recorded and place.is_recorded((source,))
    if recorded:
        _require_recordable(place)
    elif _store_directly(place, source):
        return
    if place.steps or not _is_laid_out_alike(root, source):
        editor = _edit_operands(root._meta, place.steps, partial(_copy_into, root._meta))
        _write(place, _EDIT, (root, *editor, source), (), recorded)
    elif spent and _may_adopt(place, value, recorded):
        _write(place, ADOPT, (source,), (), recorded)
        root._value.pin = value.graph_claim  # The operation may have saved its own result.
    else:
        _write(place, ASSIGN, (source,), (), recorded)
    if recorded:
        _join_graph(place, node, spent)


def _store_directly(place: WritePlace, source: Tensor) -> bool:
    """Copy to the target's own array, if that lies in the root's memory and nothing else needs it.

    The general way takes the view steps again, on whatever memory the root gets.
    """
    root, meta = place.root._value, place.root._meta
    if any_interceptor or meta.sparse or (place.detached and place.passes_snapshot()):
        return False
    if root.leaf is not None and place.writer in WRITES_THAT_RESET_A_LEAF:
        return False
    try:
        part = whole = root.data
        data = source._value.data
        if isinstance(whole, NO_ARRAYS) or isinstance(data, NO_ARRAYS):
            return False
        if not root.is_writable(keep_saved=bool(place.detached)):
            return False
        if place.steps:
            if not meta.backend.overlaps(whole, part := place.target._value.data):
                return False
            part = _writable(meta.backend, part)
        _copy_into(meta, part, data)
    except TensorError:
        return False  # Nothing is written yet, and the general way explains the error.
    root.finish_write(place.writer)
    return True


def _is_laid_out_alike(root: Tensor, source: Tensor) -> bool:
    """Whether `source` has the root's layout. A write must keep that, as reshapes depend on it."""
    if root._meta.shape != source._meta.shape:
        return False
    if root._meta.sparse or not (has_data(root) and has_data(source)):
        return True
    data, other = root._value.data, source._value.data
    return bool(data.strides == other.strides or data.flags.c_contiguous & other.flags.c_contiguous)


def _may_adopt(place: WritePlace, source: Value, recorded: bool) -> bool:
    """Whether the root may take the memory of `source` in place of a copy of its elements.

    Outside the graph, a tensor keeps its own memory where it can, since a CUDA graph requires that.
    """
    root = place.root._value
    if type(source) is not Value or source.shared or source.pin or place.detached:
        return False
    return not (root.pin and root.pin.lent) and (recorded or not root.is_writable())


def take_over(target: Tensor, source: Tensor, writer: str) -> None:
    """Give `target` the values of `source` without a copy, and leave its old memory as it is."""
    place = locate(target, writer)
    root = place.root._value
    if place.steps or place.detached or (root.pin and root.pin.lent and root.is_writable()):
        store(place, source, recorded=False)
        return
    data = stable_data(source)
    # PyTorch's load keeps the target's layout, and its `.data =` takes the source's.
    root.counts_as_packed = writer != "data" or counts_as_packed(source._value)
    if is_computing() and not has_data(place.root):
        root.data = data  # A module that was built in a dry run gets its first values.
    _write(place, ADOPT, (wrap(source._meta, data),), (), keep_saved=True)
    if is_computing():
        root.share()


def _require_recordable(place: WritePlace) -> None:
    """Refuse a write that the graph cannot record."""
    base = place.base
    # An `out` needs a gradient if the result has one, so users often make it a leaf.
    serves_as_out = place.writer.endswith(_OUT) and not place.steps
    if base.leaf is not None and base.leaf.edges:
        # The result of `parameter.to(...)` is a parameter only until such a write.
        announce_change(base, "leaf", "is_parameter")
        announce_change(base.leaf, "keeps_grad")
        base.leaf.keeps_grad, base.leaf, base.is_parameter = False, None, False
    if base.leaf is not None and base.node is base.leaf and not serves_as_out:
        raise place.blame(rules.write_to_trainable())
    if not place.tracks:
        raise place.blame(
            GradientError(
                "the view was made under no_grad(), so no gradient could follow this write",
                remedy="make the view and write to it both within no_grad(), or both outside it",
            )
        )


def _join_graph(place: WritePlace, source: Node | None, spent: bool) -> None:
    """Give the base a node for the write, whose parents are its old node and the source's."""
    base, steps = place.base, place.steps[len(place.steps) - place.depth :]
    old = base.node
    if spent and source is not None and not steps:
        node = source
    else:
        edges = [] if old is None else [Edge(old, partial(_old_gradient, steps), ())]
        edges += [] if source is None else [Edge(source, partial(_source_gradient, steps), ())]
        node = Node(place.writer, edges, [])
    if any_interceptor:
        announce_change(base, "node", "retained", "leaf")
    if old is None and base.leaf is not None:
        # A frozen leaf becomes a result. It keeps its `.grad`, to which no pass adds.
        base.retained, base.leaf = base.leaf, None
    base.set_node(node)
    if old is None:
        gain_gradient(place.target, base)


def _source_gradient(steps: ViewSteps, gradient: Tensor) -> Tensor:
    """The gradient of what was written: the part of `gradient` that `steps` lead to."""
    if not steps:
        return gradient
    part = follow(gradient.to_dense(), steps)
    plain = part._meta.plain
    return handle(plain.with_gradient if part._meta.requires_grad else plain, part._value)


def _old_gradient(steps: ViewSteps, gradient: Tensor) -> Tensor:
    """The gradient of the old values, which is zero where they were overwritten."""
    if not steps:
        return gradient.new_zeros(gradient.shape)
    editor = _edit_operands(gradient._meta, steps, partial(_clear, gradient._meta))
    return apply(_CLEAR, (gradient.to_dense(), Host(steps), *editor))


def _clear(root: Meta, part: Array) -> None:
    # A part of a complex tensor may be real, so the zero takes the dtype of the part.
    _copy_into(root, part, root.backend.full(ArrayType((), part.dtype.name), 0))


@operation(Rule("write", lambda gradient, *_: gradient))
def _CLEAR(result: Meta, gradient: Meta, *_: Meta) -> Plan:
    backend, dtype = gradient.backend, gradient.array_type.dtype

    def kernel(data: Array, steps: ViewSteps, edit: Action, *indices: Array) -> Array:
        out = backend.astype(data, dtype)
        edit(out, *indices)
        return out

    derivative = Derivative(lambda g, steps: _old_gradient(steps._value.data, g), (1,))
    return Plan(kernel, derivative, batch=lambda call: call.cleared(call.operands[2].steps))


class _Probe(Interceptor):
    """Lists the kernel calls of a function, and runs none."""

    computes = checks_values = False

    def __init__(self) -> None:
        self.calls: list[tuple[KernelCall, NoData]] = []

    def run(self, call: KernelCall) -> Array:
        self.calls.append((call, NoData()))
        return self.calls[-1][1]


def _is_readable(x: Tensor) -> bool:
    """Whether `x` can be read. The read refreshes a stale view, which a tracer must see."""
    try:
        x._value.data  # noqa: B018
    except WriteError:
        return False  # The operation will raise this error with its own name.
    return True


def update(
    place: WritePlace, function: Callable[..., Tensor], *arguments: object, **keywords: object
) -> Meta:
    """Write the result of `function(target, ...)` to the target, and return that result's type.

    For a large target, a dry run finds out whether the function is a single pointwise kernel. If
    so, that kernel writes straight to the target's memory.
    """
    target, fits = place.target, rules.fitting(place.writer)
    if any_interceptor or target._meta.size >= _LARGE:
        tensors = [x for x in (target, *arguments, *keywords.values()) if is_tensor(x)]
        if (
            all(map(_is_readable, tensors))
            and not place.is_recorded(tensors)
            and not any(map(is_batched, tensors))
        ):
            with suspend_interceptors(), Recording(False), intercept(probe := _Probe()):
                result = function(target, *arguments, **keywords)
            if len(probe.calls) == 1 and probe.calls[0][1] is result._value.data:
                call = probe.calls[0][0]
                if call.plan.pointwise:
                    check(fits, (target, result))
                    _compute_into(place, call.plan.op, call.operands, call.options)
                    return result._meta
    result = function(place.current(), *arguments, **keywords)
    if result._meta is not target._meta:
        check(fits, (target, result))
    if result._value is not target._value:
        store(place, result, spent=True)
    return result._meta


def _compute_into(
    place: WritePlace, op: Op, operands: Sequence[Operand], options: tuple[object, ...]
) -> None:
    """Run a kernel with the target's memory as its `out`, outside the graph."""
    is_target = [x._value is place.target._value for x in operands]
    if place.detached:
        # A snapshot is the target once. As a further operand, it gives its own elements.
        is_target = [index == is_target.index(True) for index in range(len(is_target))]
    # A result in new memory gets its operands' layout, but the root must keep its own.
    tensors = [x for x in (place.root, *operands) if is_tensor(x) and has_data(x)]
    if place.steps or not all(x._value.data.flags.c_contiguous for x in tensors):
        kernel = plan_of(op, tuple(operands), options).kernel

        def action(part: Array, *arrays: Array) -> None:
            others = iter(arrays)
            kernel(*[part if is_part else next(others) for is_part in is_target], out=part)

        rest = [x for x, is_part in zip(operands, is_target, strict=True) if not is_part]
        edit(place, action, rest)
    else:
        given = [
            handle(x._meta, place.root._value)
            if is_part and is_tensor(x)
            else _copy_if_aliased(place, x)
            for x, is_part in zip(operands, is_target, strict=True)
        ]
        _write(place, op, tuple(given), options)


def apply_into(
    op: Op, operands: tuple[Operand, ...], options: tuple[object, ...], out: Tensor
) -> None:
    """`apply` with `out`."""
    try:
        require_tensor(out, "out")
        plan = plan_of(op, operands, options)
        _check_out(op.rule, plan.meta, out._meta)
    except Exception as error:
        explain(error, op.rule, operands, options)
    place = locate(out, plan.operation + _OUT)
    if place.is_recorded(operands) or place.detached or is_batched(place.root):
        store(place, apply(op, operands, options), spent=True)
    else:
        _compute_into(place, op, operands, options)


@lru_cache(PLANS_PER_OPERATION)
def _check_out(rule: Rule[Spec], result: Meta, out: Meta) -> None:
    rule.into(result.spec, out.spec)
