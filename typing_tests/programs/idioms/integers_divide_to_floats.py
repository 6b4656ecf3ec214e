"""A true division of integers or bools gives float32, and two float dtypes still do not mix."""

import gradten as gt
from gradten import Int, Shaped, Tensor

ids = gt.arange(4)
reveal_type(ids / 2)  # is: float32[4]
reveal_type(ids / 2.5)  # is: float32[4]
reveal_type(1 / ids)  # is: float32[4]
reveal_type(ids.true_divide(ids.to(gt.int8)))  # is: float32[4]
reveal_type(ids.to(gt.uint8) / 255)  # is: float32[4]
reveal_type((ids > 1) / (ids > 1).sum())  # is: float32[4]
reveal_type(ids.double() / ids)  # is: float64[4]
reveal_type(ids // 2)  # is: int64[4]
ids.double() / (ids / 2)  # tensor-dtype: div: dtypes differ: float64 and float32
gt.zeros(9).index_select(0, ids / 2)  # tensor-dtype: index_select: index must have int64 or int32, got float32


def halves(counts: Int[Tensor, "n"], anything: Shaped[Tensor, "n"]) -> None:
    reveal_type(counts / 2)  # is: float32[n]
    reveal_type(anything / 2)  # is: Float[n]
