"""Kernels that do the work of several operations, and that a back end may decline."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gradten._backend.protocol import Array, ArrayType, Kernel


class Normalization(NamedTuple):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over the last `rank` axes of `x`.

    Unless it is `centred`, the mean counts as 0.
    """

    x: ArrayType
    rank: int
    centred: bool
    eps: float

    @property
    def rows(self) -> int:
        return math.prod(self.x.shape[: -self.rank])

    @property
    def size(self) -> int:
        """The number of elements in a row, which are normalized together."""
        return math.prod(self.x.shape[-self.rank :])


class GroupNormalization(NamedTuple):
    """`Normalization` of `x`, which is `[batch, channel, ...]`, with a weight for each channel.

    Each example has so many `groups` of adjacent channels. If that is 0, a group is one channel of
    the whole batch. `x` is float32 or float64.
    """

    x: ArrayType
    groups: int
    eps: float

    @property
    def rows(self) -> tuple[int, int, int]:
        """The shape of `x`, with the dims after the channels as one."""
        return self.x.shape[0], self.x.shape[1], math.prod(self.x.shape[2:])

    @property
    def all_groups(self) -> int:
        """The number of groups in all."""
        return self.x.shape[0] * self.groups or self.x.shape[1]


class Taps(NamedTuple):
    """The terms of weighted sums, of which there are about `terms` in all.

    `table(*arguments)` gives NumPy arrays of places and weights, which broadcast to `[tap, sum]`. A
    negative place stands for no term.
    """

    terms: int
    table: Callable[..., tuple[Array, Array]]
    arguments: tuple[object, ...]


def border_sources(size: int, before: int, after: int, mode: str) -> tuple[Array, float]:
    """The table of `Taps` for a dim that is padded in one of the modes of `pad`."""
    places = np.arange(-before, size + after, dtype=np.int64)[None]
    if mode == "reflect":
        return size - 1 - abs(size - 1 - abs(places)), 1.0
    return places % size if mode == "circular" else places.clip(0, size - 1), 1.0


class Blending(NamedTuple):
    """So many weighted sums of the slices of `x` along a negative `axis`.

    With `adjoint`, the places and the sums of `taps` change roles. `x` is float32 or float64.
    """

    x: ArrayType
    axis: int
    sums: int
    taps: Taps
    adjoint: bool

    @property
    def result(self) -> tuple[int, ...]:
        return *self.x.shape[: self.axis], self.sums, *self.x.shape[self.axis :][1:]

    def terms(self) -> tuple[Array, Array, Array]:
        """The int64 sum, the int64 place and the weight of each term, in the order of the sums."""
        places, weights = np.broadcast_arrays(*self.taps.table(*self.taps.arguments))
        sums, taps = np.nonzero(places.T >= 0)
        places, weights = places[taps, sums].astype(np.int64), weights[taps, sums]
        if not self.adjoint:
            return sums, places, weights
        order = np.argsort(places, kind="stable")
        return places[order], sums[order], weights[order]


class Spread(NamedTuple):
    """`sum((x - mean) ** 2) / divisor` over at least one of the axes, or with `root` its root.

    Unless it is `centred`, the mean counts as 0. `x` is float32 or float64.
    """

    x: ArrayType
    axes: tuple[int, ...]
    centred: bool
    divisor: float
    root: bool

    @property
    def kept(self) -> tuple[int, ...]:
        """The shape of each result."""
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.x.shape))

    @property
    def terms(self) -> int:
        return math.prod(self.x.shape[axis] for axis in self.axes)


class Attention(NamedTuple):
    """`softmax(query @ key.mT * scale + mask, -1) @ value`, for each of a batch's heads.

    Each group of `heads // groups` heads shares one key and value. With `causal`, query `i` sees
    keys 0 to `i`. A query whose scores are all minus infinity gives zeros, and has no gradient.
    """

    batch: int
    heads: int
    groups: int
    queries: int
    keys: int
    features: int
    value_features: int
    dtype: str
    mask: ArrayType | None
    """Four dims, each 1 or that of the scores. It has `dtype`, or is true where a query may see."""
    causal: bool
    scale: float
    dropout: float = 0.0
    """Unless this is 0, the kernels take a bool for each score, which says whether it is kept."""

    @property
    def query(self) -> tuple[int, ...]:
        return self.batch, self.heads, self.queries, self.features

    @property
    def key(self) -> tuple[int, ...]:
        return self.batch, self.groups, self.keys, self.features

    @property
    def value(self) -> tuple[int, ...]:
        return self.batch, self.groups, self.keys, self.value_features

    @property
    def scores(self) -> tuple[int, ...]:
        return self.batch, self.heads, self.queries, self.keys

    @property
    def result(self) -> tuple[int, ...]:
        return self.batch, self.heads, self.queries, self.value_features

    @property
    def flops(self) -> int:
        """The multiplications and additions of the two forward products."""
        return 2 * math.prod(self.scores) * (self.features + self.value_features)

    @property
    def statistics(self) -> tuple[int, ...]:
        """Two numbers for each query, of the back end's choice, in `compute_dtype(dtype)`."""
        return self.batch, self.heads, 2, self.queries


class Recurrence(NamedTuple):
    """One recurrent layer in one direction, on an input `[steps, batch, inputs]`.

    The state is `parts` arrays `[batch, size]`: `h`, and for an LSTM also `c`. The weights and
    biases are those of the layers in `nn`. The dtype is float32 or float64.
    """

    cell: str
    """Either "lstm" or "gru", or the nonlinearity of an Elman cell: "tanh" or "relu"."""
    steps: int
    batch: int
    inputs: int
    size: int
    reverse: bool
    dtype: str

    @property
    def parts(self) -> int:
        return 2 if self.cell == "lstm" else 1

    @property
    def gates(self) -> tuple[int, int, int]:
        return self.steps, self.batch, {"lstm": 4, "gru": 3}.get(self.cell, 1) * self.size

    @property
    def outputs(self) -> tuple[int, int, int]:
        return self.steps, self.batch, self.size

    @property
    def result(self) -> tuple[int, int, int]:
        """The outputs, followed by the parts of the last state."""
        return self.steps + self.parts, self.batch, self.size

    @property
    def saved(self) -> tuple[tuple[int, int, int], ...]:
        """What the backward kernel needs. The first is `h` before each step."""
        return (self.outputs, self.gates, self.outputs)[: 3 if self.cell in ("lstm", "gru") else 2]


CUBIC_SLOPE = -0.75
"""The free constant of cubic convolution, as PyTorch has it."""


class Resampling(NamedTuple):
    """Interpolating `x`, which is `[batch, channel]` and 2 or 3 more dims, at `points` places.

    Along each dim, a place reads `taps` entries: the nearest, or 2 linearly, or 4 by cubic
    convolution. Entries outside `x` are zeros. `x` is float32 or float64.
    """

    x: ArrayType
    points: int
    taps: int

    @property
    def rank(self) -> int:
        return len(self.x.shape) - 2

    @property
    def result(self) -> tuple[int, ...]:
        return *self.x.shape[:2], self.points


class FusedBackend:
    """The conventions are those of `protocol`. No array is empty, and all floats have one dtype.

    A method that gives `None` declines, and other operations are composed instead. This class
    declines everything. A backward kernel is requested only after its forward one was given.
    """

    def linear(self, x: ArrayType, weight: ArrayType, result: ArrayType) -> Kernel | None:
        """`kernel(x, weight, bias)` is `x @ weight.T + bias`. The bias may be left out."""
        return None

    def normalize(self, sizes: Normalization) -> Kernel | None:
        """`kernel(x, weight, bias)`. The weight and bias are each shaped like a row, or None."""
        return None

    def normalize_backward(self, sizes: Normalization, affine: bool) -> Kernel:
        """`kernel(gradient, x, weight)` is the gradient at `x`; the weight may be None.

        If `affine`, it is a tuple of that and the gradients at a weight and at a bias.
        """
        raise NotImplementedError

    def normalize_channels(self, x: ArrayType) -> Kernel | None:
        """`kernel(x, centre, residual, scale, weight, bias)` normalizes by given statistics.

        The result is `(x - centre - residual) * scale * weight + bias`.
        `x` is `[batch, channel, size]` in float32 or float64. Each of the others is a number,
        `[channel, 1]` or `[1, channel, 1]`.
        """
        return None

    def normalize_groups(self, sizes: GroupNormalization) -> Kernel | None:
        """`kernel(x, weight, bias)` gives the result and the statistics. Only `x` may not be None.

        The statistics are `[4, group]`: the three results of `spread` with a root, and then
        `1 / sqrt(variance + eps)`.
        """
        return None

    def normalize_groups_backward(self, sizes: GroupNormalization) -> Kernel:
        """`kernel(gradient, x, weight, statistics)` gives the gradients at `x`, weight and bias."""
        raise NotImplementedError

    def blend(self, steps: Sequence[Blending]) -> Kernel | None:
        """`kernel(x)` takes the steps in turn, each along another axis.

        A device that gives this kernel must also give the one for its adjoint.
        """
        return None

    def add_borders(
        self, x: ArrayType, sides: tuple[tuple[int, int], ...], mode: str
    ) -> Kernel | None:
        """`kernel(x)` pads the last 1 to 3 dims as `border_sources` says. No amount is negative.

        `x` is float32 or float64. A device that gives this kernel must also blend each padded dim.
        """
        return None

    def spread(self, sizes: Spread) -> Kernel | None:
        """`kernel(x)` is accurate wherever the dtype can hold the result.

        If `sizes.centred`, it gives a tuple: the rounded mean, its residual, and the spread. The
        residual is the true mean less the rounded one, and is at most the standard deviation.
        """
        return None

    def distances(self) -> Kernel | None:
        """`kernel(a, b)` is the Euclidean distance of each row of `a` from each row of `b`.

        They are float32 or float64 `[..., n, width]` and `[..., m, width]` of any sizes, with
        batches of one rank that broadcast. It must be accurate for close rows too.
        """
        return None

    def distances_backward(self) -> Kernel:
        """`kernel(gradient, a, b, result)` is the pair of gradients, each with the whole batch."""
        raise NotImplementedError

    def sum_lookups(self, table: ArrayType, lookups: int, bags: int) -> Kernel | None:
        """`kernel(table, weights, rows, targets)` adds weighted rows of a matrix into `bags` rows.

        The last three are vectors with an entry for each lookup. The int64 `rows` are checked as
        in `Backend.embedding`. The table is float32 or float64.
        """
        return None

    def resample(self, sizes: Resampling) -> Kernel | None:
        """`kernel(x, *places)`. The places along each dim are `[batch, points]`, in entries."""
        return None

    def resample_to_input(self, sizes: Resampling) -> Kernel:
        """`kernel(gradient, *places)` is the gradient at `x`."""
        raise NotImplementedError

    def resample_to_places(self, sizes: Resampling) -> Kernel:
        """`kernel(gradient, x, *places)` is the places' gradients, as `[batch, rank, points]`."""
        raise NotImplementedError

    def cross_entropy(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel | None:
        """`kernel(x, labels)` is `negative_log_likelihood` of the last axis's log-softmax."""
        return None

    def cross_entropy_backward(self, x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
        """`kernel(gradient, x, labels)` is the gradient at `x`, given the 0-d one at the loss."""
        raise NotImplementedError

    def survivors(self, shape: tuple[int, ...]) -> Kernel | None:
        """`kernel(rng, p)` is true where `Backend.uniform` would draw a float32 of at least `p`.

        The shape may be empty.
        """
        return None

    def permutation(self, n: int) -> Kernel | None:
        """`kernel(rng)` has the numbers of `rng.permutation(n)`, on the host; `n` may be 0."""
        return None

    def sum_paths(self, emitted: ArrayType) -> Kernel | None:
        """`kernel(emitted, skips, frames, lengths)` gives the log-likelihoods of `ctc_loss`.

        `emitted` is `[time, batch, states]`, in float32 or float64. `skips` is added to a path that
        arrives from two states back. The int64 lengths must be in range. With the gradient at the
        result as a fifth argument, the kernel gives the gradient at `emitted`.
        """
        return None

    def recurrence(self, sizes: Recurrence, saving: bool) -> Kernel | None:
        """`kernel(x, weight_ih, weight_hh, bias_ih, bias_hh, lengths, *state)` is `sizes.result`.

        The biases and the int64 `lengths` may be None. A step beyond its row's length gives zeros,
        and leaves the state alone. If `saving`, it gives a tuple of the result and `sizes.saved`.
        """
        return None

    def recurrence_backward(self, sizes: Recurrence) -> Kernel:
        """`kernel(gradient, weight_hh, lengths, *saved)` gives a tuple of gradients.

        They are at the first state, as `[parts, batch, size]`, and at the projected inputs. For a
        GRU, the gradient at the projected states follows; for other cells it equals the second.
        """
        raise NotImplementedError

    def attention(self, sizes: Attention) -> Kernel | None:
        """`kernel(query, key, value, mask)` gives the result and the statistics, as a tuple.

        The mask is None if `sizes` has none. With dropout, the bools follow it. The scores
        must never exist all at once.
        """
        return None

    def attention_backward(self, sizes: Attention) -> Kernel:
        """`kernel(gradient, query, key, value, mask, result, statistics)`.

        It gives a tuple of the gradients at the query, the key and the value. With dropout, the
        bools come last.
        """
        raise NotImplementedError
