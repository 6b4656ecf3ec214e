"""A NumPy scalar is the number that it equals, and switches no check off."""

import numpy as np

import gradten as gt

x = gt.ones(batch=2, feature=4)
reveal_type(x / np.sqrt(x.size(-1)))  # is: float32[batch=2, feature=4]
reveal_type(np.log(2 * np.pi) - x)  # is: float32[batch=2, feature=4]
reveal_type(np.float32(2) * x - np.mean([1.0, 2.0]))  # is: float32[batch=2, feature=4]
reveal_type(x / np.prod(x.shape) > np.float32(0))  # is: bool[batch=2, feature=4]
reveal_type(x[np.argmax([0, 1])])  # is: float32[feature=4]
(x / np.sqrt(4)) @ x  # tensor-shape: matmul: inner dims differ: feature=4 and batch=2

np.sqrt(4).astype(np.float32)
np.sqrt(np.ones(3))[0]
