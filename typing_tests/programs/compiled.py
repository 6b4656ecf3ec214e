"""`gt.compile` keeps the type of a function, a method or a module."""

import gradten as gt
from gradten import Float, Size, Tensor, nn


@gt.compile
@gt.checked
def pool(x: Float[Tensor, "batch seq d"]) -> Float[Tensor, "batch d"]:
    return x.mean("seq")


@gt.checked
@gt.compile
def peak(x: Float[Tensor, "batch seq d"]) -> Float[Tensor, "batch d"]:
    return x.amax("seq")


def turn(x: Float[Tensor, "n k"]) -> Float[Tensor, "k n"]:
    return x.mT


class Towers(nn.Module):
    def __init__(self, width: Size, count: int) -> None:
        self.towers = {str(i): nn.Linear(width, 4) for i in range(count)}

    def forward(self, x: Float[Tensor, "b width"]) -> Float[Tensor, "b 4"]:
        total = x.new_zeros(x.size(0), 4)
        for tower in self.towers.values():
            total = total + tower(x)
        return total

    @gt.compile
    def first(self, x: Float[Tensor, "b width"]) -> Float[Tensor, "b 4"]:
        return self.towers["0"](x)

    def crossed(self, x: Float[Tensor, "b 4"]) -> None:
        for _, tower in self.towers.items():
            tower(x)  # static tensor-shape: linear: the features of input and weight differ: 4 and width


x = gt.randn(rows=2, time=5, feature=6)
pool(x) @ gt.ones(6)
pool(x) @ gt.ones(5)  # tensor-shape: matmul: inner dims differ: feature=6 and 5
peak(x[0])  # tensor-shape: peak: x does not fit: expected 3 dims, got 2
fast = gt.compile(turn)
fast(gt.ones(2, 6)) @ gt.ones(6)  # tensor-shape: matmul: inner dims differ: 2 and 6
model = gt.compile(Towers(6, 2)).eval()
model(pool(x)) + model.first(peak(x))
model(gt.ones(2, 5))  # tensor-shape: Towers.forward: x does not fit: ...
model.first(gt.ones(2, 5))  # tensor-shape: Towers.first: x does not fit: ...
