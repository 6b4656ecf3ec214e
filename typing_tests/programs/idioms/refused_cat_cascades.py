"""A refusal in a loop causes no other in a later round."""
import gradten as gt
from gradten import Float, Tensor, nn


def pick(h: Tensor, c: Tensor) -> Tensor:
    return h


def f(a: Float[Tensor, "b d"], c: Float[Tensor, "b 1 d"]) -> None:
    cell = nn.LSTMCell(8, 4)
    state = (gt.zeros(2, 4), gt.zeros(2, 4))
    for _ in range(3):
        a = pick(*cell(gt.cat([a, c], -1), state))  # static tensor-shape: cat: ...


def g(x: Float[Tensor, "batch time"]) -> Float[Tensor, "batch time"]:
    return gt.stack([x[:, t] for t in range(x.size(1))])  # static tensor-shape: g: result does not fit: expected batch, got time
