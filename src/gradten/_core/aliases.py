"""Tensors that stand for the elements of another: views, detached tensors and copying reshapes.

A *view* always shows the present values of its root. It is derived again when it is read after a
write, so a write costs nothing for the views that exist. A *snapshot*, as from `detach`, keeps its
values, and only remembers where a write to it must land. `writing` performs those writes.

Operations that are composed of others use `apply` in place of `view`. Their results then only
borrow an operand's memory, and are independent tensors to the user.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

import numpy as np

from gradten._backend.protocol import Array
from gradten._core.autograd import Edge, Node, Recording, Watch, recording
from gradten._core.dispatch import (
    Derivative,
    Op,
    Operand,
    Plan,
    apply,
    copied,
    explain,
    handle,
    has_data,
    is_small_part,
    plan_of,
    reveal,
)
from gradten._core.interception import (
    Call,
    anywhere,
    computing,
    execute,
    interceptors,
    suspended,
)
from gradten._core.storage import Handle, Meta, NoData, Value
from gradten._rules.common.table import Rule
from gradten._rules.training import gradients as rules
from gradten.errors import WriteError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

_new = object.__new__


class Step(NamedTuple):
    """How a view is made from its parent: `op` on a tensor of type `meta` and on `indices`."""

    op: Op
    meta: Meta
    indices: tuple[Operand, ...]
    options: tuple[object, ...]


Steps = tuple[Step, ...]


class Origin(NamedTuple):
    """The part of another tensor that a value was taken from.

    The reference is weak, so that a detached tensor keeps neither memory nor a graph alive.
    """

    value: ref[Value]
    meta: Meta
    steps: Steps
    further: Origin | None = None
    """The origin of that tensor, which takes its place once that tensor is gone."""

    copier: str = ""
    """The operation on the way that had to copy, so that no write can land."""


class View(Value):
    """Some elements of `root`, which is no view itself. `link` says which.

    The link holds the operation, its operands and its options, and then the value and the type that
    the first operand had. One tuple is quicker to store than five attributes.
    """

    root: Value
    link: tuple[Op, tuple[Any, ...], tuple[object, ...], Value, Meta]

    tracks: bool = True
    """Whether gradients flow to the parent, as they do unless it was made under `no_grad`."""

    heads: bool = False
    """Whether it has a place in the graph of its own, as after `requires_grad_()`."""

    _data: Array
    _seen: int
    _node: Node | None = None
    _parent_node: Node | None = None

    @property
    def parent(self) -> Value:
        return self.link[3]

    @property
    def step(self) -> Step:
        op, operands, options, _, meta = self.link
        return Step(op, meta, operands[1:], options)

    @property
    def data(self) -> Array:
        if self._seen != self.root.version:
            _catch_up(self)
        return self._data

    @data.setter
    def data(self, data: Array) -> None:
        self._data = data

    @property
    def node(self) -> Node | None:
        if self._seen != self.root.version:
            _catch_up(self)
        return self._node

    @node.setter
    def node(self, node: Node | None) -> None:
        self._node = node

    # Claims on the memory are made on the root, which is what gets written to.

    @property
    def pin(self) -> Watch:  # type: ignore[override]
        return self.root.pin or self.root.claim()

    watch = pin

    def share(self) -> None:
        self.root.share()


def _catch_up(stale: View) -> None:
    """Derive a view again from its parent, and first those of its parents that are out of date."""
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
            if computing() or not has_data(source):
                fresh = _derived(op, (source, *indices), options)
            else:
                with suspended():  # A dry run must leave a real view its values.
                    fresh = _derived(op, (source, *indices), options)
        each._data, each._seen = fresh._data, version
        if each.tracks and not each.heads and node is not each._parent_node:
            each.set_node(fresh._node)
            each._parent_node = node


def _derived(op: Op, operands: tuple[Any, ...], options: tuple[object, ...]) -> View:
    value = view(op, operands, options, may_copy=False)._value
    assert isinstance(value, View)
    return value


def view(
    op: Op, operands: tuple[Any, ...], options: tuple[object, ...] = (), may_copy: bool = True
) -> Tensor:
    """`apply`, for a public operation whose result shows elements of its first operand.

    If the kernel has had to copy, the result is a tensor of its own, as in PyTorch, unless it
    must stay tied to the operand all the same (`may_copy=False`). The other operands are indices
    that nothing writes to, and the derivative takes them all.
    """
    x, call = operands[0], None
    try:
        meta, parent = x._meta, x._value
        given = parent.data
        if anywhere:
            plan = plan_of(op, operands, options)
            call = Call(plan, operands, options, tuple([y._value.data for y in operands]))
            data = execute(call)
        elif len(operands) == 1:
            # Spelled out by count, as in `apply`.
            if len(options) == 2:
                plan = op.plan(meta, options[0], options[1])
            else:
                plan = op.plan(meta, options[0]) if len(options) == 1 else op.plan(meta, *options)
            data = plan.kernel(given)
        elif len(operands) == 2:
            plan = op.plan(meta, operands[1]._meta, *options)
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
    elif plan.records and (node := parent.node) is not None:
        edge = Edge(node, plan.derivatives[0][0], operands[1:])  # type: ignore[index]
        value._node, value._parent_node = Node(plan.operation, [edge], []), node
    # The array that owns the memory is the `base` of its views, which settles most calls.
    if not plan.view or (
        plan.write_back and may_copy and (call or data.base is not given) and _has_copied(value)
    ):
        result._value = own = Value()
        own.data, own.node = data, value._node
        if plan.view:
            mark_as_copy(result, x, plan.operation, partial(_applied, op, options))
    if call:
        for each in interceptors():
            each.finished(call, result)
    return result  # type: ignore[no-any-return]  # `cast` would cost a call.


def _applied(op: Op, options: tuple[object, ...], x: Tensor) -> Tensor:
    return apply(op, (x,), options)


def _has_copied(reshaped: View) -> bool:
    _, _, _, parent, meta = reshaped.link
    given, data = parent.data, reshaped._data
    if type(data) is NoData or given.flags.c_contiguous or not meta.size:
        return False
    return not (counts_as_packed(parent) or meta.backend.overlaps(given, data))


def counts_as_packed(value: Value) -> bool:
    while isinstance(value, View) and value.link[0] is SAME:
        value = value.parent
    return value.counts_as_packed


def has_gradient(value: Value) -> bool:
    """As in PyTorch, a view that was made under `no_grad` says what its parent says."""
    while isinstance(value, View) and not (value.tracks or value.heads):
        value = value.parent
    return value.node is not None


def shorten_chain(last: View) -> None:
    """Link a view straight to its farthest ancestor that has the same elements in the same order.

    A state that is reshaped back and forth at each step would else have ever more ancestors.
    """
    value, shortcut = last, None
    while (
        isinstance(value, View) and value.tracks and not value.heads and has_data(value.link[1][0])
    ):
        _, (parent, *_), _, above, meta = value.link
        own, other = last.data, above.data
        if own.size != other.size or not meta.backend.overlaps(own, other):
            break
        if (own.shape, own.strides) == (other.shape, other.strides):
            shortcut = SAME, (parent,), (), above, meta
        value = above  # type: ignore[assignment]
    if shortcut is not None:
        last.link, last._parent_node = shortcut, shortcut[3].node


def ancestry(x: Tensor) -> tuple[Tensor, Steps]:
    """The tensor that `x` is a view of, or else `x` itself, and the steps from there to `x`."""
    value = x._value
    if not isinstance(value, View):
        return x, ()
    steps = []
    while isinstance(value, View):
        steps.append(value.step)
        value = value.parent
    return handle(steps[-1].meta, value), tuple(reversed(steps))


def follow(x: Tensor, steps: Steps) -> Tensor:
    """The part of `x` that `steps` lead to. It keeps its values, and gradients reach `x`."""
    for op, meta, indices, options in steps:
        kind = meta.with_gradient if x._meta.requires_grad else meta.without_gradient
        x = apply(op, (handle(kind, x._value), *indices), options)
    return x


def living(origin: Origin | None) -> tuple[Value, Origin] | None:
    """The nearest tensor that still exists among those that a value came from, and the way back."""
    steps: Steps = ()
    copier = ""
    while origin is not None:
        steps, copier = origin.steps + steps, copier or origin.copier
        if (value := origin.value()) is not None:
            return value, Origin(origin.value, origin.meta, steps, origin.further, copier)
        origin = origin.further
    return None


def _origin_of(x: Tensor, copier: str = "") -> Origin:
    root, steps = ancestry(x)
    further = root._value.origin and living(root._value.origin)
    return Origin(ref(root._value), root._meta, steps, further[1] if further else None, copier)


DETACH = Op(rules.detach, lambda *_: Plan(lambda data: data, view=True))


def snapshot(x: Tensor) -> Tensor:
    """The present values of `x` without a gradient. A write to the result lands in `x`."""
    result = apply(DETACH, (x,))
    origin = _origin_of(x)
    if origin.steps and is_small_part(x._meta.size, origin.meta.size):
        has_gaps = has_data(result) and not result._value.data.flags.c_contiguous
        result = copied(result)
        result._value.had_gaps = has_gaps
    value = result._value
    value.origin, value.version = origin, (x._value.root or x._value).version
    value.counts_as_packed = counts_as_packed(x._value)
    return result


def is_outdated_snapshot(value: Value) -> bool:
    """Whether the origin was written to since. Until then, a snapshot has its origin's version."""
    version = value.version
    while (found := living(value.origin)) is not None and not found[1].copier:
        value = found[0]
    return value.version != version


SAME = Op(
    Rule("view", lambda x: x),
    lambda *_: Plan(lambda data: data, Derivative(lambda gradient: gradient), view=True),
)


def without_graph(x: Tensor) -> Tensor:
    """A view of all of `x` that has no gradient, and does not keep the graph of `x` alive."""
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
    steps = tuple(step for step in steps if step.op is not SAME)
    for op, meta, indices, options in (*steps, Step(SAME, x._meta, (), ())):
        result = view(op, (handle(meta.without_gradient, result._value), *indices), options, False)
    assert isinstance(result._value, View)
    result._value.heads = True
    return result


def make_twin(root: Tensor, twin: Value) -> None:
    """Let `twin` have the memory of `root` from now on, and pass writes on to it."""
    twin.origin, twin.borrowed, root._value.twin = _origin_of(root), False, twin
    root._value.moved(root._value.version)


def is_twin(value: Value) -> bool:
    """Whether `value` is what `.data` of another value gives."""
    source = value.origin and value.origin.value()
    return source is not None and source.twin is value


class Copy(Value):
    """The result of an operation that gives a view where it can, but had to copy here.

    A user cannot tell from the code which it is. So it is not read once the elements that it was
    copied from have changed, and is not written to while they exist.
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
        self.data  # noqa: B018  # A view of the copy is as stale as the copy.
        return 0

    def _compare(self, source: Value) -> None:
        """A write elsewhere in the origin, or one that changed no value, leaves the copy right."""
        if not computing() or self._again is None:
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

    def moved(self, version: int | None = None) -> None:
        self.stop_comparing()
        self.moved(version)

    def stop_comparing(self) -> None:
        """Become an ordinary value."""
        data = vars(self).pop("_data")
        self.__class__ = Value  # type: ignore[assignment]
        self.data = data


def mark_as_copy(
    result: Tensor, x: Tensor, operation: str, again: Callable[[Tensor], Tensor] | None
) -> Tensor:
    """Mark a new tensor as what `again(x)` gives, where PyTorch may give a view of `x`."""
    value: Any = result._value
    data = vars(value).pop("data")
    value.__class__ = Copy
    value.origin, value._again = _origin_of(x, operation), again
    value._data, value._seen = data, (x._value.root or x._value).version
    return result
