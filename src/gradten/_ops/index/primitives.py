"""Reading and writing by index tensors within other operations. The results have no names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gradten._core.aliases import DETACH, view
from gradten._core.batching import along
from gradten._core.dispatch import Derivative, Op, Plan, apply, has_data, operation, reveal
from gradten._core.interception import any_interceptor
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops import batch_rules
from gradten._ops.create.primitives import repeat_number, wrap_array
from gradten._ops.shape.primitives import sized_spec, sizes_of, take_window, to_shape
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.shapes import joined_dim
from gradten._rules.common.table import Rule, comparing_sizes
from gradten._spec import dtypes
from gradten._spec.spec import Spec

# From this size on, a gradient is added to the sum so far, and not first to a tensor of zeros.
_ADDED_FROM = 1 << 16


def gather_op(name: str) -> Op:
    """`op(x, index, axis)` picks along an axis, and reports a bad index under `name`."""

    def lower(result: Meta, x: Meta, index: Meta, axis: int) -> Plan:
        return Plan(
            x.backend.gather(x.array_type, index.array_type, axis, name),
            Derivative(lambda g, index: apply(_SCATTER, (g, index), (axis, x.shape)), (1,)),
            batch=along(axis),
        )

    return Op(Rule(name, lambda input, index, axis: input.shaped(index.shape)), lower)


@operation(Rule("backward", lambda source, index, axis, shape: sized_spec(source, shape)))
def _SCATTER(result: Meta, source: Meta, index: Meta, axis: int, shape: object) -> Plan:
    return Plan(
        result.backend.scatter_add(result.array_type, index.array_type, axis),
        Derivative(lambda g, index: apply(_GATHER, (g, index), (axis,)), (1,)),
        batch=along(axis),
    )


_GATHER = gather_op("backward")


def _taken_spec(input: Spec, *arguments: object) -> Spec:
    indices = [sizes_of(index) for index in arguments if isinstance(index, Spec)]
    axis, shape = arguments[-1], sizes_of(input)
    assert isinstance(axis, int)
    block = np.broadcast_shapes(*indices)
    return sized_spec(input, (*shape[:axis], *block, *shape[axis + len(indices) :]))


def put_spec(target: Spec, source: Spec, *_: object) -> Spec:
    return replace(sized_spec(target, sizes_of(target)), gradient=any_gradient([target, source]))


class Lookup:
    """Reading and writing by index tensors, with a bad index reported under `name`.

    The indices broadcast, and stand for the dims from `axis` on.
    """

    def __init__(self, name: str) -> None:
        self._take = Op(comparing_sizes(Rule(name, _taken_spec)), self._lower_take)
        self._view = Op(Rule(name, _taken_spec), self._lower_view)
        self._gather = gather_op(name)
        self._put = Op(comparing_sizes(Rule(name, put_spec)), self._lower_put)
        self._scatter = Op(comparing_sizes(Rule(name, put_spec)), self._lower_scatter)

    def take(self, x: Tensor, indices: Sequence[Tensor], axis: int) -> Tensor:
        return apply(self._take, (x, *indices), (axis,))

    def put(
        self, x: Tensor, source: Tensor, indices: Sequence[Tensor], axis: int, add: bool
    ) -> Tensor:
        """A copy of `x` with `source`, in the shape that `take` gives, written or added."""
        return apply(self._put, (x, source, *indices), (axis, add))

    def take_along(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        """As `gather`. `x` and `index` have the same sizes on the other axes."""
        vector = stretched_from(index, axis)
        if vector is not None:
            return self.take(x, [vector], axis)
        return apply(self._gather, (x, index), (axis,))

    def put_along(self, x: Tensor, source: Tensor, index: Tensor, axis: int, add: bool) -> Tensor:
        """A copy of `x` with `source` written or added where `take_along` would read."""
        return apply(self._scatter, (x, source, index), (axis, add))

    def placement_along(self, source: Tensor, index: Tensor, axis: int, add: bool) -> Placement:
        vector = stretched_from(index, axis)
        if vector is not None:
            return Placement(self, source, [vector], axis, add)
        return Placement(self, source, [index], axis, add, is_along=True)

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
            return self.put(repeat_number(gradient, x.shape, 0), gradient, indices, axis, add=True)

        def add_to(
            total: Tensor, is_spare: bool, gradient: Tensor, *indices: Tensor
        ) -> Tensor | None:
            if total._meta is not x.plain or gradient._meta is not result.plain:
                return None
            if not is_spare:
                return self.put(total, gradient, indices, axis, add=True)
            arrays = [each._value.data for each in (total, gradient, *indices)]
            x.backend.slicing.put_into(*arrays, axis=axis, add=True)
            return total

        if x.size >= _ADDED_FROM and x.dtype in dtypes.WIDE_FLOATS and x.device == "cpu":
            vars(derivative)["add_to"] = add_to
        needs = tuple(range(1, 1 + len(types)))
        return Plan(
            x.backend.slicing.take(x.array_type, types, axis),
            Derivative(derivative, needs),
            batch=batch_rules.take,
        )

    def _lower_put(self, result: Meta, x: Meta, source: Meta, *arguments: Meta | int) -> Plan:
        types = [index.array_type for index in arguments if isinstance(index, Meta)]
        axis, add = arguments[-2:]
        assert isinstance(axis, int)

        def of_base(gradient: Tensor, *indices: Tensor) -> Tensor:
            return self.put(
                gradient, repeat_number(gradient, source.shape, 0), indices, axis, add=False
            )

        needs = tuple(range(2, 2 + len(types)))
        return Plan(
            x.backend.slicing.put(x.array_type, types, axis, bool(add)),
            Derivative(lambda gradient: gradient) if add else Derivative(of_base, needs),
            Derivative(lambda gradient, *indices: self.take(gradient, indices, axis), needs),
            batch=batch_rules.put,
        )

    def _lower_scatter(
        self, result: Meta, x: Meta, source: Meta, index: Meta, axis: int, add: bool
    ) -> Plan:
        def of_base(gradient: Tensor, index: Tensor) -> Tensor:
            zeros = repeat_number(gradient, source.shape, 0)
            return self.put_along(gradient, zeros, index, axis, add=False)

        slicing = x.backend.slicing
        kernel = slicing.scatter(x.array_type, index.array_type, axis, "sum" if add else "put")
        assert kernel is not None
        return Plan(
            kernel,
            Derivative(lambda gradient: gradient) if add else Derivative(of_base, (2,)),
            Derivative(lambda gradient, index: self.take_along(gradient, index, axis), (2,)),
            batch=along(axis),
        )


class Placement(NamedTuple):
    """The arguments of `Lookup.put`, for a copy of a tensor or for the tensor itself."""

    lookup: Lookup
    source: Tensor
    indices: Sequence[Tensor]
    axis: int
    add: bool
    is_along: bool = False
    """Whether they are those of `Lookup.put_along` instead, with a single index."""

    def applied_to(self, x: Tensor) -> Tensor:
        if self.is_along:
            return self.lookup.put_along(x, self.source, self.indices[0], self.axis, self.add)
        return self.lookup.put(x, self.source, self.indices, self.axis, self.add)


def stretched_from(index: Tensor, axis: int) -> Tensor | None:
    """The vector that `index` was expanded from, if any. Taking whole slices is far faster."""
    if any_interceptor or not has_data(index):
        return None
    if index._meta.backend.slicing.line(index._value.data, axis) is None:
        return None
    shape = index._meta.shape
    return take_window(index, tuple(range(n) if i == axis else 0 for i, n in enumerate(shape)))


def coordinates(mask: Tensor, operation: str) -> list[Tensor]:
    """Where a bool tensor of at least one dim is true, as one index vector for each dim."""
    data = reveal(mask, operation, sizing=True)
    found = mask._meta.backend.slicing.nonzero(data)
    return [
        wrap_array(mask._meta, found[axis], dtypes.int64) for axis in range(len(mask._meta.shape))
    ]


def indexed_axis(input: Tensor, index: Tensor, dim: object) -> int:
    return joined_dim([input._meta.spec.shape, index._meta.spec.shape], dim) % input.ndim


def as_vector(index: Tensor) -> Tensor:
    return index if index._meta.shape else to_shape(index, (1,))
