"""A list that is filled by `insert` keeps its tensors' type."""

import gradten as gt
from gradten import Float, Tensor


def backwards(x: Float[Tensor, "t n"]) -> None:
    out = []
    for t in reversed(range(len(x))):
        out.insert(0, x[t])
    reveal_type(gt.stack(out))  # is: Float[t, n]


