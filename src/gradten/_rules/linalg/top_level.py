"""Rules for the linear algebra that is at the top level of `gradten`, and among the methods.

A function that only calls one of `gt.linalg` calls that function's rule, and so has its messages.
"""

from dataclasses import replace

from gradten._rules.common.fitting import last_axes, require_fit
from gradten._rules.common.operands import combine
from gradten._rules.common.selection import axes_of, or_unchecked
from gradten._rules.common.shapes import members, one_group
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag, check_number
from gradten._rules.linalg import determinants, least_squares, lu, powers, products, solving
from gradten._rules.linalg.cholesky import cholesky as linalg_cholesky
from gradten._rules.linalg.matrices import matrices, solvable, square
from gradten._rules.linalg.qr import qr as linalg_qr
from gradten._rules.linalg.svd import svd as linalg_svd
from gradten._rules.pointwise.arithmetic import mul, sub
from gradten._rules.reduce.norms import norm
from gradten._spec.printing import show_shape
from gradten._spec.sizes import Size, add, multiply
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import ShapeError


@rule
def cholesky(input: Spec, upper: object = False) -> Spec:
    return linalg_cholesky(input, upper)


@rule
def cholesky_solve(input: Spec, input2: Spec, upper: object = False) -> Spec:
    as_flag("upper", upper)
    shape = solving.solution_shape(
        square(input2, "the factor"), solving.right_hand_side(input, "input")
    )
    return solvable(input, input2).shaped(shape)


@rule
def cholesky_inverse(input: Spec, upper: object = False) -> Spec:
    as_flag("upper", upper)
    return solvable(input).shaped(square(input, "input").transposed)


@rule
def inverse(input: Spec) -> Spec:
    return solving.inv(input)


@rule
def pinverse(input: Spec, rcond: object = 1e-15) -> Spec:
    return least_squares.pinv(input, rcond)


@rule
def det(input: Spec) -> Spec:
    return determinants.det(input)


@rule
def slogdet(input: Spec) -> tuple[Spec, Spec]:
    return determinants.slogdet(input)


@rule
def logdet(input: Spec) -> Spec:
    return solvable(input).shaped(square(input, "input").batch)


@rule
def matrix_exp(input: Spec) -> Spec:
    return powers.matrix_exp(input)


@rule
def matrix_power(input: Spec, n: object) -> Spec:
    return powers.matrix_power(input, n)


@rule
def qr(input: Spec, some: object = True) -> tuple[Spec, Spec]:
    is_reduced = as_flag("some", some)
    return linalg_qr(input, some if is_reduced is None else ("complete", "reduced")[is_reduced])


@rule
def svd(input: Spec, some: object = True, compute_uv: object = True) -> tuple[Spec, Spec, Spec]:
    is_reduced, has_vectors = as_flag("some", some), as_flag("compute_uv", compute_uv)
    if has_vectors is False or is_reduced is False:
        full: object = True
    else:
        full = some if is_reduced is None else compute_uv if has_vectors is None else False
    u, s, vh = linalg_svd(input, full)
    gradient = u.gradient if has_vectors else None if has_vectors is None else False
    return (
        replace(u, gradient=gradient),
        s,
        replace(vh, gradient=gradient, shape=matrices(vh).transposed),
    )


@rule
def lu_unpack(LU_data: Spec, LU_pivots: Spec) -> tuple[Spec, ...]:
    lu.check_pivots(LU_data, LU_pivots)
    return lu.lu.function(LU_data)


@or_unchecked
def _blocks(a: Dims, b: Dims) -> Dims:
    """A dim that only one operand has keeps its name. A product of two dims has none."""
    shorter, longer = sorted((axes_of(a), axes_of(b)), key=len)
    extra = len(longer) - len(shorter)
    pairs = zip(longer[extra:], shorter, strict=True)
    return (*longer[:extra], *(Axis(None, multiply(x.size, y.size)) for x, y in pairs))


@rule
def kron(input: Spec, other: Spec) -> Spec:
    kinds = mul.function(input.shaped(()), other.shaped(()))
    return kinds.shaped(_blocks(input.shape, other.shape))


@rule
def inner(input: Spec, other: Spec) -> Spec:
    vector = (Axis(None, 1),)
    kinds = products.matmul.function(combine(input).shaped(vector), other.shaped(vector))
    if not input.shape or not other.shape:
        return kinds.shaped(input.shape or other.shape)
    if not all(any(isinstance(each, Axis) for each in x.shape) for x in (input, other)):
        return kinds.shaped(ANY_SHAPE)
    (left, (a,)), (right, (b,)) = last_axes(input, 1, "input"), last_axes(other, 1, "other")
    require_fit("the last dims", a, b)
    return kinds.shaped(one_group((*left, *right)))


@rule
def dist(input: Spec, other: Spec, p: object = 2) -> Spec:
    check_number("p", p)
    return norm.function(sub.function(input, other), p=p)


@rule
def block_diag(tensors: object) -> Spec:
    specs, is_exact = members(tensors)
    height: Size = 0 if is_exact else None
    width = height
    for x in specs:
        if (x.rank or 0) > 2:
            raise ShapeError(f"a block has at most 2 dims, got {show_shape(x.shape)}")
        sizes = (
            [1, 1, *(each.size for each in axes_of(x.shape))] if x.rank is not None else [None] * 2
        )
        height, width = add(height, sizes[-2]), add(width, sizes[-1])
    return combine(*specs).shaped((Axis(None, height), Axis(None, width)))
