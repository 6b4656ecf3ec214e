"""`x[i : i + n]` has at most `n` elements, whatever `i` is."""

import gradten as gt
from gradten import Float, Size, Tensor


def f(table: Float[Tensor, "limit d"], start: int, n: Size) -> None:
    reveal_type(table[start : start + n])  # is: Float[?, d]
    reveal_type(table[start : start + n] + gt.ones(n, 1))  # is: float32[n, d]
    for i in range(3):
        reveal_type(table[i : i + 4])  # is: Float[?, d]
