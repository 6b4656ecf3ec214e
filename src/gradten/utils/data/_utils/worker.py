"""What a worker process runs."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, MutableSequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import gradten as gt
from gradten._backend.cpu import cpu_backend
from gradten._core.dispatch import clear_plans
from gradten._core.interception import suspend_interceptors
from gradten.errors import WorkerError
from gradten.utils.data._utils import transport
from gradten.utils.data._utils.fetch import IDLE, Fetcher
from gradten.utils.data._utils.seeding import Seeder
from gradten.utils.data.dataset import ChainDataset

GRACE = 2.0
"""The seconds that a worker has to finish its present item, once its loader has gone."""


@dataclass(frozen=True)
class WorkerInfo:
    """What `get_worker_info` gives. `dataset` is the worker's own copy.

    `seed - id` is the same for all the workers of a loader.
    """

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which worker of a loader this process is, or `None` outside the workers.

    >>> gt.utils.data.get_worker_info() is None
    True
    """
    return _info


class Assignment(NamedTuple):
    """What all the workers of a loader are given at their start."""

    fetcher: Fetcher
    is_stream: bool
    init_fn: Callable[[int], object] | None
    workers: int
    seed: int
    is_persistent: bool


_Start: TypeAlias = tuple[Assignment, MutableSequence[int]]
"""The assignment, and the shared memory for the fetcher's cursor."""


class Task(NamedTuple):
    """The request for one batch."""

    loop_seed: int
    number: int
    """The batch's number in the loop; for a stream, the number of the request to this worker."""
    indices: Any
    """For a stream, the epochs of its Hugging Face datasets instead."""
    is_wanted: bool = True
    slot: int = 0


class Failure(NamedTuple):
    """The error that a worker sends in place of a batch."""

    error: BaseException
    traceback: str
    cursor: int | None
    """What the fetcher was doing, or `None` if the worker had not begun to load."""


def hugging_face_streams(dataset: Any) -> list[Any]:
    """The iterable datasets of Hugging Face that `dataset` is, or is a chain of."""
    if type(dataset) is ChainDataset:
        return [found for each in dataset.datasets for found in hugging_face_streams(each)]
    datasets = sys.modules.get("datasets.iterable_dataset")
    return [dataset] if datasets and isinstance(dataset, datasets.IterableDataset) else []


def _own_shards(dataset: Any, info: WorkerInfo) -> Any:
    """The worker's part of a Hugging Face stream. With PyTorch, such a stream finds that itself."""
    if "torch.utils.data" in sys.modules or not hugging_face_streams(dataset):
        return dataset
    if type(dataset) is ChainDataset:
        return ChainDataset([_own_shards(each, info) for each in dataset.datasets])
    if info.id >= dataset.num_shards:
        return ()
    part = dataset.shard(min(info.num_workers, dataset.num_shards), info.id, contiguous=False)
    part.set_epoch(dataset.epoch)
    return part


def _introduce_to_torch(info: WorkerInfo) -> None:
    """Let code that was written for PyTorch's loader find its share of a stream."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's threads are lost in a fork, and would be waited for.
    if theirs := sys.modules.get("torch.utils.data._utils.worker"):
        vars(theirs)["_worker_info"] = info


def _use_light_kernels() -> None:
    """One thread, and NumPy for all but huge items: each new worker would load Numba again."""
    gt.set_num_threads(1)
    cpu_backend.COMPILE_FROM = max(cpu_backend.COMPILE_FROM, 1 << 22)
    clear_plans()  # An item's rounding must not depend on what the program has computed before.


def _leave_signals_to_the_program() -> None:
    """Ctrl-C and a scheduler's signals reach every process of a job. Only the program answers."""
    signal.set_wakeup_fd(-1)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
        if (number := getattr(signal, name, None)) and callable(signal.getsignal(number)):
            # `SIG_IGN` would pass to the programs that a dataset starts.
            signal.signal(number, lambda *_: None)


class _Server:
    def __init__(self, id: int, tasks: Connection, results: Connection) -> None:
        self._id, self._tasks, self._channel = id, tasks, transport.Channel(results)
        self._queue: SimpleQueue[bytes] = SimpleQueue()
        self._fetcher: Fetcher | None = None

    def listen(self, parent: int) -> None:
        """Take the tasks at once, so that the loader never waits to send one, until it has gone."""
        with suppress(EOFError, OSError):
            while os.getppid() == parent:
                if self._tasks.poll(1):
                    if not (message := self._tasks.recv_bytes()):
                        break
                    self._queue.put(message)
        if self._fetcher:
            self._fetcher.is_cancelled = True
        self._queue.put(b"")
        time.sleep(GRACE)
        os._exit(0)

    def serve(self, start: _Start | None) -> None:
        """Answer the tasks until the loader stops, or until one fails. The loader then stops."""
        slot, has_begun = 0, False
        try:
            assignment, cursor = start or self._receive_start()
            self._prepare(assignment, cursor)
            has_begun = True
            for message in iter(self._queue.get, b""):
                slot = (task := Task(*pickle.loads(message))).slot
                self._channel.send(self._pack(self._load(task)), slot)
                cursor[0] = IDLE
        except SystemExit:
            raise
        except BaseException as error:
            failure = Failure(error, traceback.format_exc(), cursor[0] if has_begun else None)
            with suppress(OSError):
                self._channel.send(self._pack_failure(failure), slot)
            for _ in iter(self._queue.get, b""):
                pass

    def _receive_start(self) -> _Start:
        if not (message := self._queue.get()):
            raise SystemExit
        self._channel.with_code = True
        start: _Start = pickle.loads(message)
        return start

    def _prepare(self, assignment: Assignment, cursor: MutableSequence[int]) -> None:
        global _info
        self._assignment, self._fetcher = assignment, assignment.fetcher
        self._fetcher.cursor = cursor
        seed, init_fn = assignment.seed + self._id, assignment.init_fn
        _info = self._info = WorkerInfo(self._id, assignment.workers, seed, self._fetcher.dataset)
        _introduce_to_torch(_info)
        _use_light_kernels()
        self._seeder = Seeder()
        self._seeder.initialise(seed, partial(init_fn, self._id) if init_fn else None)
        if not assignment.is_stream:
            self._seeder.adopt(self._fetcher.dataset)

    def _load(self, task: Task) -> tuple[Any] | None:
        fetcher, loop_seed = self._assignment.fetcher, task.loop_seed
        # A persistent worker has run `worker_init_fn` only once, for all epochs.
        epoch_key = loop_seed if self._assignment.is_persistent else None
        if not self._assignment.is_stream:
            self._seeder.reseed((loop_seed, task.number), (epoch_key, task.number))
            return (fetcher.fetch(task.indices),)
        if task.number == 0:
            # Only here, since a stream may seed a generator itself, to shuffle as the others do.
            self._seeder.reseed((loop_seed, self._id), epoch_key)
            streams = hugging_face_streams(self._info.dataset)
            for stream, epoch in zip(streams, task.indices, strict=False):
                stream.set_epoch(epoch)
            fetcher.dataset = _own_shards(self._info.dataset, self._info)
            fetcher.rewind()
        return fetcher.next_of_stream(task.is_wanted)

    def _pack(self, result: object) -> list[bytes | memoryview]:
        try:
            return self._channel.pack(result)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise WorkerError(
                f"the batch cannot be sent to the loader's process: {error}",
                remedy="put only what can be pickled in an item, or use num_workers=0",
            ).during("DataLoader") from error

    def _pack_failure(self, failure: Failure) -> list[bytes | memoryview]:
        error = failure.error
        with suppress(Exception):
            # An error whose constructor takes other arguments than it passes on comes back wrong.
            parts = self._channel.pack(failure)
            if str(transport.unpack(parts).error) == str(error):
                return parts
        stand_in = WorkerError(f"{type(error).__name__}: {error}")
        return self._channel.pack(failure._replace(error=stand_in))


def work(id: int, tasks: Connection, results: Connection, start: _Start | None) -> None:
    """The whole life of a worker. One that was not forked gets its `start` as a message."""
    _leave_signals_to_the_program()
    # A collection would write to, and so copy, every page that holds one of the program's objects.
    gc.freeze()
    server = _Server(id, tasks, results)
    threading.Thread(target=server.listen, args=(os.getppid(),), daemon=True).start()
    with suspend_interceptors():
        server.serve(start)
