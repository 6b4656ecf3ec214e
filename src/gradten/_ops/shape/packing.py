"""`pack` and `unpack` of einops, which join tensors of unlike ranks and take them apart again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

from gradten._core.aliases import view
from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.checks import SeveralResults, check_mixed, members_of
from gradten._core.dispatch import Op
from gradten._core.storage import Meta, meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, lower_reshape, to_shape
from gradten._ops.shape.splitting import split_up
from gradten._rules.common.table import Rule
from gradten._rules.shape import packing as rules

__all__ = ["pack", "unpack"]

_UNPACK = SeveralResults(rules.unpack)
_UNPACKED = Op(Rule("unpack", lambda x, result: x.shaped(result.shape)), lower_reshape)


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
    results = check_mixed(_UNPACK, tensor, shapes, freeze(pattern))
    parts = split_up("unpack", tensor, *_lengths(results, pattern))
    return tuple(
        [
            part if part._meta is result else view(_UNPACKED, (part,), (result,), False)
            for part, result in zip(parts, results)  # noqa: B905  # `strict` is slow.
        ]
    )


@lru_cache(256)
def _lengths(results: tuple[Meta, ...], pattern: str) -> tuple[int, tuple[int, ...]]:
    """The axis of `*`, and how much of that axis each result takes."""
    before, after = rules.around_star(pattern)
    return before, tuple([math.prod(x.shape[before : len(x.shape) - after]) for x in results])
