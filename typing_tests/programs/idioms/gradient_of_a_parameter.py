"""A tensor with an unchecked kind is one input of `grad`, although it is iterable too."""

import gradten as gt
from gradten import Float, Tensor, nn

layer = nn.Linear(3, 2)
reveal_type(gt.grad(layer(gt.ones(3)).sum(), layer.weight).to_dense())  # is: float32[2, 3]
gt.grad(layer(gt.ones(3)).sum(), layer.weight) @ gt.ones(2)  # tensor-shape: matmul: ...
(gradient,) = gt.grad(layer(gt.ones(3)).sum(), [layer.weight])


def divergence(f: Float[Tensor, "b d"], x: Float[Tensor, "b d"]) -> Float[Tensor, "b"]:
    total = 0.0
    for i in range(x.size(1)):
        total += gt.grad(f[:, i].sum(), x, create_graph=True)[:, i]
    return total


def product(x: Float[Tensor, "d"]) -> Float[Tensor, ""]:
    result = 1.0
    for i in range(x.size(0)):
        result *= x[i]
    return result
