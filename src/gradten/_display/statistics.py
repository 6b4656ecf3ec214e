"""The statistics that are shown with a tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradten._core.type_aliases import Tensor
from gradten._display import reading

_BINS = 32


class Statistics(NamedTuple):
    """`seen` of the `total` stored elements were read. From `low` on, only finite ones count."""

    total: int
    seen: int
    nans: int
    infinities: int
    low: float = 0
    high: float = 0
    mean: float = 0
    deviation: float = 0
    histogram: tuple[int, ...] = ()

    @property
    def finite(self) -> int:
        return self.seen - self.nans - self.infinities


def measure(x: Tensor) -> Statistics:
    """The statistics of a tensor that has data and elements."""
    if x._meta.sparse:
        total = reading.entry_count(x)
        values = reading.entries(x, *reading.grid([total], reading.SAMPLE))[1]
    else:
        total, values = x._meta.size, reading.part(x, reading.grid(x.shape))
    values = reading.real_numbers(values).ravel("K")
    seen, nans = values.size, 0
    if x.dtype.is_inexact and not (finite := np.isfinite(values)).all():
        nans, values = int(np.isnan(values).sum()), values[finite]
    counts = Statistics(total, seen, nans, seen - nans - values.size)
    return _with_moments(counts, values) if values.size else counts


def _with_moments(found: Statistics, values: NDArray[Any]) -> Statistics:
    wide = values.astype(np.float64)
    exact = wide if values.dtype == np.float16 else values  # NumPy's float16 loops are slow.
    low, high = exact.min().item(), exact.max().item()
    # Scaled by a power of two to about 1, sums and squares neither overflow nor vanish.
    exponent = int(np.frexp(float(max(abs(low), abs(high))))[1])
    wide = np.ldexp(wide, -exponent, out=wide)
    mean, deviation = np.ldexp([wide.mean(), wide.std()], exponent).tolist()
    if isinstance(low, int) and high - low < 2**63:
        # Bins that held different numbers of integers would look like a comb.
        counts = np.bincount((values.astype(np.int64) - low) // int((high - low) // _BINS + 1))
    else:
        wide -= wide.min()
        wide *= _BINS / (wide.max() or 1)
        counts = np.bincount(np.minimum(wide.astype(np.intp), _BINS - 1), minlength=_BINS)
    histogram = tuple(counts.tolist())
    return found._replace(low=low, high=high, mean=mean, deviation=deviation, histogram=histogram)
