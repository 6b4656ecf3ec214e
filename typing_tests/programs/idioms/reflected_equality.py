"""A number may stand on the left of `==`."""

import gradten as gt

x = gt.arange(3)
reveal_type(x == 1)  # is: bool[3]
reveal_type(gt.ones(3) != 0.5)  # is: bool[3]
