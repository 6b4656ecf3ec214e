"""Datasets for the tests of `gt.utils.data`. Spawned workers import them from here."""

import os
import random
import signal
import time

import numpy as np

import gradten as gt
from gradten.utils.data import Dataset, IterableDataset, get_worker_info


def plain(batch):
    """A batch with lists in place of its tensors."""
    if isinstance(batch, dict):
        return {key: plain(x) for key, x in batch.items()}
    if isinstance(batch, list | tuple):
        return [plain(x) for x in batch]
    return batch.tolist() if hasattr(batch, "tolist") else batch


def epoch(loader):
    return [plain(batch) for batch in loader]


class Noisy(Dataset):
    """Each item is its index, and a draw from each global generator."""

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return index, gt.rand(()), np.random.rand(), random.random()


class Faulty(Dataset):
    """Item 7 calls `fail`. The items are large enough to travel through shared memory."""

    def __init__(self, fail):
        self.fail = fail

    def __len__(self):
        return 12

    def __getitem__(self, index):
        if index == 7:
            self.fail()
        return gt.full((10_000,), float(index))


class Uneven(IterableDataset):
    """Worker `w` gives `3 + 4 * w` items, each with a random number."""

    def __iter__(self):
        id = info.id if (info := get_worker_info()) else 0
        for place in range(3 + 4 * id):
            yield 100 * id + place, random.random()


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def hang():
    time.sleep(60)
