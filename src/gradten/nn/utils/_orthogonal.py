"""The parametrization that keeps a matrix orthogonal."""

from __future__ import annotations

import gradten as gt
from gradten._tensor import Tensor
from gradten.nn._module import Module


class Orthogonal(Module):
    """Gives `base @ Q`, where `Q` is computed from the lower triangle of the parameter.

    The parameter starts as the negated identity, for which each `method` makes `Q` the identity.
    """

    _read_by_library = ("method", "base")

    def __init__(self, method: str) -> None:
        self.method = method
        self.register_buffer("base", None)

    def forward(self, x: Tensor) -> Tensor:
        is_wide = x.size(-2) < x.size(-1)
        tall = x.unnamed().mT if is_wide else x.unnamed()
        rows, columns = tall.shape[-2:]
        identity = gt.eye(rows, dtype=x.dtype, device=x.device)
        if self.method == "householder":
            q = _reflected(tall, identity[:, :columns])
        else:
            lower = gt.pad(tall.tril(), (0, rows - columns))
            skew = lower - lower.mT
            if self.method == "cayley":
                q = gt.linalg.solve(identity - skew / 2, identity + skew / 2)
            else:
                q = gt.linalg.matrix_exp(skew)
        result: Tensor = self.base @ q[..., :columns]
        return (result.mT if is_wide else result).named(*x.names)

    def right_inverse(self, value: Tensor) -> Tensor:
        """Take the Gram-Schmidt orthogonalization of `value` for the first columns of `base`."""
        plain = value.detach().unnamed()
        tall = plain.mT if plain.size(-2) < plain.size(-1) else plain
        q, r = gt.linalg.qr(tall, "complete")
        signs = 1 - 2 * (r.diagonal(0, -2, -1) < 0).to(q.dtype)
        self.base = q * gt.pad(signs, (0, q.size(-1) - signs.size(-1)), value=1.0).unsqueeze(-2)
        identity = gt.eye(*plain.shape[-2:], dtype=q.dtype, device=q.device)
        return (gt.zeros_like(plain) - identity).named(*value.names)


def _reflected(x: Tensor, columns: Tensor) -> Tensor:
    """`columns` after the reflections whose vectors lie below the diagonal of `x`, all at once."""
    vectors = x.tril(-1) + columns
    products = vectors.mT @ vectors
    triangle = (products.triu() + products.triu(1)) / 2
    solved = gt.linalg.solve_triangular(triangle, vectors.mT @ columns, upper=True)
    # The diagonal holds only signs, which are not trained.
    return (columns - vectors @ solved) * x.diagonal(0, -2, -1).detach().sign().unsqueeze(-2)
