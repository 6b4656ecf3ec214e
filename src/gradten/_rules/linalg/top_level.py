"""Rules for the linear algebra that is at the top level of `gradten`, and among the methods.

A function that only calls one of `gt.linalg` calls that function's rule, and so has its messages.
"""

from dataclasses import replace

from gradten._rules.common.selection import axes_of, or_unchecked
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag
from gradten._rules.linalg import determinants, least_squares, lu, powers, solving
from gradten._rules.linalg.cholesky import cholesky as linalg_cholesky
from gradten._rules.linalg.matrices import matrices, solvable, square
from gradten._rules.linalg.qr import qr as linalg_qr
from gradten._rules.linalg.svd import svd as linalg_svd
from gradten._rules.pointwise.arithmetic import mul
from gradten._spec.sizes import multiply
from gradten._spec.spec import Axis, Dims, Spec


@rule
def cholesky(input: Spec, upper: object = False) -> Spec:
    return linalg_cholesky(input, upper)


@rule
def cholesky_solve(input: Spec, input2: Spec, upper: object = False) -> Spec:
    as_flag("upper", upper)
    shape = solving.solution_shape(square(input2, "the factor"), solving.columns_of(input, "input"))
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
