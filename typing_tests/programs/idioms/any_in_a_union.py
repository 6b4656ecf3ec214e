"""A value that may be of type `Any` is unchecked."""

from typing import Any

import gradten as gt


def f(flag: bool, loose: Any) -> None:
    if flag:
        v = loose
    else:
        v = gt.ones(2)
    gt.rearrange(v, "a b c -> (a b) c")
    reveal_type(gt.relu(v))  # is: Tensor


f(True, gt.ones(2, 3, 4))
