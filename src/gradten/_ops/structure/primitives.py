"""The primitives of this family. They check nothing, and their results have no names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gradten._backend import retention
from gradten._backend.protocol import Array
from gradten._backend.slicing import Window
from gradten._core.aliases import DETACH, view
from gradten._core.arguments import as_float
from gradten._core.dispatch import (
    Derivative,
    Host,
    Op,
    Plan,
    apply,
    handle,
    has_data,
    operation,
    reveal,
    wrap,
)
from gradten._core.interception import anywhere
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._ops.lookup import gather_op
from gradten._ops.movement import stretch
from gradten._ops.reductions import sum_to
from gradten._rules.operands import any_gradient
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Device
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gradten._tensor.type_aliases import Tensor

Ints = tuple[int, ...]


def labelled(x: Tensor, meta: Meta) -> Tensor:
    """A composition's result under the spec that its rule gave."""
    x._value.counts_as_packed = True
    return handle(meta, x._value)


def _sized(x: Spec, shape: Sequence[int]) -> Spec:
    return x.shaped(unnamed_axes(tuple(shape)))


def _sizes(x: Spec) -> Ints:
    return meta_of(x).shape


def _element(like: Tensor, value: float) -> float:
    return as_float(value) if like._meta.dtype.is_floating_point else int(value)


def permuting(x: Meta, order: Sequence[int]) -> Plan:
    inverse = tuple(sorted(range(len(order)), key=order.__getitem__))
    return Plan(
        x.backend.permuter(tuple(order)),
        Derivative(lambda gradient: permuted(gradient, inverse)),
        view=True,
    )


def stretching(result: Meta, x: Meta, *_: object) -> Plan:
    return Plan(
        partial(x.backend.broadcast, shape=result.shape),
        Derivative(lambda gradient: sum_to(gradient, x.shape)),
        view=True,
    )


def windowing(x: Meta, window: Window) -> Plan:
    return Plan(
        x.backend.slicing.view(window),
        Derivative(lambda gradient: placed(gradient, x.shape, window)),
        view=True,
    )


def along(shape: Ints, axis: int, item: int | range) -> Window:
    """The window that is `item` on one axis, and whole on the others."""
    return tuple([item if i == axis else range(size) for i, size in enumerate(shape)])


def _window_shape(window: Window) -> Ints:
    return tuple(1 if w is None else len(w) for w in window if not isinstance(w, int))


PERMUTED = Op(
    Rule("permute", lambda x, order: _sized(x, [_sizes(x)[axis] for axis in order])),
    lambda result, x, order: permuting(x, order),
)
STRETCHED = Op(Rule("expand", _sized), stretching)
WINDOWED = Op(
    Rule("indexing", lambda x, window: _sized(x, _window_shape(window))),
    lambda result, x, window: windowing(x, window),
)


def permuted(x: Tensor, order: Ints) -> Tensor:
    return apply(PERMUTED, (x,), (order,))


def stretched(x: Tensor, shape: Ints) -> Tensor:
    return x if x._meta.shape == shape else apply(STRETCHED, (x,), (shape,))


def windowed(x: Tensor, window: Window) -> Tensor:
    return apply(WINDOWED, (x,), (window,))


def part(x: Tensor, axis: int, item: int | range) -> Tensor:
    """One position, or a range of them, along `axis`."""
    return windowed(x, along(x._meta.shape, axis, item))


@operation(Rule("pad", lambda x, shape, window: _sized(x, shape)))
def _PLACED(result: Meta, x: Meta, shape: Ints, window: Window) -> Plan:
    return Plan(
        x.backend.slicing.place(result.array_type, window),
        Derivative(lambda gradient: windowed(gradient, window)),
    )


def placed(x: Tensor, shape: Ints, window: Window, fill: float = 0) -> Tensor:
    """A tensor of `shape` that holds `x` in the window, and `fill` elsewhere."""
    return apply(_PLACED, (x, Host(_element(x, fill))), (shape, window))


def _joined_spec(*arguments: object) -> Spec:
    specs = [x for x in arguments if isinstance(x, Spec)]
    axis, shape = arguments[-1], list(_sizes(specs[0]))
    assert isinstance(axis, int)
    shape[axis] = sum(_sizes(x)[axis] for x in specs)
    return replace(_sized(specs[0], shape), gradient=any_gradient(specs))


@operation(Rule("cat", _joined_spec))
def _JOINED(result: Meta, *arguments: Meta | int) -> Plan:
    axis = arguments[-1]
    assert isinstance(axis, int)
    sizes = [x.shape[axis] for x in arguments if isinstance(x, Meta)]
    derivatives = [
        Derivative(partial(part, axis=axis, item=range(end - size, end)))
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]
    return Plan(result.backend.slicing.concatenate(result.array_type, sizes, axis), *derivatives)


def joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return apply(_JOINED, tuple(tensors), (axis,))


def _taken_spec(input: Spec, *arguments: object) -> Spec:
    indices = [_sizes(index) for index in arguments if isinstance(index, Spec)]
    axis, shape = arguments[-1], _sizes(input)
    assert isinstance(axis, int)
    block = np.broadcast_shapes(*indices)
    return _sized(input, (*shape[:axis], *block, *shape[axis + len(indices) :]))


def _put_spec(target: Spec, source: Spec, *_: object) -> Spec:
    return replace(_sized(target, _sizes(target)), gradient=any_gradient([target, source]))


class Lookup:
    """Reading and writing by index tensors, with a bad index reported under `name`.

    The indices broadcast, and stand for the dims from `axis` on.
    """

    def __init__(self, name: str) -> None:
        self._take = Op(Rule(name, _taken_spec), self._lower_take)
        self._view = Op(Rule(name, _taken_spec), self._lower_view)
        self._gather = gather_op(name)
        self._put = Op(Rule(name, _put_spec), self._lower_put)

    def take(self, x: Tensor, indices: Sequence[Tensor], axis: int) -> Tensor:
        return apply(self._take, (x, *indices), (axis,))

    def put(
        self, x: Tensor, source: Tensor, indices: Sequence[Tensor], axis: int, add: bool
    ) -> Tensor:
        """`source` has the shape that `take` gives."""
        return apply(self._put, (x, source, *indices), (axis, add))

    def take_along(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        """`x` and `index` have the same sizes on the other axes."""
        vector = _stretched_from(index, axis)
        if vector is not None:
            return self.take(x, [vector], axis)
        return apply(self._gather, (x, index), (axis,))

    def put_along(self, x: Tensor, source: Tensor, index: Tensor, axis: int, add: bool) -> Tensor:
        return self.placement_along(source, index, axis, add).applied_to(x)

    def placement_along(self, source: Tensor, index: Tensor, axis: int, add: bool) -> Placement:
        vector, shape = _stretched_from(index, axis), index._meta.shape
        if vector is not None:
            return Placement(self, source, [vector], axis, add)
        like = index._meta
        indices = [index if i == axis else counting(like, shape, i) for i in range(len(shape))]
        return Placement(self, source, indices, 0, add)

    def view(self, x: Tensor, indices: Sequence[Tensor], axis: int) -> Tensor:
        """`take` by 0-d indices, as a view of `x`."""
        kept = [apply(DETACH, (index,)) for index in indices]
        return view(self._view, (x, *kept), (axis,), may_copy=False)

    def _lower_view(self, result: Meta, x: Meta, *arguments: Meta | int) -> Plan:
        plan, axis = self._lower_take(result, x, *arguments), arguments[-1]
        assert isinstance(axis, int)
        plan.view, plan.write_back = True, partial(x.backend.slicing.put_into, axis=axis, add=False)
        return plan

    def _lower_take(self, result: Meta, x: Meta, *arguments: Meta | int) -> Plan:
        types = [index.array_type for index in arguments if isinstance(index, Meta)]
        axis = arguments[-1]
        assert isinstance(axis, int)

        def derivative(gradient: Tensor, *indices: Tensor) -> Tensor:
            return self.put(filled(gradient, x.shape, 0), gradient, indices, axis, add=True)

        needs = tuple(range(1, 1 + len(types)))
        return Plan(
            x.backend.slicing.take(x.array_type, types, axis), Derivative(derivative, needs)
        )

    def _lower_put(self, result: Meta, x: Meta, source: Meta, *arguments: Meta | int) -> Plan:
        types = [index.array_type for index in arguments if isinstance(index, Meta)]
        axis, add = arguments[-2:]
        assert isinstance(axis, int)

        def of_base(gradient: Tensor, *indices: Tensor) -> Tensor:
            return self.put(gradient, filled(gradient, source.shape, 0), indices, axis, add=False)

        needs = tuple(range(2, 2 + len(types)))
        return Plan(
            x.backend.slicing.put(x.array_type, types, axis, bool(add)),
            Derivative(lambda gradient: gradient) if add else Derivative(of_base, needs),
            Derivative(lambda gradient, *indices: self.take(gradient, indices, axis), needs),
        )


class Placement(NamedTuple):
    """The arguments of `Lookup.put`, for a copy of a tensor or for the tensor itself."""

    lookup: Lookup
    source: Tensor
    indices: Sequence[Tensor]
    axis: int
    add: bool

    def applied_to(self, x: Tensor) -> Tensor:
        return self.lookup.put(x, self.source, self.indices, self.axis, self.add)


def _stretched_from(index: Tensor, axis: int) -> Tensor | None:
    """An index that is an expanded vector moves whole slices, which is many times as fast."""
    if anywhere or not has_data(index):
        return None
    if index._meta.backend.slicing.line(index._value.data, axis) is None:
        return None
    shape = index._meta.shape
    return windowed(index, tuple(range(n) if i == axis else 0 for i, n in enumerate(shape)))


def constant(like: Meta, data: Array, dtype: dtypes.DType) -> Tensor:
    """A back end's own array as a tensor on the device of `like`."""
    spec = Spec(False, Dense, like.device, dtypes.only(dtype), unnamed_axes(data.shape))
    return wrap(meta_of(spec), data)


def _made_spec(device: Device, dtype: dtypes.DType, shape: Ints, *_: object) -> Spec:
    return Spec(False, Dense, device, dtypes.only(dtype), unnamed_axes(shape))


def _counting(result: Meta, *_: object) -> Plan:
    def positions() -> Array:
        return result.backend.from_host(np.arange(result.size).reshape(result.shape))

    return Plan(retention.constant(positions, 8 * result.size))


_FILLED = Op(
    Rule("full", _made_spec),
    lambda result, *_: Plan(partial(result.backend.full, result.array_type)),
)
_UPLOADED = Op(Rule("tensor", _made_spec), lambda result, *_: Plan(result.backend.from_host))
_COUNTING = Op(Rule("arange", _made_spec), _counting)


def filled(like: Tensor, shape: Ints, value: float) -> Tensor:
    """`value` throughout `shape`, in one element's memory, in the dtype of `like`."""
    options = like._meta.device, like._meta.dtype, ()
    return stretch(apply(_FILLED, (Host(_element(like, value)),), options), shape)


def uploaded(like: Meta, indices: ArrayLike) -> Tensor:
    """Ints on the host as a tensor on the device of `like`."""
    array = np.array(indices, np.int64)
    return apply(_UPLOADED, (Host(array),), (like.device, dtypes.int64, array.shape))


def counting(like: Meta, shape: Ints, axis: int) -> Tensor:
    """The positions along one axis of `shape`, on the device of `like`, ready to broadcast."""
    column = (shape[axis], *(1,) * (len(shape) - 1 - axis))
    return apply(_COUNTING, (), (like.device, dtypes.int64, column))


def coordinates(mask: Tensor, operation: str) -> list[Tensor]:
    """Where a bool tensor of at least one dim is true, as one index vector for each dim."""
    data = reveal(mask, operation, sizing=True)
    found = mask._meta.backend.slicing.nonzero(data)
    return [
        constant(mask._meta, found[axis], dtypes.int64) for axis in range(len(mask._meta.shape))
    ]
