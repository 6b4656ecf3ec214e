"""Rules for `vector_norm`, `matrix_norm`, `norm` and `cond`."""

import math
from dataclasses import replace

from gradten._rules.common.operands import as_real, require_dtype
from gradten._rules.common.selection import reduced_shape
from gradten._rules.common.shapes import require_rank
from gradten._rules.common.table import rule_in
from gradten._rules.common.values import Repeated, Unknown, check_number
from gradten._rules.convert.dtype_device import convert_input
from gradten._rules.linalg.matrices import matrices, solvable, square
from gradten._rules.reduce import norms
from gradten._rules.reduce.min_max import extreme
from gradten._spec import dtypes
from gradten._spec.printing import show_dtype, show_shape
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, DTypeError, ShapeError

rule = rule_in("linalg")

_MATRIX_ORDERS = "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf


def _converted(x: Spec, dtype: object) -> Spec:
    require_dtype(x, dtypes.INEXACT)
    result = convert_input(x, dtype)
    if x.dtype <= dtypes.COMPLEX and result.dtype <= dtypes.FLOATS:
        raise DTypeError(f"dtype must be complex like the input, got {show_dtype(result.dtype)}")
    return result


def _check_matrix_order(name: str, order: object) -> None:
    if not isinstance(order, str):
        check_number(name, order)
    if isinstance(order, str | int | float) and order not in _MATRIX_ORDERS:
        choices = "'fro', 'nuc', or plus or minus 1, 2 or inf"
        raise ArgumentError(f"{name} of a matrix must be {choices}, got {order!r}")


@rule
def vector_norm(
    x: Spec, ord: object = 2, dim: object = None, keepdim: object = False, dtype: object = None
) -> Spec:
    if isinstance(ord, str):
        remedy = "'fro' and 'nuc' need two dims" if ord in _MATRIX_ORDERS else f"write dim={ord!r}"
        raise ArgumentError(f"ord of a vector must be a number, got {ord!r}", remedy=remedy)
    check_number("ord", ord)
    if ord == math.inf:
        extreme(as_real(x), dim, keepdim)
    return norms.norm.function(_converted(x, dtype), dim, keepdim, ord)


@rule
def matrix_norm(
    A: Spec,
    ord: object = "fro",
    dim: object = (-2, -1),
    keepdim: object = False,
    dtype: object = None,
) -> Spec:
    _check_matrix_order("ord", ord)
    require_rank(A.shape, 2)
    is_listed = isinstance(dim, tuple) and not any(isinstance(each, Repeated) for each in dim)
    if isinstance(dim, int | str | None) or (
        is_listed and isinstance(dim, tuple) and len(dim) != 2
    ):
        raise ShapeError(f"dim must select 2 dims, got {dim!r}")
    x = _converted(A, dtype)
    if ord in ("nuc", 2, -2):
        solvable(x)
    if ord in (-1, -2, -math.inf) and is_listed and isinstance(dim, tuple):
        # The smallest of no sums, or of no singular values, is not defined.
        extreme(as_real(x), dim if ord == -2 else dim[ord == -1])
    return norms.norm.function(x, dim, keepdim)


@rule
def norm(
    A: Spec, ord: object = None, dim: object = None, keepdim: object = False, dtype: object = None
) -> Spec:
    if ord is None:
        return vector_norm.function(A, 2, dim, keepdim, dtype)
    count = A.rank if dim is None else len(dim) if isinstance(dim, tuple) else 1
    vague = [x for x in (dim if isinstance(dim, tuple) else ()) if isinstance(x, Repeated)]
    if count is None or vague or isinstance(dim, Unknown) or ord == Unknown():
        result = norms.norm.function(_converted(A, dtype))
        return replace(result, shape=reduced_shape(A.shape, dim, keepdim))
    if count not in (1, 2):
        raise ShapeError(
            f"ord needs 1 or 2 dims, got {show_shape(A.shape) if dim is None else dim}",
            remedy="select them with dim=, or use gt.linalg.vector_norm",
        )
    if count == 1:
        return vector_norm.function(A, ord, dim, keepdim, dtype)
    return matrix_norm.function(A, ord, (0, 1) if dim is None else dim, keepdim, dtype)


@rule
def cond(A: Spec, p: object = None) -> Spec:
    if p is not None:
        _check_matrix_order("p", p)
    inverts = isinstance(p, str | int | float) and p not in (2, -2)
    a = square(A, remedy="p=2 takes any matrix") if inverts else matrices(A)
    return as_real(solvable(A)).shaped(a.batch)
