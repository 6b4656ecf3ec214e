"""Samplers, which give the indices of a dataset's items in the order in which they are loaded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._core.arguments import number
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass
from gradten._ops.create.generators import stream
from gradten._rules.common.shapes import as_count
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.utils.data.dataset import Element, IndexList, length_of, plain_indices

loop_stream: ContextVar[np.random.Generator | None] = ContextVar("gradten.loop", default=None)
"""While a loader runs a sampler, this stands in for the default generator. A load can repeat it."""

# Indices become Python's ints this many at a time, so that a long epoch needs little memory.
_CHUNK = 4096


def checked_count(name: str, value: object, least: int) -> int:
    count = as_count(name, number(value), least)
    assert isinstance(count, int)
    return count


def checked_flag(name: str, value: object) -> bool:
    """A bool. Programs often pass 0, 1 or `None` for a loader's flags."""
    if number(value) not in (True, False, None):
        raise ArgumentError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def _new_stream(generator: gt.Generator | None) -> np.random.Generator:
    """A stream for one pass over a sampler. It takes one number from the generator."""
    announce_bypass("shuffles a dataset")
    source = loop_stream.get() if generator in (None, gt.default_generator) else None
    seed = (source or stream(generator, "sampler")._value.data).integers(2**63)
    return np.random.Generator(np.random.PCG64(seed))


def one_by_one(indices: NDArray[Any]) -> Iterator[int]:
    starts = range(0, len(indices), _CHUNK)
    return chain.from_iterable(indices[start : start + _CHUNK].tolist() for start in starts)


class Sampler(Generic[Element]):
    """The base class of samplers. A subclass defines `__iter__`, and `__len__` if it has one.

    >>> class Backwards(gt.utils.data.Sampler):
    ...     def __iter__(self):
    ...         return iter([2, 1, 0])
    >>> list(gt.utils.data.DataLoader("abc", batch_size=3, sampler=Backwards()))
    [['c', 'b', 'a']]
    """

    def __init__(self, data_source: object = None) -> None:
        """Subclasses often pass their dataset on, which the base class has no use for."""

    def __iter__(self) -> Iterator[Element]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """The indices of a dataset, in order.

    >>> list(gt.utils.data.SequentialSampler("abc"))
    [0, 1, 2]
    """

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(length_of(self.data_source)))

    def __len__(self) -> int:
        return length_of(self.data_source)


class RandomSampler(Sampler[int]):
    """The indices of a dataset, in a new random order each time.

    Without `replacement`, a `num_samples` above the dataset's length goes on with further orders.

    >>> sorted(gt.utils.data.RandomSampler("abc"))
    [0, 1, 2]
    """

    @public
    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: gt.Generator | None = None,
    ) -> None:
        self.data_source, self.generator = data_source, generator
        with during("RandomSampler"):
            stream(generator, "RandomSampler")
            self.replacement = checked_flag("replacement", replacement)
            if num_samples is not None:
                num_samples = checked_count("num_samples", num_samples, 1)
            self._num_samples = num_samples
            if not length_of(data_source):
                raise ArgumentError("the dataset is empty")

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        rng, total, left = _new_stream(self.generator), len(self.data_source), self.num_samples
        while left and total:
            drawn = rng.integers(total, size=_CHUNK) if self.replacement else rng.permutation(total)
            yield from one_by_one(drawn[:left])
            left -= min(left, len(drawn))

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each time.

    >>> sorted(gt.utils.data.SubsetRandomSampler([7, 3]))
    [3, 7]
    """

    @public
    def __init__(self, indices: IndexList, generator: gt.Generator | None = None) -> None:
        stream(generator, "SubsetRandomSampler")
        self.indices: Any = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        indices = plain_indices(self.indices)
        order = _new_stream(self.generator).permutation(len(indices))
        return map(indices.__getitem__, one_by_one(order))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight.

    >>> list(gt.utils.data.WeightedRandomSampler([0, 0, 2.5], num_samples=3))
    [2, 2, 2]
    """

    @public
    def __init__(
        self,
        weights: Sequence[float] | Sequence[Tensor] | Tensor | NDArray[Any],
        num_samples: int,
        replacement: bool = True,
        generator: gt.Generator | None = None,
    ) -> None:
        self.generator = generator
        with during("WeightedRandomSampler"):
            stream(generator, "WeightedRandomSampler")
            self.weights = gt.tensor(weights, dtype=gt.float64, device="cpu")
            self.num_samples = checked_count("num_samples", num_samples, 1)
            self.replacement = checked_flag("replacement", replacement)
            self._chances()

    def _chances(self) -> NDArray[np.float64]:
        weights = np.asarray(self.weights, np.float64)
        if weights.ndim != 1:
            raise ArgumentError(f"weights must have one dim, got the shape {weights.shape}")
        if (faults := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))).size:
            reason = f"weight {faults[0]} is {weights[faults[0]]}"
            raise ArgumentError(f"the weights must be finite and not negative, but {reason}")
        needed = 1 if self.replacement else self.num_samples
        if (positive := np.count_nonzero(weights)) < needed:
            raise ArgumentError(f"{positive} of the weights are positive, of {needed} needed")
        scaled = weights / weights.max()
        chances: NDArray[np.float64] = scaled / scaled.sum()
        return chances

    def __iter__(self) -> Iterator[int]:
        chances, rng = self._chances(), _new_stream(self.generator)
        return one_by_one(rng.choice(len(chances), self.num_samples, self.replacement, chances))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """The indices of another sampler, in lists of `batch_size`.

    >>> list(gt.utils.data.BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    @public
    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler: Any = sampler
        with during("BatchSampler"):
            self.batch_size = checked_count("batch_size", batch_size, 1)
            self.drop_last = checked_flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(plain_indices(self.sampler))
        while batch := list(islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return count_batches(length_of(self.sampler), self.batch_size, self.drop_last)


def count_batches(items: int, batch_size: int, drop_last: bool) -> int:
    return items // batch_size if drop_last else -(-items // batch_size)
