"""A kernel call on batched operands, as a batching rule sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary, proxy

from gradten._core.aliases import ViewSteps
from gradten._core.batching import Batched, Level
from gradten._core.dispatch import Op, Operand, Plan, apply_several, handle, wrap
from gradten._core.fusing import is_offered
from gradten._core.interception import KernelCall
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta, is_tensor, meta_of, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops.create.primitives import repeat_number
from gradten._ops.shape.primitives import Ints, concatenate, slice_axis, stretch, to_shape
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec
from gradten._transforms.writes import only_moves, rewritten


@lru_cache(4 * PLANS_PER_OPERATION)
def resized(meta: Meta, shape: Ints) -> Meta:
    """The type with another shape, and without names or a gradient."""
    return meta_of(replace(meta.spec, gradient=False, shape=unnamed_axes(shape)))


def in_shape(x: Tensor, shape: Ints) -> Tensor:
    return x if x._meta.shape == shape else to_shape(x, shape)


def _given_results(*arguments: Any) -> Spec | tuple[Spec, ...]:
    results: tuple[Spec, ...] = arguments[-1]
    return results if len(results) > 1 else results[0]


class _Resized(Op):
    """An operation without its rule. A further last option gives the types of the results."""

    def __init__(self, op: Op) -> None:
        # A strong reference would keep the key of `_RESIZED` alive.
        super().__init__(Rule(op.rule.name, _given_results), partial(_lower_again, proxy(op)))


def _lower_again(op: Op, *arguments: object) -> Plan:
    return op._lower(*arguments[:-1])


_RESIZED: WeakKeyDictionary[Op, Op] = WeakKeyDictionary()


class _Declined(Exception):
    """The back end has a fused kernel for one example, but none for the batch."""


class BatchedCall:
    """One call within a `vmap` of `size` examples. The outer interceptors alone are active.

    `operands` have no names and no gradient. Those for which `batched` is true have the examples
    along a first dim, and the others are the same for every example. `shapes` has the shape of each
    result for one example.
    """

    def __init__(
        self,
        call: KernelCall,
        level: Level,
        reopen: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self.plan, self.size = call.plan, level.size
        self._call, self._level, self._reopen = call, level, reopen
        self.options: tuple[Any, ...] = (
            call.options[:-1] if type(call.plan.op) is _Resized else call.options
        )
        self.batched = [isinstance(data, Batched) and data.level is level for data in call.data]
        self.operands: list[Any] = [
            data.whole if batched else _plain(x)
            for x, data, batched in zip(call.operands, call.data, self.batched, strict=True)
        ]

    @property
    def shapes(self) -> list[Ints]:
        return [meta.shape for meta in self.plan.metas]

    def shape_of(self, index: int) -> Ints:
        """The shape of an operand for one example."""
        shape: Ints = self.operands[index]._meta.shape
        return shape[1:] if self.batched[index] else shape

    def whole(self, index: int) -> Tensor:
        """An operand with the examples along a first dim, even if they share it."""
        x: Tensor = self.operands[index]
        if self.batched[index] or not is_tensor(x):
            return x
        return stretch(x, (self.size, *x._meta.shape))

    def padded(self, index: int, rank: int) -> Tensor:
        """An operand whose examples have `rank` dims, so that it broadcasts with others."""
        x: Tensor = self.operands[index]
        if not self.batched[index] or len(x._meta.shape) > rank:
            return x
        shape = self.shape_of(index)
        return to_shape(x, (self.size, *(1,) * (rank - len(shape)), *shape))

    def run(
        self,
        operands: Sequence[Operand],
        options: tuple[object, ...] = (),
        shapes: Sequence[Ints] = (),
    ) -> list[Tensor]:
        """Run the operation on other operands, with its first options replaced.

        The results have the `shapes`, which by default are one example's after a dim of examples.
        """
        op, metas = self.plan.op, self.plan.metas
        if type(op) is not _Resized:
            op = _RESIZED.get(op) or _RESIZED.setdefault(op, _Resized(op))
        shapes = shapes or [(self.size, *meta.shape) for meta in metas]
        options = (*options, *self.options[len(options) :], tuple(map(resized, metas, shapes)))
        given = tuple(operands)
        if not is_offered(op, given, options):
            raise _Declined
        return apply_several(op, given, options)

    def results(self) -> list[Tensor]:
        """The results of the call, by the rule of its plan."""
        plan = self.plan
        try:
            if plan.pointwise:
                found: Tensor | Sequence[Tensor] = self.elementwise()
            else:
                found = plan.batch(self) if plan.batch else self.one_by_one()
        except _Declined:
            found = self.one_by_one()
        results = []
        for x, meta in zip([found] if is_tensor(found) else found, plan.metas, strict=True):
            shape = (self.size, *meta.shape)
            results.append(_plain(in_shape(x, shape)))
        return results

    # The docstrings of the functions in `_core/batching.py` explain the following rules.

    def with_leading_dim(self, options: tuple[object, ...], core: Sequence[int]) -> list[Tensor]:
        operands = [self.whole(index) for index in range(len(self.operands))]
        if core:
            shapes = [self.shape_of(index) for index in range(len(core))]
            outer = max(len(shape) - rank for shape, rank in zip(shapes, core, strict=True))
            for index, (shape, rank) in enumerate(zip(shapes, core, strict=True)):
                ones = (1,) * (outer + rank - len(shape))
                operands[index] = in_shape(operands[index], (self.size, *ones, *shape))
        return self.run(operands, options)

    def along(self, axes: int | Sequence[int]) -> list[Tensor]:
        if self.shape_of(0):
            shifted = axes + 1 if isinstance(axes, int) else tuple([axis + 1 for axis in axes])
            return self.with_leading_dim((shifted,), ())
        # An operation along a dim takes a 0-d tensor as a vector of one element.
        column = self.size, 1
        operands = [self.whole(index) for index in range(len(self.operands))]
        operands = [to_shape(x, column) if is_tensor(x) else x for x in operands]
        option = 1 if isinstance(axes, int) else (1,)
        return self.run(operands, (option,), [column] * len(self.plan.metas))

    def joined(self, index: int) -> Tensor:
        """An operand with the examples one after another along its own first dim."""
        if not is_tensor(self.operands[index]):
            return self.whole(index)
        return to_shape(self.whole(index), self.joined_shape(self.shape_of(index)))

    def joined_shape(self, shape: Ints) -> Ints:
        return self.size * shape[0], *shape[1:]

    def merged(self, *options: object) -> list[Tensor]:
        operands = [self.joined(index) for index in range(len(self.operands))]
        return self.run(operands, options, [*map(self.joined_shape, self.shapes)])

    def elementwise(self) -> list[Tensor]:
        rank = len(self.plan.meta.shape)
        return self.run([self.padded(index, rank) for index in range(len(self.operands))])

    def composed(self, function: Callable[..., Tensor | Sequence[Tensor]]) -> list[Tensor]:
        with self._reopen():
            found = function(*map(_plain, self._call.operands))
        return [whole_of(x, self._level) for x in ([found] if is_tensor(found) else found)]

    def through_kernel(self) -> list[Tensor]:
        plan = self.plan
        return self.composed(lambda *_: wrap(plan.meta.plain, plan.kernel(*self._call.data)))

    def rewritten(self, steps: ViewSteps) -> list[Tensor]:
        """The first operand, with the last one in the part that the view `steps` lead to."""
        if not only_moves(steps):
            return self.one_by_one()
        return self.composed(lambda root, *others: rewritten(root, steps, others[-1]))

    def cleared(self, steps: ViewSteps) -> list[Tensor]:
        """The first operand, with zeros in the part that the view `steps` lead to."""
        if not only_moves(steps):
            return self.one_by_one()
        return self.composed(lambda x, *_: rewritten(x, steps, repeat_number(x, (), 0)))

    def one_by_one(self) -> list[Tensor]:
        """The rule of a plan that has none: a call for each example."""
        metas = self.plan.metas
        if not self.size:
            return [repeat_number(wrap(meta, None), (0, *meta.shape), 0) for meta in metas]
        rows = []
        for example in range(self.size):
            pairs = zip(self.operands, self._call.operands, self.batched, strict=True)
            operands = [
                handle(given._meta.without_gradient, slice_axis(x, 0, example)._value)
                if batched and is_tensor(given)
                else given
                for x, given, batched in pairs
            ]
            found = apply_several(self.plan.op, tuple(operands), self._call.options)
            rows.append([to_shape(_plain(x), (1, *x._meta.shape)) for x in found])
        return [concatenate(column, 0) for column in zip(*rows, strict=True)]


def _plain(x: Any) -> Any:
    if not is_tensor(x) or x._meta is x._meta.plain:
        return x
    return handle(x._meta.plain, x._value)


def whole_of(x: Tensor, level: Level) -> Tensor:
    """The values of `x` for all examples of `level`, along a first dim and outside the graph."""
    data = x._value.data
    if isinstance(data, Batched) and data.level is level:
        return data.whole
    return stretch(_plain(x), (level.size, *x._meta.shape))
