"""Batches keep their types, and a training loop needs no escape even under `--strict`."""

from collections.abc import Iterable

import numpy as np

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn

images, labels = gt.randn(example=100, feature=8), gt.randint(0, 3, example=100)
model = nn.Linear(8, 3)

for x, y in gt.data.batches(images, labels, batch_size=32, drop_last=True):
    reveal_type(x)  # is: float32[example=32, feature=8]
    reveal_type(y)  # is: int64[example=32]

# The last batch is smaller.
for x, y in gt.data.batches(images, labels, batch_size=32):
    reveal_type(x)  # is: float32[example=32, feature=8] | float32[example=4, feature=8]
    reveal_type(gt.cross_entropy(model(x), y, -1))  # is: float32[] with gradient

for x, y in gt.data.batches(images, labels, batch_size=32):
    x + gt.ones(32, 8)  # static tensor-shape: add: ...

reveal_type(next(iter(gt.data.batches(images, batch_size=25))))  # is: float32[example=25, feature=8]
reveal_type(next(iter(gt.data.batches(images, batch_size=25, shard=(0, 3)))))  # is: float32[example=?, feature=8]
for x, y in gt.data.batches(images.mT, labels, batch_size=10, dim="example"):
    reveal_type(x)  # is: float32[feature=8, example=10]

for step, (a, b, c) in enumerate(gt.data.batches(images, labels, images > 0, batch_size=50)):
    reveal_type(c)  # is: bool[example=50, feature=8]

table = np.zeros((100, 2), np.float32)
for rows, y in gt.data.batches(table, labels, batch_size=10):
    reveal_type(rows)  # is: float32[10, 2]

gt.data.batches(images, labels[:99], batch_size=8)  # tensor-shape: batches: the dims to batch differ: example=100 and example=99
gt.data.batches(images, labels.named("time"), batch_size=8)  # tensor-shape: batches: the dims to batch differ: example=100 and time=100
gt.data.batches(images, batch_size=8, dim="exampel")  # tensor-shape: batches: no dim named 'exampel' in [example=100, feature=8]
gt.data.batches(images, batch_size=0)  # tensor-argument: batches: batch_size must be at least 1, got 0
gt.data.batches(images.to_sparse(), batch_size=8)  # tensor-layout: batches: ...


def epoch(loader: Iterable[tuple[Float[Tensor, "batch 8"], Int64[Tensor, "batch"]]]) -> None:
    optimizer = gt.optim.AdamW(model.parameters())
    scaler = gt.optim.GradScaler()
    for x, y in loader:
        optimizer.zero_grad()
        scaler.scale(gt.cross_entropy(model(x), y, -1)).backward()
        reveal_type(scaler.step(optimizer, max_norm=1.0))  # is: Float[]
        scaler.update()
    reveal_type(gt.optim.clip_grad_norm_(model.parameters(), 1.0))  # is: Float[]


epoch(gt.data.batches(images, labels, batch_size=32))


@gt.checked
def sizes(x: Float[Tensor, "rows d"], y: Int64[Tensor, "rows"], size: Size) -> None:
    for a, b in gt.data.batches(x, y, batch_size=size, drop_last=True):
        reveal_type(a)  # is: Float[rows=size, d]
        a * b[:, None] + gt.ones(size, 1)


groups = [{"params": [model.weight], "weight_decay": 0.1}, {"params": model.parameters(), "lr": 0.1}]
gt.optim.SGD(groups[:1])
unlike = [{"params": [model.weight]}, {"params": [model.bias], "weight_decay": 0.0}]
gt.optim.AdamW(unlike)
gt.optim.SGD([{"params": [model.weight], "lr": 0.1}])
gt.optim.SGD(model.named_parameters())
gt.optim.SGD([model.weight, gt.parameter(gt.ones(2))])
gt.optim.SGD(filter(lambda p: p.requires_grad, model.parameters()))
