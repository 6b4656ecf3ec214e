"""`x[i : i + n]` has size `n`, whatever `i` is."""
from gradten import Float, Size, Tensor


def f(table: Float[Tensor, "limit d"], start: int, n: Size) -> None:
    reveal_type(table[start : start + n])  # is: Float[n, d]
    for i in range(3):
        reveal_type(table[i : i + 4])  # is: Float[4, d]
