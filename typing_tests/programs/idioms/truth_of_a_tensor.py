"""Only a tensor of one element is true or false."""

import gradten as gt
from gradten import Float, Tensor

x = gt.ones(4)
if x > 0:  # tensor-shape: bool: only a tensor of one element is true or false
    pass
while gt.isnan(x):  # tensor-shape: bool: ...
    pass
assert x.sum() < 0 or x == x  # tensor-shape: bool: ...
sign = 1 if x[:2] < 0 else -1  # tensor-shape: bool: ...
inside = x > 0 and x < 2  # tensor-shape: bool: ...
finite = not x.isinf()  # tensor-shape: bool: ...
bool(x * 2)  # tensor-shape: bool: ...

single = (x > 0).all() and x[0] == 1 and x[:1] > 0 and 0 < x.sum() < 5
others = x.chunk(2) and x.tolist() and x.size(0) and x.unchecked()[:1] > 0
kept = None or x * 2


def done(flags: Float[Tensor, "batch"]) -> bool:
    if flags.size(0) == 1 and flags > 0:
        return True
    return bool(flags > 0)  # static tensor-shape: bool: ...
