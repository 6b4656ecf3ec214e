"""Packed sequences: the steps of several sequences in one tensor, without their padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._rules.layers.sequences import packed_parts
from gradten._tensor import Tensor
from gradten.errors import ArgumentError


class PackedSequence(NamedTuple):
    """The first steps of all sequences, then their second steps, and so on, longest sequence first.

    `batch_sizes` says how many sequences have each step. If they were given in another order,
    `sorted_indices` has their places in it, and `unsorted_indices` is its inverse.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | Any = None
    unsorted_indices: Tensor | Any = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The sequences with `data.to(...)`."""
        return self._replace(data=self.data.to(*args, **kwargs))


def _rows(packed: PackedSequence) -> NDArray[np.int64]:
    """For each step and each sequence in the given order, its row of `data`, or -1 for padding."""
    sizes = packed.batch_sizes.numpy()
    is_step = np.arange(sizes[0]) < sizes[:, None]
    rows = np.where(is_step, np.cumsum(is_step).reshape(is_step.shape) - 1, -1)
    if packed.sorted_indices is None:
        return rows
    return rows[:, np.argsort(packed.sorted_indices.cpu().numpy())]


def _take(x: Tensor, rows: NDArray[np.int64]) -> Tensor:
    return x[gt.tensor(rows, device=x.device)]


def packed_like(like: PackedSequence, padded: Tensor) -> PackedSequence:
    """`padded`, which is `[seq, batch, ...]`, packed with the lengths and the order of `like`."""
    rows = _rows(like)
    places = np.argsort(rows, axis=None)[np.count_nonzero(rows < 0) :]
    return like._replace(data=_take(padded.unnamed()[: len(rows)].flatten(0, 1), places))


@public
def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding of `input`, which is `[seq, batch, ...]`, as for a recurrent layer.

    With `enforce_sorted`, the lengths must not increase.

    >>> x = gt.tensor([[1, 2, 3], [4, 0, 0]])
    >>> gt.nn.utils.rnn.pack_padded_sequence(x, [3, 1], batch_first=True).data.tolist()
    [1, 4, 2, 3]
    """
    with during("pack_padded_sequence"):
        require_tensor(input, "input")
        packed_parts(input._meta.spec, batch_first)
        padded = input.transpose(0, 1) if batch_first else input
        counts = np.array(lengths.tolist() if isinstance(lengths, Tensor) else [*map(int, lengths)])
        _check_lengths(counts, padded.size(0), padded.size(1), enforce_sorted)
    sizes = gt.tensor((counts > np.arange(counts.max())[:, None]).sum(1), dtype=gt.int64)
    order = np.argsort(-counts, kind="stable")
    orders = [] if enforce_sorted else [order, np.argsort(order)]
    indices = [gt.tensor(each, device=input.device) for each in orders]
    return packed_like(PackedSequence(padded, sizes, *indices), padded)


def _check_lengths(counts: NDArray[Any], steps: int, batch: int, must_fall: bool) -> None:
    if counts.shape != (batch,) or not batch:
        raise ArgumentError(f"lengths must have {batch} items, and at least 1, got {counts.shape}")
    if len(bad := np.flatnonzero((counts < 1) | (counts > steps) | (counts % 1 != 0))):
        place = bad[0]
        raise ArgumentError(
            f"lengths[{place}] must be an int from 1 to {steps}, got {counts[place]}"
        )
    if must_fall and (np.diff(counts) > 0).any():
        raise ArgumentError("lengths must not increase", remedy="pass enforce_sorted=False")


@public
def pad_packed_sequence(
    sequence: PackedSequence | Tensor,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: give the padded sequences in their first order, and the lengths.

    The result has as many steps as the longest sequence, or else `total_length`.

    >>> rnn = gt.nn.utils.rnn
    >>> packed = rnn.pack_sequence([gt.tensor([4]), gt.tensor([1, 2])], enforce_sorted=False)
    >>> [each.tolist() for each in rnn.pad_packed_sequence(packed, batch_first=True)]
    [[[4, 0], [1, 2]], [1, 2]]
    """
    with during("pad_packed_sequence"):
        # The annotation has `Tensor` because that is what a recurrent layer is declared to give.
        if not isinstance(sequence, PackedSequence):
            raise ArgumentError(f"expected a PackedSequence, got {type(sequence).__name__}")
        rows, data = _rows(sequence), sequence.data.unnamed()
        if total_length is not None and total_length < len(rows):
            raise ArgumentError(f"total_length must be at least {len(rows)}, got {total_length}")
    rows = np.pad(rows, ((0, (total_length or len(rows)) - len(rows)), (0, 0)), constant_values=-1)
    filler = data.new_ones((1, *data.shape[1:])).detach().fill_(padding_value)
    padded = _take(gt.cat([filler, data], 0), (rows.T if batch_first else rows) + 1)
    return padded, gt.tensor((rows >= 0).sum(0), dtype=gt.int64)


@public
def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """`pack_padded_sequence` of a list of sequences, each `[seq, ...]`.

    >>> gt.nn.utils.rnn.pack_sequence([gt.tensor([1, 2]), gt.tensor([3])]).batch_sizes.tolist()
    [2, 1]
    """
    padded = gt.pad_sequence(sequences)
    return pack_padded_sequence(padded, [len(x) for x in sequences], False, enforce_sorted)
