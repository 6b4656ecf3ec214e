"""Rules for `matmul`, `dot`, `vdot`, `mm`, `bmm`, `outer`, `mv` and `cross`."""

from contextlib import suppress
from dataclasses import replace

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import exactly, fits, same_dim
from gradten._rules.common.operands import ARITHMETIC, combine, require_dense, require_dtype
from gradten._rules.common.selection import Undecided, find_axis, or_unchecked
from gradten._rules.common.shapes import of_rank
from gradten._rules.common.table import comparing_sizes, register, rule
from gradten._rules.pointwise.arithmetic import mul, sub
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Spec
from gradten.errors import LayoutError, ShapeError


def _matmul(input: Spec, other: Spec) -> Spec:
    if other.layout is Sparse:
        raise LayoutError(
            "only the left operand may be sparse",
            remedy="write (right.mT @ left.mT).mT, or convert it with .to_dense()",
        )
    result = combine(replace(input, layout=input.layout and Dense), other)
    require_dtype(result, ARITHMETIC, "the operands")
    if input.layout is Sparse and (input.rank not in (2, None) or (other.rank or 0) > 2):
        raise LayoutError(
            "a sparse product takes a sparse matrix and a dense matrix or vector, got "
            f"{show_shape(input.shape)} and {show_shape(other.shape)}"
        )
    return result.shaped(_product_shape(input.shape, other.shape))


@or_unchecked
def _product_shape(a: Dims, b: Dims) -> Dims:
    if not a or not b:
        raise ShapeError("the operands need at least 1 dim", remedy="use * to scale a tensor")
    inner = b[-2] if len(b) > 1 else b[-1]
    if isinstance(inner, Group) or isinstance(b[-1], Group):
        return ANY_SHAPE
    if isinstance(a[-1], Group):
        return ANY_SHAPE if len(b) == 1 else (Group(), b[-1])
    _check_inner(a[-1], inner, b)
    if len(b) == 1:
        return a[:-1]
    if len(a) == 1:
        return (*b[:-2], b[-1])
    if len(b) == 2:
        return (*a[:-1], b[-1])
    if isinstance(a[-2], Group):
        return (Group(), b[-1])
    return (*broadcast(a[:-2], b[:-2]), a[-2], b[-1])


def _check_inner(left: Axis, right: Axis, right_shape: Dims) -> None:
    if fits(left, right):
        return
    last = right_shape[-1]
    turned = isinstance(last, Axis) and last.size is not None and fits(left, last)
    raise ShapeError(
        f"inner dims differ: {show_item(left)} and {show_item(right)}",
        remedy="is the right operand missing a .mT?" if turned else None,
    )


matmul = comparing_sizes(register("matmul", _matmul, "left", "right"))


def _of_rank(x: Spec, rank: int, role: str) -> Spec:
    return x.shaped(exactly(x.shape, rank, role, remedy="@ takes other ranks"))


@rule
def dot(input: Spec, tensor: Spec) -> Spec:
    return matmul.function(_of_rank(input, 1, "input"), _of_rank(tensor, 1, "tensor"))


@rule
def vdot(input: Spec, other: Spec) -> Spec:
    return matmul.function(_of_rank(input, 1, "input"), _of_rank(other, 1, "other"))


@rule
def mm(input: Spec, mat2: Spec) -> Spec:
    return matmul.function(_of_rank(input, 2, "input"), _of_rank(mat2, 2, "mat2"))


@rule
def bmm(input: Spec, mat2: Spec) -> Spec:
    require_dense(input, mat2)
    first, *left = exactly(input.shape, 3, "input", remedy="@ takes other ranks")
    second, *right = exactly(mat2.shape, 3, "mat2", remedy="@ takes other ranks")
    batch = same_dim(first, second, "batch dims")
    product = matmul.function(input.shaped(left), mat2.shaped(right))
    return product.shaped((batch, *product.shape))


@rule
def outer(input: Spec, vec2: Spec) -> Spec:
    shape = exactly(input.shape, 1, "input") + exactly(vec2.shape, 1, "vec2")
    return mul.function(input.shaped(()), vec2.shaped(())).shaped(shape)


@rule
def mv(input: Spec, vec: Spec) -> Spec:
    for role, operand, rank in (("input", input, 2), ("vec", vec, 1)):
        if operand.rank not in (rank, None):
            raise ShapeError(
                f"{role} must have {count(rank, 'dim')}, got {operand.rank}",
                remedy="@ takes other ranks",
            )
    matrix, vector = of_rank(input.shape, 2), of_rank(vec.shape, 1)
    return matmul.function(input.shaped(matrix), vec.shaped(vector))


@rule
def cross(input: Spec, other: Spec, dim: object) -> Spec:
    require_dense(input, other)
    if None not in (input.rank, other.rank) and input.rank != other.rank:
        raise ShapeError(f"the ranks differ: {input.rank} and {other.rank}")
    product = mul.function(input, other)
    result = sub.function(product, product)
    for operand in (input, other):
        with suppress(Undecided):
            _, axis = find_axis(operand.shape, dim)
            if not agree(axis.size, 3):
                raise ShapeError(f"the vectors must have 3 elements, got {show_item(axis)}")
    return result
