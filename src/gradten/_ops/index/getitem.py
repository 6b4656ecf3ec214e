"""`x[...]`, and iterating over a tensor."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradten._backend.slicing import Window
from gradten._core.aliases import is_outdated_snapshot, view
from gradten._core.arguments import foreign, freeze
from gradten._core.batching import composed
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Host, Plan, check, operation
from gradten._core.handles import handle_as
from gradten._core.size_patterns import infer
from gradten._core.storage import Handle, Meta, is_tensor, meta_of, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.create.primitives import upload_indices
from gradten._ops.index.primitives import Lookup, coordinates
from gradten._ops.shape.primitives import (
    PERMUTE_AXES,
    TAKE_WINDOW,
    Ints,
    place_in_window,
    plan_window,
    slice_axis,
    to_shape,
    window_along,
)
from gradten._ops.shape.splitting import cut
from gradten._rules.common.table import Rule, comparing_sizes
from gradten._rules.common.values import Slice
from gradten._rules.index import getitem as rules
from gradten._rules.index.getitem import Listed, Mask, Part, Position
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, TensorError

Index: TypeAlias = (
    SupportsIndex | slice | EllipsisType | Tensor | Sequence[Any] | NDArray[Any] | None
)
"""One item of a key, or a whole key, since a tuple is a sequence."""

_LOOKUP = Lookup("indexing")
_SEQUENCES = (list, tuple, range, np.ndarray)
_INDICES = (*_SEQUENCES, Handle)


class Route(NamedTuple):
    """How to read a key: view `window`, permute by `order`, then look up the dims from `axis`."""

    window: Window
    order: Ints
    axis: int
    sizes: Ints
    """The sizes of the dims that lists and tensors index."""


def route(shape: Ints, parts: Sequence[Part]) -> Route:
    """The steps for a key that its rule has passed."""
    skipped = len(shape) - sum(map(rules.width, parts))
    sizes = iter(shape)
    window: list[int | range | None] = []
    indexed: list[int] = []
    for part in parts if ... in parts else (*parts, ...):
        rank = sum(not isinstance(item, int) for item in window)
        if isinstance(part, Position):
            assert isinstance(part.index, int)
            window.append(part.index % next(sizes))
        elif isinstance(part, Slice):
            bounds: Any = part.start, part.stop, part.step
            window.append(range(next(sizes))[slice(*bounds)])
        elif part is ...:
            window += [range(next(sizes)) for _ in range(skipped)]
        elif part is None:
            window.append(None)
        else:
            # A 0-d mask indexes a new dim.
            window += [range(next(sizes)) for _ in range(rules.width(part))] or [None]
            indexed += range(rank, rank + max(rules.width(part), 1))
    kept = [1 if item is None else len(item) for item in window if not isinstance(item, int)]
    others = [axis for axis in range(len(kept)) if axis not in indexed]
    axis = indexed[0] if indexed and rules.picks_in_place(parts) else 0
    order = (*others[:axis], *indexed, *others[axis:])
    return Route(tuple(window), order, axis, tuple(kept[index] for index in indexed))


def _with_slices(key: tuple[object, ...]) -> tuple[object, ...]:
    """The key for the rule. In a cached key each slice is a tuple, which is quicker to hash."""
    return tuple([Slice(*item) if type(item) is tuple else item for item in key])


_BASIC_RULE = Rule(rules.getitem.name, lambda input, key: rules.getitem(input, _with_slices(key)))


@operation(_BASIC_RULE)
def _BASIC(result: Meta, x: Meta, key: tuple[object, ...]) -> Plan:
    return plan_window(x, route(x.shape, rules.parts_of(_with_slices(key))).window)


@operation(_BASIC_RULE)
def _ROWS(result: Meta, x: Meta, shifted: object) -> Plan:
    def derivative(gradient: Tensor, part: Host) -> Tensor:
        return place_in_window(gradient, x.shape, window_along(x.shape, 0, part._value.data))

    return Plan(
        x.backend.slicing.rows,
        Derivative(derivative, (1,)),
        view=True,
        batch=composed(lambda x, part: slice_axis(x, 0, part._value.data)),
    )


def _rows(x: Tensor, key: object) -> Tensor | None:
    """`x[i]` or `x[i:j]` for ints within the first dim, and `None` for any other key.

    The plan is that of a key which starts at 0, so a loop over a data set needs just one plan.
    """
    size = x._meta.shape[0] if x._meta.shape else 0
    if type(key) is int and 0 <= key < size:
        return view(_ROWS, (x, Host(key)), ((0,),))
    if type(key) is slice and key.step is None:
        start, stop = key.start, key.stop
        if type(start) is int and type(stop) is int and 0 <= start < stop <= size:
            return view(_ROWS, (x, Host(range(start, stop))), (((0, stop - start, None),),))
    return None


def _bound(value: Any) -> object:
    if value is None or type(value) is int:
        return value
    if is_tensor(value) and value._meta.dtype in dtypes.INTEGERS and value._meta.size == 1:
        return operator.index(value)
    return freeze(value) if isinstance(value, np.integer | int) else foreign(value)


def _plain(item: object) -> object:
    """An item that is neither a tensor nor a sequence, as the rule takes it."""
    if type(item) is int or item is None or item is ...:
        return item
    if isinstance(item, slice):
        return Slice(_bound(item.start), _bound(item.stop), _bound(item.step))
    return freeze(item)


def _host_index(item: object) -> tuple[Listed | Mask, NDArray[Any]]:
    try:
        array = np.asarray(item)
    except ValueError:
        raise ArgumentError("the lists of an index differ in length").during("indexing") from None
    if array.dtype == bool:
        return rules.Mask(unnamed_axes(array.shape), int(np.count_nonzero(array))), array
    if array.size and array.dtype.kind not in "iu":
        raise ArgumentError(
            f"a list that indexes must hold ints or bools, got {foreign(item)}"
        ).during("indexing")
    return rules.Listed(
        array.shape, (int(array.min()), int(array.max())) if array.size else ()
    ), array


_BY_TENSORS = comparing_sizes(Rule("indexing", lambda x, *key: rules.getitem.function(x, key)))
_SOME_INDEX = Spec(dtype=dtypes.INDICES)
_WHOLE_DIMS = None, ..., Slice()


@lru_cache(2048)
def _route_by_tensors(shape: Ints, *key: object) -> Route:
    """`route`, for a key with `Meta` in place of each integer tensor. Their sizes do not matter."""
    return route(shape, rules.parts_of(tuple(_SOME_INDEX if x is Meta else x for x in key)))


@lru_cache(2048)
def _plan_key(x: Meta, *key: object) -> tuple[Meta, Route]:
    outline = [Meta if type(i) is Meta and i.dtype in dtypes.INDICES else i for i in key]
    if all(item is Meta or item in _WHOLE_DIMS for item in outline):
        # The rule below refuses a bad key again, and lists the operands as the user gave them.
        with suppress(TensorError):
            return infer(_BY_TENSORS, (x, *key)), _route_by_tensors(x.shape, *outline)
    specs = tuple(item.spec if isinstance(item, Meta) else item for item in key)
    return meta_of(rules.getitem(x.spec, specs)), route(x.shape, rules.parts_of(specs))


def resolve(x: Tensor, items: Sequence[object]) -> tuple[Meta, Route, list[Tensor]]:
    """The result's spec, the steps and the index tensors, for a key with lists or tensors."""
    key: list[object] = []
    found: list[Tensor | NDArray[Any]] = []
    for item in items:
        if not isinstance(item, _SEQUENCES) and not is_tensor(item):
            key.append(_plain(item))
        elif not is_tensor(item):
            described, array = _host_index(item)
            key.append(described)
            found += np.atleast_1d(array).nonzero() if array.dtype == bool else [array]
        elif item._meta.dtype is dtypes.bool and _usable_mask(x._meta, item._meta):
            rows = coordinates(item if item._meta.shape else to_shape(item, (1,)), "indexing")
            key.append(rules.Mask(item._meta.spec.shape, rows[0]._meta.size))
            found += rows
        else:
            key.append(item._meta)
            found.append(item)
    result, steps = _plan_key(x._meta, *key)
    indices = [
        index
        if is_tensor(index)
        else upload_indices(x._meta, index.astype(np.int64) % max(size, 1))
        for index, size in zip(found, steps.sizes, strict=True)
    ]
    return result, steps, indices


def _usable_mask(x: Meta, mask: Meta) -> bool:
    """Whether the mask is dense and on the device of `x`. The rule refuses any other mask."""
    return not mask.sparse and mask.device == x.device


@public
def getitem(x: Tensor, key: Index, /) -> Tensor:
    """Index as in NumPy, by ints, slices, `None`, `...`, lists, integer tensors and masks.

    A slice's bounds are clamped to the dim, as in Python. The indices in a tensor do not count
    from the end. A slice, a flat list or a mask keeps its dim's name; an integer tensor brings its
    own dims. Without lists, masks and index tensors of one dim or more, the result is a view.

    >>> x = gt.arange(6).reshape(row=2, column=3)
    >>> x[:, 1:].names, x[-1, [0, 2]].tolist(), x[x > 3].tolist()
    (('row', 'column'), [3, 5], [4, 5])
    """
    if (part := basic_view(x, key)) is not None:
        return part
    items = key if isinstance(key, tuple) else (key,)
    result, steps, indices = resolve(x, items)
    if not any(index._meta.shape for index in indices):
        # A 0-d tensor stands for an int.
        return handle_as(result, _LOOKUP.view(indexed_view(x, steps), indices, steps.axis))
    found = finish(_LOOKUP.take(indexed_view(x, steps), indices, steps.axis), result)
    if is_outdated_snapshot(x._value.root or x._value):
        found._value.is_outdated = True
    return found


def basic_view(x: Tensor, key: object) -> Tensor | None:
    """`x[key]`, unless the key has lists or tensors."""
    if not isinstance(key, tuple):
        if (rows := _rows(x, key)) is not None:
            return rows
        key = (key,)
    # The usual items are dealt with here, since a call for each would cost more than the view.
    items: list[object] = []
    for item in key:
        if type(item) is slice:
            start, stop, step = item.start, item.stop, item.step
            if start is not None and type(start) is not int:
                start = _bound(start)
            if stop is not None and type(stop) is not int:
                stop = _bound(stop)
            items.append((start, stop, None if step is None else _bound(step)))
        elif type(item) is int or item is None or item is ...:
            items.append(item)
        elif isinstance(item, _INDICES):
            return None
        else:
            items.append(freeze(item))
    return view(_BASIC, (x,), (tuple(items),))


def indexed_view(x: Tensor, steps: Route) -> Tensor:
    """The view of `x` in which the lookup of `steps` takes place."""
    if steps.window != tuple(map(range, x._meta.shape)):
        x = view(TAKE_WINDOW, (x,), (steps.window,))
    if steps.order != tuple(range(len(steps.order))):
        x = view(PERMUTE_AXES, (x,), (steps.order,))
    return x


@public
def iterate(x: Tensor, /) -> Iterator[Tensor]:
    """The slices along the first dim."""
    check(rules.iterate, (x,))
    return cut("iter", x, 0, (1,) * x._meta.shape[0], keep=False)


class Methods:
    __slots__ = ()

    __getitem__ = getitem
    __iter__ = iterate
