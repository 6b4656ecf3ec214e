"""Tensors as a module's state: `buffer`, and the helpers that mark, copy and move such tensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from operator import methodcaller
from typing import Any

from gradten._backend.protocol import Array
from gradten._core.autograd import Edge, Node, leaf
from gradten._core.boundary import during, public
from gradten._core.dispatch import check, copy_of, handle, has_data, stable_data
from gradten._core.handles import handle_as, handles_of
from gradten._core.interception import announce_change
from gradten._core.storage import Value, meta_of, role_of
from gradten._core.type_aliases import Constant, Tensor
from gradten._ops.compose import relabel
from gradten._ops.shape.primitives import stretch
from gradten._ops.training import gradients
from gradten._rules.common.table import Rule
from gradten._rules.common.values import as_flag
from gradten._rules.training import gradients as rules

__all__ = ["buffer"]

_WITHOUT_GRADIENT = Rule("buffer", rules.detach.function)


class _Buffer(Value):
    """The value of a tensor that is marked as a buffer."""

    is_buffer = True


class _TransientBuffer(_Buffer):
    """The value of a buffer that state dicts leave out."""


ROLES: dict[str, type[Value]] = {"plain": Value, "buffer": _Buffer, "transient": _TransientBuffer}
"""The classes of values, by the names that they have in a pickle."""


@public
def buffer(input: Tensor, *, persistent: bool = True) -> Constant:
    """The values of `input` as state that a module moves with `.to()` but does not train.

    With `persistent=False` it is left out of `state_dict`, as suits a table that can be recomputed.

    >>> class Scale(gt.nn.Module):
    ...     def __init__(self) -> None:
    ...         self.factor = gt.buffer(gt.ones(3))
    >>> Scale().to(gt.float64).factor.dtype
    gradten.float64
    """
    meta = check(_WITHOUT_GRADIENT, (input,))
    if persistent is not True:
        with during("buffer"):
            as_flag("persistent", persistent)
    return handle(meta, share_data(input, _Buffer() if persistent else _TransientBuffer()))


def share_data(source: Tensor, value: Value) -> Value:
    """Give `value` the present data of `source`. A write to either then goes to new memory."""
    value.data, value.shared = stable_data(source), True
    return value


def frozen_parameter(x: Tensor) -> Tensor:
    """A parameter that records no gradients. Unlike one that does, it may hold integers."""
    if x.dtype.is_inexact:
        return gradients.parameter(x).requires_grad_(False)
    value = share_data(x, Value())
    value.is_parameter = True
    return handle(x._meta, value)


def as_buffer(x: Tensor, persistent: bool) -> Tensor:
    """`x` marked as a buffer, and still in its graph."""
    value = share_data(x, _Buffer() if persistent else _TransientBuffer())
    value.node = x._value.node
    return handle(x._meta, value)


def is_buffer(x: Tensor) -> bool:
    return x._value.is_buffer


def is_marked(x: Tensor) -> bool:
    """Whether `x` came from `parameter` or `buffer`."""
    return x._value.is_parameter or is_buffer(x)


def is_trainable(x: Tensor) -> bool:
    """Whether `x` is a parameter, frozen or not, or was created with `requires_grad=True`."""
    return x._value.is_parameter or x._value.leaf is not None


def is_persistent(x: Tensor) -> bool:
    """Whether `x` belongs in a state dict."""
    return is_trainable(x) or type(x._value) is _Buffer


def identity(x: Tensor) -> int:
    """A number that is the same for tied tensors, whatever their names are."""
    return id(x._value)


def label(x: Tensor) -> str:
    """The longest path under which a module has listed `x`; empty if none has."""
    return x._value.label


def note_path(x: Tensor, path: str) -> None:
    if len(path) > len(x._value.label):
        x._value.label = path


def is_frozen(x: Tensor) -> bool:
    """Whether `x` is trainable, but records no gradients at present."""
    return is_trainable(x) and x._value.node is None


def _successor(old: Value, data: Array) -> Value:
    """A new value of `data`, which is a parameter or buffer if `old` is, but in no graph yet."""
    new = role_of(old)()
    new.data, new.is_parameter, new.label = data, old.is_parameter, old.label
    if old.leaf is not None:
        new.leaf = leaf()
        new.node = None if old.node is None else new.leaf
    return new


def convert_in_place(changes: Iterable[tuple[Tensor, dict[str, Any]]]) -> None:
    """Apply `.to(**target)` to each tensor and its `.grad`; to none of them, if one fails.

    The tensors stay the same objects, so whoever holds one, as an optimiser does, sees the change.
    """
    values: dict[int, Value] = {}
    converted: list[tuple[Tensor, Tensor]] = []
    successors: list[tuple[Value, Tensor]] = []
    for x, target in changes:
        old = x._value
        new = _copy_compactly(methodcaller("to", **target), handle(x._meta, share_data(x, Value())))
        if id(old) not in values:
            value = values[id(old)] = _successor(old, new._value.data)
            successors.append((old, handle(new._meta, value)))
            value.shared, value.handles = new._value.shared, old.handles
            if value.leaf is not None and old.leaf is not None:
                value.leaf.hooks = old.leaf.hooks
            if value.leaf is not None and old.leaf is not None and old.leaf.grad is not None:
                value.leaf.grad = old.leaf.grad.to(**target)
        for tied in handles_of(x):
            spec = replace(tied._meta.spec, dtype=new._meta.spec.dtype, device=new._meta.device)
            converted.append((tied, handle(meta_of(spec), values[id(old)])))
    for old, successor in successors:
        _forward_gradients(old.leaf, successor)
    for x, new in converted:
        announce_change(x, "_meta", "_value")
        x._meta, x._value = new._meta, new._value


def _forward_gradients(old: Node | None, successor: Tensor) -> None:
    """Let a graph that was recorded before a conversion fill the converted tensor's `.grad`."""
    if old is not None and (new := successor._value.leaf) is not None:
        announce_change(old, "edges", "keeps_grad", "grad", "hooks")
        convert = methodcaller("to", successor.dtype, successor.device)
        new.order = old.order - 1  # The backward pass takes a node after those that are younger.
        old.edges, old.keeps_grad, old.grad = [Edge(new, convert, ())], False, None
        old.hooks = None


def _copy_compactly(copy: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`copy(x)`. If `x` is one expanded element, as from `nn.skip_init`, so is the copy."""
    meta = x._meta
    if meta.sparse or meta.size < 2 or not has_data(x) or any(x._value.data.strides):
        return copy(x)
    return relabel(stretch(copy(x[(0,) * x.ndim]), x.shape), x.names)


def moment() -> int:
    """A time stamp for `has_stray_leaf`: each node that is made later has a greater `order`."""
    return leaf().order


def has_stray_leaf(x: Tensor, since: int, known: Collection[Tensor]) -> bool:
    """Whether `x` was computed from a leaf that is younger than `since` and not `known`."""
    seen = {tensor._value.leaf for tensor in known}
    stack = [x._value.node]
    while stack:
        node = stack.pop()
        if node is None or node in seen or node.order < since:
            continue
        if node.keeps_grad:
            return True
        seen.add(node)
        stack += [edge.parent for edge in node.edges or ()]
    return False


def _copy(x: Tensor, /) -> Tensor:
    """Another tensor on the same value, so the two are tied."""
    return handle_as(x._meta, x)


def _deepcopy(x: Tensor, /, memo: dict[int, Any]) -> Tensor:
    """A tensor with memory of its own, outside the graph and without the `.grad`.

    Parameters and buffers stay such, and tensors that are tied have copies that are tied.
    """
    old = x._value
    if id(old) not in memo:
        copy = _copy_compactly(copy_of, x)._value
        memo[id(old)] = handle(x._meta, value := _successor(old, copy.data))
        value.shared = copy.shared
        return memo[id(old)]  # type: ignore[no-any-return]
    return handle_as(x._meta, memo[id(old)])


class Methods:
    __slots__ = ()

    __copy__ = _copy
    __deepcopy__ = _deepcopy
