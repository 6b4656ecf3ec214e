"""`pack` and `unpack` of einops, which join tensors of unlike ranks and take them apart again."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.checks import check_mixed, members_of
from gradten._core.handles import handle_as
from gradten._core.storage import meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, to_shape
from gradten._rules.shape import packing as rules

__all__ = ["pack", "unpack"]


@pure
def pack(tensors: Sequence[Tensor], pattern: str) -> tuple[Tensor, list[tuple[int, ...]]]:
    """Flatten the dims that `*` stands for in each tensor, and join the tensors along that dim.

    The second result lists the sizes that `*` stood for, which `unpack` takes.

    >>> tokens, shapes = gt.einops.pack([gt.zeros(2, 8), gt.zeros(2, 3, 3, 8)], "batch * width")
    >>> tokens.shape, shapes
    ((2, 10, 8), [(), (3, 3)])
    """
    items, key = members_of(tensors)
    result = meta_of(check_mixed(rules.pack, key, freeze(pattern))[0])
    before, after = rules.around_star(pattern)
    shapes = [x.shape[before : x.ndim - after] for x in items]
    flat = [
        to_shape(x, (*result.shape[:before], math.prod(shape), *result.shape[before + 1 :]))
        for x, shape in zip(items, shapes, strict=True)
    ]
    return finish(concatenate(flat, before), result), shapes


@public
def unpack(
    tensor: Tensor, packed_shapes: Sequence[Sequence[int]], pattern: str
) -> tuple[Tensor, ...]:
    """Cut the dim `*` into parts that have the `packed_shapes`. One size of all may be -1.

    >>> [x.shape for x in gt.einops.unpack(gt.zeros(2, 10), [[], [-1, 3]], "batch *")]
    [(2,), (2, 3, 3)]
    """
    shapes = freeze([tuple(shape) for shape in packed_shapes])
    results = map(meta_of, check_mixed(rules.unpack, tensor, shapes, freeze(pattern)))
    before, after = rules.around_star(pattern)
    parts, start = [], 0
    for result in results:
        length = math.prod(result.shape[before : len(result.shape) - after])
        part = tensor.unnamed().narrow(before, start, length).view(result.shape)
        parts.append(handle_as(result, part))
        start += length
    return tuple(parts)
