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

# So it is wherever the library takes a number.
n, rate = np.int64(4), np.float32(0.5)
reveal_type(x.reshape(2, n))  # is: float32[2, 4]
reveal_type(gt.zeros((n, 3)))  # is: float32[4, 3]
reveal_type(gt.zeros(batch=n))  # is: float32[batch=4]
reveal_type(gt.arange(n))  # is: int64[4]
reveal_type(gt.dropout(x, rate))  # is: float32[batch=2, feature=4]
reveal_type(x.topk(n, "feature").values)  # is: float32[batch=2, feature=4]
x.sum(n - 3).repeat([n, 1]).size(n - 4)
gt.manual_seed(n)
model = gt.nn.Sequential(gt.nn.Linear(n, 5), gt.nn.Dropout(rate))
reveal_type(model(x))  # is: float32[batch=2, 5] with gradient
model[n - 4]
gt.nn.init.normal_(gt.nn.Conv2d(3, n, (n, 1)).weight, std=rate)
optimizer = gt.optim.AdamW(model.parameters(), rate, (rate, rate))
gt.optim.lr_scheduler.StepLR(optimizer, n)
gt.nn.Linear(n, -1)  # tensor-shape: ...
gt.zeros(rate)  # raises: ...
