"""`--strict` reports each place where a shape becomes unchecked without being asked to."""

from typing import Any

import gradten as gt
from gradten import Float, Size, Tensor, nn

x = gt.randn(4, 8)


def sources(bare: Tensor, anything: Any, n: int, values: list[float]) -> None:
    bare + 1  # static tensor-unchecked: add: 'bare' is unchecked: its shape is not known
    gt.relu(anything)  # static tensor-unchecked: relu: 'anything' is unchecked: its type is Any
    y = gt.zeros(n, 8)  # static tensor-unchecked: zeros: the result is partly unchecked: float32[?, 8]
    gt.relu(y).sum(0)
    gt.tensor(values)  # static tensor-unchecked: tensor: the result is partly unchecked: float32[?]
    z = x if n else x.mT
    z.sum()  # static tensor-unchecked: sum: 'z' is unchecked: its shape differs between branches or rounds


def asked(bare: Tensor, some: Float[Tensor, "... _"], n: int, values: list[float], model: nn.Module) -> None:
    gt.relu(x.unchecked()) + 1
    gt.softmax(x, gt.unchecked(0)).sum()
    some + 1
    bare.checked("4 8") + x
    gt.tensor(values).checked("count").sum()
    rows: Size = n
    gt.zeros(rows, 8) @ x.mT
    for parameter in model.parameters():
        parameter.assign(parameter - 0.1 * parameter.grad)


def returns_any(x: Float[Tensor, "n"], scale: Any) -> Float[Tensor, "n"]:
    return x * scale  # static tensor-unchecked: mul: 'scale' is unchecked: its type is Any


def returns_bare(bare: Tensor) -> Float[Tensor, "3"]:
    return bare  # static tensor-unchecked: returns_bare: 'bare' is unchecked: its shape is not known


def keeps_the_shape(x: Float[Tensor, "n"]) -> Tensor:
    return x


reveal_type(keeps_the_shape(x[0]) + 1)  # is: float32[8]
