"""Products of matrices and vectors: `matmul`, its forms of fixed rank, `outer` and `cross`."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gradten._core.arguments import freeze
from gradten._core.batching import leading
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops import batch_rules
from gradten._ops.compose import conform, drop_names, finish, widen
from gradten._ops.convert.sparse import at_entries
from gradten._ops.pointwise.primitives import conjugate
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import sum_to
from gradten._ops.shape.primitives import sized_spec, sizes_of, to_shape
from gradten._rules.common.operands import any_gradient, combine
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.linalg import products as rules
from gradten._spec.spec import Spec

__all__ = ["bmm", "cross", "dot", "matmul", "mm", "mv", "outer", "vdot"]


@operation(rules.matmul)
def MATMUL(result: Meta, a: Meta, b: Meta) -> Plan:
    if a.sparse:
        return Plan(
            a.backend.sparse.matmul,
            Derivative(_sparse_gradient, (0, 1)),
            Derivative(lambda gradient, left: left.mT @ gradient, (0,)),
            batch=batch_rules.matmul.rule,
        )
    # As matrices: a left vector is a row, and a right vector a column.
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    batch = result.shape[: max(len(left), len(right)) - 2]
    if len(right) == 2:
        # One large product, in place of a batch of them that would then be summed.
        left, batch = (math.prod(left[:-1]), left[-1]), ()
    product = (*batch, left[-2], right[-1])

    def of_left(gradient: Tensor, other: Tensor) -> Tensor:
        if not result.shape:
            return gradient * conjugate(other)
        return _in_shape(
            summed_product(
                _in_shape(gradient, product), _in_shape(conjugate(other), right).mT, left
            ),
            a.shape,
        )

    def of_right(gradient: Tensor, other: Tensor) -> Tensor:
        if not result.shape:
            return gradient * conjugate(other)
        return _in_shape(
            summed_product(
                _in_shape(conjugate(other), left).mT, _in_shape(gradient, product), right
            ),
            b.shape,
        )

    kernel = a.backend.matmul(a.array_type, b.array_type, result.array_type)
    return Plan(
        kernel,
        Derivative(of_left, (1,)),
        Derivative(of_right, (0,)),
        flops=2 * result.size * a.shape[-1],
        batch=batch_rules.matmul,
    )


def _in_shape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x if x._meta.shape == shape else to_shape(x, shape)


def summed_product(a: Tensor, b: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`a @ b`, summed over the batch dims that `shape` lacks or has as 1.

    If the unsummed product would be larger than the operands, those dims join the inner one.
    """
    if len(a._meta.shape) == len(b._meta.shape) == 2:
        return a @ b
    rank = max(a.ndim, b.ndim)
    left, right, target = ((1,) * (rank - len(s)) + s for s in (a.shape, b.shape, shape))
    summed = [axis for axis in range(rank - 2) if target[axis] == 1 and left[axis] != 1]
    copies = math.prod(left[axis] for axis in summed)
    if copies == 1 or copies * math.prod(shape) <= a._meta.size + b._meta.size:
        return sum_to(a @ b, shape)
    kept = [axis for axis in range(rank - 2) if axis not in summed]
    inner = copies * left[-1]
    a = _in_shape(a, left).permute(*kept, rank - 2, *summed, rank - 1)
    b = _in_shape(b, right).permute(*kept, *summed, rank - 2, rank - 1)
    a = to_shape(a, (*a.shape[: len(kept) + 1], inner))
    b = to_shape(b, (*b.shape[: len(kept)], inner, right[-1]))
    return _in_shape(a @ b, shape)


def _sparse_gradient(gradient: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """As in `torch.sparse.mm`, only the stored entries receive a gradient."""
    if len(right.shape) == 1:
        gradient, right = (to_shape(x, (*x.shape, 1)) for x in (gradient, right))
    return apply(_SAMPLED, (gradient, right, left.detach()))


@operation(Rule("backward", lambda a, b, pattern: replace(pattern, gradient=any_gradient([a, b]))))
def _SAMPLED(result: Meta, *_: Meta) -> Plan:
    return Plan(
        result.backend.sparse.sampled_matmul,
        Derivative(lambda upstream, b, pattern: at_entries(upstream, pattern) @ b, (1, 2)),
        Derivative(lambda upstream, a, pattern: at_entries(upstream, pattern).mT @ a, (0, 2)),
    )


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """`input @ other`: vectors, matrices, or batches of matrices that broadcast.

    The inner dims must agree in size and name. `input` may be a sparse matrix.

    >>> gt.matmul(gt.ones(batch=2, feature=3), gt.ones(feature=3, out=4)).names
    ('batch', 'out')
    """
    return apply(MATMUL, (input, other))


@pure
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors.

    >>> gt.dot(gt.tensor([1, 2]), gt.tensor([3, 4])).item()
    11
    """
    check(rules.dot, (input, tensor))
    return input @ tensor


@pure
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot` with the first vector conjugated: the inner product of complex vectors.

    >>> gt.vdot(gt.tensor([3j]), gt.tensor([3j])).real.item()
    9.0
    """
    check(rules.vdot, (input, other))
    return conjugate(input) @ other


@pure
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices, of which the first may be sparse.

    >>> gt.mm(gt.ones(batch=2, feature=3), gt.ones(feature=3, out=4)).names
    ('batch', 'out')
    """
    check(rules.mm, (input, mat2))
    return input @ mat2


@pure
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices.

    >>> gt.bmm(gt.ones(5, 2, 3), gt.ones(5, 3, 4)).shape
    (5, 2, 4)
    """
    check(rules.bmm, (input, mat2))
    return input @ mat2


@pure
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of `input[i] * vec2[j]`. Dtypes mix as they do for `*`.

    >>> gt.outer(gt.arange(2), gt.tensor([1.0, 0.5])).tolist()
    [[0.0, 0.0], [1.0, 0.5]]
    """
    result = check(rules.outer, (input, vec2))
    return conform(to_shape(input, (*input.shape, 1)) * drop_names(vec2), result)


@pure
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector.

    >>> gt.mv(gt.ones(2, 3), gt.ones(3)).tolist()
    [3.0, 3.0]
    """
    check(rules.mv, (input, vec))
    return input @ vec


def _cross_spec(a: Spec, b: Spec, axis: int) -> Spec:
    return sized_spec(combine(a, b), np.broadcast_shapes(sizes_of(a), sizes_of(b)))


@operation(Rule("cross", _cross_spec))
def _CROSS(result: Meta, a: Meta, b: Meta, axis: int) -> Plan:
    # The import is delayed so that `import gradten` stays quick.
    from gradten._backend.cross import cross_product

    def share(left: Tensor, right: Tensor, operand: Meta) -> Tensor:
        return sum_to(apply(_CROSS, (left, right), (axis,)), operand.shape)

    return Plan(
        cross_product(result.backend, a.array_type, b.array_type, axis, result.array_type),
        Derivative(lambda g, right: share(conjugate(right), g, a), (1,)),
        Derivative(lambda g, left: share(g, conjugate(left), b), (0,)),
        batch=leading(),
    )


@pure
def cross(input: Tensor, other: Tensor, dim: DimLike) -> Tensor:
    """The cross products of the vectors of 3 elements along `dim`. The other dims broadcast.

    >>> gt.cross(gt.tensor([1, 0, 0]), gt.tensor([0, 1, 0]), 0).tolist()
    [0, 0, 1]
    """
    selector = freeze(dim)
    result = check(rules.cross, (input, other), selector)
    axis = position(result.spec.shape, selector)
    a, b = (widen(drop_names(x).to(result.dtype)) for x in (input, other))
    return finish(apply(_CROSS, (a, b), (axis - len(result.shape),)), result)


class Methods:
    __slots__ = ()

    bmm = bmm
    cross = cross
    dot = dot
    matmul = matmul
    mm = mm
    mv = mv
    outer = outer
    vdot = vdot

    __matmul__ = matmul
