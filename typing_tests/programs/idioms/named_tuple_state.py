"""A named tuple keeps the types of the tensors that it is made of."""
from typing import NamedTuple

from gradten import Float, Tensor


class State(NamedTuple):
    h: Float[Tensor, "batch d"]


def f(x: Float[Tensor, "b width"]) -> None:
    state = State(x)
    reveal_type(state.h)  # is: Float[b, width]
