"""The affine maps, and the gate that often follows one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._formulas.arithmetic import ADD
from gradten._ops.activations import sigmoid
from gradten._ops.arguments import frozen
from gradten._ops.dispatch import Derivative, Plan, apply, check, operation
from gradten._ops.neural.parts import finish, shaped, wide
from gradten._ops.structure import chunk
from gradten._public import public
from gradten._rules.neural import linear as rules
from gradten._rules.selection import position
from gradten._storage import Meta
from gradten.backend.protocol import Array, ArrayType

if TYPE_CHECKING:
    from gradten._aliases import DimLike, Tensor


def _rows(x: Tensor) -> Tensor:
    *leading, features = x._meta.shape
    return shaped(x, (math.prod(leading), features))


@operation(rules.linear)
def _LINEAR(result: Meta, x: Meta, weight: Meta, bias: Meta | None = None) -> Plan:
    backend, (_, dtype) = result.backend, result.array_type
    product = backend.matmul(x.array_type, ArrayType(weight.shape[::-1], dtype), result.array_type)
    permute = backend.permute
    derivatives = (
        Derivative(lambda gradient, weight: gradient @ weight, (1,)),
        Derivative(lambda gradient, x: _rows(gradient).mT @ _rows(x), (0,)),
        Derivative(lambda gradient: _rows(gradient).sum(0)),
    )
    flops = 2 * result.size * weight.shape[-1]
    if bias is None:
        return Plan(
            lambda x, weight: product(x, permute(weight, (1, 0))), *derivatives, flops=flops
        )
    if result.size and weight.size:
        whole = backend.fused.linear(x.array_type, weight.array_type, result.array_type)
        if whole is not None:
            return Plan(whole, *derivatives, flops=flops)
    add = backend.pointwise(ADD, [result.array_type, bias.array_type], dtype, result.array_type)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        y = product(x, permute(weight, (1, 0)))
        return add(y, bias, out=y)

    return Plan(kernel, *derivatives, flops=flops)


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight `[out, in]`, whose first dim becomes the last.

    >>> gt.linear(gt.ones(batch=2, feature=3), gt.ones(hidden=4, feature=3)).names
    ('batch', 'hidden')
    """
    return apply(_LINEAR, (input, weight) if bias is None else (input, weight, bias))


@public
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each `k`, with a weight `[out, in1, in2]`.

    >>> gt.bilinear(gt.ones(5, 2), gt.ones(5, 3), gt.ones(4, 2, 3)).shape
    (5, 4)
    """
    result = check(rules.bilinear, (input1, input2, weight, bias))
    left, right = _rows(wide(input1)), _rows(wide(input2))
    (rows, first), outputs = left.shape, len(weight)
    halfway = shaped(right @ _rows(wide(weight)).mT, (rows, outputs, first))
    product = shaped(halfway @ shaped(left, (rows, first, 1)), (rows, outputs))
    return finish(product if bias is None else product + wide(bias), result)


@public
def glu(input: Tensor, dim: DimLike) -> Tensor:
    """`a * sigmoid(b)`, where `a` and `b` are the two halves of `dim`.

    >>> gt.glu(gt.tensor([4.0, 0.0]), 0).tolist()
    [2.0]
    """
    selector = frozen(dim)
    result = check(rules.glu, (input,), selector)
    values, gates = chunk(wide(input), 2, position(input._meta.spec.shape, selector))
    return finish(values * sigmoid(gates), result)
