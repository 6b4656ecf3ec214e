"""Cutting data into shuffled batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, overload

import numpy as np

import gradten as gt
from gradten._interception import bypassing, changing
from gradten._ops import state_dicts
from gradten._ops.arguments import frozen, number
from gradten._ops.sampling import stream
from gradten._public import public
from gradten._rules import data as rules
from gradten._rules.selection import position
from gradten._rules.values import as_flag
from gradten._spec.spec import Spec
from gradten._storage import is_tensor, pin_device, unnamed_axes
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, TensorError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gradten._aliases import DeviceLike, DimLike

__all__ = ["Batches", "batches"]

_Batch = TypeVar("_Batch", covariant=True)
_Source: TypeAlias = "Tensor | NDArray[Any]"

# The rows of this many batches go to a device in one transfer.
_SENT_TOGETHER = 256


class Batches(Generic[_Batch]):
    """What `batches` gives. Each loop over it is one epoch, in an order of its own.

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
        self._used = self._rows - self._rows % (size * world if drop_last else world)
        self._epoch = self._taken = 0
        self._resumes = False

    @property
    def epoch(self) -> int:
        """The number of the epoch that is under way or comes next, from 0."""
        return self._epoch

    def __len__(self) -> int:
        return -(-self._used // (self._size * self._shard[1]))

    def __iter__(self) -> Iterator[_Batch]:
        changing(self, "_epoch", "_taken", "_resumes")
        if self._taken and not self._resumes:
            # The last loop was left early.
            self._epoch, self._taken = self._epoch + 1, 0
        self._resumes = False
        epoch, taken, size = self._epoch, self._taken, self._size
        order = self._order(epoch)
        for start in range(taken * size, len(order), _SENT_TOGETHER * size):
            block = order[start : start + _SENT_TOGETHER * size]
            devices = {x.device for x, _ in self._sources if is_tensor(x)}
            sent = {d: gt.from_numpy(block, device=d).split(size, 0) for d in devices}
            for i in range(-(-len(block) // size)):
                parts = [
                    gt.index_select(x, axis, sent[x.device][i])
                    if is_tensor(x)
                    else gt.from_numpy(x[(slice(None),) * axis + (block[i * size :][:size],)])
                    for x, axis in self._sources
                ]
                parts = [x.to(device=self._device) for x in parts]
                batch: Any = tuple(parts) if len(parts) > 1 else parts[0]
                self._epoch, self._taken = epoch, (taken := taken + 1)
                yield batch
        self._epoch, self._taken = epoch + 1, 0

    def _order(self, epoch: int) -> NDArray[np.int64]:
        """This shard's rows. Taking every so-manyth gives it its share of each joint batch."""
        rank, world = self._shard
        order = np.arange(self._rows, dtype=np.int64)
        if self._shuffles:
            np.random.Generator(np.random.PCG64([self._seed, epoch])).shuffle(order)
        return order[rank : self._used : world]

    def _counts(self) -> dict[str, int]:
        fixed = {"rows": self._rows, "joint_batch_size": self._size * self._shard[1]}
        return {"seed": self._seed, "epoch": self._epoch, "taken": self._taken, **fixed}

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The place in the sequence of batches, which may be within an epoch."""
        return {key: gt.tensor(value) for key, value in self._counts().items()}

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Make the next loop go on from a `state_dict`; or list its faults, and change nothing."""
        problems, own = state_dicts.compare(state_dict, self.state_dict()), self._counts()
        given = {key: int(state_dict[key]) for key in own if key not in dict(problems)}
        for key, value in given.items():
            if key in ("rows", "joint_batch_size") and value != own[key]:
                problems.append((key, f"expected {own[key]}, got {value}"))
            elif value < 0 or (key == "taken" and value > len(self)):
                problems.append((key, f"cannot be {value}"))
        state_dicts.refuse("Batches", problems)
        self._seed, self._epoch, self._taken = given["seed"], given["epoch"], given["taken"]
        self._resumes = True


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
    `device`. The last batch may be smaller, unless `drop_last` leaves it out. With
    `shard=(rank, count)`, so many loaders with equal seeds each take their part of a joint batch
    of `count * batch_size` rows; rows that would leave the parts unequal are left out.

    >>> x, y = gt.randn(example=100, feature=8), gt.randint(0, 10, example=100)
    >>> inputs, labels = next(iter(gt.data.batches(x, y, batch_size=32)))
    >>> inputs.names, inputs.shape, labels.shape
    (('example', 'feature'), (32, 8), (32,))
    """
    specs, size, selector = tuple(map(_spec, tensors)), number(batch_size), frozen(dim)
    rules.batches(
        specs[0] if len(specs) == 1 else specs, size, selector, drop_last, pin_device(device)
    )
    device = None if device is None else gt.zeros(0, device=device).device
    pairs = zip(tensors, specs, strict=True)
    sources = [(x, position(spec.shape, selector)) for x, spec in pairs]
    rng, seed = stream(generator, "batches")._value.data, None
    try:
        match frozen((0, 1) if shard is None else shard):
            case (int(rank), int(world)) if 0 <= rank < world:
                rows = sources[0][0].shape[sources[0][1]]
            case _:
                raise ArgumentError(f"shard must be a rank and a greater count, got {shard!r}")
        if rows < (needed := size * world if drop_last else world):
            raise ArgumentError(f"there would be no batch: {rows} rows, of {needed} needed")
        if as_flag("shuffle", shuffle):
            bypassing("shuffles batches")
            seed = int(rng.integers(2**63))
    except TensorError as error:
        raise error.during("batches") from None
    return Batches(sources, size, seed, drop_last, device, (rank, world))


def _spec(x: object) -> Spec:
    if is_tensor(x):
        return x._meta.spec
    if not isinstance(x, np.ndarray):
        raise ArgumentError(
            f"expected tensors or NumPy arrays, got {type(x).__name__}",
            remedy="give batch_size by keyword" if isinstance(x, int) else None,
        ).during("batches")
    return gt.from_numpy(np.zeros(0, x.dtype))._meta.spec.shaped(unnamed_axes(x.shape))
