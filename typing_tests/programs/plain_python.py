"""Sizes are plain ints and tensors plain values: ordinary Python raises no false alarm."""

import random

import gradten as gt
from gradten import Float, Size, Tensor, nn

WIDTH = 8
x = gt.randn(4, WIDTH)
reveal_type(gt.zeros(*x.shape[:-1], 2 * WIDTH + 1))  # is: float32[4, 17]
"%.2f" % x.sum()  # noqa: UP031
rows, columns, depth = x.shape  # static misc: Need more than 2 values to unpack (3 expected)


def sizes_as_ints(x: Float[Tensor, "b d"], n: Size) -> None:
    b, d = x.shape
    sizes = [d * 2]
    sizes.append(3)
    reveal_type(gt.zeros(sizes[-1]))  # is: float32[3]
    n += 1
    reveal_type(gt.zeros(n, len(x), x.numel()))  # is: float32[n+1, b, b*d]
    while d > 1:
        reveal_type(gt.zeros(d))  # is: float32[?]
        d //= 2
    shapes = [x.shape]
    shapes.append(x.sum(0).shape)
    reveal_type(x * x.size(-1) ** -0.5)  # is: Float[b, d]


sizes_as_ints(x, 3)


def branches(flag: bool) -> None:
    if flag:
        y, z = gt.zeros(2, 3), gt.zeros(3)
    else:
        y, z = gt.zeros(2, 4), gt.zeros(4)
    reveal_type(y + z)  # is: float32[2, ?]
    reveal_type(1 - y)  # is: float32[2, ?]
    reveal_type(y.mT)  # is: float32[?, 2]
    y + gt.zeros(5, 1)  # static tensor-shape: add: sizes differ: 2 and 5


def loops() -> None:
    grown, total = gt.zeros(1, 2), 0.0
    for _ in range(3):
        grown = gt.cat([grown, gt.ones(1, 2)])
        total += grown.sum().item()
    reveal_type(grown * 2)  # is: float32[4, 2]


def lists() -> None:
    skips = []
    y = x
    skips.append(y)
    y = y[:, :4]
    skips.append(y)
    reveal_type(1 - skips.pop() + y)  # is: float32[4, 4]
    named = {"a": x}
    named["b"] = x.sum()
    layers = [nn.Linear(8, 4)]
    layers.append(nn.ReLU())
    layers += [nn.Linear(4, 2)]
    nn.Sequential(*layers)(x)


loops()
lists()


class Stateful(nn.Module):
    def __init__(self, inputs: Size, outputs: Size, normed: bool) -> None:
        super().__init__()
        self.steps = outputs
        self.state = gt.zeros(1, outputs)
        self.last = None
        self.layer = nn.Linear(inputs, outputs)
        self.residual = inputs == outputs
        if normed:
            self.norm = nn.LayerNorm(outputs)
        else:
            self.norm = nn.Identity()

    def forward(self, x: Float[Tensor, "b inputs"]) -> Float[Tensor, "b outputs"]:
        self.steps += 1
        y = self.norm(self.layer(x))
        reveal_type(y)  # is: Float[b, outputs] with gradient
        self.state = (self.state + y).detach()
        self.last = y
        if self.residual:
            return x + y
        return y

    def unguarded(self, x: Float[Tensor, "b inputs"]) -> Float[Tensor, "b outputs"]:
        return x + self.layer(x)  # static tensor-shape: add: sizes differ: inputs and outputs


model = Stateful(8, 8, random.random() < 0.5)
model(x)
model.layer = nn.Linear(8, 8)


def tested(x: Float[Tensor, "b d"], y: Float[Tensor, "n e"]) -> Float[Tensor, "b n"]:
    assert x.size(1) == y.size(1)
    if x.ndim == 3:
        x = x.transpose(1, 2)
    return x @ y.mT


tested(x, x)
reveal_type(x[[0, 1]])  # is: float32[2, 8]
reveal_type(x[0, 1])  # is: float32[]
reveal_type(next(row.sum() for row in x))  # is: float32[]
reveal_type(x.max(1).indices)  # is: int64[4]
