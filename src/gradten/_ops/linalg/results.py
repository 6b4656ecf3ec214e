"""The named tuples that the operations of linear algebra give. Their fields are PyTorch's."""

from __future__ import annotations

from typing import NamedTuple

from gradten._core.type_aliases import Tensor


class CholeskyResult(NamedTuple):
    """A Cholesky factor, and the size of the first block that is not positive definite, or 0."""

    L: Tensor
    info: Tensor


class InverseResult(NamedTuple):
    """An inverse, and a number that is 0 unless the matrix is singular."""

    inverse: Tensor
    info: Tensor


class SolveResult(NamedTuple):
    """A solution, and a number that is 0 unless the matrix is singular."""

    result: Tensor
    info: Tensor


class SlogdetResult(NamedTuple):
    """The sign of a determinant, and the logarithm of its magnitude."""

    sign: Tensor
    logabsdet: Tensor


class LUResult(NamedTuple):
    """A permutation matrix, and the lower and upper triangular factors."""

    P: Tensor
    L: Tensor
    U: Tensor


class LUFactors(NamedTuple):
    """Both triangular factors in one matrix, and the row, from 1, that each step swaps in."""

    LU: Tensor
    pivots: Tensor


class LUFactorsResult(NamedTuple):
    """`LUFactors`, and the position from 1 of the first zero pivot, or 0."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangular matrix."""

    Q: Tensor
    R: Tensor


class EigResult(NamedTuple):
    """Eigenvalues, and a matrix with the eigenvector of each as a column."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    """Left singular vectors as columns, singular values, and right singular vectors as rows."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class USV(NamedTuple):
    """What `gt.svd` gives: like `SVDResult`, but with the right singular vectors as columns."""

    U: Tensor
    S: Tensor
    V: Tensor


class LstsqResult(NamedTuple):
    """A least-squares solution, with what the driver has found out on the way."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor
