"""`#batch` broadcast against `batch` is `batch`."""
import gradten as gt
from gradten import Bool, Float, Tensor


@gt.checked
def f(scores: Float[Tensor, "batch query key"], allowed: Bool[Tensor, "#batch #query key"]) -> None:
    reveal_type(gt.where(allowed, scores, -1e9))  # is: Float[batch, query, key]
    reveal_type(scores * allowed)  # is: Float[batch, query, key]
