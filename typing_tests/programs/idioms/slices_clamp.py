"""A slice may come up short, and its size agrees with the bound and with the dim."""

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


def truncated(ids: Int[Tensor, "seq"]) -> None:
    kept = ids[:16].unnamed()
    reveal_type(kept)  # is: Int[min(16,seq)]
    reveal_type(gt.pad(kept, (0, 16 - len(kept))))  # is: Int[16]
    kept + gt.arange(17)  # static tensor-shape: add: sizes differ: min(16,seq) and 17


class Positions(nn.Module):
    def __init__(self, longest: Size, width: Size) -> None:
        super().__init__()
        self.table = gt.buffer(gt.zeros(longest, width))
        self.first = gt.buffer(self.table[:4])

    def forward(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b t width"]:
        return x + self.table[: x.size(1)]

    def off_by_one(self, x: Float[Tensor, "b t width"]) -> None:
        x + self.table[: x.size(1) + 1]  # static tensor-shape: add: sizes differ: ...


def columns(points: Float[Tensor, "n c"], weights: Float[Tensor, "n 5"]) -> None:
    x, y = points[:, :2].chunk(2, 1)
    reveal_type(x * weights)  # is: Float[n, 5]
    reveal_type(y.expand(-1, 5))  # is: Float[n, 5]
    reveal_type(points[:, :1] * weights)  # is: Float[n, 5]
    reveal_type(points[:, : points.size(1) // 2])  # is: Float[n, c//2]


reveal_type(Positions(3, 8).first)  # is: float32[3, 8]
Positions(9, 8)(gt.zeros(2, 5, 8))
columns(gt.ones(4, 3), gt.ones(4, 5))

data, labels = gt.zeros(100, 4), gt.zeros(100, dtype=gt.int64)
reveal_type(data[96:128])  # is: float32[4, 4]
reveal_type(data[200:])  # is: float32[0, 4]
reveal_type(data.unchecked_dim(0)[96:128])  # is: float32[?, 4]
layer = nn.Linear(4, 3)
for start in range(0, 100, 32):
    logits, targets = layer(data[start : start + 32]), labels[start : start + 32]
    gt.cross_entropy(logits, targets, 1).backward()
    reveal_type((logits.argmax(1) == targets).sum() / len(targets))  # is: float32[]
