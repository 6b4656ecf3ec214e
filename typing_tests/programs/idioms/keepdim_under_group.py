"""A forgotten `keepdim` is found under a group of dims."""
import gradten as gt
from gradten import Float, Tensor


def rms(x: Float[Tensor, "*batch d"]) -> Float[Tensor, "*batch d"]:
    return x * gt.rsqrt(x.pow(2).mean(-1))  # static tensor-shape: mul: *batch does not line up with itself
