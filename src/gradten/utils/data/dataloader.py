"""`DataLoader`, which makes the batches of a dataset, in worker processes if it is asked to."""

from __future__ import annotations

import copy
import math
import multiprocessing
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, islice, tee
from multiprocessing.context import BaseContext
from types import GeneratorType
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._backend import cuda, membership
from gradten._backend.cpu import buffers
from gradten._core.arguments import number
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass, is_computing
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._ops.create.generators import stream
from gradten._ops.training import state_dicts
from gradten._rules import data as rules
from gradten._tensor import Tensor
from gradten.data import Progress, ResumableLoader
from gradten.errors import ArgumentError
from gradten.utils.data._utils.collate import default_collate as default_collate
from gradten.utils.data._utils.collate import default_convert as default_convert
from gradten.utils.data._utils.fetch import END, Fetcher, as_batch_of_indices, describe_work
from gradten.utils.data._utils.pool import WorkerPool
from gradten.utils.data._utils.replay import LoopRecord, OrderSource
from gradten.utils.data._utils.seeding import mix
from gradten.utils.data._utils.worker import Assignment
from gradten.utils.data._utils.worker import get_worker_info as get_worker_info
from gradten.utils.data.dataset import Dataset as Dataset
from gradten.utils.data.dataset import Element, Indexable, is_stream, length_of, plain_indices
from gradten.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    checked_flag,
    count_batches,
)

# The samplers are made from these, and would not follow a change.
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")
_RECORD = "sampling"


class DataLoader(ResumableLoader[Any], Generic[Element]):
    """The batches of a dataset. Each whole loop over the loader is one epoch.

    `dataset` has `__getitem__` and `__len__`, or is iterable. With `num_workers`, that many
    processes make the batches, each up to `prefetch_factor` ahead. The batches always come in
    order. `state_dict` and `load_state_dict` resume a loop in the middle of its epoch.

    >>> dataset = gt.utils.data.TensorDataset(gt.zeros(10, 3), gt.arange(10))
    >>> [x.shape for x, y in gt.utils.data.DataLoader(dataset, batch_size=4, shuffle=True)]
    [(4, 3), (4, 3), (2, 3)]
    """

    # Programs use these as the classes that they passed, as in `loader.sampler.set_epoch(epoch)`.
    dataset: Any
    sampler: Any
    batch_sampler: Any

    _idle_pool: tuple[int, WorkerPool] | None = None
    """The persistent workers between two loops, after the process that they belong to."""

    @public
    def __init__(
        self,
        dataset: Indexable[Element] | Iterable[Element],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: gt.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        self._is_stream = is_stream(dataset)
        with during("DataLoader"):
            if not self._is_stream and not hasattr(type(dataset), "__getitem__"):
                kind = type(dataset).__name__
                raise ArgumentError(f"dataset must have __getitem__ or __iter__, got {kind}")
            if isinstance(dataset, GeneratorType):
                raise ArgumentError(
                    "a generator would be used up after one epoch",
                    remedy="yield the items from the __iter__ of an IterableDataset",
                )
            shuffle, drop_last = (
                checked_flag("shuffle", shuffle),
                checked_flag("drop_last", drop_last),
            )
            persistent_workers = checked_flag("persistent_workers", persistent_workers)
            self.pin_memory = checked_flag("pin_memory", pin_memory)
            batch_size, num_workers, prefetch_factor, timeout = map(
                number, (batch_size, num_workers, prefetch_factor, timeout)
            )
            rules.DataLoader(
                self._is_stream,
                batch_size,
                shuffle,
                sampler is not None,
                batch_sampler is not None,
                num_workers,
                drop_last,
                timeout,
                prefetch_factor,
            )
            for name, function in (("collate_fn", collate_fn), ("worker_init_fn", worker_init_fn)):
                if function is not None and not callable(function):
                    raise ArgumentError(f"{name} must be a function, got {function!r}")
            stream(generator, "DataLoader")
            self.multiprocessing_context = _as_context(multiprocessing_context)
            if sampler is None and not self._is_stream:
                if batch_sampler is None:
                    length_of(dataset)
                sampler = RandomSampler(dataset) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif sampler is not None and batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        self.collate_fn = collate_fn or (default_collate if self._is_batched else default_convert)
        self.num_workers, self.persistent_workers = num_workers, persistent_workers
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.timeout, self.worker_init_fn = timeout, worker_init_fn
        self.pin_memory_device, self.in_order = pin_memory_device, in_order
        super().__init__(Progress(self._draw_seed(), notes=LoopRecord(self._seeding)))

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and "_progress" in vars(self):
            reason = f"{name} cannot be changed once the loader is made"
            raise ArgumentError(reason, remedy="make a new loader").during("DataLoader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_pool": None}

    @property
    def epoch(self) -> int:
        """The number of the epoch that is under way or comes next, or what a subclass has set."""
        epoch: int = vars(self).get("epoch", self._progress.epoch)
        return epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        vars(self)["epoch"] = epoch

    @property
    def _is_batched(self) -> bool:
        return self.batch_size is not None or self.batch_sampler is not None

    @property
    def _index_source(self) -> Any:
        return plain_indices(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __len__(self) -> int:
        with during("DataLoader"):
            if not self._is_stream:
                return length_of(self._index_source)
            return count_batches(length_of(self.dataset), self.batch_size or 1, self.drop_last)

    def __iter__(self) -> LoaderIterator:
        return LoaderIterator(self, super().__iter__())

    def _count(self) -> float:
        with suppress(TypeError, NotImplementedError):
            return DataLoader.__len__(self)
        return math.inf

    def _layout(self) -> dict[str, int]:
        size = self.batch_size or getattr(self.batch_sampler, "batch_size", 0)
        layout = {"batch_size": size if type(size) is int else 0}
        if self._is_stream:
            # Each worker has a stream of its own, so their number decides the order.
            return layout | {"streams": max(self.num_workers, 1)}
        is_sized = hasattr(type(self.dataset), "__len__")
        return layout | {"rows": len(self.dataset) if is_sized else 0}

    def _order_source(self) -> OrderSource:
        return OrderSource(self.dataset if self._is_stream else self._index_source, self._is_stream)

    @property
    def _seeding(self) -> int:
        return (self.generator or gt.default_generator)._seedings

    def _draw_seed(self) -> int:
        announce_bypass("loads batches")
        rng = (self.generator or gt.default_generator)._stream()
        return int((rng if is_computing() else copy.deepcopy(rng)).integers(2**63))

    def _start(self) -> Progress:
        start = super()._start()
        if start.resumes_at:
            announce_bypass("loads batches")
            checksum = start.notes.loaded_checksum
            return start._replace(
                notes=replace(start.notes, seeding=self._seeding, checksum=checksum)
            )
        # The loader keeps its seed, so that its state alone gives the later epochs too, unless the
        # program has seeded the generator since. Drawing in either case means that the generator's
        # other users get the same numbers in a resumed run.
        drawn = self._draw_seed()
        if start.notes.seeding != self._seeding:
            start = start._replace(seed=(drawn - _loop_seed(start._replace(seed=0))) % 2**63)
        return start._replace(notes=self._order_source().new_record(self._seeding))

    def _batches(self, start: Progress) -> Generator[Any, None, None]:
        fetcher = Fetcher(
            self.dataset, self.collate_fn, self._is_batched, self.batch_size, self.drop_last
        )
        load = self._batches_of_stream if self._is_stream else self._batches_by_index
        return load(start, fetcher, self._order_source(), bool(self.num_workers and is_computing()))

    def _batches_by_index(
        self, start: Progress, fetcher: Fetcher, source: OrderSource, has_workers: bool
    ) -> Generator[Any, None, None]:
        record, indices = start.notes, source.indices(_loop_seed(start))
        if fetcher.is_batched:
            indices = map(as_batch_of_indices, indices)
        if start.taken:
            indices = source.skip(indices, start.taken, record)
        if not has_workers:
            for each in indices:
                with _noting_item(fetcher, each, False):
                    batch = fetcher.fetch(each)
                record.checksum = source.checksum(record.checksum, each)
                yield batch
            return
        indices, yielded = tee(indices)
        with self._workers(start, fetcher) as pool:
            batches = pool.batches_at(indices, _seed_of_rank(start), start.taken)
            for batch, each in zip(batches, yielded, strict=False):
                record.checksum = source.checksum(record.checksum, each)
                yield batch

    def _batches_of_stream(
        self, start: Progress, fetcher: Fetcher, source: OrderSource, has_workers: bool
    ) -> Generator[Any, None, None]:
        if has_workers:
            with self._workers(start, fetcher) as pool:
                batches = pool.batches_of_stream(_seed_of_rank(start), start.taken)
                yield from islice(batches, start.taken, None)
            return

        def each_batch() -> Iterator[Any]:
            for place in count():
                with _noting_item(fetcher, None, True):
                    result = fetcher.next_of_stream(place >= start.taken)
                if result is END:
                    return
                yield result[0]

        run = each_batch()
        yield from source.skip(run, start.taken, start.notes) if start.taken else run

    @contextmanager
    def _workers(self, start: Progress, fetcher: Fetcher) -> Iterator[WorkerPool]:
        """The workers for one loop. Two loops at once do not share them."""
        idle, self._idle_pool = self._idle_pool, None
        pool = idle[1] if idle and idle[0] == os.getpid() else self._new_pool(start, fetcher)
        pool.timeout, is_sound = self.timeout, False
        try:
            yield pool
            is_sound = True
        except GeneratorExit:
            is_sound = True
            raise
        finally:
            if is_sound and self.persistent_workers and self._idle_pool is None:
                self._idle_pool = os.getpid(), pool
            else:
                pool.stop()

    def _new_pool(self, start: Progress, fetcher: Fetcher) -> WorkerPool:
        if multiprocessing.current_process().daemon:
            raise ArgumentError(
                "a worker, like any daemonic process, cannot have workers of its own",
                remedy="use num_workers=0 here",
            ).during("DataLoader")
        is_kept = self.persistent_workers
        # Persistent workers get the same seed in whichever epoch a resumed run starts them.
        seed = _seed_of_rank(Progress(start.seed) if is_kept else start) // 2
        assignment = Assignment(
            fetcher, self._is_stream, self.worker_init_fn, self.num_workers, seed, is_kept
        )
        context = _as_context(self.multiprocessing_context) or multiprocessing.get_context()
        allocate = cuda.pinned_bytes if self.pin_memory and cuda.device_count() else _host_bytes
        return WorkerPool(assignment, context, self.prefetch_factor or 2, allocate)

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The place in the sequence of batches, which may be within an epoch."""
        record, is_under_way = self._progress.notes, self._progress.taken > 0
        saved = self._order_source().save(record, is_under_way, self._seeding)
        return super().state_dict() | {_RECORD: gt.tensor(np.frombuffer(saved, np.uint8))}

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        state_dicts.require_mapping(state_dict)
        common = dict(state_dict)
        saved = common.pop(_RECORD, None)
        try:
            data = saved.cpu().numpy().tobytes() if is_tensor(saved) else b""
            record, restore = self._order_source().read(data, self._seeding)
        except ValueError:
            fault = state_dicts.MISSING if saved is None else "is not what a loader has saved"
            self._load(common, math.inf, [(_RECORD, fault)])
            raise
        with uninterrupted():
            self._load(common, math.inf, [], record)
            restore()


class LoaderIterator(Iterator[Any]):
    """One loop over a `DataLoader`. Its workers end when it does, or when it is dropped."""

    def __init__(self, loader: DataLoader, batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)


def _loop_seed(start: Progress) -> int:
    return (start.seed + start.epoch * 2**32 + start.order) % 2**63


def _seed_of_rank(start: Progress) -> int:
    """The ranks of a job have other items, so their workers draw other numbers."""
    return mix(_loop_seed(start), membership.rank or 0)


def _host_bytes(size: int) -> NDArray[np.uint8]:
    memory: NDArray[np.uint8] = buffers.empty((size,), np.dtype(np.uint8))
    return memory


def _as_context(given: object) -> BaseContext | None:
    methods = multiprocessing.get_all_start_methods()
    if given is None or isinstance(given, BaseContext):
        return given
    if isinstance(given, str) and given in methods:
        return multiprocessing.get_context(given)
    raise ArgumentError(f"multiprocessing_context must be a context or in {methods}, got {given!r}")


@contextmanager
def _noting_item(fetcher: Fetcher, indices: object, of_stream: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        doing = describe_work(fetcher.cursor[0], indices, of_stream, fetcher.is_batched)
        error.add_note(f"raised while {doing}")
        raise
