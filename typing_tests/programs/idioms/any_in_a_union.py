"""A value that may be of type `Any` is unchecked."""

import pickle
from typing import Any

import gradten as gt


def f(flag: bool, loose: Any) -> None:
    if flag:
        v = loose
    else:
        v = gt.ones(2)
    gt.rearrange(v, "a b c -> (a b) c")
    reveal_type(gt.relu(v))  # is: Tensor


f(gt.ones(1).item() > 0, pickle.loads(pickle.dumps(gt.ones(2, 3, 4))))
