"""The text form: the type, then the values, abridged."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._core.batching import is_batched
from gradten._core.dispatch import has_data
from gradten._core.type_aliases import Tensor
from gradten._display import reading

_ABRIDGED = 216
"""The most values that are printed for a large tensor."""

_ENTRIES = 4
"""How many of a sparse tensor's entries are shown at each end."""


def values(x: Tensor) -> str:
    """The text that follows the tensor's type."""
    if not has_data(x):
        return "no values: made in a dry run"
    if is_batched(x):
        return "batched: each example of vmap has values of its own"
    if x._meta.sparse:
        return _sparse(x)
    if x._meta.size <= max(1, np.get_printoptions()["threshold"]):
        return _format(reading.part(x, tuple(map(range, x.shape)))) if x._meta.size else "[]"
    return _abridge(x)


def _format(array: NDArray[Any], **options: Any) -> str:
    with np.errstate(all="ignore"):
        return np.array2string(array, precision=4, separator=", ", **options)


def _abridge(x: Tensor) -> str:
    """The ends of each dim. Where even those are too many, leading dims show only position 0."""
    fixed, edge = next(
        (fixed, edge)
        for fixed in range(x.ndim)
        for edge in (3, 2, 1)
        if math.prod(min(size, 2 * edge) for size in x.shape[fixed:]) <= _ABRIDGED
    )
    shape = x.shape[fixed:]
    # NumPy prints "..." for the one position between the ends, and never reads it.
    ends = [
        [(range(size), slice(None))]
        if size <= 2 * edge
        else [(range(edge), slice(edge)), (range(size - edge, size), slice(-edge, None))]
        for size in shape
    ]
    corners = [tuple(zip(*corner, strict=True)) for corner in product(*ends)]
    parts = [reading.part(x, (0,) * fixed + source) for source, _ in corners]
    array = np.zeros([min(size, 2 * edge + 1) for size in shape], parts[0].dtype)
    for (_, target), part in zip(corners, parts, strict=True):
        array[target] = part
    place = f"at [{'0, ' * fixed}...]:\n" if fixed else ""
    return place + _format(array, threshold=0, edgeitems=edge)


def _sparse(x: Tensor) -> str:
    count = reading.entry_count(x)
    lines = [f"{count} of {x._meta.size} entries stored"]
    cut = count > 2 * _ENTRIES
    for which in (range(_ENTRIES), range(count - _ENTRIES, count)) if cut else (range(count),):
        coordinates, stored = reading.entries(x, which)
        lines += ["..."] if which.start else []
        for place, value in zip(coordinates.T, stored, strict=True):
            lines.append(f"{place.tolist()}: {_format(np.asarray(value))}")
    return "\n".join(lines)
