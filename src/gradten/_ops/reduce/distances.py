"""How far vectors are from each other: `cdist` and `cosine_similarity`.

`cdist` works on a block of pairs at a time. Its helpers take operands of one rank, as
`[..., n, 1, width]` and `[..., 1, m, width]`. The distances are `[..., n, m, 1]`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.protocol import Array
from gradten._core.arguments import as_float, freeze, number, operand
from gradten._core.batching import leading
from gradten._core.dispatch import RESULT, Joint, Plan, apply, apply_several, check, operation, wrap
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.interception import is_computing
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._core.type_aliases import DimLike, Tensor
from gradten._formulas.expr import equal, maximum, sqrt, where
from gradten._formulas.formula import formula
from gradten._formulas.pointwise.arithmetic import SUB
from gradten._ops.compose import block_size, conform, drop_names, fuse, prepare, widen
from gradten._ops.create.primitives import constant_table
from gradten._ops.recipes import pure
from gradten._ops.reduce.norms import norm, norm_gradient, normalize
from gradten._ops.reduce.primitives import span_of, sum_to
from gradten._ops.reduce.spread import spread_kernel
from gradten._ops.shape.primitives import concatenate, sized_spec, slice_axis, to_shape
from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.operands import combine
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.reduce import distances as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = ["cdist", "cosine_similarity", "pairwise_distance", "pdist"]

# With more rows than this, a fused kernel is faster than storing the differences.
_DIRECT_ROWS = 25

_root = fuse(
    formula("cdist", lambda x: sqrt(maximum(x, 0)), x=lambda g, y: where(equal(y, 0), 0, g / 2 / y))
)


_shifted_gap = fuse(formula("gap", lambda a, b, eps: a - b + eps))


def shifted_gap(a: Tensor, b: Tensor, eps: float) -> Tensor:
    """`a - b + eps`, in one pass for real floats."""
    is_plain = a.dtype is b.dtype and a.dtype.is_floating_point
    return _shifted_gap(a, b, operand(eps, a)) if is_plain else a - b + eps


def _pairs(a: Tensor, b: Tensor) -> tuple[int, ...]:
    return tuple(m if n == 1 else n for n, m in zip(a.shape[:-1], b.shape[:-1], strict=True))


def _axis_to_halve(a: Tensor, b: Tensor, by_product: bool, backward: bool) -> int | None:
    """The longest dim of the pairs, unless they fit in one block."""
    pairs, width = _pairs(a, b), a.shape[-1]
    *batch, n, m = pairs
    # A fused kernel copies the operands, and going backward has arrays of the result's size too.
    fused = (n * m * backward + (n + m) * width) // 2
    elements = math.prod(batch) * (fused if by_product else n * m * width)
    if elements <= block_size(a.device) or max(pairs) == 1:
        return None
    return pairs.index(max(pairs))


def _halves(x: Tensor, axis: int) -> list[Tensor]:
    size = x.shape[axis]
    if size == 1:
        return [x, x]
    return [slice_axis(x, axis, range(size // 2)), slice_axis(x, axis, range(size // 2, size))]


def _in_blocks(
    block: Callable[..., list[Tensor]], by_product: bool, *operands: Tensor
) -> list[Tensor]:
    """Call `block(a, b, ...)` on ever smaller halves of the operands, and join the results.

    `block` returns either the distances, or the gradients of `a` and of `b`. The two gradients of
    an operand that was not halved are added.
    """
    a, b, *saved = operands
    axis = _axis_to_halve(a, b, by_product, bool(saved))
    if axis is None:
        return block(*operands)
    halves = zip(*[_halves(x, axis) for x in operands], strict=True)
    first, second = (_in_blocks(block, by_product, *half) for half in halves)
    if len(first) == 1:
        return [concatenate(first + second, axis)]
    return [
        one + other if x.shape[axis] == 1 else concatenate([one, other], axis)
        for x, one, other in zip((a, b), first, second, strict=True)
    ]


def _distances_spec(a: Spec, b: Spec, shape: tuple[int, ...], *_: object) -> Spec:
    return combine(a, b).shaped(unnamed_axes(shape))


@operation(Rule("cdist", _distances_spec))
def _BY_PRODUCT(result: Meta, a: Meta, b: Meta, shape: object) -> Plan:
    kernel = a.backend.fused.distances()
    if kernel is None:
        return declined_plan()
    return Plan(lambda a, b: kernel(a[..., 0, :], b[..., 0, :, :])[..., None], batch=leading())


def _product_gradients(a: Spec, b: Spec, gradient: Spec, y: Spec) -> tuple[Spec, ...]:
    return tuple(replace(x, shape=(*y.shape[:-3], *x.shape[-3:])) for x in (a, b))


@operation(Rule("backward", _product_gradients))
def _BY_PRODUCT_BACKWARD(results: object, a: Meta, *_: Meta) -> Plan:
    backward = a.backend.fused.distances_backward()

    def kernel(a: Array, b: Array, gradient: Array, y: Array) -> Array:
        of_a, of_b = backward(gradient[..., 0], a[..., 0, :], b[..., 0, :, :], y[..., 0])
        return of_a[..., None, :], of_b[..., None, :, :]

    return Plan(kernel, batch=leading())


@operation(Rule("cdist", _distances_spec))
def _DISTANCES(result: Meta, a: Meta, b: Meta, shape: object, p: float, by_product: bool) -> Plan:
    def composed(a: Tensor, b: Tensor, *_: Tensor) -> Tensor:
        return norm(a - b, p, -1, True)

    def distances(a: Tensor, b: Tensor) -> list[Tensor]:
        return [apply(_BY_PRODUCT, (a, b), ((*_pairs(a, b), 1),)) if by_product else composed(a, b)]

    def gradients(a: Tensor, b: Tensor, gradient: Tensor, y: Tensor) -> list[Tensor]:
        if by_product:
            of_a, of_b = apply_several(_BY_PRODUCT_BACKWARD, (a, b, gradient, y))
            return [sum_to(of_a, a.shape), sum_to(of_b, b.shape)]
        gaps = a - b
        shares = norm_gradient(gradient, gaps, y, span_of(gaps._meta, -1), p)
        return [sum_to(shares, a.shape), -sum_to(shares, b.shape)]

    def kernel(left: Array, right: Array) -> Array:
        (y,) = _in_blocks(distances, by_product, wrap(a.plain, left), wrap(b.plain, right))
        return y._value.data

    def derivative(gradient: Tensor, _: object, a: Tensor, b: Tensor, y: Tensor) -> list[Tensor]:
        return _in_blocks(gradients, by_product, a, b, gradient, y)

    gaps = meta_of(sized_spec(a.plain.spec, (*result.shape[:-1], a.shape[-1])))
    is_one_block = p == 2 and not by_product and gaps.size <= block_size(a.device)
    is_one_block &= is_computing()  # The device of a dry run need not exist.
    lengths = is_one_block and spread_kernel(gaps, span_of(gaps, -1), result.shape, False, 1, True)
    joint = Joint(derivative, (0, 1, RESULT), composed)
    if not lengths:
        return Plan(kernel, joint=joint, batch=leading())
    types = [a.array_type, b.array_type]
    subtract = a.backend.pointwise(SUB, types, a.array_type.dtype, gaps.array_type)
    return Plan(lambda left, right: lengths(subtract(left, right)), joint=joint, batch=leading())


def _by_plain_product(a: Tensor, b: Tensor) -> Tensor:
    """Euclidean distances between `[..., n, width]` and `[..., m, width]`, by a matrix product.

    The result is inexact for rows that are close to each other.
    """
    origin = a.detach().mean(-2, True).nan_to_num(0.0, 0.0, 0.0)
    a, b = a - origin, b - origin
    return _root((a * a).sum(-1, True) + (b * b).sum(-1, True).mT - (2 * a) @ b.mT)


@pure
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The `p`-norm distance from each row of `[..., n, d]` to each of `[..., m, d]`.

    Equal rows give exactly 0, and the `n * m * d` differences are never all held in memory, except
    under `create_graph`. On the CPU, `compute_mode` only affects the speed. On a GPU,
    "use_mm_for_euclid_dist" asks for a matrix product, which is faster but inexact for close rows.

    >>> gt.cdist(gt.tensor([[0.0, 0.0], [3.0, 0.0]]), gt.tensor([[3.0, 4.0]])).tolist()
    [[5.0], [4.0]]
    """
    result: Meta = check(rules.cdist, (x1, x2), number(p), freeze(compute_mode))
    left, right = widen(drop_names(x1)), widen(drop_names(x2))
    (n, width), m = left.shape[-2:], right.shape[-2]
    rank = len(result.shape) + 1
    a = to_shape(left, ((1,) * rank + (*left.shape[:-1], 1, width))[-rank:])
    b = to_shape(right, ((1,) * rank + (*right.shape[:-2], 1, m, width))[-rank:])
    shape, asked = (*result.shape, 1), compute_mode == rules.MATMUL_ALWAYS
    large = compute_mode == rules.MATMUL_IF_LARGE and max(n, m) > _DIRECT_ROWS
    if not (result.size and width):
        y = norm(a - b, 1, -1)
    elif p == 2 and (asked or large) and is_offered(_BY_PRODUCT, (a, b), (shape,)):
        y = apply(_DISTANCES, (a, b), (shape, 2.0, True))
    elif p == 2 and asked:
        y = _by_plain_product(left, right)
    else:
        y = apply(_DISTANCES, (a, b), (shape, as_float(p), False))
    return conform(y, result)


def _above_diagonal(size: int) -> NDArray[Any]:
    return np.flatnonzero(~np.tri(size, dtype=bool))


@pure
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance of each row of a matrix from each later row, as one vector.

    >>> gt.pdist(gt.tensor([[0.0], [1.0], [5.0]])).tolist()
    [1.0, 5.0, 4.0]
    """
    result = check(rules.pdist, (input,), number(p))
    x = prepare(input)
    pairs = constant_table(x, dtypes.int64, _above_diagonal, len(x))
    return conform(cdist(x, x, p).flatten().index_select(0, pairs), result)


@pure
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dim. The operands broadcast on the others.

    >>> gt.pairwise_distance(gt.tensor([[3.0, 4.0]]), gt.zeros(2), eps=0).tolist()
    [5.0]
    """
    p, eps = number(p), number(eps)
    result = check(rules.pairwise_distance, (x1, x2), p, eps, number(keepdim))
    return conform(shifted_gap(prepare(x1), prepare(x2), eps).norm(p, -1), result)


@pure
def cosine_similarity(x1: Tensor, x2: Tensor, dim: DimLike, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A length counts as at least `eps`.

    The operands broadcast on the other dims.

    >>> gt.cosine_similarity(gt.tensor([[2.0, 0.0], [0.0, 1.0]]), gt.tensor([1.0, 0.0]), 1).tolist()
    [1.0, 0.0]
    """
    result: Meta = check(rules.cosine_similarity, (x1, x2), freeze(dim), number(eps))
    shape = broadcast(x1._meta.spec.shape, x2._meta.spec.shape)
    axis = position(shape, freeze(dim)) - len(shape)
    a, b = (normalize(widen(drop_names(x)), dim=axis, eps=eps) for x in (x1, x2))
    if result.size * a.shape[axis] <= 2 * (a._meta.size + b._meta.size):
        return conform((a * b).sum(axis), result)
    # Each vector meets many others, and a matrix product holds no pair's terms.
    cosines = a.movedim(axis, -1).unsqueeze(-2) @ b.movedim(axis, -1).unsqueeze(-1)
    return conform(cosines, result)
