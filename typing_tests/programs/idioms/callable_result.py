"""The result of a function that is passed as an argument must fit."""

from collections.abc import Callable

import gradten as gt
from gradten import Float, Tensor

w = gt.ones(4, requires_grad=True)


def train(next_loss: Callable[[], Float[Tensor, ""]]) -> None:
    next_loss().backward()


def losses() -> Float[Tensor, "4"]:
    return w * 2


train(lambda: w.sum())
train(lambda: w * 2)  # static tensor-shape: train: next_loss() does not fit: expected 0 dims, got 1
train(losses)  # static tensor-shape: train: next_loss() does not fit: expected 0 dims, got 1
