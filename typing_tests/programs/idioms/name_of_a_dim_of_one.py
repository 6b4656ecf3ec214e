"""Against a variable, a dim of size 1 may keep its name."""

import gradten as gt
from gradten import Size


def f(n: Size) -> None:
    y = gt.ones(n) * gt.ones(row=1)
    y.sum("row")


f(1)
