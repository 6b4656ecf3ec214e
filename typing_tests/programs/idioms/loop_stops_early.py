"""A tensor that gains a dim in each round of a loop has an unchecked shape."""

import gradten as gt


def deeper(k: int) -> None:
    v = gt.ones(())
    for _ in range(k):
        v = v[None]
    reveal_type(v * 2)  # is: float32[...]


def mixed(flag: bool) -> None:
    v = gt.ones(()) > 0 if flag else gt.ones(())
    for _ in range(2):
        v = v[None]
    reveal_type(v.clone())  # is: bool|float32[1, 1]


