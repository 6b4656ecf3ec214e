"""A tensor that shrinks in a loop is refused in the second round."""

import gradten as gt
from gradten import Float, Size, Tensor, nn


class Model(nn.Module):
    def __init__(self, n: Size) -> None:
        self.layer = nn.Linear(n, 1)

    def write(self, window: Float[Tensor, "1 n"], length: int) -> None:
        for _ in range(length):
            window = gt.cat([window[:, 2:], self.layer(window)], 1)  # static tensor-shape: linear: the features of input and weight differ: n=n-1 and n
