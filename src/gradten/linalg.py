"""Linear algebra on batches of matrices, with gradients of any order.

The matrices are in the last two dims, and the dims before those are a batch. A singular or
indefinite matrix raises a `LinAlgError` that names its place in the batch.
"""

from gradten._ops.linalg.cholesky import cholesky, cholesky_ex
from gradten._ops.linalg.contractions import cross, diagonal, multi_dot, vecdot
from gradten._ops.linalg.determinants import det, slogdet
from gradten._ops.linalg.eigen import eig, eigh, eigvals, eigvalsh
from gradten._ops.linalg.least_squares import lstsq, matrix_rank, pinv
from gradten._ops.linalg.lu import lu, lu_factor, lu_factor_ex, lu_solve
from gradten._ops.linalg.norms import cond, matrix_norm, norm, vector_norm
from gradten._ops.linalg.powers import matrix_exp, matrix_power, vander
from gradten._ops.linalg.products import matmul
from gradten._ops.linalg.qr import qr
from gradten._ops.linalg.results import (
    USV,
    CholeskyResult,
    EigResult,
    InverseResult,
    LstsqResult,
    LUFactors,
    LUFactorsResult,
    LUResult,
    QRResult,
    SlogdetResult,
    SolveResult,
    SVDResult,
)
from gradten._ops.linalg.solving import (
    inv,
    inv_ex,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)
from gradten._ops.linalg.svd import svd, svdvals
from gradten.errors import LinAlgError

__all__ = [
    "USV",
    "CholeskyResult",
    "EigResult",
    "InverseResult",
    "LUFactors",
    "LUFactorsResult",
    "LUResult",
    "LinAlgError",
    "LstsqResult",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "SolveResult",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "inv_ex",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
