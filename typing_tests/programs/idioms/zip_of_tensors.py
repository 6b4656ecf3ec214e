"""The rows of a tensor keep their type through `zip` and `enumerate`."""

import gradten as gt

x = gt.ones(3, 4)
for a, b in zip(x, x.flip(0)):
    reveal_type(a * b)  # is: float32[4]
for i, row in enumerate(x):
    reveal_type(row)  # is: float32[4]
