"""`DistributedSampler`, which gives each rank of a job its part of a dataset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradten._core.boundary import during, public
from gradten.errors import ArgumentError
from gradten.utils.data.dataset import Element, length_of
from gradten.utils.data.sampler import (
    Sampler,
    checked_count,
    checked_flag,
    count_batches,
    one_by_one,
)


class DistributedSampler(Sampler[Element]):
    """Every `num_replicas`-th index of an order that follows from `seed` and the epoch.

    Call `set_epoch` before each epoch, or all have the same order. The ranks get equally many
    indices: the first few are repeated, unless `drop_last` leaves the last few out.
    `num_replicas` and `rank` default to those of the job.

    >>> list(gt.utils.data.DistributedSampler("abcde", num_replicas=2, rank=1, shuffle=False))
    [1, 3, 0]
    """

    @public
    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        with during("DistributedSampler"):
            if num_replicas is None or rank is None:
                from gradten._backend import job

                num_replicas = job.current().size if num_replicas is None else num_replicas
                rank = job.current().rank if rank is None else rank
            self.num_replicas = checked_count("num_replicas", num_replicas, 1)
            self.rank = checked_count("rank", rank, 0)
            if rank >= num_replicas:
                raise ArgumentError(f"rank must be below num_replicas={num_replicas}, got {rank}")
            self.shuffle = checked_flag("shuffle", shuffle)
            self.drop_last = checked_flag("drop_last", drop_last)
            self.seed = checked_count("seed", seed, -(2**63))
            self.num_samples = count_batches(length_of(dataset), self.num_replicas, self.drop_last)
        self.dataset, self.epoch = dataset, 0
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass. Every rank must give the same number."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            key = [self.seed % 2**64, self.epoch % 2**64]
            np.random.Generator(np.random.PCG64(key)).shuffle(order)
        return one_by_one(np.resize(order, self.total_size)[self.rank :: self.num_replicas])

    def __len__(self) -> int:
        return self.num_samples
