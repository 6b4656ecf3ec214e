"""`--strict` points out a size that is too large to reason about."""

from gradten import Float, Tensor


def f(x: Float[Tensor, "a b c d e (a+1)*(b+1)*(c+1)*(d+1)*(e+1)"]) -> None:  # static tensor-unchecked: ...
    reveal_type(x + 1)  # is: Float[a, b, c, d, e, ?]
