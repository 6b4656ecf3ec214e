"""A matrix product that is added to a tensor: `addmm` and `baddbmm`."""

from __future__ import annotations

from gradten._core.arguments import number
from gradten._core.dispatch import check
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import conform, prepare
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._rules.linalg import added_products as rules
from gradten._spec import dtypes

__all__ = ["addmm", "baddbmm"]


def _add_product(
    input: Tensor, left: Tensor, right: Tensor, beta: complex, alpha: complex, result: Meta
) -> Tensor:
    start, product = prepare(input), prepare(left) @ prepare(right)
    if beta == 0:
        # The input is ignored, NaN included, and its gradient is zero.
        start = where(start.new_zeros((), dtype=dtypes.bool), start, 0)
    return conform((start if beta in (0, 1) else start * beta).add(product, alpha=alpha), result)


@pure
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)` for matrices. `input` broadcasts to the product.

    >>> gt.addmm(gt.tensor([10.0, 20.0]), gt.ones(1, 3), gt.ones(3, 2)).tolist()
    [[13.0, 23.0]]
    """
    result = check(rules.addmm, (input, mat1, mat2), number(beta), number(alpha))
    return _add_product(input, mat1, mat2, beta, alpha, result)


@pure
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """`addmm` for two equally long batches of matrices.

    >>> gt.baddbmm(gt.zeros(1), gt.ones(5, 2, 3), gt.ones(5, 3, 4), alpha=0.5).shape
    (5, 2, 4)
    """
    result = check(rules.baddbmm, (input, batch1, batch2), number(beta), number(alpha))
    return _add_product(input, batch1, batch2, beta, alpha, result)


class Methods:
    __slots__ = ()

    addmm = addmm
    baddbmm = baddbmm
