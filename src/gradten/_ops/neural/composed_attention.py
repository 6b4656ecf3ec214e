"""Attention from other operations: whole, or a block of queries at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradten._backend.fused import Attention
from gradten._backend.protocol import Array
from gradten._core import batching
from gradten._core.dispatch import Joint, Operand, Plan, apply, operation, wrap
from gradten._core.fusing import ABSENT
from gradten._core.storage import Meta, is_tensor, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import block_size, ensure_shape, prepare
from gradten._ops.create.constants import zeros
from gradten._ops.create.generators import Generator
from gradten._ops.create.ranges import arange
from gradten._ops.neural.dropout import drop, dropout, survivors
from gradten._ops.pointwise.where import where as select
from gradten._ops.reduce.any_all import all as every
from gradten._ops.reduce.primitives import sum_to
from gradten._ops.reduce.softmax import softmax, softmax_gradient
from gradten._ops.shape.primitives import concatenate, slice_axis
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

# Each block reads all keys and values, which only pays off with enough queries.
_FEWEST_QUERIES = 32


def _product(left: Tensor, right: Tensor, grouped: bool) -> Tensor:
    """`left @ right`. The heads of `left` that share one of `right` form one tall matrix."""
    if not grouped or left.shape[-3] == right.shape[-3]:
        return left @ right
    (*batch, heads, rows, inner), shared = left.shape, right.shape[-3]
    tall = ensure_shape(left, (*batch, shared, heads // shared * rows, inner)) @ right
    return ensure_shape(tall, (*tall.shape[:-3], heads, rows, tall.shape[-1]))


def _bias(scores: Tensor, mask: Tensor | None, causal: bool, first: int) -> Tensor | None:
    """What the masks add to the scores of the queries from `first` on, in the least shape."""
    bias = None if mask is None else prepare(mask)
    device = scores.device
    if bias is not None and bias.dtype is dtypes.bool:
        bias = select(bias, zeros((), dtype=scores.dtype, device=device), -math.inf)
    if causal:
        queries, keys = scores.shape[-2:]
        places = ensure_shape(arange(first, first + queries, device=device), (queries, 1))
        bias = zeros((), dtype=scores.dtype, device=device) if bias is None else bias
        bias = select(places >= arange(keys, device=device), bias, -math.inf)
    return bias


def _weights(
    query: Tensor,
    key: Tensor,
    mask: Tensor | None,
    causal: bool,
    factor: float,
    grouped: bool,
    first: int = 0,
) -> tuple[Tensor, Tensor | None]:
    """The softmax of the scores, and a mask of the queries for which every key is hidden."""
    scores = _product(prepare(query) * factor, prepare(key).mT, grouped)
    blind = None
    if (bias := _bias(scores, mask, causal, first)) is not None:
        if mask is not None:
            # The softmax of a row that is all masked would be NaN, and so would every gradient.
            blind = every(bias == -math.inf, -1, keepdim=True)
            bias = select(blind, 0.0, bias)
        scores = scores + bias
    return softmax(scores, -1), blind


def _unless_blind(x: Tensor, blind: Tensor | None) -> Tensor:
    return x if blind is None else select(blind, 0.0, x)


def attend_whole(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    factor: float,
    grouped: bool,
    p: float = 0.0,
    generator: Generator | None = None,
    kept: Tensor | None = None,
) -> Tensor:
    """Attention that holds all scores at once, in float32 if the operands have 16 bits.

    Dropout draws its mask, unless that is given as `kept`.
    """
    weights, blind = _weights(query, key, mask, causal, factor, grouped)
    weights = dropout(weights, p, generator=generator) if kept is None else drop(weights, kept, p)
    return _unless_blind(_product(weights, prepare(value), grouped), blind)


def _queries_per_block(sizes: Attention, device: object) -> int:
    return max(_FEWEST_QUERIES, block_size(device) // (sizes.batch * sizes.heads * sizes.keys))


def needs_blocks(sizes: Attention, device: object) -> bool:
    """Whether the scores are so many that computing them twice is better than keeping them."""
    outgrow_operands = sizes.keys > 4 * (sizes.features + sizes.value_features)
    return outgrow_operands and sizes.queries > 4 * _queries_per_block(sizes, device)


def attend_in_blocks(
    operands: tuple[Operand, ...], sizes: Attention, p: float, generator: Generator | None
) -> Tensor:
    """Attention on the query, key, value and mask of `sizes`, which never holds all scores.

    The backward pass computes them again. With dropout, it keeps one byte for each.
    """
    kept: Operand = ABSENT
    if p:
        query = operands[0]
        assert is_tensor(query)
        count, step = math.prod(sizes.scores), block_size(query.device)
        runs = [(min(step, count - start),) for start in range(0, count, step)]
        kept = ensure_shape(
            concatenate([survivors(query, run, p, generator) for run in runs], 0), sizes.scores
        )
    return apply(_IN_BLOCKS, (*operands, kept), (sizes, p))


def _tall(x: Tensor, groups: int) -> Tensor:
    """The rows of all heads of a group as one matrix."""
    batch, heads, rows, columns = x.shape
    return ensure_shape(x, (batch, groups, heads // groups * rows, columns))


def _rows_of(x: Tensor, rows: range) -> Tensor:
    return x if x.shape[2] == 1 else slice_axis(x, 2, rows)


class _Blocks:
    """The operands of one call, and the arithmetic on each block of its queries."""

    def __init__(self, sizes: Attention, p: float, *operands: object) -> None:
        self._sizes, self._p = sizes, p
        query, key, value, self._mask, self._kept = (x if is_tensor(x) else None for x in operands)
        assert query is not None
        assert key is not None
        assert value is not None
        self._query, self._key, self._value = prepare(query), prepare(key), prepare(value)

    def _ranges(self) -> Iterator[range]:
        queries, step = self._sizes.queries, _queries_per_block(self._sizes, self._query.device)
        return (range(first, min(first + step, queries)) for first in range(0, queries, step))

    def _weights(self, rows: range) -> tuple[Tensor, Tensor | None]:
        mask = None if self._mask is None else _rows_of(self._mask, rows)
        options = self._sizes.causal, self._sizes.scale, True, rows.start
        return _weights(_rows_of(self._query, rows), self._key, mask, *options)

    def _dropped(self, x: Tensor, rows: range) -> Tensor:
        return x if self._kept is None else drop(x, _rows_of(self._kept, rows), self._p)

    def result(self) -> Tensor:
        blocks = []
        for rows in self._ranges():
            weights, blind = self._weights(rows)
            mixed = _product(self._dropped(weights, rows), self._value, True)
            blocks.append(_unless_blind(mixed, blind))
        return concatenate(blocks, 2)

    def gradients(self, gradient: Tensor, of_mask_too: bool) -> list[Tensor]:
        groups, scale, mask = self._sizes.groups, self._sizes.scale, self._mask
        of_key, of_value = (x.new_zeros(x.shape) for x in (self._key, self._value))
        of_query, of_mask = [], []
        for rows in self._ranges():
            weights, blind = self._weights(rows)
            g = _unless_blind(prepare(_rows_of(gradient, rows)), blind)
            of_value = of_value + _tall(self._dropped(weights, rows), groups).mT @ _tall(g, groups)
            of_scores = self._dropped(_product(g, self._value.mT, True), rows)
            of_scores = softmax_gradient(of_scores, weights, 3)
            of_query.append(_product(of_scores, self._key, True) * scale)
            queries = _tall(_rows_of(self._query, rows) * scale, groups)
            of_key = of_key + _tall(of_scores, groups).mT @ queries
            if of_mask_too and mask is not None:
                of_mask.append(sum_to(of_scores, _rows_of(mask, rows).shape))
        found = [concatenate(of_query, 2), of_key, of_value]
        if of_mask and mask is not None:
            found.append(sum_to(concatenate(of_mask, 2), mask.shape))
        return found


def _result_spec(query: Spec, *others: object) -> Spec:
    *operands, sizes, _ = others
    assert isinstance(sizes, Attention)
    gradient = any_gradient([x for x in (query, *operands) if isinstance(x, Spec)])
    return replace(query, gradient=gradient, shape=unnamed_axes(sizes.result))


@operation(Rule("scaled_dot_product_attention", _result_spec))
def _IN_BLOCKS(result: Meta, *arguments: Any) -> Plan:
    *metas, sizes, p = arguments

    def composed(*operands: object) -> Tensor:
        return _Blocks(sizes, p, *operands).result().to(result.dtype)

    def kernel(*data: Array) -> Array:
        operands = [x and wrap(x.plain, each) for x, each in zip(metas, data, strict=True)]
        return composed(*operands)._value.data

    def derivative(gradient: Tensor, wanted: tuple[bool, ...], *saved: Operand) -> list[Tensor]:
        found = _Blocks(sizes, p, *saved).gradients(gradient, wanted[3])
        return [x.to(result.dtype) for x in found]

    return Plan(
        kernel,
        joint=Joint(derivative, (0, 1, 2, 3, 4), composed),
        flops=sizes.flops,
        batch=batching.composed(composed),
    )
