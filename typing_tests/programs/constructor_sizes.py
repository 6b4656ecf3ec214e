"""A `Size` variable of a constructor holds in the methods of its class, and only there."""

import gradten as gt
from gradten import Float, Size, Tensor, nn


class Net(nn.Module):
    def __init__(self, deep: bool) -> None:
        width: Size = 8 if deep else 2
        self.up, self.down = nn.Linear(3, 4 * width), nn.Linear(4 * width, 5)
        self.side = nn.Linear(width, 5)

    def forward(self, x: Float[Tensor, "b 3"]) -> Float[Tensor, "b 5"]:
        return self.down(self.up(x))

    def aside(self, x: Float[Tensor, "b width"]) -> Float[Tensor, "b 5"]:
        return self.side(x)

    def crossed(self, x: Float[Tensor, "b 3"]) -> Float[Tensor, "b 5"]:
        return self.side(self.up(x))  # static tensor-shape: linear: the features of input and weight differ: 4*width and width

    def tail(self, x: Float[Tensor, "b 3"]) -> Float[Tensor, "b 5"]:
        return self.aside(self.up(x).chunk(4, 1)[0])


net = Net(deep=True)
net.up(gt.ones(1, 3)) @ gt.ones(32)
net.side(gt.ones(1, 8)) + net.aside(gt.ones(1, 8)) + net.tail(gt.ones(1, 3))
Net(deep=False).down(gt.ones(1, 8))
