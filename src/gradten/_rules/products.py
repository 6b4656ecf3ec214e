"""Rules for products of fixed ranks, the trace, and distances between rows."""

from gradten._rules.alignment import around, exactly
from gradten._rules.arithmetic import mul
from gradten._rules.broadcasting import broadcast
from gradten._rules.linalg import matmul
from gradten._rules.operands import combine, require_dense, require_dtype
from gradten._rules.reductions import sum_
from gradten._rules.table import rule
from gradten._rules.values import as_choice, check_number
from gradten._spec import dtypes
from gradten._spec.printing import show_item
from gradten._spec.sizes import agree
from gradten._spec.spec import Axis, Spec
from gradten._spec.unify import names_clash, unify_axes
from gradten.errors import ArgumentError, ShapeError

MATMUL_IF_LARGE = "use_mm_for_euclid_dist_if_necessary"
MATMUL_ALWAYS = "use_mm_for_euclid_dist"
MATMUL_NEVER = "donot_use_mm_for_euclid_dist"


def same_dim(a: Axis, b: Axis, role: str) -> Axis:
    """What two dims that must be the same have in common. Neither is stretched."""
    if not agree(a.size, b.size) or names_clash(a.name, b.name):
        raise ShapeError(f"{role} differ: {show_item(a)} and {show_item(b)}")
    return unify_axes(a, b)


def _of_rank(x: Spec, rank: int, role: str) -> Spec:
    return x.shaped(exactly(x.shape, rank, role, remedy="@ takes other ranks"))


@rule
def dot(input: Spec, tensor: Spec) -> Spec:
    return matmul.function(_of_rank(input, 1, "input"), _of_rank(tensor, 1, "tensor"))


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
def trace(input: Spec) -> Spec:
    exactly(input.shape, 2, "input", remedy="for a batch, use gt.einsum('...ii', x)")
    return sum_.function(input)


@rule
def cdist(x1: Spec, x2: Spec, p: object = 2.0, compute_mode: object = MATMUL_IF_LARGE) -> Spec:
    check_number("p", p)
    if isinstance(p, int | float) and not p >= 0:
        raise ArgumentError(f"p must be at least 0, got {p}")
    as_choice("compute_mode", compute_mode, (MATMUL_IF_LARGE, MATMUL_ALWAYS, MATMUL_NEVER))
    result = combine(x1, x2)
    require_dtype(result, dtypes.FLOATS, "the operands")
    _, left, (rows, width) = around(x1.shape, 0, 2, "x1")
    _, right, (columns, other_width) = around(x2.shape, 0, 2, "x2")
    same_dim(width, other_width, "last dims")
    return result.shaped((*broadcast(left, right), rows, columns))
