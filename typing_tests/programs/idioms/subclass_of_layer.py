"""A subclass of a layer knows what it has inherited."""
import gradten as gt
from gradten import Float, Size, Tensor, nn


class Scaled(nn.Linear):
    def __init__(self, d_in: Size, d_out: Size) -> None:
        super().__init__(d_in, d_out)
        reveal_type(self.weight)  # is: float32[d_out, d_in] with gradient


class Causal(nn.Conv1d):
    def __init__(self, c_in: Size, c_out: Size) -> None:
        super().__init__(c_in, c_out, 3)

    def forward(self, x: Float[Tensor, "b c_in t"]) -> Float[Tensor, "b c_out t"]:
        y = super().forward(gt.pad(x, (2, 0)))
        reveal_type(y)  # is: Float[b, c_out, t] with gradient
        return y
