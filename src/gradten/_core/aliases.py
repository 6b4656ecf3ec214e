"""Tensors that stand for the elements of another tensor. There are four kinds.

- A `View` always shows the present elements of its root. It is derived again when it is read after
  a write, so a write costs nothing for the views that exist.
- A *snapshot*, from `detach`, keeps its elements. A write to it goes to its `Origin`.
- A *twin*, behind `x.data`, always has the memory of `x` and no place in the graph.
- A `Copy` is the result of a reshape or the like that could not be a view.

An operation that is composed of others uses `apply` in place of `view`. Its result then only
borrows an operand's memory, and is an independent tensor to the user.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.autograd import Edge, MemoryClaim, Node, Recording, recording
from gradten._core.batching import Batched, example_of, first_operand, whole_array
from gradten._core.dispatch import (
    Derivative,
    Op,
    Operand,
    Plan,
    apply,
    borrow,
    check,
    copy_of,
    explain,
    handle,
    has_data,
    is_small_part,
    plan_of,
    reveal,
    wrap,
)
from gradten._core.interception import (
    KernelCall,
    any_interceptor,
    execute,
    interceptors,
    is_computing,
    suspend_interceptors,
)
from gradten._core.packing import Packing, packing_after
from gradten._core.plans import lower_alias
from gradten._core.storage import Handle, Meta, NoData, Value
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._rules.training import gradients as rules
from gradten.errors import WriteError

_new, _new_tuple = object.__new__, tuple.__new__


class ViewStep(NamedTuple):
    """How a view is made from its parent: `op` on a tensor of type `meta` and on `indices`."""

    op: Op
    meta: Meta
    indices: tuple[Operand, ...]
    options: tuple[object, ...]


ViewSteps = tuple[ViewStep, ...]


class Origin(NamedTuple):
    """The part of another tensor that a value was taken from: `steps` lead to it from `value`.

    The reference is weak, so that a detached tensor keeps neither memory nor a graph alive.
    """

    value: ref[Value]
    meta: Meta
    steps: ViewSteps
    further: Origin | None = None
    """The origin of `value`, which takes its place once `value` is freed."""

    copier: str = ""
    """The name of an operation on the way that had to copy, so that no write can pass."""


class View(Value):
    """A value that shows some elements of `root`, which is not a view itself.

    `link` holds the operation that made the view, its operands and its options, and then the value
    and the type that the first operand had. One tuple is quicker to store than five attributes.
    """

    root: Value
    link: tuple[Op, tuple[Any, ...], tuple[object, ...], Value, Meta]

    tracks: bool = True
    """Whether gradients flow to the parent, as they do unless it was made under `no_grad`."""

    has_own_node: bool = False
    """Whether the view has a node apart from its parent's, as after `requires_grad_()`."""

    _data: Array
    # The version of the root from which `_data` and `_node` were derived.
    _seen: int
    _node: Node | None = None
    _parent_node: Node | None = None

    @property
    def parent(self) -> Value:
        return self.link[3]

    @property
    def step(self) -> ViewStep:
        op, operands, options, _, meta = self.link
        return _new_tuple(ViewStep, (op, meta, operands[1:], options))

    @property
    def data(self) -> Array:
        if self._seen != self.root.version:
            _refresh(self)
        return self._data

    @data.setter
    def data(self, data: Array) -> None:
        self._data = data

    @property
    def node(self) -> Node | None:
        if self._seen != self.root.version:
            _refresh(self)
        return self._node

    @node.setter
    def node(self, node: Node | None) -> None:
        self._node = node

    # Claims are made on the root, since writes go to the root.

    @property
    def pin(self) -> MemoryClaim:  # type: ignore[override]
        return self.root.pin or self.root.ensure_pin()

    graph_claim = pin

    def share(self) -> None:
        self.root.share()


def _refresh(stale: View) -> None:
    """Derive a stale view again from its parent, starting with its stale ancestors."""
    version, pending = stale.root.version, []
    value: Value = stale
    while isinstance(value, View) and value._seen != version:
        pending.append(value)
        value = value.parent
    for each in reversed(pending):
        parent, (op, meta, indices, options) = each.parent, each.step
        node = parent.node
        source = handle(meta if node is None else meta.with_gradient, parent)
        with Recording(True):
            if is_computing() or not has_data(source):
                fresh = _derive(op, (source, *indices), options)
            else:
                with suspend_interceptors():  # Even in a dry run, a real view needs real data.
                    fresh = _derive(op, (source, *indices), options)
        each._data, each._seen = fresh._data, version
        if each.tracks and not each.has_own_node and node is not each._parent_node:
            each.set_node(fresh._node)
            each._parent_node = node


def _derive(op: Op, operands: tuple[Any, ...], options: tuple[object, ...]) -> View:
    value = view(op, operands, options, may_copy=False)._value
    assert isinstance(value, View)
    return value


def view(
    op: Op, operands: tuple[Any, ...], options: tuple[object, ...] = (), may_copy: bool = True
) -> Tensor:
    """Like `apply`, for a public operation whose result shows elements of its first operand.

    If the kernel had to copy, the result is a `Copy`, unless `may_copy=False` insists on a view.
    The other operands are indices that nothing writes to, and the derivative takes them all.
    """
    x, call = operands[0], None
    try:
        meta, parent = x._meta, x._value
        given = parent.data
        if any_interceptor:
            plan = plan_of(op, operands, options)
            call = KernelCall(plan, operands, options, tuple([y._value.data for y in operands]))
            data = execute(call)
        elif len(operands) == 1:
            # Each count has its own branch for speed, as in `apply`.
            plan = op.plan(*(meta,) + options)
            data = plan.kernel(given)
        elif len(operands) == 2:
            plan = op.plan(*(meta, operands[1]._meta) + options)
            data = plan.kernel(given, operands[1]._value.data)
        else:
            plan = op.plan(*[y._meta for y in operands], *options)
            data = plan.kernel(*[y._value.data for y in operands])
    except Exception as error:
        explain(error, op.rule, operands, options)
    result: Any = _new(Handle._concrete)
    result._meta = plan.meta
    result._value = value = View()
    value.root = root = parent.root or parent
    value.link = op, operands, options, parent, meta
    value._data, value._seen = data, root.version
    if not recording.get():
        value.tracks = False
    elif meta.can_gain_gradient:
        if (handles := root.handles) is None:
            root.handles = handles = {}
        handles[id(result)] = ref(result)
    elif plan.records:
        add_view_node(value, plan)
    if not plan.view:
        _separate(result)
    elif plan.write_back and may_copy:
        # Usually the result's `base` is the parent's array or its `base`, so nothing was copied.
        base = None if call else data.base
        if base is None or (base is not given and base is not given.base):
            separate_if_copied(result, plan)
    if call:
        for each in interceptors():
            each.on_result(call, result)
    return result  # type: ignore[no-any-return]  # `cast` would cost a call.


def add_view_node(value: View, plan: Plan) -> None:
    """Give a new view its place in the graph, if its parent has one."""
    _, operands, _, parent, _ = value.link
    if (node := parent.node) is not None:
        edge = _new_tuple(Edge, (node, plan.derivatives[0][0], operands[1:]))  # type: ignore[index]
        value._node, value._parent_node = Node(plan.operation, [edge], []), node


def separate_if_copied(result: Any, plan: Plan) -> None:
    """Turn a new view into a `Copy` if its kernel had to copy the parent's elements."""
    value = result._value
    if _has_copied(value):
        op, (x, *_), options, _, _ = value.link
        _separate(result)
        mark_as_copy(result, x, plan.operation, partial(_apply_to, op, options))


def _separate(result: Any) -> None:
    """Give `result` an ordinary value in place of its new view."""
    value = result._value
    result._value = independent = Value()
    independent.data, independent.node = value._data, value._node


def view_like(op: Op, x: Tensor, other: Tensor, may_copy: bool = True) -> Tensor:
    """`view`, for an operation that uses only the type of its second tensor."""
    if not isinstance(other, Handle):
        check(op.rule, (x, other))
    return view(op, (x,), (other._meta,), may_copy)


def _apply_to(op: Op, options: tuple[object, ...], x: Tensor) -> Tensor:
    return apply(op, (x,), options)


def _has_copied(reshaped: View) -> bool:
    _, _, _, parent, meta = reshaped.link
    given, data = parent.data, reshaped._data
    if isinstance(data, Batched):
        if type(whole_array(data)) is NoData:
            return False
        given, data = example_of(given), example_of(data)
    if isinstance(data, NoData) or given.flags.c_contiguous or not meta.size:
        return False
    if counts_as_packed(parent) or meta.backend.overlaps(given, data):
        return False
    packing = packing_in_pytorch(reshaped)
    return not (packing and packing.is_view)


def counts_as_packed(value: Value) -> bool:
    """Whether PyTorch's tensor would be contiguous, whatever the strides of `value` are."""
    while isinstance(value, View) and value.link[0] is SAME:
        value = value.parent
    return value.counts_as_packed


def packing_in_pytorch(value: Value) -> Packing | None:
    """How PyTorch's view would lie in memory, or `None` where the strides of `value` tell.

    The strides do not tell for a view of a root that counts as packed but lies in another order.
    """
    root = value.root
    if root is None or not root.counts_as_packed:
        return None
    if type(whole_array(root.data)) is NoData or root.data.flags.c_contiguous:
        return None
    return packing_after(_walk_to_root(value)[1])


def has_gradient(value: Value) -> bool:
    """Whether `value` has a gradient. As in PyTorch, a `no_grad` view answers for its parent."""
    while isinstance(value, View) and not (value.tracks or value.has_own_node):
        value = value.parent
    return value.node is not None


def shorten_chain(last: View) -> None:
    """Link a view straight to its farthest ancestor that has the same elements in the same order.

    Otherwise a tensor that is reshaped back and forth at each step would gain ancestors for ever.
    """
    value, shortcut = last, None
    while (
        isinstance(value, View)
        and value.tracks
        and not value.has_own_node
        and has_data(value.link[1][0])
        and not isinstance(last.data, Batched)
    ):
        _, (parent, *_), _, above, meta = value.link
        data, other = last.data, above.data
        if data.size != other.size or not meta.backend.overlaps(data, other):
            break
        if (data.shape, data.strides, data.dtype) == (other.shape, other.strides, other.dtype):
            shortcut = SAME, (parent,), (), above, meta
        value = above  # type: ignore[assignment]
    if shortcut is not None:
        last.link, last._parent_node = shortcut, shortcut[3].node


def ancestry(x: Tensor) -> tuple[Tensor, ViewSteps]:
    """The tensor that `x` is a view of, or else `x` itself, and the steps from there to `x`."""
    if not isinstance(x._value, View):
        return x, ()
    root, steps = _walk_to_root(x._value)
    return handle(steps[0].meta, root), steps


def _walk_to_root(value: Value) -> tuple[Value, ViewSteps]:
    """The root of a view, and the steps from the root to the view."""
    steps = []
    while isinstance(value, View):
        steps.append(value.step)
        value = value.parent
    return value, tuple(reversed(steps))


def follow(x: Tensor, steps: ViewSteps) -> Tensor:
    """The part of `x` that `steps` lead to, as an independent tensor whose gradient reaches `x`."""
    for op, meta, indices, options in steps:
        kind = meta.with_gradient if x._meta.requires_grad else meta.without_gradient
        x = apply(op, (handle(kind, x._value), *indices), options)
    return x


def live_origin(origin: Origin | None) -> tuple[Value, Origin] | None:
    """The nearest value that still exists along `origin`, and the `Origin` that leads from it."""
    steps: ViewSteps = ()
    copier = ""
    while origin is not None:
        steps, copier = origin.steps + steps, copier or origin.copier
        if (value := origin.value()) is not None:
            return value, Origin(origin.value, origin.meta, steps, origin.further, copier)
        origin = origin.further
    return None


def _origin_of(x: Tensor, copier: str = "") -> Origin:
    value = x._value
    if value.root is None and value.origin is None:
        return _new_tuple(Origin, (ref(value), x._meta, (), None, copier))
    root, steps = ancestry(x)
    further = root._value.origin and live_origin(root._value.origin)
    return Origin(ref(root._value), root._meta, steps, further[1] if further else None, copier)


DETACH = Op(rules.detach, lower_alias)


def snapshot(x: Tensor) -> Tensor:
    """The present elements of `x` without a gradient. A write to the result goes to `x`."""
    source = x._value
    if any_interceptor or source.origin is not None or source.root is not None:
        result = apply(DETACH, (x,))
    else:  # No plan is needed where nothing watches, and where reading `data` cannot fail.
        borrow(result := wrap(x._meta.without_gradient, source.data), source)
    origin = _origin_of(x)
    if source.root is None:
        value = result._value
        value.origin, value.version = origin, source.version
        value.counts_as_packed = source.counts_as_packed
        return result
    if is_small_part(x._meta.size, origin.meta.size):
        has_gaps = has_data(result) and not result._value.data.flags.c_contiguous
        result = copy_of(result)
        result._value.had_gaps = has_gaps
    value = result._value
    value.origin, value.version = origin, source.root.version
    value.counts_as_packed = counts_as_packed(source)
    if packing := packing_in_pytorch(source):
        value.counts_as_packed, value.had_gaps = packing.is_contiguous, not packing.is_contiguous
    return result


def is_outdated_snapshot(value: Value) -> bool:
    """Whether the origin has been written to since. Until then, both have the same version."""
    version = value.version
    while (found := live_origin(value.origin)) is not None and not found[1].copier:
        value = found[0]
    return value.version != version


SAME = Op(
    Rule("view", lambda x: x),
    lambda *_: Plan(
        lambda data: data, Derivative(lambda gradient: gradient), view=True, batch=first_operand
    ),
)


def data_view(x: Tensor) -> Tensor:
    """`x.data`: a view of the twin, which has no gradient and keeps no graph alive."""
    root, steps = ancestry(x)
    value = root._value
    if value.origin is None or not is_twin(value):
        if value.twin is None:
            make_twin(root, Value())
        assert value.twin is not None
        value = value.twin
    result = handle(root._meta.without_gradient, value)
    if root._meta.sparse:
        return result
    for op, meta, indices, options in steps:
        if op is not SAME:
            source = handle(meta.without_gradient, result._value)
            result = view(op, (source, *indices), options, False)
    result = view(SAME, (handle(x._meta.without_gradient, result._value),), (), False)
    assert isinstance(result._value, View)
    result._value.has_own_node = True
    return result


def make_twin(root: Tensor, twin: Value) -> None:
    """Make `twin` share the memory of `root` from now on, and pass its writes on to `root`."""
    twin.origin, twin.borrowed, root._value.twin = _origin_of(root), False, twin
    root._value.note_change(root._value.version)


def is_twin(value: Value) -> bool:
    """Whether `value` is the twin of another value."""
    source = value.origin and value.origin.value()
    return source is not None and source.twin is value


class Copy(Value):
    """The result of an operation that gives a view where it can, but had to copy here.

    A user cannot tell from the code whether it is a view. So whatever would show the difference is
    refused: a read after the source elements have changed, and a write while the source exists.
    """

    origin: Origin
    _data: Array
    _seen: int
    _again: Callable[[Tensor], Tensor] | None
    """Makes the copy again from the origin."""

    @property
    def data(self) -> Array:
        source = self.origin.value()
        if source is not None and source.version != self._seen:
            self._compare(source)
        return self._data

    @data.setter
    def data(self, data: Array) -> None:
        self._data = data

    @property
    def version(self) -> int:  # type: ignore[override]
        self.data  # noqa: B018  # A view of a stale copy must refuse to be read too.
        return 0

    def _compare(self, source: Value) -> None:
        """Refuse if the source elements have changed. Other writes to the origin are harmless."""
        if not is_computing() or self._again is None:
            return
        origin = self.origin
        now = self._again(follow(handle(origin.meta.without_gradient, source), origin.steps))
        backend = now._meta.backend
        arrays = [reveal(now, origin.copier), self._data]
        if now._meta.sparse:
            arrays = [part for array in arrays for part in backend.sparse.entries(array)]
        bits = [np.asarray(backend.to_host(array)).tobytes() for array in arrays]
        if bits[: len(bits) // 2] != bits[len(bits) // 2 :]:
            raise WriteError(
                f"{origin.copier} had to copy this tensor, whose source was overwritten since",
                remedy=f"call {origin.copier} again for the new values, "
                "or take a .clone() before the write to keep the old ones",
            )
        self._seen = source.version

    def note_change(self, version: int | None = None) -> None:
        self.stop_comparing()
        self.note_change(version)

    def stop_comparing(self) -> None:
        """Turn into an ordinary `Value`."""
        data = vars(self).pop("_data")
        self.__class__ = Value  # type: ignore[assignment]
        self.data = data


def mark_as_copy(
    result: Tensor, x: Tensor, operation: str, again: Callable[[Tensor], Tensor] | None
) -> Tensor:
    """Make the new `result`, which equals `again(x)`, a `Copy`. PyTorch may give a view there."""
    become_copy(result._value, _origin_of(x, operation), again, (x._value.root or x._value).version)
    return result


COMPUTED = "a computed weight"
"""The `copier` of a module's attribute that is computed at each read."""


def refuse_writes(result: Tensor, x: Tensor, operation: str) -> None:
    """Make `result` refuse writes while `x` exists, unless it shows a tensor that they reach."""
    value = result._value
    is_own = type(value) is Value and value.origin is None and value.leaf is None
    if is_own and value is not x._value:
        value.origin = _origin_of(x, operation)


def is_computed(value: Value) -> bool:
    """Whether `value` is a computed weight, or stands for the elements of one."""
    found = live_origin((value.root or value).origin)
    return found is not None and (found[1].copier == COMPUTED or is_computed(found[0]))


def become_copy(value: Any, origin: Origin, again: object, version: int) -> None:
    """Turn an ordinary value into a `Copy` that was taken at this `version` of its origin."""
    value._data, value.origin = vars(value).pop("data"), origin
    value.__class__, value._again, value._seen = Copy, again, version
