"""Operations in a submodule, their named tuples, and the dims of matrices in signatures."""

import gradten as gt
from gradten import Float, Tensor
from gradten.linalg import eigh, solve

a = gt.randn(batch=2, row=5, column=3)
factors = gt.linalg.svd(a, full_matrices=False)
u, s, vh = factors
reveal_type(factors.Vh)  # is: float32[batch=2, 3, column=3]
reveal_type(u @ gt.diag_embed(s) @ vh)  # is: float32[batch=2, row=5, column=3]
reveal_type(a.svd().V)  # is: float32[batch=2, column=3, 3]
reveal_type(eigh(a.mT @ a)[0])  # is: float32[batch=2, 3]
reveal_type(gt.linalg.eigvals(a.mT @ a))  # is: complex64[batch=2, 3]
reveal_type(gt.linalg.matmul(a, gt.linalg.pinv(a)))  # is: float32[batch=2, row=5, row=5]
reveal_type(gt.linalg.norm(a, dim=("row", "column")))  # is: float32[batch=2]

gram = a.mT @ a + gt.eye(3)
reveal_type(solve(gram, gt.ones(2, 3)))  # is: float32[batch=2, column=3]
solve(a, gt.ones(5))  # tensor-shape: linalg.solve: A must be square, got [row=5, column=3]
solve(gram, gt.ones(5))  # tensor-shape: linalg.solve: the rows of the matrix and of the right-hand side differ: column=3 and 5
solve(gram, gt.ones(3).double())  # tensor-dtype: linalg.solve: dtypes differ: float32 and float64
gram.half().inverse()  # tensor-dtype: linalg.inv: the matrix must have float32, float64 or a complex dtype, got float16
gt.cholesky_solve(gt.ones(3), gram)  # tensor-shape: cholesky_solve: input must have at least 2 dims, got [3]
gt.linalg.norm(a, 1)  # tensor-shape: linalg.norm: ord needs 1 or 2 dims, ...
gt.linalg.matrix_norm(a, 3)  # tensor-argument: linalg.matrix_norm: ord of a matrix must be ...


def newton_step(hessian: Float[Tensor, "*batch n n"], slope: Float[Tensor, "*batch n"]) -> Float[Tensor, "*batch n"]:
    return -solve(hessian, slope)


def regress(x: Float[Tensor, "n d"], y: Float[Tensor, "n k"]) -> Float[Tensor, "d k"]:
    q, r = gt.linalg.qr(x)
    return gt.linalg.pinv(r) @ q.mT @ y + gt.linalg.lstsq(x, y).solution


def nearest_rotation(x: Float[Tensor, "batch m n"]) -> Float[Tensor, "batch m n"]:
    u, _, vh = gt.linalg.svd(x, full_matrices=False)
    return u @ vh


def least_squares_by_qr(x: Float[Tensor, "n d"], y: Float[Tensor, "n k"]) -> Float[Tensor, "d k"]:
    q, r = gt.linalg.qr(x)
    return gt.linalg.solve_triangular(r, q.mT @ y, upper=True)


def orthonormal(x: Float[Tensor, "n d"]) -> Float[Tensor, "n d"]:
    q, _ = gt.linalg.qr(x)
    return q


def wrong_volume(x: Float[Tensor, "n d"]) -> Float[Tensor, ""]:
    return gt.linalg.slogdet(x).logabsdet  # static tensor-shape: linalg.slogdet: A must be square, got [n, d]
