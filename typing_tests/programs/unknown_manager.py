"""A context manager that the checker does not follow may turn the recording of gradients off."""

import importlib

import gradten as gt

library = importlib.import_module("gradten")
weight = gt.nn.Linear(2, 2).weight
with library.no_grad():
    weight.add_(1.0)
reveal_type(weight)  # is: float32[2, 2] with gradient
