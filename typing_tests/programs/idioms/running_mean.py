"""A running mean of tensors that starts from 0.0 is a tensor."""

import gradten as gt

batches = [gt.randn(batch=2, feature=3) for _ in range(4)]
decayed = turned = exact = weighted = count = 0.0
for step, x in enumerate(batches):
    decayed = 0.9 * decayed + 0.1 * x.mean("batch")
    turned = 0.1 * x.mean("batch") + 0.9 * turned
    exact = exact + (x.mean("batch") - exact) / (step + 1)
    weighted = (weighted * step + x.mean("batch")) / (step + 1)
    count = count + x.size("batch")
reveal_type(decayed.abs())  # is: float32[feature=3]
reveal_type(turned.abs())  # is: float32[feature=3]
reveal_type(exact.abs())  # is: float32[feature=3]
reveal_type(weighted.abs())  # is: float32[feature=3]
count.is_integer()
decayed + gt.ones(4)  # tensor-shape: add: ...

# Once it is a tensor, an update that may be skipped leaves its shape open.
if len(batches) > 4:
    decayed = decayed.sum() / 3
decayed[0]
