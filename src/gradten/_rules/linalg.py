"""The rule of the matrix product."""

from dataclasses import replace

from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import combine, require_dtype
from gradten._rules.selection import or_unchecked
from gradten._rules.table import register
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Spec
from gradten._spec.unify import names_clash
from gradten.errors import LayoutError, ShapeError


def _matmul(input: Spec, other: Spec) -> Spec:
    if other.layout is Sparse:
        raise LayoutError(
            "only the left operand may be sparse",
            remedy="write (right.mT @ left.mT).mT, or convert it with .to_dense()",
        )
    result = combine(replace(input, layout=input.layout and Dense), other)
    require_dtype(result, dtypes.FLOATS | dtypes.SIGNED, "the operands")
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
    def fits(other: Axis) -> bool:
        return agree(left.size, other.size) and not names_clash(left.name, other.name)

    if fits(right):
        return
    last = right_shape[-1]
    turned = isinstance(last, Axis) and last.size is not None and fits(last)
    raise ShapeError(
        f"inner dims differ: {show_item(left)} and {show_item(right)}",
        remedy="is the right operand missing a .mT?" if turned else None,
    )


matmul = register("matmul", _matmul, "left", "right")
