"""A size that depends on the data is equal to itself, and to no number by accident."""

import random

import gradten as gt

x, labels = gt.randn(20, 6), gt.randint(0, 6, (20,))
mask = gt.arange(20) % 3 == 0
gt.cross_entropy(x[mask], labels[mask], 1)  # bug: gt.cross_entropy(x[mask], labels, 1)
weights = x[mask].norm(2, 1)
x[mask] * weights[:, None]  # bug: x[mask] * weights
x[mask] + gt.zeros(int(mask.sum()), 6)  # bug: gt.mse_loss(x[mask], gt.zeros(int(mask.sum()) + 1, 6))

# The program may know how much a mask selects.
gt.eye(6)[gt.eye(6) > 0] + gt.ones(6)
gt.eye(6)[gt.eye(6) == 0].view(6, 5)
x[gt.arange(20) == 3] * x
x[gt.arange(20) > 3].mean(0) - x  # bug: x[gt.arange(20) > 3] - x

rows = [gt.ones(random.randint(3, 4), 5) for _ in range(9)]
padded = gt.pad_sequence(rows, batch_first=True)  # bug: padded = gt.pad_sequence(rows)
gt.mse_loss(padded[:, 0], gt.zeros(9, 5))
steps = gt.stack([padded[:, t] for t in range(padded.size(1) - 1)], 1)
gt.mse_loss(steps, padded[:, 1:])  # bug: gt.mse_loss(steps, padded)

text = gt.arange(100)
starts = gt.randint(100 - 9, (4,)).tolist()
windows = gt.stack([text[i + 1 : i + 9] for i in starts])  # bug: windows = gt.stack([text[i + 1 : i + 8] for i in starts])
windows + gt.zeros(4, 8, dtype=gt.int64)

# A size that differs between paths may be the right one on the path that is taken.
is_square = random.random() >= 0
matrix = gt.ones(3, 3) if is_square else gt.ones(2, 3)
matrix @ matrix[:, 1:]

padded[:, 1:] - padded[:, :-1]  # bug: padded[:, 1:] - padded
