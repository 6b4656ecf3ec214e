"""What is unchecked in a new value is not filled in from a variable's earlier values."""

import gradten as gt
from gradten import Float, Tensor


def rebound(x: Float[Tensor, "n"], k: int) -> None:
    x = x.repeat(2)
    x = x.repeat(2)
    x = x.repeat(k)
    reveal_type(x)  # is: Float[?]


def branched(flag: bool, k: int) -> None:
    if flag:
        v = gt.eye(2)
    else:
        v = gt.ones(2)
    v = gt.ones(k, k, k)
    reveal_type(v)  # is: float32[?, ?, ?]
    v = v.unchecked("shape")
    reveal_type(v)  # is: float32[...]
    v.sum(2)


def looped(flag: bool, loose: Tensor) -> None:
    if flag:
        v = gt.eye(2)
    else:
        v = gt.ones(2, dtype=gt.int64).unchecked("shape")
    for _ in range(2):
        v = v[-1]
        reveal_type(v)  # is: float32|int64[...]


def straight(k: int) -> None:
    v = gt.ones(2)
    v = gt.ones(3)
    v = gt.ones(k)
    reveal_type(v)  # is: float32[?]
    v + gt.ones(7)
