"""Writing given values to a tensor: `x[key] = value`, `copy_`, `fill_` and `assign`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from gradten._backend.protocol import Array
from gradten._core.aliases import View, ViewSteps
from gradten._core.arguments import number
from gradten._core.autograd import recording
from gradten._core.batching import is_batched
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.dispatch import check, handle, overwrite
from gradten._core.places import WritePlace, locate
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._core.type_aliases import Tensor, TensorT
from gradten._core.writing import ASSIGN, edit, store, update
from gradten._ops.convert.sparse import without_entries
from gradten._ops.create.primitives import repeat_number
from gradten._ops.index.getitem import Index, basic_view, indexed_view, resolve
from gradten._ops.index.masks import masked_fill
from gradten._ops.index.primitives import Lookup, Placement
from gradten._ops.shape.primitives import stretch, to_shape
from gradten._rules.common.table import Rule
from gradten._rules.write import assignment as rules
from gradten._spec import dtypes
from gradten.errors import GradientError, ShapeError, WriteError

_ITEM = "item assignment"
_ASSIGNED = Rule(_ITEM, rules.assigned)
_LOOKUP = Lookup(_ITEM)


@cache
def _copy_rule(writer: str) -> Rule[None]:
    return Rule(writer, rules.copy_)


def _source(rule: Rule[None], like: Tensor, elements: Meta, value: Tensor | complex) -> Tensor:
    """`value` in the dtype, on the device and in the shape of the `elements` of `like`."""
    if not is_tensor(value):
        given = number(value)
        if type(given) is float and given.is_integer() and not elements.dtype.is_inexact:
            given = int(given)
        check_mixed(rule, handle(elements, like._value), given)
        return repeat_number(like, elements.shape, given)
    check(rule, (handle(elements, like._value), value))
    if value._meta is elements:
        return value
    if (value._meta.dtype, value._meta.device) != (elements.dtype, elements.device):
        value = value.to(elements.dtype, elements.device)
    if (extra := value.ndim - len(elements.shape)) > 0:
        value = to_shape(value, value._meta.shape[extra:])
    return stretch(value, elements.shape)


def fill(target: Tensor, value: Tensor | complex, writer: str) -> None:
    """Write a number, or a tensor that broadcasts, to all of `target`."""
    source = _source(_copy_rule(writer), target, target._meta, value)
    store(locate(target, writer), source)


def put(place: WritePlace, placement: Placement) -> None:
    """Write to the elements of the target that index tensors point to."""
    _, source, indices, axis, add, is_along = placement
    if place.is_recorded((source,)) or is_batched(place.root):
        store(place, placement.applied_to(place.current()), spent=True)
        return
    meta = place.target._meta

    def action(*arrays: Array) -> None:
        slicing = meta.backend.slicing
        (slicing.scatter_into if is_along else slicing.put_into)(*arrays, axis=axis, add=add)

    edit(place, action, (source, *indices))


def _is_same_view(a: Tensor, b: object) -> bool:
    """Whether `b` shows just the elements of `a`, as the value in `x[i] += y` does."""
    if not is_tensor(b):
        return False
    held, other = a._value, b._value
    if not (isinstance(held, View) and isinstance(other, View)) or held.parent is not other.parent:
        return False
    if other.has_own_node or held.tracks is not other.tracks:
        return False
    if len(held.link[1]) == len(other.link[1]) == 1:
        return held.link[0] is other.link[0] and held.link[2] == other.link[2]
    return is_same_way((held.step,), (other.step,))


def is_same_way(a: ViewSteps, b: ViewSteps) -> bool:
    if any(is_tensor(index) for step in (*a, *b) for index in step.indices):
        return False
    keys = [[(s.op, s.options, [i._value.data for i in s.indices]) for s in way] for way in (a, b)]
    return keys[0] == keys[1]


@public
def setitem(x: Tensor, key: Index, value: Tensor | complex, /) -> None:
    """Write to the elements that `x[key]` reads. The value broadcasts to them.

    Of several values for one element, any may win.

    >>> x = gt.zeros(2, 3)
    >>> x[0], x[1, 1:] = 1, gt.tensor([2.0, 3.0])
    >>> x[x == 0] = -1
    >>> x.tolist()
    [[1.0, 1.0, 1.0], [-1.0, 2.0, 3.0]]
    """
    if (part := basic_view(x, key)) is not None:
        place = locate(part, _ITEM)
        if not _is_same_view(part, value):
            store(place, _source(_ASSIGNED, x, part._meta, value))
    elif is_tensor(key) and _is_mask_of(x, key) and not (is_tensor(value) and value.ndim):
        # Unlike a lookup, this needs no count of the mask's elements, so nothing waits for a GPU.
        scalar = _source(_ASSIGNED, x, meta_of(x._meta.spec.shaped(())), value)
        mask = to_shape(key, key._meta.shape + (1,) * (x.ndim - key.ndim))
        update(locate(x, _ITEM), masked_fill, mask, scalar)
    else:
        put_at(x, key if isinstance(key, tuple) else (key,), value, False, _ASSIGNED)


def _is_mask_of(x: Tensor, key: Tensor) -> bool:
    meta, held = key._meta, x._meta
    if meta.dtype is not dtypes.bool or meta.shape != held.shape[: len(meta.shape)]:
        return False
    return all(None in pair or pair[0] == pair[1] for pair in zip(meta.names, held.names))  # noqa: B905


def put_at(
    x: Tensor, items: Sequence[object], value: Tensor | complex, add: bool, rule: Rule[None]
) -> None:
    """Write to, or `add` to, the elements that a key with lists or tensors reads."""
    picked, route, indices = resolve(x, items)
    source = _source(rule, x, picked, value)
    place = locate(indexed_view(x, route), rule.name)
    if place.detached and is_tensor(value) and value._value.is_outdated and value._value.version:
        # Python runs `x[index] += y` as a read, an addition and an assignment.
        raise place.blame(
            WriteError(
                "the elements were read from a snapshot whose tensor has changed since",
                remedy="take the state_dict() or detach() again, or write through .data",
            )
        )
    put(place, Placement(_LOOKUP, source, indices, route.axis, add))


@public
def assign(target: Tensor, /, value: Tensor) -> None:
    """Overwrite the values in place, outside the graph, as an optimiser does.

    >>> w = gt.ones(2, requires_grad=True)
    >>> w.assign(w - 0.25)
    >>> w.tolist()
    [0.75, 0.75]
    """
    check(rules.assign, (target, value))
    held = target._value
    if held.root is None and held.origin is None and held.node is held.leaf and held.is_writable():
        overwrite(target, ASSIGN, (value,))  # A tensor that is no view needs no `locate`.
        return
    place = locate(target, "assign")
    node = place.base.node
    if node is not None and place.base.leaf is None and place.tracks and recording.get():
        raise GradientError(
            f"the target is a result of {node.operation}, and would lose its gradient",
            remedy="use copy_, through which gradients flow",
        ).during("assign", rules.assign.operands(target._meta.spec, value._meta.spec))
    store(place, value, recorded=False)


@public
def copy_(target: TensorT, /, src: Tensor | complex, non_blocking: bool = False) -> TensorT:
    """Write `src`, which broadcasts and is converted to the target's dtype and device.

    >>> gt.zeros(2, 2).copy_(gt.tensor([1, 2])).tolist()
    [[1.0, 2.0], [1.0, 2.0]]
    """
    fill(target, src, "copy_")
    return target


@public
def fill_(target: TensorT, /, value: Tensor | complex) -> TensorT:
    """Write a number or a 0-d tensor to every element."""
    if is_tensor(value) and value.ndim:
        reason = "the value must be a number or a 0-d tensor"
        raise ShapeError(reason, remedy="use copy_").during("fill_", [("value", value._describe())])
    fill(target, value, "fill_")
    return target


def set_part(part: Tensor, value: Tensor | complex, name: str) -> None:
    """`z.real = value` or the like. Python ends `z.real += y` by assigning the view to itself."""
    if value is not part and not _is_same_view(part, value):
        store(locate(part, name), _source(_ASSIGNED, part, part._meta, value))


@public
def zero_(target: TensorT, /) -> TensorT:
    """Write zero to every element."""
    if target._meta.sparse:
        update(locate(target, "zero_"), without_entries)
    else:
        fill(target, 0, "zero_")
    return target


class Methods:
    __slots__ = ()

    assign = assign
    copy_ = copy_
    fill_ = fill_
    zero_ = zero_

    __setitem__ = setitem
