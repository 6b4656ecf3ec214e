"""A `ModuleList` that is filled by `append` keeps its layers."""
from gradten import Float, Size, Tensor, nn


class Stack(nn.Module):
    def __init__(self, d: Size, depth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for _ in range(depth):
            self.layers.append(nn.Linear(2 * d, d))

    def forward(self, x: Float[Tensor, "b d"]) -> None:
        for layer in self.layers:
            layer(x)  # static tensor-shape: linear: the features of input and weight differ: d and 2*d
        for _i, other in enumerate(self.layers):
            other(x)  # static tensor-shape: linear: the features of input and weight differ: d and 2*d
