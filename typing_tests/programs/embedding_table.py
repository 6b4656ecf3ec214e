"""Each row of the table for `embedding`."""

import gradten as gt

weight = gt.randn(vocab=50, feature=4, dtype=gt.float64, requires_grad=True)
indices = gt.randint(0, 50, batch=2, seq=7)

# The weight has not exactly two dims, even if the indices are unchecked.
gt.embedding(gt.randn(50), indices)  # tensor-shape: embedding: weight must have exactly 2 dims, got [50]
gt.embedding(gt.randn(a=5, b=4, c=3), indices.unchecked())  # tensor-shape: embedding: weight must have exactly 2 dims, got [a=5, b=4, c=3]

# The indices are no indices, or the devices differ.
gt.embedding(weight, indices.to(gt.float32))  # tensor-dtype: embedding: indices must have int64 or int32, got float32
gt.embedding(weight, indices.to(gt.int16))  # tensor-dtype: embedding: indices must have int64 or int32, got int16


def on_two_devices() -> None:
    gt.embedding(weight, indices.to("cuda:0"))  # static tensor-device: embedding: devices differ: cpu and cuda:0


# Either shape is unchecked.
reveal_type(gt.embedding(weight.unchecked("shape"), indices))  # is: float64[...] with gradient
reveal_type(gt.embedding(weight, indices.unchecked("shape")))  # is: float64[...] with gradient

# Otherwise: the indices' dims, then the weight's last; the weight's dtype; dense.
reveal_type(gt.embedding(weight, indices))  # is: float64[batch=2, seq=7, feature=4] with gradient
reveal_type(gt.embedding(weight, indices.to(gt.int32), padding_idx=0))  # is: float64[batch=2, seq=7, feature=4] with gradient
reveal_type(gt.embedding(weight.detach().to_sparse(), indices))  # is: float64[batch=2, seq=7, feature=4]
reveal_type(gt.embedding(weight, gt.tensor(3), sparse_grad=True))  # is: float64[feature=4] with gradient

gt.embedding(weight, indices, padding_idx=50)  # tensor-argument: embedding: padding_idx 50 is out of range for vocab=50
gt.embedding(weight, gt.tensor([50]))  # tensor-argument: embedding: index 50 is out of range for size 50
gt.embedding(weight, gt.tensor([-1]))  # raises: embedding: index -1 is out of range for size 50
