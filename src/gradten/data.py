"""Cutting data into shuffled batches, and keeping a loader's place among them."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._core.arguments import freeze, number
from gradten._core.boundary import during, is_internal, public
from gradten._core.interception import announce_bypass, announce_change, is_computing
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor, pin_device, unnamed_axes
from gradten._core.type_aliases import DeviceLike, DimLike
from gradten._ops.create.generators import stream
from gradten._ops.training import state_dicts
from gradten._rules import data as rules
from gradten._rules.common.selection import position
from gradten._rules.common.values import as_flag
from gradten._spec.spec import Spec
from gradten._tensor import Tensor
from gradten.errors import ArgumentError

__all__ = ["Batches", "batches"]

_Batch = TypeVar("_Batch", covariant=True)
_Source: TypeAlias = "Tensor | NDArray[Any]"

# The row indices of this many batches go to a device in one transfer.
_BATCHES_PER_TRANSFER = 256


class Progress(NamedTuple):
    """How far the latest loop over a loader has come."""

    seed: int
    """What the order of every loop follows from."""
    epoch: int = 0
    taken: int = 0
    """How many batches the loop has yielded."""
    order: int = 0
    """Which shuffle of the epoch the loop follows. It is 0 unless an earlier loop ended early."""
    unfinished: int = 0
    """The batches taken by this epoch's earlier loops, ignoring loops that took only one."""
    resumes_at: int = 0
    """After a load, the batch at which loops start, until one of them takes a second batch."""
    notes: Any = None
    """Whatever else a kind of loader needs in order to resume the loop."""


# Older checkpoints lack these entries of the state.
_OPTIONAL_KEYS = ("order", "unfinished", "restarts")


class ResumableLoader(ABC, Generic[_Batch]):
    """The count of epochs and batches that `batches` and `DataLoader` share, with its state."""

    _is_shard = False
    """Whether other ranks load the other parts of each batch."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._restarts = 0  # How many loops were left early since the last complete one.

    @abstractmethod
    def _batches(self, start: Progress) -> Generator[_Batch, None, None]:
        """The batches of one loop, without the first `start.taken`."""

    @abstractmethod
    def _count(self) -> float:
        """The number of batches in an epoch, which is infinite if it is not known."""

    @abstractmethod
    def _layout(self) -> dict[str, int]:
        """The settings that must be the same for a saved place to mean the same batches."""

    @property
    def epoch(self) -> int:
        """The number of the epoch that is under way or comes next, from 0."""
        return self._progress.epoch

    def __iter__(self) -> Iterator[_Batch]:
        announce_change(self, "_progress", "_restarts")
        before = self._progress
        start = self._start()
        first = start.taken
        with closing(self._batches(start)) as batches:
            for taken, batch in enumerate(batches, first + 1):
                if taken > first + 1:
                    self._progress = start._replace(taken=taken, resumes_at=0)
                    yield batch
                    continue
                self._progress, instruction = start._replace(taken=taken), _users_instruction()
                try:
                    yield batch
                except GeneratorExit:
                    # `next(iter(loader))` drops the loop in the instruction that took the batch.
                    # No code ran within such a loop, so a checkpoint must not resume it.
                    if _users_instruction() == instruction:
                        self._progress = before
                        self._restarts += not first
                    raise
        self._progress = Progress(start.seed, start.epoch + 1, notes=start.notes)
        self._restarts = 0

    def _start(self) -> Progress:
        """Where a new loop begins."""
        progress = self._progress
        if progress.resumes_at:
            return progress._replace(taken=progress.resumes_at)
        # Loops that are always cut short must still end `while loader.epoch < n`.
        unfinished = progress.unfinished + (progress.taken if progress.taken > 1 else 0)
        if unfinished and unfinished >= self._count():
            epoch = progress.epoch + 1
            return progress._replace(epoch=epoch, taken=0, order=self._restarts, unfinished=0)
        self._restarts += progress.taken > 0
        # One rank alone may look at a batch, and its checkpoint must still fit the others.
        order = max(self._restarts - self._is_shard, 0)
        return progress._replace(taken=0, order=order, unfinished=unfinished)

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The place in the sequence of batches, which may be within an epoch."""
        keys = "seed", "epoch", "taken", "order", "unfinished"
        progress = {key: getattr(self._progress, key) for key in keys}
        state = {**progress, "restarts": self._restarts, **self._layout()}
        return {key: gt.tensor(value) for key, value in state.items()}

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        self._load(state_dict, self._count(), [])

    def _load(
        self,
        state: Mapping[str, Tensor],
        most_taken: float,
        problems: list[state_dicts.Problem],
        notes: object = None,
    ) -> None:
        """Take the common entries, unless they have problems or `problems` lists some already."""
        layout, expected = self._layout(), ResumableLoader.state_dict(self)
        problems = state_dicts.compare(state, expected, _OPTIONAL_KEYS) + problems
        usable = state.keys() - dict(problems).keys()
        given = {key: int(state[key]) for key in expected if key in usable}
        for key, value in given.items():
            if value != layout.get(key, value):
                problems.append((key, f"expected {layout[key]}, got {value}"))
            elif value < 0 or (key == "taken" and value > most_taken):
                problems.append((key, f"cannot be {value}"))
        state_dicts.refuse(type(self).__name__, problems)
        order, unfinished, restarts = (given.get(key, 0) for key in _OPTIONAL_KEYS)
        seed, epoch, taken = given["seed"], given["epoch"], given["taken"]
        with uninterrupted():
            self._restarts = restarts
            self._progress = Progress(seed, epoch, taken, order, unfinished, taken, notes)


class Batches(ResumableLoader[_Batch]):
    """What `batches` gives. Each whole loop over it is one epoch, in an order of its own.

    A loop that is left early does not count as an epoch. The next loop starts over in a new order.

    >>> loader = gt.data.batches(gt.arange(10), batch_size=4)
    >>> len(loader), [len(batch) for batch in loader], loader.epoch
    (3, [4, 4, 2], 1)
    """

    def __init__(
        self,
        sources: list[tuple[_Source, int]],
        size: int,
        seed: int | None,
        drop_last: bool,
        device: DeviceLike | None,
        shard: tuple[int, int],
    ) -> None:
        super().__init__(Progress(seed or 0))
        self._sources, self._size, self._device, self._shard = sources, size, device, shard
        (first, axis), world = sources[0], shard[1]
        self._shuffles, self._is_shard = seed is not None, world > 1
        self._rows = first.shape[axis]
        self._used = self._rows - (self._rows % (size * world) if drop_last else 0)

    def __len__(self) -> int:
        # The shortest shard decides, and a longer one puts its extra row in its last batch.
        return -(-(self._used // self._shard[1]) // self._size)

    def _count(self) -> int:
        return len(self)

    def _layout(self) -> dict[str, int]:
        return {"rows": self._rows, "joint_batch_size": self._size * self._shard[1]}

    def _batches(self, start: Progress) -> Generator[Any, None, None]:
        rows, size, total = self._shuffled_rows(start), self._size, len(self)
        for first in range(start.taken, total, _BATCHES_PER_TRANSFER):
            sizes = [size] * min(_BATCHES_PER_TRANSFER, total - first)
            if first + len(sizes) == total:
                sizes[-1] = len(rows) - (total - 1) * size
            block = rows[first * size :][: sum(sizes)]
            devices = {x.device for x, _ in self._sources if is_tensor(x)}
            sent = {d: gt.from_numpy(block, device=d).split(sizes, 0) for d in devices}
            for i, count in enumerate(sizes):
                parts = [
                    gt.index_select(x, axis, sent[x.device][i])
                    if is_tensor(x)
                    else gt.from_numpy(x[(slice(None),) * axis + (block[i * size :][:count],)])
                    for x, axis in self._sources
                ]
                if self._device is not None:
                    parts = [x.to(device=self._device) for x in parts]
                yield tuple(parts) if len(parts) > 1 else parts[0]

    def _shuffled_rows(self, start: Progress) -> NDArray[np.int64]:
        """This shard's rows. Taking every `world`-th row gives it a part of each joint batch."""
        (rank, world), seed, epoch, order = self._shard, start.seed, start.epoch, start.order
        rows = np.arange(self._rows, dtype=np.int64)
        if self._shuffles:
            np.random.Generator(np.random.PCG64([seed, epoch])).shuffle(rows)
        shard = rows[rank::world]
        if self._shuffles and order:
            # Shuffle only within the shard, since the other ranks may not have left a loop early.
            np.random.Generator(np.random.PCG64([seed, epoch, order])).shuffle(shard)
        return shard if self._used == self._rows else shard[: self._used // world]


def _users_instruction() -> tuple[int, int] | None:
    """The frame and the instruction of the program that is running a loader's loop."""
    frame = sys._getframe(1).f_back
    while frame is not None and is_internal(frame):
        frame = frame.f_back
    return None if frame is None else (id(frame), frame.f_lasti)


@overload
def batches(
    tensor: _Source,
    /,
    *,
    batch_size: int,
    dim: DimLike = ...,
    shuffle: bool = ...,
    drop_last: bool = ...,
    generator: gt.Generator | None = ...,
    device: DeviceLike | None = ...,
    shard: tuple[int, int] | None = ...,
) -> Batches[Tensor]: ...
@overload
def batches(
    first: _Source,
    second: _Source,
    /,
    *,
    batch_size: int,
    dim: DimLike = ...,
    shuffle: bool = ...,
    drop_last: bool = ...,
    generator: gt.Generator | None = ...,
    device: DeviceLike | None = ...,
    shard: tuple[int, int] | None = ...,
) -> Batches[tuple[Tensor, Tensor]]: ...
@overload
def batches(
    first: _Source,
    second: _Source,
    third: _Source,
    /,
    *,
    batch_size: int,
    dim: DimLike = ...,
    shuffle: bool = ...,
    drop_last: bool = ...,
    generator: gt.Generator | None = ...,
    device: DeviceLike | None = ...,
    shard: tuple[int, int] | None = ...,
) -> Batches[tuple[Tensor, Tensor, Tensor]]: ...
@overload
def batches(
    *tensors: _Source,
    batch_size: int,
    dim: DimLike = ...,
    shuffle: bool = ...,
    drop_last: bool = ...,
    generator: gt.Generator | None = ...,
    device: DeviceLike | None = ...,
    shard: tuple[int, int] | None = ...,
) -> Batches[tuple[Tensor, ...]]: ...
@public
def batches(
    *tensors: _Source,
    batch_size: int,
    dim: DimLike = 0,
    shuffle: bool = True,
    drop_last: bool = False,
    generator: gt.Generator | None = None,
    device: DeviceLike | None = None,
    shard: tuple[int, int] | None = None,
) -> Batches[Any]:
    """The same rows of each tensor or NumPy array along `dim`, `batch_size` at a time.

    One source gives tensors and several give tuples, with their names and dtypes, moved to
    `device`. The last batch may be smaller, unless `drop_last` leaves it out.

    With `shard=(rank, count)`, each rank's loader takes its part of a joint batch of
    `count * batch_size` rows. All ranks must make theirs together, and take rank 0's seed. They
    get equally many batches, and a rank's last batch has one more row where rows are left over.

    >>> x, y = gt.randn(example=100, feature=8), gt.randint(0, 10, example=100)
    >>> inputs, labels = next(iter(gt.data.batches(x, y, batch_size=32)))
    >>> inputs.names, inputs.shape, labels.shape
    (('example', 'feature'), (32, 8), (32,))
    """
    specs, size, selector = tuple(map(_spec, tensors)), number(batch_size), freeze(dim)
    rules.batches(
        specs[0] if len(specs) == 1 else specs, size, selector, drop_last, pin_device(device)
    )
    device = None if device is None else gt.zeros(0, device=device).device
    pairs = zip(tensors, specs, strict=True)
    sources = [(x, position(spec.shape, selector)) for x, spec in pairs]
    rng, seed = stream(generator, "batches")._value.data, None
    with during("batches"):
        match freeze((0, 1) if shard is None else shard):
            case (int(rank), int(world)) if 0 <= rank < world:
                rows = sources[0][0].shape[sources[0][1]]
            case _:
                raise ArgumentError(f"shard must be a rank and a greater count, got {shard!r}")
        if rows < (needed := size * world if drop_last else world):
            raise ArgumentError(f"there would be no batch: {rows} rows, of {needed} needed")
        if as_flag("shuffle", shuffle):
            announce_bypass("shuffles batches")
            seed = int(rng.integers(2**63))
            if world > 1 and is_computing():
                seed = _seed_of_all_shards(seed, has_generator=generator is not None)
    return Batches(sources, size, seed, drop_last, device, (rank, world))


def _seed_of_all_shards(seed: int, has_generator: bool) -> int:
    """Agree on one seed: shards that shuffled differently would repeat and miss rows."""
    from gradten._backend import job

    ranks = job.current()
    if ranks.size == 1:
        # Outside an MPI job the other shards cannot be asked. Their default generators may differ,
        # so only a generator that the user passed gives a common seed.
        return seed if has_generator else 0
    ranks.agree("batches with a shard")
    return ranks.gather(seed)[0]


def _spec(x: object) -> Spec:
    if is_tensor(x):
        return x._meta.spec
    if not isinstance(x, np.ndarray):
        raise ArgumentError(
            f"expected tensors or NumPy arrays, got {type(x).__name__}",
            remedy="give batch_size by keyword" if isinstance(x, int) else None,
        ).during("batches")
    return gt.from_numpy(np.zeros(0, x.dtype))._meta.spec.shaped(unnamed_axes(x.shape))
