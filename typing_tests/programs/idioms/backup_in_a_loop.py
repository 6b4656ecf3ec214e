"""An empty dict that is made anew in each round of a loop, and filled with a tensor that changes."""

import gradten as gt

w = gt.ones(2)
for _ in range(2):
    w += 1
    backup = {}
    for name in ["a"]:
        backup[name] = w
    assert backup["a"].sum().item() > 0
