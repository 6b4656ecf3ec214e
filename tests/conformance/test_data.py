"""`gt.utils.data` beside `torch.utils.data`, and on Hugging Face's datasets."""

import inspect
import os
import subprocess
import sys
from collections import OrderedDict, namedtuple

import datasets
import numpy as np
import pytest
import torch

import gradten as gt

OURS, THEIRS = gt.utils.data, torch.utils.data
Pair = namedtuple("Pair", "x y")


def described(batch, lib):
    """The classes, dtypes and values in a batch, in a form that both libraries share."""
    if isinstance(batch, lib.Tensor):
        return str(batch.dtype).partition(".")[2], tuple(batch.shape), batch.tolist()
    if isinstance(batch, dict):
        return type(batch), {key: described(x, lib) for key, x in batch.items()}
    if isinstance(batch, list | tuple):
        return type(batch), [described(x, lib) for x in batch]
    return batch


def assert_same_batches(make):
    ours, theirs = (described(list(make(lib, lib.utils.data)), lib) for lib in (gt, torch))
    assert ours == theirs
    assert ours[1]


@pytest.mark.parametrize("name", sorted({*OURS.__all__} - {"Sampler", "WorkerInfo"}))
def test_the_arguments_are_the_same(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(x.name, x.kind, None if x.name == "generator" else x.default) for x in found]

    assert parameters(OURS) == parameters(THEIRS)
    assert (
        getattr(OURS, name).__module__.replace("gradten", "torch")
        == getattr(THEIRS, name).__module__
    )


def item(lib, i):
    return OrderedDict(
        tensors=Pair(lib.full((2,), i), np.full((1, 2), i, "f2")),
        numbers=(i, i / 3, i > 2, np.float32(i), np.int16(i)),
        text=(f"item {i}", {"raw": b"bytes"}),
        ids=[i, i + 1],
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 3, "num_workers": 2},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": None},
        {"batch_size": 2, "sampler": [4, 4, 0]},
        {"batch_sampler": [[1], [6, 0, 2]], "num_workers": 1},
        {"batch_size": 4, "collate_fn": len},
    ],
)
def test_loaders(options):
    assert_same_batches(
        lambda lib, data: data.DataLoader([item(lib, i) for i in range(7)], **options)
    )
    assert len(OURS.DataLoader(range(7), **options)) == len(THEIRS.DataLoader(range(7), **options))


def test_composed_datasets():
    def make(lib, data):
        table = data.TensorDataset(lib.arange(12.0).view(6, 2), lib.arange(6))
        joined = data.Subset(table, lib.tensor([5, 1])) + table
        return data.DataLoader(data.StackDataset(a=joined, b=range(8)), 3)

    assert_same_batches(make)


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"batch_size": None}])
def test_streams_in_workers(options):
    def make(lib, data):
        class Share(data.IterableDataset):
            def __iter__(self):
                info = data.get_worker_info()
                return iter(range(100 * info.id, 100 * info.id + 2 + 5 * info.id))

        return data.DataLoader(Share() + Share(), **{"batch_size": 3, "num_workers": 2} | options)

    assert_same_batches(make)


@pytest.mark.parametrize("total", [1, 2, 7, 9, 101])
def test_counts(total):
    for drop_last in (False, True):
        ours, theirs = (
            [
                list(data.DistributedSampler(range(total), 3, rank, False, 0, drop_last))
                for rank in range(3)
            ]
            for data in (OURS, THEIRS)
        )
        assert ours == theirs
    for shares in ([0.7, 0.2, 0.1], [1 / 3] * 3) if total > 7 else ():
        if total * min(shares) >= 1:
            ours, theirs = (data.random_split(range(total), shares) for data in (OURS, THEIRS))
            assert list(map(len, ours)) == list(map(len, theirs))


COLUMNS = {
    "ids": [[i, i + 1] for i in range(9)],
    "y": [i / 2 for i in range(9)],
    "text": [*"abcdefghi"],
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("format", [None, "numpy", "torch"])
@pytest.mark.parametrize("shards", [0, 1, 3])
def test_hugging_face_datasets(shards, format, workers):
    dataset = datasets.Dataset.from_dict(COLUMNS)
    dataset = (dataset.to_iterable_dataset(shards) if shards else dataset).with_format(format)
    assert_same_batches(lambda lib, data: data.DataLoader(dataset, 2, num_workers=workers))


WITHOUT_TORCH = """
import sys, datasets, gradten as gt
stream = datasets.Dataset.from_dict({"y": range(40)}).to_iterable_dataset(4)
stream = stream.shuffle(0, buffer_size=4)
loader = gt.utils.data.DataLoader(stream, 3, num_workers=3, persistent_workers=True)
epochs = []
for epoch in (0, 1, 0):
    stream.set_epoch(epoch)
    epochs.append([y for batch in loader for y in batch["y"].tolist()])
assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(40)), epochs
assert epochs[0] == epochs[2] != epochs[1], epochs
assert "torch" not in sys.modules
"""


def test_workers_share_a_hugging_face_stream_without_pytorch():
    environment = os.environ | {"USE_TORCH": "0"}
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], env=environment, check=True, timeout=120)
