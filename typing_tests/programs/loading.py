import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import gradten as gt
from gradten import Tensor, nn
from gradten.utils import data
from gradten.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, random_split
from gradten.utils.data.dataloader import default_collate
from gradten.utils.data.distributed import DistributedSampler

table = TensorDataset(gt.randn(example=100, feature=8), gt.randint(0, 10, example=100))
reveal_type(table[3][0])  # is: float32[feature=8]
for x, y in DataLoader(table, batch_size=32, shuffle=True, drop_last=True):
    reveal_type(x)  # is: float32[32, feature=8]
    reveal_type(y)  # is: int64[32]
    nn.Linear(9, 2)(x)  # tensor-shape: ...

for x, y in DataLoader(table, batch_size=32):
    gt.cross_entropy(nn.Linear(8, 10)(x), y, -1)
    x.view(len(x), 2, 4)
for x, y in DataLoader(table, batch_size=32):
    x + gt.zeros(32, 8)  # static tensor-shape: add: ...
for x, y in DataLoader(table, batch_size=32):
    if len(x) == 32:
        x + gt.zeros(32, 8)

train, valid = random_split(table, [0.8, 0.2])
reveal_type(gt.zeros(len(train), len(DataLoader(valid, 8))))  # is: float32[80, 3]
reveal_type(next(iter(DataLoader(train + valid, 25)))[0])  # is: float32[25, feature=8]
sampler = DistributedSampler(table, 2, 0)
for x, y in DataLoader(table, 5, sampler=sampler, drop_last=True):
    reveal_type(x)  # is: float32[5, feature=8]
for x, y in DataLoader(table, batch_sampler=data.BatchSampler(data.RandomSampler(table), 20, False)):
    reveal_type(x)  # is: float32[20, feature=8]


class Images(Dataset):
    def __init__(self, count: int) -> None:
        self.pixels = np.zeros((count, 4, 4, 3), np.uint8)
        self.reads = 0

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int):
        self.reads += 1
        return {"image": self.pixels[index], "label": index % 3, "weight": 0.5, "name": f"{index}"}


for step, batch in enumerate(DataLoader(Images(6000), batch_size=2000)):
    reveal_type(batch["image"])  # is: uint8[2000, 4, 4, 3]
    batch["image"] = batch["image"].permute(0, 3, 1, 2).float()
    reveal_type(batch["image"])  # is: float32[2000, 3, 4, 4]
    reveal_type(batch.pop("label"))  # is: int64[2000]
    reveal_type(batch["weight"])  # is: float64[2000]
    reveal_type(gt.zeros(len(batch["name"])))  # is: float32[2000]


class Pair(NamedTuple):
    x: Tensor
    y: int


@dataclass
class Record:
    pair: Pair
    is_last: bool


class Stream(IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        for i in range(info.id if info else 0, 7, info.num_workers if info else 1):
            yield Record(Pair(gt.zeros(time=5), i), i == 6)


for record in DataLoader(Stream(), batch_size=2, drop_last=True):
    reveal_type(record.pair.x)  # is: float32[2, time=5]
    reveal_type(record.is_last)  # is: bool[2]
for record in DataLoader(Stream(), batch_size=None):
    reveal_type(record.pair.x)  # is: float32[time=5]


class Sentences(Dataset):
    def __len__(self) -> int:
        return 12

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return gt.randint(0, 50, (random.randint(1, 9),)), index % 2


def pad(items):
    tokens, labels = zip(*items)
    return gt.pad_sequence(list(tokens), batch_first=True), gt.tensor(labels)


for tokens, labels in DataLoader(Sentences(), batch_size=4, collate_fn=pad):
    reveal_type(tokens)  # is: int64[4, ?]
    reveal_type(labels)  # is: int64[4]

steps = len(iter(DataLoader(table, 10)))
resumed = DataLoader(table, 10)
list(zip(range(4), resumed))
run = gt.Checkpoint(loader=resumed)
run.load_state_dict(run.state_dict())
assert len(list(resumed)) == 6


def seed_worker(worker_id):
    random.seed(gt.initial_seed())


for batch in DataLoader(Images(4), 2, num_workers=1, worker_init_fn=seed_worker):
    reveal_type(batch["image"])  # is: uint8[2, 4, 4, 3]

both = data.StackDataset(image=Images(4), row=gt.zeros(4, 6))
reveal_type(next(iter(DataLoader(both, 2)))["row"])  # is: float32[2, 6]
reveal_type(default_collate([(gt.zeros(3), 1), (gt.ones(3), 2)])[0])  # is: float32[2, 3]

TensorDataset(gt.zeros(5, 2), gt.zeros(4))  # tensor-shape: TensorDataset: the dims to batch differ: 5 and 4
DataLoader(table, batch_size=0)  # tensor-argument: DataLoader: batch_size must be at least 1, got 0
DataLoader(table, shuffle=True, sampler=sampler)  # tensor-argument: DataLoader: shuffle and sampler both choose the order...
DataLoader(Stream(), shuffle=True)  # tensor-argument: DataLoader: an iterable dataset has no indices, and so takes no shuffle...
random_split(table, [80, 30])  # tensor-argument: random_split: lengths must be ints that add up to the dataset's 100 items, ...
