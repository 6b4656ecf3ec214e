"""Making batches: reading a dataset's items, and collating them."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, MutableSequence
from itertools import islice
from typing import Any

import numpy as np

import gradten as gt
from gradten._core.interception import any_interceptor
from gradten._core.storage import is_tensor
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.utils.data._utils.collate import collate, default_collate
from gradten.utils.data.dataset import Subset, TensorDataset, plain_indices

WHOLE_BATCH, COLLATING, IDLE = -1, -2, -3
"""What a fetcher's `cursor` holds while it is not at one item."""

END = None
"""What `next_of_stream` gives after the last batch."""

_brief = reprlib.Repr()
_brief.maxlist = 1024


class Fetcher:
    """Makes a loader's batches, in the program's own process or in a worker.

    `cursor[0]` is the place in its batch of the item that is being read, or the item's number in a
    stream. A worker's cursor is in shared memory, so the loader can name the item after a crash.
    """

    def __init__(
        self,
        dataset: Any,
        collate_fn: Callable[[Any], Any],
        is_batched: bool,
        batch_size: int | None,
        drop_last: bool,
    ) -> None:
        self.dataset, self._collate_fn, self.is_batched = dataset, collate_fn, is_batched
        self._batch_size, self._drop_last = batch_size, drop_last
        self.cursor: MutableSequence[int] = [IDLE]
        self.is_cancelled = False
        """Whether the loader has stopped, so that a worker need not finish its batch."""
        self._stream: Iterator[Any] | None = None
        self._read = 0

    def fetch(self, indices: Any) -> Any:
        """The batch of the items at `indices`, or without batching the one item at that index."""
        self.cursor[0] = WHOLE_BATCH
        if not self.is_batched:
            return self._collate(self.dataset[indices], None)
        source, inner = _through_subsets(self.dataset, indices)
        if self._collate_fn is default_collate and (rows := _take_rows(source, inner)):
            return rows
        if getattr(type(source), "__getitems__", None) is None:
            return self._collate(self._read_each(source, inner), indices)
        try:
            items = source.__getitems__(inner)
        except Exception:
            self._find_faulty(source, inner)
            raise
        # A dataset may give a whole batch in a form of its own, for a `collate_fn` that knows it.
        is_listed = isinstance(items, list) and len(items) == len(indices)
        return self._collate(items, indices if is_listed else None)

    def _read_each(self, source: Any, indices: Any) -> list[Any]:
        items, cursor = [], self.cursor
        for place, index in enumerate(indices):
            if self.is_cancelled:
                raise SystemExit
            cursor[0] = place
            items.append(source[index])
        return items

    def _find_faulty(self, source: Any, indices: Any) -> None:
        """Put the cursor on the first item that fails when it is read alone, if one does."""
        for place, index in enumerate(indices):
            try:
                source.__getitems__([index])
            except Exception:
                self.cursor[0] = place
                return

    def _collate(self, items: Any, indices: Any) -> Any:
        self.cursor[0] = COLLATING
        if self._collate_fn is default_collate and indices is not None:
            return collate(items, indices)
        return self._collate_fn(items)

    def rewind(self) -> None:
        """Let the next batch of the stream be its first."""
        self._stream, self._read = None, 0

    def next_of_stream(self, is_wanted: bool = True) -> tuple[Any] | None:
        """A tuple of the stream's next batch, which is not collated unless it is wanted."""
        cursor, first = self.cursor, self._read
        cursor[0] = first
        if self._stream is None:
            self._stream = iter(self.dataset)
        items = []
        for item in islice(self._stream, self._batch_size or 1):
            if self.is_cancelled:
                raise SystemExit
            items.append(item)
            cursor[0] = first + len(items)
        self._read += len(items)
        if len(items) < (self._batch_size or 1):
            self._stream = iter(())
            if self._drop_last or not items:
                return END
        if not is_wanted:
            return (None,)
        if not self.is_batched:
            return (self._collate(items[0], None),)
        return (self._collate(items, range(first, self._read)),)


def describe_work(cursor: int, indices: Any, is_stream: bool, is_batched: bool) -> str:
    """What a fetcher with this cursor was doing, as in "loading item 7"."""
    if cursor == IDLE:
        return "starting or waiting"
    verb = "collating" if cursor == COLLATING else "loading"
    if is_stream:
        return f"{verb} " + ("a batch" if cursor < 0 else f"item {cursor} of its stream")
    if cursor >= 0 or not is_batched:
        return (
            f"{verb} item {_brief.repr(plain_indices(indices[cursor] if is_batched else indices))}"
        )
    return f"{verb} items {_brief.repr(list(map(plain_indices, indices)))}"


def as_batch_of_indices(indices: Any) -> list[Any]:
    """What a batch sampler has given, as a list."""
    if not hasattr(indices := plain_indices(indices), "__iter__") or isinstance(indices, str):
        raise ArgumentError(
            f"batch_sampler must give lists of indices, got {indices!r}",
            remedy="pass it as sampler, with a batch_size",
        ).during("DataLoader")
    return list(indices)


def _through_subsets(dataset: Any, indices: list[Any]) -> tuple[Any, list[Any]]:
    """The dataset that really has the items, and their indices there."""
    while type(dataset) is Subset:
        table = dataset.indices
        if is_tensor(table):
            table = table.numpy()
        try:
            inner = [plain_indices(table[index]) for index in indices]
        except (IndexError, TypeError):
            break  # Reading the items one at a time will name the index at fault.
        dataset, indices = dataset.dataset, inner
    return dataset, indices


def _take_rows(dataset: Any, indices: list[Any]) -> list[Tensor] | None:
    """A whole batch of a `TensorDataset`, by one operation on each tensor, if that is possible."""
    if type(dataset) is not TensorDataset or any_interceptor or set(map(type, indices)) != {int}:
        return None
    if min(indices) < 0 or max(indices) >= len(dataset):
        return None
    rows = np.array(indices, np.int64)
    return [x[gt.from_numpy(rows, device=x.device)] for x in dataset.tensors]
