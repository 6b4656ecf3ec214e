"""`dtype=`, `alpha=`, `dims=` and `randint` without its lower bound."""

import gradten as gt

x = gt.randn(batch=2, seq=3, dtype=gt.bfloat16)
reveal_type(gt.softmax(x, "seq", dtype=gt.float32))  # is: float32[batch=2, seq=3]
reveal_type(x.log_softmax("seq", dtype=gt.float32))  # is: float32[batch=2, seq=3]
reveal_type(x.softmax("seq"))  # is: bfloat16[batch=2, seq=3]
reveal_type((x > 0).sum("seq", dtype=gt.int32))  # is: int32[batch=2]
reveal_type(x.add(x, alpha=0.5).flip(dims=[0]))  # is: bfloat16[batch=2, seq=3]
reveal_type(gt.randint(5, (2, 3)))  # is: int64[2, 3]
reveal_type(gt.randint(5, x.shape))  # is: int64[2, 3]
reveal_type(gt.randint(5, batch=4))  # is: int64[batch=4]
reveal_type(gt.arange(3).to(x))  # is: bfloat16[3]
