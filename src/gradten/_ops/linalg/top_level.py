"""The linear algebra that PyTorch also has at its top level, and as methods.

Each function imports what it needs when it is called, so that a program without linear algebra does
not load `gt.linalg`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._core.arguments import number
from gradten._core.checks import check_mixed, members_of
from gradten._core.dispatch import check
from gradten._core.storage import meta_of
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish, widen
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import assemble, stretch, to_shape

if TYPE_CHECKING:
    from gradten._ops.linalg.results import USV, LUResult, QRResult, SlogdetResult

__all__ = [
    "block_diag",
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "det",
    "dist",
    "inner",
    "inverse",
    "kron",
    "logdet",
    "lu_unpack",
    "matrix_exp",
    "matrix_power",
    "pinverse",
    "qr",
    "slogdet",
    "svd",
]

# A kernel is slow to start a row, so `kron` joins rows that are shorter than this.
_SHORT_ROW = 64


@pure
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`gt.linalg.cholesky`.

    >>> gt.tensor([[4.0]]).cholesky().tolist()
    [[2.0]]
    """
    from gradten._ops.linalg import cholesky

    return cholesky.cholesky(input, upper=upper)


@pure
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """`gt.linalg.solve(A, input)` for matrices `input`, given the Cholesky factor `input2` of `A`.

    >>> gt.cholesky_solve(gt.tensor([[8.0]]), gt.tensor([[2.0]])).tolist()
    [[2.0]]
    """
    from gradten._ops.linalg.cholesky import solve_with_factor
    from gradten._rules.linalg import top_level as rules

    result = check(rules.cholesky_solve, (input, input2), upper)
    return finish(solve_with_factor(input2, input, upper), result)


@pure
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`.

    >>> gt.cholesky_inverse(gt.tensor([[2.0]])).tolist()
    [[0.25]]
    """
    from gradten._ops.linalg.cholesky import invert_with_factor
    from gradten._rules.linalg import top_level as rules

    result = check(rules.cholesky_inverse, (input,), upper)
    return finish(invert_with_factor(input, upper), result)


@pure
def inverse(input: Tensor) -> Tensor:
    """`gt.linalg.inv`.

    >>> gt.tensor([[4.0]]).inverse().tolist()
    [[0.25]]
    """
    from gradten._ops.linalg.solving import inv

    return inv(input)


@pure
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`gt.linalg.pinv`, with another default tolerance.

    >>> gt.ones(2, 3).pinverse().shape
    (3, 2)
    """
    from gradten._ops.linalg.least_squares import pinv

    return pinv(input, rcond)


@pure
def det(input: Tensor) -> Tensor:
    """`gt.linalg.det`.

    >>> (2 * gt.eye(3)).det().item()
    8.0
    """
    from gradten._ops.linalg import determinants

    return determinants.det(input)


@pure
def slogdet(input: Tensor) -> SlogdetResult:
    """`gt.linalg.slogdet`.

    >>> (-gt.eye(3)).slogdet().sign.item()
    -1.0
    """
    from gradten._ops.linalg import determinants

    return determinants.slogdet(input)


@pure
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant. It is `-inf` for 0, and NaN for a negative one.

    >>> gt.eye(3).logdet().item()
    0.0
    """
    from gradten._ops.linalg.determinants import sign_and_log
    from gradten._rules.linalg import top_level as rules

    result = check(rules.logdet, (input,))
    sign, log = sign_and_log(input)
    return finish(log + sign.log(), result)


@pure
def matrix_exp(input: Tensor) -> Tensor:
    """`gt.linalg.matrix_exp`.

    >>> gt.zeros(2, 2).matrix_exp().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    from gradten._ops.linalg import powers

    return powers.matrix_exp(input)


@pure
def matrix_power(input: Tensor, n: int) -> Tensor:
    """`gt.linalg.matrix_power`.

    >>> gt.tensor([[2.0]]).matrix_power(-2).tolist()
    [[0.25]]
    """
    from gradten._ops.linalg import powers

    return powers.matrix_power(input, n)


@pure
def qr(input: Tensor, some: bool = True) -> QRResult:
    """`gt.linalg.qr`, whose mode is "complete" without `some`.

    >>> gt.ones(5, 3).qr().Q.shape
    (5, 3)
    """
    from gradten._ops.linalg import qr
    from gradten._rules.linalg import top_level as rules

    check(rules.qr, (input,), some)
    return qr.qr(input, "reduced" if some else "complete")


@pure
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> USV:
    """`gt.linalg.svd` with `V` in place of its adjoint, and with full matrices only without `some`.

    Without `compute_uv`, `U` and `V` are square matrices of zeros.

    >>> gt.ones(3, 5).svd().V.shape
    (5, 3)
    """
    from gradten._ops.linalg import svd
    from gradten._ops.linalg.matrices import adjoint, as_results
    from gradten._ops.linalg.results import USV
    from gradten._rules.linalg import top_level as rules

    specs = check(rules.svd, (input,), some, compute_uv)
    if compute_uv:
        u, s, vh = svd.svd(input, not some)
        return USV(*as_results(specs, u, s, adjoint(vh)))
    u, v = (input.new_zeros(meta_of(spec).shape) for spec in specs[::2])
    return USV(*as_results(specs, u, svd.svdvals(input), v))


@pure
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor) -> LUResult:
    """What `gt.linalg.lu` gives, from the results of `gt.linalg.lu_factor`.

    >>> gt.lu_unpack(*gt.linalg.lu_factor(gt.tensor([[0.0, 1.0], [1.0, 0.0]]))).P.tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    from gradten._ops.linalg.lu import checked_pivots, unpack
    from gradten._ops.linalg.matrices import as_results
    from gradten._ops.linalg.results import LUResult
    from gradten._rules.linalg import top_level as rules

    specs = check(rules.lu_unpack, (LU_data, LU_pivots))
    pivots = checked_pivots("lu_unpack", LU_pivots, LU_data.shape[-2])
    return LUResult(*as_results(specs, *unpack(LU_data, pivots)))


@pure
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, times that element.

    >>> gt.kron(gt.tensor([1, 10]), gt.tensor([1, 2])).tolist()
    [1, 2, 10, 20]
    """
    from gradten._rules.linalg import top_level as rules

    result = check(rules.kron, (input, other))
    rank = len(result.shape)
    outer, inner = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    blocks = to_shape(input, tuple(size for each in outer for size in (each, 1)))
    block = to_shape(other, tuple(size for each in inner for size in (1, each)))
    if rank > 1 and inner[-1] < _SHORT_ROW and min(map(math.prod, (outer[:-1], inner[:-1]))) >= 8:
        # Both operands are much smaller than the result, even with their rows written out.
        blocks, block = (
            to_shape(
                stretch(x, (*x.shape[:-2], outer[-1], inner[-1])),
                (*x.shape[:-2], outer[-1] * inner[-1]),
            )
            for x in (blocks, block)
        )
    return finish(blocks * block, result)


@pure
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sums of products along both last dims, for each pair of vectors. A 0-d tensor scales.

    >>> gt.inner(gt.ones(query=2, d=3), gt.ones(key=4, d=3)).names
    ('query', 'key')
    """
    from gradten._rules.linalg import top_level as rules

    result = check(rules.inner, (input, other))
    if not input.ndim or not other.ndim:
        return finish(input * other, result)
    a, b = (to_shape(x, (math.prod(x.shape[:-1]), x.shape[-1])) for x in (input, other))
    return finish(a @ b.mT, result)


@pure
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """`gt.norm(input - other, p)`.

    >>> gt.dist(gt.tensor([3.0, 4.0]), gt.zeros(2)).item()
    5.0
    """
    from gradten._rules.linalg import top_level as rules

    result = check(rules.dist, (input, other), number(p))
    return finish((widen(input) - widen(other)).norm(p), result)


@pure
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these blocks along its diagonal, and zeros elsewhere. A vector is one row.

    >>> gt.block_diag(gt.tensor([1, 2]), gt.tensor([[3]])).tolist()
    [[1, 2, 0], [0, 0, 3]]
    """
    from gradten._rules.linalg import top_level as rules

    result = check_mixed(rules.block_diag, members_of(tensors)[1])
    blocks, windows, top, left = [], [], 0, 0
    for x in tensors:
        height, width = (1, 1, *x.shape)[-2:]
        blocks.append(to_shape(x, (height, width)))
        windows.append((range(top, top + height), range(left, left + width)))
        top, left = top + height, left + width
    return finish(assemble(blocks, result.shape, windows), result)


class Methods:
    __slots__ = ()

    cholesky = cholesky
    cholesky_inverse = cholesky_inverse
    cholesky_solve = cholesky_solve
    det = det
    dist = dist
    inner = inner
    inverse = inverse
    kron = kron
    logdet = logdet
    matrix_exp = matrix_exp
    matrix_power = matrix_power
    pinverse = pinverse
    qr = qr
    slogdet = slogdet
    svd = svd
