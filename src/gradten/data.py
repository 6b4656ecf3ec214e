"""Cutting data into shuffled batches."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._core.arguments import freeze, number
from gradten._core.boundary import during, public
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


class _Progress(NamedTuple):
    """How far the latest loop over a loader has come."""

    epoch: int = 0
    taken: int = 0
    """How many batches the loop has yielded."""
    order: int = 0
    """Which shuffle of the epoch the loop follows. It is 0 unless an earlier loop ended early."""
    unfinished: int = 0
    """The batches taken by this epoch's earlier loops, ignoring loops that took only one."""
    resumes_at: int = 0
    """After a load, the batch at which loops start, until one of them takes a second batch."""


# Older checkpoints lack these entries of the state.
_OPTIONAL_KEYS = ("order", "unfinished", "restarts")


class Batches(Generic[_Batch]):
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
        self._sources, self._size, self._device, self._shard = sources, size, device, shard
        self._shuffles, self._seed = seed is not None, seed or 0
        (first, axis), world = sources[0], shard[1]
        self._rows = first.shape[axis]
        self._used = self._rows - (self._rows % (size * world) if drop_last else 0)
        self._progress = _Progress()
        self._restarts = 0  # How many loops were left early since the last complete one.

    @property
    def epoch(self) -> int:
        """The number of the epoch that is under way or comes next, from 0."""
        return self._progress.epoch

    def __len__(self) -> int:
        # The shortest shard decides, and a longer one puts its extra row in its last batch.
        return -(-(self._used // self._shard[1]) // self._size)

    def __iter__(self) -> Iterator[_Batch]:
        announce_change(self, "_progress", "_restarts")
        before = self._progress
        start = self._start()
        epoch, first, order, unfinished, _ = start
        for taken, batch in enumerate(self._batches(start), first + 1):
            if taken > first + 1:
                self._progress = _Progress(epoch, taken, order, unfinished)
                yield batch
                continue
            self._progress, instruction = start._replace(taken=taken), _callers_instruction()
            try:
                yield batch
            except GeneratorExit:
                # `next(iter(loader))` drops the loop in the instruction that took the batch. No
                # code ran within such a loop, so a checkpoint must not resume it.
                if _callers_instruction() == instruction:
                    self._progress = before
                    self._restarts += not first
                raise
        self._progress, self._restarts = _Progress(epoch + 1), 0

    def _start(self) -> _Progress:
        """Where a new loop begins."""
        progress = self._progress
        if progress.resumes_at:
            return progress._replace(taken=progress.resumes_at)
        # Loops that are always cut short must still end `while loader.epoch < n`.
        unfinished = progress.unfinished + (progress.taken if progress.taken > 1 else 0)
        if unfinished >= len(self):
            return _Progress(progress.epoch + 1, order=self._restarts)
        self._restarts += progress.taken > 0
        # One rank alone may look at a batch, and its checkpoint must still fit the others.
        order = max(self._restarts - (self._shard[1] > 1), 0)
        return _Progress(progress.epoch, 0, order, unfinished)

    def _batches(self, start: _Progress) -> Iterator[Any]:
        rows, size, total = self._shuffled_rows(start.epoch, start.order), self._size, len(self)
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

    def _shuffled_rows(self, epoch: int, order: int) -> NDArray[np.int64]:
        """This shard's rows. Taking every `world`-th row gives it a part of each joint batch."""
        rank, world = self._shard
        rows = np.arange(self._rows, dtype=np.int64)
        if self._shuffles:
            np.random.Generator(np.random.PCG64([self._seed, epoch])).shuffle(rows)
        shard = rows[rank::world]
        if self._shuffles and order:
            # Shuffle only within the shard, since the other ranks may not have left a loop early.
            np.random.Generator(np.random.PCG64([self._seed, epoch, order])).shuffle(shard)
        return shard if self._used == self._rows else shard[: self._used // world]

    def _state(self) -> dict[str, int]:
        keys = "epoch", "taken", "order", "unfinished"
        progress = {key: getattr(self._progress, key) for key in keys}
        fixed = {"rows": self._rows, "joint_batch_size": self._size * self._shard[1]}
        return {"seed": self._seed, **progress, "restarts": self._restarts, **fixed}

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The place in the sequence of batches, which may be within an epoch."""
        return {key: gt.tensor(value) for key, value in self._state().items()}

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        current = self._state()
        problems = state_dicts.compare(state_dict, self.state_dict(), _OPTIONAL_KEYS)
        usable = state_dict.keys() - dict(problems).keys()
        given = {key: int(state_dict[key]) for key in current if key in usable}
        for key, value in given.items():
            if key in ("rows", "joint_batch_size") and value != current[key]:
                problems.append((key, f"expected {current[key]}, got {value}"))
            elif value < 0 or (key == "taken" and value > len(self)):
                problems.append((key, f"cannot be {value}"))
        state_dicts.refuse("Batches", problems)
        order, unfinished, restarts = (given.get(key, 0) for key in _OPTIONAL_KEYS)
        with uninterrupted():
            self._seed, self._restarts = given["seed"], restarts
            taken = given["taken"]
            self._progress = _Progress(given["epoch"], taken, order, unfinished, resumes_at=taken)


def _callers_instruction() -> tuple[int, int] | None:
    """The frame and the instruction that are running the generator which calls this function."""
    frame = sys._getframe(1).f_back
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
