"""The affine maps, and the gate that often follows one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._ops.dispatch import check
from gradten._ops.neural.parts import finish, shaped, wide
from gradten._public import public
from gradten._rules.neural import linear as rules

if TYPE_CHECKING:
    from gradten._aliases import Tensor


def _rows(x: Tensor) -> Tensor:
    *leading, features = x._meta.shape
    return shaped(wide(x), (math.prod(leading), features))


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight `[out, in]`, whose first dim becomes the last.

    >>> gt.linear(gt.ones(batch=2, feature=3), gt.ones(hidden=4, feature=3)).names
    ('batch', 'hidden')
    """
    result = check(rules.linear, (input, weight, bias))
    product = _rows(input) @ wide(weight).mT
    return finish(product if bias is None else product + wide(bias), result)


@public
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each `k`, with a weight `[out, in1, in2]`.

    >>> gt.bilinear(gt.ones(5, 2), gt.ones(5, 3), gt.ones(4, 2, 3)).shape
    (5, 4)
    """
    result = check(rules.bilinear, (input1, input2, weight, bias))
    left, right = _rows(input1), _rows(input2)
    (rows, first), outputs = left.shape, len(weight)
    halfway = shaped(right @ _rows(weight).mT, (rows, outputs, first))
    product = shaped(halfway @ shaped(left, (rows, first, 1)), (rows, outputs))
    return finish(product if bias is None else product + wide(bias), result)
