"""The norms of vectors and of matrices, and condition numbers."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

from gradten._core.arguments import freeze, number
from gradten._core.dispatch import check
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._ops.compose import drop_names, finish, widen
from gradten._ops.linalg.solving import invert
from gradten._ops.linalg.svd import singular_values
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._rules.common.selection import positions
from gradten._rules.linalg import norms as rules
from gradten._spec.dtypes import DType

MatrixOrder: TypeAlias = float | Literal["fro", "nuc"]


def _option(order: object) -> object:
    return order if isinstance(order, str) else number(order)


def _converted(x: Tensor, dtype: DType | None) -> Tensor:
    return x if dtype is None else x.to(dtype)


@pure
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: DimsLike | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `dim`, or over everything, as in `gt.norm`.

    >>> gt.linalg.vector_norm(gt.tensor([3.0, -4.0])).item()
    5.0
    """
    check(rules.vector_norm, (x,), _option(ord), freeze(dim), keepdim, dtype)
    return _converted(x, dtype).norm(ord, dim, keepdim)


def _of_matrices(operation: str, a: Tensor, order: MatrixOrder, dim: object = (-2, -1)) -> Tensor:
    axes = positions(a._meta.spec.shape, dim)
    if order == "fro":
        return a.norm(2, axes)
    a = a.permute(*(axis for axis in range(a.ndim) if axis not in axes), *axes)
    if isinstance(order, str):
        return singular_values(operation, a).sum(-1)
    if abs(order) == 2:
        sizes = singular_values(operation, a)
    else:
        sizes = widen(a).abs().sum(-2 if abs(order) == 1 else -1)
    if not sizes.shape[-1]:
        return sizes.sum(-1)
    return sizes.amax(-1) if order > 0 else sizes.amin(-1)


@pure
def matrix_norm(
    A: Tensor,
    ord: MatrixOrder = "fro",
    dim: DimsLike = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A norm of the matrices in two dims. By default it is the root of the sum of squares.

    "nuc" is the sum of the singular values, and 2 the largest one. 1 and `inf` are the largest sum
    of magnitudes in a column and in a row. A negative order takes the smallest in place of the
    largest.

    >>> gt.linalg.matrix_norm(gt.tensor([[3.0, 0.0], [0.0, -4.0]]), "nuc").item()
    7.0
    """
    result = check(rules.matrix_norm, (A,), _option(ord), freeze(dim), keepdim, dtype)
    return finish(
        _of_matrices("linalg.matrix_norm", _converted(A, dtype), ord, freeze(dim)), result
    )


@pure
def norm(
    A: Tensor,
    ord: MatrixOrder | None = None,
    dim: DimsLike | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`vector_norm` over one dim, and `matrix_norm` over two. `dim` defaults to all the dims.

    Without `ord`, it is the root of the sum of squares over any dims.

    >>> gt.linalg.norm(gt.tensor([[3.0, -4.0]]), dim=-1).tolist()
    [5.0]
    """
    selector = freeze(dim)
    result = check(rules.norm, (A,), _option(ord), selector, keepdim, dtype)
    x, selector = _converted(A, dtype), tuple(range(A.ndim)) if dim is None else selector
    if ord is None or not (
        isinstance(ord, str) or (isinstance(selector, tuple) and len(selector) == 2)
    ):
        return x.norm(2 if ord is None else ord, dim, keepdim)
    return finish(_of_matrices("linalg.norm", x, ord, selector), result)


@pure
def cond(A: Tensor, p: MatrixOrder | None = None) -> Tensor:
    """The condition number: `matrix_norm(A, p) * matrix_norm(inv(A), p)`, by default for `p=2`.

    It is infinite for a singular matrix.

    >>> gt.linalg.cond(gt.tensor([[8.0, 0.0], [0.0, 2.0]])).item()
    4.0
    """
    result, operation = check(rules.cond, (A,), _option(p)), "linalg.cond"
    if not A.numel():
        return finish(A.abs().sum((-2, -1)), result)
    if p in (None, 2, -2):
        s = singular_values(operation, A)
        largest, smallest = s[..., 0], s[..., -1]
        if p == -2:
            return finish(smallest / where(largest == 0, 1, largest), result)
        return finish(where(smallest == 0, math.inf, largest / smallest), result)
    assert p is not None
    inverse, status = invert(A, None)
    is_singular = status != 0
    inverse = where(is_singular[..., None, None], 0, inverse)
    product = drop_names(_of_matrices(operation, A, p)) * _of_matrices(operation, inverse, p)
    return finish(where(is_singular, math.inf, product), result)
