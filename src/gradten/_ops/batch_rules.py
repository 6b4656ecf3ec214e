"""The batching rules that take more than one line. `_core/batching.py` explains what a rule is.

Each rule gets the call's operands with the examples along a first dim, where they differ.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from gradten._core.batching import Summable
from gradten._core.type_aliases import Tensor
from gradten._ops.create.primitives import positions_along
from gradten._ops.shape.primitives import permute_axes, to_shape

if TYPE_CHECKING:
    from gradten._transforms.calls import BatchedCall


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """`movedim`, without names or checks."""
    if source == destination:
        return x
    order = [axis for axis in range(len(x._meta.shape)) if axis != source]
    order.insert(destination, source)
    return permute_axes(x, tuple(order))


def _example_numbers(call: BatchedCall, rank: int) -> Tensor:
    """The number of each example, ready to broadcast with `rank` further dims."""
    return positions_along(call.plan.meta, (call.size, *(1,) * rank), 0)


# Products


def _matrices(call: BatchedCall) -> tuple[Tensor, Tensor]:
    """The operands of a product as batches of matrices, which broadcast."""
    left, right = call.shape_of(0), call.shape_of(1)
    shapes = left if len(left) > 1 else (1, *left), right if len(right) > 1 else (*right, 1)
    rank = max(map(len, shapes))
    a, b = (
        to_shape(x, (call.size if batched else 1, *(1,) * (rank - len(shape)), *shape))
        for x, batched, shape in zip(call.operands, call.batched, shapes, strict=True)
    )
    return a, b


def _product(call: BatchedCall) -> Tensor:
    a: Tensor = call.operands[0]
    b: Tensor = call.operands[1]
    left, right = call.shape_of(0), call.shape_of(1)
    # With one matrix for all examples, the batch is one large product.
    if not call.batched[1] and len(right) <= 2:
        return a @ b
    if not call.batched[0] and len(left) <= 2 and (len(right) == 1 or a._meta.sparse):
        if len(right) == 1 and not a._meta.sparse:
            return b @ (a.mT if len(left) == 2 else a)
        columns = to_shape(moved(b, 0, 1), (right[0], call.size * math.prod(right[1:])))
        return moved(to_shape(a @ columns, (left[0], call.size, *right[1:])), 1, 0)
    a, b = _matrices(call)
    is_outer = left[-1] == 1 and a._meta.dtype.is_inexact
    return a * b if is_outer else a @ b


def _summed_product(call: BatchedCall) -> Tensor:
    """The examples join the inner dim, over which a product sums anyway."""
    a, b = _matrices(call)
    inner, last = call.size * a.shape[-1], a.ndim - 1
    a, b = moved(a, 0, last - 1), moved(b, 0, last - 2)
    return to_shape(a, (*a.shape[:-2], inner)) @ to_shape(b, (*b.shape[:-3], inner, b.shape[-1]))


matmul = Summable(_product, _summed_product)


def linear(call: BatchedCall) -> Tensor | list[Tensor]:
    if not any(call.batched[1:]):
        return call.run(call.operands)
    return call.composed(lambda x, weight, *bias: sum(bias, x @ weight.mT))


# Convolutions. Their one option is a `ConvSizes`. Examples that share the filters join the batch,
# and other examples become groups of channels.


def _as_groups(x: Tensor) -> Tensor:
    """`[example, batch, channel, ...]` as `[batch, example * channel, ...]`."""
    examples, batch, channels, *rest = x._meta.shape
    return to_shape(moved(x, 0, 1), (batch, examples * channels, *rest))


def _grouped(call: BatchedCall) -> Any:
    (sizes,), count = call.options, call.size
    return sizes._replace(
        inputs=count * sizes.inputs, outputs=count * sizes.outputs, groups=count * sizes.groups
    )


def _longer(call: BatchedCall) -> Any:
    sizes = call.options[-1]
    return sizes._replace(batch=call.size * sizes.batch)


def convolution(call: BatchedCall) -> Tensor | list[Tensor]:
    """For images or responses, and then the filters."""
    (shape,) = call.shapes
    if not call.size:
        return call.one_by_one()
    if not call.batched[1]:
        operands = call.joined(0), call.operands[1]
        return call.run(operands, (_longer(call),), [call.joined_shape(shape)])
    batch, channels, *rest = shape
    operands = _as_groups(call.whole(0)), call.joined(1)
    (y,) = call.run(operands, (_grouped(call),), [(batch, call.size * channels, *rest)])
    return moved(to_shape(y, (batch, call.size, channels, *rest)), 1, 0)


def _filters(call: BatchedCall) -> list[Tensor]:
    if not call.size:
        return call.one_by_one()
    operands = _as_groups(call.whole(0)), _as_groups(call.whole(1))
    return call.run(operands, (_grouped(call),), [call.joined_shape(*call.shapes)])


def _summed_filters(call: BatchedCall) -> Tensor:
    return call.run((call.joined(0), call.joined(1)), (_longer(call),), call.shapes)[0]


filter_gradient = Summable(_filters, _summed_filters)


def with_longer_batch(call: BatchedCall) -> list[Tensor]:
    """`merged`, for an operation whose first option is a named tuple with the field `batch`."""
    sizes = call.options[0]
    return call.merged(sizes._replace(batch=call.size * sizes.batch))


def extract_windows(call: BatchedCall) -> list[Tensor]:
    """Patches have the channels first, so the examples join those."""
    return call.run([_as_groups(call.whole(0))], (), [call.joined_shape(*call.shapes)])


def overlap_add(call: BatchedCall) -> Tensor:
    ((batch, channels, *rest),) = call.shapes
    (y,) = call.run([call.joined(0)], (), [(batch, call.size * channels, *rest)])
    return moved(to_shape(y, (batch, call.size, channels, *rest)), 1, 0)


def attention(call: BatchedCall) -> list[Tensor]:
    """For the fused kernel and its backward kernel. The mask is the fourth or fifth operand."""
    sizes, place = _longer(call), 3 if len(call.operands) <= 5 else 4
    operands = [call.joined(i) if i != place else x for i, x in enumerate(call.operands)]
    if sizes.mask is not None and (call.batched[place] or sizes.mask.shape[0] != 1):
        rest = sizes.mask.shape[1:]
        mask = call.whole(place).expand(call.size, call.options[0].batch, *rest)
        operands[place] = to_shape(mask, (sizes.batch, *rest))
        sizes = sizes._replace(mask=sizes.mask._replace(shape=(sizes.batch, *rest)))
    if not call.size:
        return call.one_by_one()
    return call.run(operands, (sizes,), [*map(call.joined_shape, call.shapes)])


# Looking up by indices


def _lookup_indices(call: BatchedCall, first: int, numbered: bool) -> list[Tensor]:
    """The operands from `first` on. If `numbered`, an index of the examples comes before them."""
    places = range(first, len(call.operands))
    rank = max(len(call.shape_of(place)) for place in places)
    indices = [call.padded(place, rank) for place in places]
    return [_example_numbers(call, rank), *indices] if numbered else indices


def take(call: BatchedCall) -> Tensor | list[Tensor]:
    """`Lookup.take`, of a tensor and its indices."""
    (x, *indices), (axis,), (shape,) = call.operands, call.options, call.shapes
    if not any(call.batched[1:]):
        return call.run((x, *indices), (axis + 1,))
    given = moved(x, 0, axis) if call.batched[0] else x
    operands = given, *_lookup_indices(call, 1, call.batched[0])
    (y,) = call.run(operands, (axis,), [(*shape[:axis], call.size, *shape[axis:])])
    return moved(y, axis, 0)


def put(call: BatchedCall) -> Tensor | list[Tensor]:
    """`Lookup.put`, of a tensor, a source and the indices."""
    x, source, axis = call.whole(0), call.whole(1), call.options[0]
    if not any(call.batched[2:]):
        return call.run((x, source, *call.operands[2:]), (axis + 1,))
    x, source = moved(x, 0, axis), moved(source, 0, axis)
    (y,) = call.run((x, source, *_lookup_indices(call, 2, True)), (axis,), [x._meta.shape])
    return moved(y, axis, 0)


def _tables(call: BatchedCall) -> list[Tensor]:
    """An embedding's gradients for all examples, as one table with each example's rows in turn."""
    (rows, width), sparse, padding, _ = call.options
    gradient, indices = call.whole(0), call.whole(1)
    if padding is not None:
        gradient = gradient.masked_fill(indices.eq(padding).unsqueeze(-1), 0)
    offsets = _example_numbers(call, indices.ndim - 1) * rows
    shape = call.size * rows, width
    return call.run((gradient, indices.long() + offsets), (shape, sparse, None), [shape])


def _summed_table(call: BatchedCall) -> Tensor:
    if call.options[-1]:  # Each example scales by its own counts.
        return to_shape(_tables(call)[0], (call.size, *call.shapes[0])).sum(0)
    return call.run(call.operands, (), call.shapes)[0]


embedding_gradient = Summable(_tables, _summed_table)


def searchsorted(call: BatchedCall) -> list[Tensor]:
    if len(call.shape_of(0)) > 1:
        return call.with_leading_dim((), ())
    if not call.batched[0]:
        return call.run(call.operands)
    shape = call.size, math.prod(call.shape_of(1))
    return call.run((call.operands[0], to_shape(call.whole(1), shape)), (), [shape])
