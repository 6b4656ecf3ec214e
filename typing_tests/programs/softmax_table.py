"""Each row of the table for `softmax` and `log_softmax`."""

from typing import Any, Literal, assert_type

import gradten as gt
from gradten import CPU, Dense, Dim, Shape, Tensor, WithGradient

x = gt.randn(batch=32, feature=8, requires_grad=True)
X = Tensor[WithGradient, Dense, CPU, gt.float32, Shape[Dim[Literal["batch"], Literal[32]], Dim[Literal["feature"], Literal[8]]]]

# The shape or the selector is unchecked.
assert_type(gt.softmax(x.unchecked("shape"), "feature"), Tensor[WithGradient, Dense, CPU, gt.float32, Any])
reveal_type(gt.log_softmax(x.unchecked("shape"), 1))  # is: float32[...] with gradient
reveal_type(gt.softmax(x, gt.unchecked("feature")))  # is: float32[...] with gradient
reveal_type(gt.log_softmax(x, gt.unchecked(1)))  # is: float32[...] with gradient

# The dim is found.
assert_type(gt.softmax(x, "feature"), X)
assert_type(gt.softmax(x, 0), X)
assert_type(gt.log_softmax(x, dim=-1), X)
assert_type(x.softmax("batch"), X)


# It may be found.
def by_variable(index: int, name: str) -> None:
    assert_type(gt.softmax(x, index), X)
    assert_type(gt.log_softmax(x, name), X)


by_variable(1, "batch")
reveal_type(gt.softmax(x.unchecked_dim("feature"), "feature"))  # is: float32[batch=32, ?] with gradient
gt.softmax(x.unchecked_dim("feature"), "other")  # raises: softmax: no dim named 'other' in [batch=32, feature=8]

# It is absent, or two dims have the name.
gt.softmax(x, "featur")  # tensor-shape: softmax: no dim named 'featur' in [batch=32, feature=8]
gt.log_softmax(x, "time")  # tensor-shape: log_softmax: no dim named 'time' in [batch=32, feature=8]
gt.softmax(x, 2)  # tensor-shape: softmax: no dim 2 in [batch=32, feature=8], which has 2 dims
gt.softmax(x, -3)  # tensor-shape: softmax: no dim -3 in [batch=32, feature=8], which has 2 dims
gt.softmax(x.unnamed(), "batch")  # tensor-shape: softmax: no dim named 'batch' in [32, 8]
gt.softmax(x.named("seq", "seq"), "seq")  # tensor-shape: softmax: 2 dims are named 'seq' in [seq=32, seq=8]
gt.softmax(x)  # static call-arg: ...
