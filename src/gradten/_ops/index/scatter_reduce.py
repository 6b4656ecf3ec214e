"""Combining the values that go to one place: `scatter_reduce` and `index_reduce`.

A negative or too large index raises `OutOfRangeError`. On CUDA the error may come at the next read.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

from gradten._backend.protocol import Array
from gradten._core.arguments import freeze, number
from gradten._core.batching import along
from gradten._core.checks import check_mixed
from gradten._core.dispatch import RESULT, Derivative, Joint, Op, Plan, apply, wrap
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish, prepare
from gradten._ops.create.primitives import positions_along, repeat_number
from gradten._ops.index.primitives import Lookup, indexed_axis, put_spec, stretched_from
from gradten._ops.pointwise.clamping import maximum, minimum
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, slice_axis, stretch, to_shape
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.index import scatter_reduce as rules
from gradten._spec import dtypes

__all__ = ["index_reduce", "scatter_reduce"]

_Pooling: TypeAlias = Literal["prod", "amax", "amin"]
_PAIRWISE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "prod": operator.mul,
    "amax": maximum,
    "amin": minimum,
}


def _neutral(x: Tensor, how: str) -> float:
    """The element that changes no result."""
    if how not in ("amax", "amin"):
        return int(how == "prod")
    if x.dtype.is_floating_point:
        return -math.inf if how == "amax" else math.inf
    return dtypes.integer_range(x.dtype)[0 if how == "amax" else -1]


class Reducer:
    """Scatters that combine their values, with a bad index reported under `name`.

    The operands have no names. The index has the source's shape, and may be a broadcast vector.
    """

    def __init__(self, name: str) -> None:
        self._lookup = Lookup(name)
        self.combine = Op(Rule(name, put_spec), self._lower)

    def reduce(
        self, x: Tensor, source: Tensor, index: Tensor, axis: int, how: str, include_self: bool
    ) -> Tensor:
        if not include_self:
            neutral = repeat_number(x, source.shape, _neutral(x, how))
            x = self._lookup.put_along(x, neutral, index, axis, add=False)
        if how in _PAIRWISE:
            return apply(self.combine, (x, source, index), (axis, how, include_self))
        sums = self._lookup.put_along(x, source, index, axis, add=True)
        if how == "sum":
            return sums
        if (vector := stretched_from(index, axis)) is not None:
            index = to_shape(
                vector, tuple(n if i == axis else 1 for i, n in enumerate(index.shape))
            )
        counts = self._tally(repeat_number(x, index.shape, 1), index, axis, x.shape[axis])
        counts = counts + 1 if include_self else counts.clamp(min=1)
        return sums / counts if x.dtype.is_floating_point else sums // counts

    def _tally(self, terms: Tensor, index: Tensor, axis: int, size: int) -> Tensor:
        """The sum of the `terms` for each of `size` places."""
        zeros = repeat_number(terms, (*index.shape[:axis], size, *index.shape[axis + 1 :]), 0)
        return self._lookup.put_along(zeros, terms, index, axis, add=True)

    def _lower(
        self,
        result: Meta,
        x: Meta,
        source: Meta,
        index: Meta,
        axis: int,
        how: _Pooling,
        include_self: bool,
    ) -> Plan:
        composed = partial(self._by_sorting, axis, how)

        def by_sorting(*arrays: Array) -> Array:
            operands = map(wrap, (x.plain, source.plain, index.plain), arrays)
            return composed(*operands)._value.data

        kernel = x.backend.slicing.scatter(x.array_type, index.array_type, axis, how) or by_sorting
        if how == "prod":
            joint = Joint(partial(self._of_factors, axis), (0, 1, 2), composed)
            return Plan(kernel, joint=joint, batch=along(axis))
        shares = partial(self._of_extremes, axis, include_self)
        derivatives = [Derivative(partial(shares, i), (0, 1, 2, RESULT)) for i in (False, True)]
        return Plan(kernel, *derivatives, batch=along(axis))

    def _of_extremes(
        self, axis: int, include_self: bool, of_source: bool, gradient: Tensor, *saved: Tensor
    ) -> Tensor:
        """The gradient of the base or of the source. Values that tie share it evenly."""
        x, source, index, y = (each.detach() for each in saved)
        take = partial(self._lookup.take_along, index=index, axis=axis)
        hits = (source == take(y)).to(x.dtype)
        ties = self._tally(hits, index, axis, x.shape[axis])
        # Without `include_self`, the base counts only where no value has come.
        own = (x == y) if include_self else (x == y) & (ties == 0)
        shares = gradient / (ties + own.to(x.dtype)).clamp(min=1)
        return take(shares) * hits if of_source else shares * own

    def _of_factors(
        self, axis: int, gradient: Tensor, _: object, x: Tensor, source: Tensor, index: Tensor
    ) -> list[Tensor]:
        """Each factor's gradient is the product of the others, which must hold at zeros too."""
        take = partial(self._lookup.take_along, index=index, axis=axis)
        is_zero = source == 0
        factors, ones = source.masked_fill(is_zero, 1), repeat_number(x, x.shape, 1)
        product = gradient * apply(self.combine, (ones, factors, index), (axis, "prod", True))
        zeros = self._tally(is_zero.to(x.dtype), index, axis, x.shape[axis])
        has_other_zero = take(zeros) > is_zero.to(x.dtype)
        of_source = (take(product * x) / factors).masked_fill(has_other_zero, 0)
        return [product.masked_fill(zeros > 0, 0), of_source]

    def _by_sorting(self, axis: int, how: str, x: Tensor, source: Tensor, index: Tensor) -> Tensor:
        """The same result by recorded operations, which every device has.

        The values are sorted by their places, and the run for each place is combined by doubling.
        """
        index, size = index.to(dtypes.int64), x.shape[axis]
        ends = (self._tally(repeat_number(index, index.shape, 1), index, axis, size) + 1).cumsum(
            axis
        )
        own = stretch(positions_along(x._meta, x.shape, axis), x.shape)
        places, order = concatenate([own, index], axis).sort(axis)
        values = self._lookup.take_along(concatenate([x, source], axis), order, axis)
        length, step = places.shape[axis], 1
        while step <= length - size:
            earlier, later = range(length - step), range(step, length)
            is_run = slice_axis(places, axis, earlier) == slice_axis(places, axis, later)
            terms = where(is_run, slice_axis(values, axis, earlier), _neutral(x, how))
            combined = _PAIRWISE[how](terms, slice_axis(values, axis, later))
            values = concatenate([slice_axis(values, axis, range(step)), combined], axis)
            step *= 2
        return self._lookup.take_along(values, ends - 1, axis)


_SCATTER_REDUCE, _INDEX_REDUCE = Reducer("scatter_reduce"), Reducer("index_reduce")


@pure
def scatter_reduce(
    input: Tensor,
    dim: DimLike,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """Like `scatter`, but a place's values are reduced: "sum", "prod", "mean", "amax" or "amin".

    The input's own element is among them if `include_self`. A place without values keeps it in any
    case. Extremes that tie share the gradient evenly, and a mean of integers is rounded down.

    >>> places, values = gt.tensor([0, 2, 0]), gt.tensor([-3.0, -4.0, -1.0])
    >>> gt.scatter_reduce(gt.zeros(3), 0, places, values, "amax", include_self=False).tolist()
    [-1.0, 0.0, -4.0]
    """
    selector, options = freeze(dim), (freeze(reduce), number(include_self))
    result = check_mixed(rules.scatter_reduce, input, selector, index, src, *options)
    operands = prepare(input), prepare(src), prepare(index)
    axis = indexed_axis(input, index, selector)
    return finish(_SCATTER_REDUCE.reduce(*operands, axis, reduce, bool(include_self)), result)


@pure
def index_reduce(
    input: Tensor,
    dim: DimLike,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """`scatter_reduce` of whole slices, which go where `index_select` would read.

    >>> gt.index_reduce(gt.ones(2, 2), 0, gt.tensor([1, 1]), gt.full((2, 2), 3.0), "prod").tolist()
    [[1.0, 1.0], [9.0, 9.0]]
    """
    selector, options = freeze(dim), (freeze(reduce), number(include_self))
    result = check_mixed(rules.index_reduce, input, selector, index, source, *options)
    axis = position(input._meta.spec.shape, selector)
    column = to_shape(index, (index._meta.size, *(1,) * (input.ndim - 1 - axis)))
    operands = prepare(input), prepare(source), stretch(column, source.shape)
    return finish(_INDEX_REDUCE.reduce(*operands, axis, reduce, bool(include_self)), result)


class Methods:
    __slots__ = ()

    index_reduce = index_reduce
    scatter_reduce = scatter_reduce
