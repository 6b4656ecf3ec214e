"""The base classes of datasets, and the datasets that are made of tensors or of other datasets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Generic, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

import gradten as gt
from gradten._core.arguments import number
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass
from gradten._core.storage import is_tensor
from gradten._ops.create.generators import stream
from gradten._rules import data as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, OutOfRangeError

Element = TypeVar("Element", covariant=True, default=Any)
IndexList: TypeAlias = "Sequence[int] | Tensor | NDArray[Any]"


class Indexable(Protocol[Element]):
    """Whatever gives an item for an index, such as a list or a dataset of another library."""

    def __getitem__(self, index: Any, /) -> Element: ...


class Dataset(Generic[Element]):
    """Items by index. A subclass defines `__getitem__`, and `__len__` for the samplers.

    A subclass may also define `__getitems__(indices)`, to give a whole batch's items at once.

    >>> class Squares(gt.utils.data.Dataset):
    ...     def __len__(self):
    ...         return 4
    ...     def __getitem__(self, index):
    ...         return index**2
    >>> [batch.tolist() for batch in gt.utils.data.DataLoader(Squares(), batch_size=2)]
    [[0, 1], [4, 9]]
    """

    def __getitem__(self, index: Any, /) -> Element:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Indexable[Any]) -> Dataset[Element]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Element]):
    """A stream of items. A subclass defines `__iter__`.

    Each worker of a loader runs the whole of `__iter__`, which picks its share of the items by
    `get_worker_info()`.

    >>> class Count(gt.utils.data.IterableDataset):
    ...     def __iter__(self):
    ...         yield from range(3)
    >>> [batch.tolist() for batch in gt.utils.data.DataLoader(Count(), batch_size=2)]
    [[0, 1], [2]]
    """

    def __iter__(self) -> Iterator[Element]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __add__(self, other: Any) -> Dataset[Element]:
        return ChainDataset([self, other])


def is_stream(dataset: object) -> bool:
    """Whether the items come from `__iter__`. Other libraries' streams have `__getitem__` too."""
    kind = type(dataset)
    if any(base.__name__ == "IterableDataset" for base in kind.__mro__):
        return True
    getter = getattr(kind, "__getitem__", Dataset.__getitem__)
    return hasattr(kind, "__iter__") and getter is Dataset.__getitem__


def length_of(dataset: Any) -> int:
    if not hasattr(type(dataset), "__len__"):
        name = type(dataset).__name__
        raise ArgumentError(f"{name} has no length", remedy=f"define __len__ in {name}")
    return len(dataset)


def plain_indices(indices: Any) -> Any:
    """Indices that are in a tensor or an array as a list, and any others as they are."""
    return indices.tolist() if hasattr(indices, "tolist") else indices


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Item `i` is the tuple of row `i` of each tensor.

    >>> dataset = gt.utils.data.TensorDataset(gt.zeros(example=5, feature=3), gt.arange(5))
    >>> len(dataset), dataset[4][0].names, dataset[4][1].item()
    (5, ('feature',), 4)
    """

    @public
    def __init__(self, *tensors: Tensor) -> None:
        for x in tensors:
            if not is_tensor(x):
                raise ArgumentError(
                    f"expected tensors, got {type(x).__name__}",
                    remedy="make one with gt.tensor, gt.from_numpy or gt.from_torch",
                ).during("TensorDataset")
        rules.TensorDataset(tuple(x._meta.spec for x in tensors))
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([x[index] for x in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Element]):
    """Item `i` is a tuple of item `i` of each dataset, or a dict if they are given by keyword.

    >>> gt.utils.data.StackDataset(word=["a", "b"], label=[0, 1])[1]
    {'word': 'b', 'label': 1}
    """

    @public
    def __init__(self, *args: Indexable, **kwargs: Indexable) -> None:
        with during("StackDataset"):
            if bool(args) == bool(kwargs):
                raise ArgumentError("give datasets either all by position or all by keyword")
            lengths = [length_of(each) for each in args or kwargs.values()]
            if len(set(lengths)) > 1:
                raise ArgumentError(f"the datasets differ in length: {lengths}")
        self.datasets: Any = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Element:
        parts: Any = self.datasets
        if isinstance(parts, dict):
            parts = {key: each[index] for key, each in parts.items()}
        else:
            parts = tuple(each[index] for each in parts)
        item: Element = parts
        return item

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[Element]):
    """The items of one dataset after those of another. `a + b` makes one too.

    >>> dataset = gt.utils.data.ConcatDataset([["a", "b"], ["c"]])
    >>> dataset[2], dataset.cumulative_sizes
    ('c', [2, 3])
    """

    @public
    def __init__(self, datasets: Iterable[Indexable[Element]]) -> None:
        self.datasets: list[Any] = list(datasets)
        with during("ConcatDataset"):
            if not self.datasets:
                raise ArgumentError("there are no datasets")
            if any(map(is_stream, self.datasets)):
                raise ArgumentError("an iterable dataset has no indices", remedy="use ChainDataset")
            self.cumulative_sizes = list(accumulate(map(length_of, self.datasets)))

    def __getitem__(self, index: int) -> Element:
        total = self.cumulative_sizes[-1]
        if not -total <= (index := int(index)) < total:
            reason = f"index {index} is out of range for {total} items"
            raise OutOfRangeError(reason).during("ConcatDataset")
        index %= total
        part = bisect_right(self.cumulative_sizes, index)
        item: Element = self.datasets[part][index - (part and self.cumulative_sizes[part - 1])]
        return item

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Element]):
    """The items of one iterable dataset after those of another. `a + b` makes one too.

    >>> list(gt.utils.data.ChainDataset([range(2), range(1)]))
    [0, 1, 0]
    """

    def __init__(self, datasets: Iterable[Iterable[Element]]) -> None:
        # An iterator of datasets would leave nothing for the second epoch.
        self.datasets: list[Any] = list(datasets)

    def __iter__(self) -> Iterator[Element]:
        for dataset in self.datasets:
            yield from dataset

    def __len__(self) -> int:
        return sum(map(length_of, self.datasets))


class Subset(Dataset[Element]):
    """The items of `dataset` at `indices`.

    >>> list(gt.utils.data.Subset("abcd", [3, 0]))
    ['d', 'a']
    """

    def __init__(self, dataset: Indexable[Element], indices: IndexList) -> None:
        self.dataset: Any = dataset
        self.indices: Any = indices

    def __getitem__(self, index: Any) -> Element:
        if isinstance(index := plain_indices(index), list):
            inner = [plain_indices(self.indices[each]) for each in index]
        else:
            inner = plain_indices(self.indices[index])
        item: Element = self.dataset[inner]
        return item

    def __len__(self) -> int:
        return len(self.indices)


@public
def random_split(
    dataset: Indexable[Element], lengths: Sequence[float], generator: gt.Generator | None = None
) -> list[Subset[Element]]:
    """Random subsets that share no item. `lengths` are counts, or fractions that add up to 1.

    >>> [len(part) for part in gt.utils.data.random_split(range(11), [0.8, 0.2])]
    [9, 2]
    """
    with during("random_split"):
        counts = rules.split_counts(length_of(dataset), [number(each) for each in lengths])
    announce_bypass("splits a dataset")
    order = stream(generator, "random_split")._value.data.permutation(sum(counts))
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(counts)[:-1])]
