"""The optimisers' kernels, which work on many arrays at once, and their form for sparse ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Protocol, TypeAlias

from gradten._backend.protocol import Array
from gradten._backend.sparse import Coo
from gradten._formulas.training.updates import Update

UpdateRow: TypeAlias = Sequence[Array]
"""The arrays for one parameter: an int64 count of steps, the gradient, the parameter, its state.

The state is the update's moments, and then a float32 *master copy* if the parameter has 16 bits.
The state has the parameter's `compute_dtype`. All but the gradient have come from `writable`.
"""

Updater: TypeAlias = Callable[[Array, "Array | None", Sequence[UpdateRow]], None]


class UpdatesBackend(Protocol):
    """Nothing here waits for the device, unless an array is sparse."""

    def writable(self, array: Array, shared: bool) -> Array:
        """`array` if it is contiguous and not `shared`, else a contiguous copy."""

    def send(self, target: Array, numbers: Sequence[float] | Array) -> None:
        """Write a few numbers into a contiguous float64 vector."""

    def updater(self, update: Update, dtype: str, often: bool = False) -> Updater:
        """`kernel(settings, factor, rows)` counts a step and updates each row in place.

        `settings` is a float64 vector. `factor` is a float32 scalar or `None` for 1; if it is
        negative, or the device has an index error to report, nothing changes, not even the counts.
        Where a master copy does not round to its parameter, other code has written to the
        parameter, and the parameter's value is used. With `often`, the back end may spend longer
        on making a faster kernel, which gives the same bits.
        """

    def sparse_updater(self, update: Update, dtype: str) -> Updater:
        """As `updater`, for sparse gradients. `update.stored_only` says which elements change."""

    def sum_of_squares(self, arrays: Sequence[Array], dtype: str) -> Array:
        """The sum over all elements of dense or sparse arrays, in `compute_dtype(dtype)`."""


def is_packed(array: Array) -> bool:
    """Whether this is a dense array in row-major order."""
    flags = getattr(array, "flags", None)
    return flags is not None and flags.c_contiguous


def writable_sparse(array: Coo) -> Coo:
    """A new `Coo` with the same entries, which an update may replace without harm to `array`."""
    return Coo(array.positions, array.values, array.shape)


def stored_values(array: Array) -> Array:
    """The values that a dense or sparse array holds."""
    return array.values if isinstance(array, Coo) else array


def for_sparse_gradients(xp: ModuleType, update: Update, dense: Updater) -> Updater:
    """Gather the elements that may change, update those, and put them back."""

    def kernel(settings: Array, factor: Array | None, rows: Sequence[UpdateRow]) -> None:
        gathered: list[UpdateRow] = []
        pending = []
        for step, gradient, *written in rows:
            positions, values = gradient.positions, gradient.values
            if not update.stored_only:
                if not isinstance(written[0], Coo):
                    whole = xp.zeros(gradient.shape, values.dtype)
                    _put(xp, whole, positions, values)
                    gathered.append((step, whole, *written))
                    continue
                positions = xp.unique(xp.concatenate([x.positions for x in (gradient, *written)]))
                values = _take(xp, gradient, positions)
            parts = [_take(xp, x, positions) for x in written]
            gathered.append((step, values, *parts))
            pending += [(x, positions, part) for x, part in zip(written, parts, strict=True)]
        dense(settings, factor, gathered)
        for x, positions, part in pending:
            _put(xp, x, positions, part)

    return kernel


def _take(xp: ModuleType, x: Array, positions: Array) -> Array:
    if not isinstance(x, Coo):
        return x.reshape(-1)[positions]
    values = xp.zeros(positions.size, x.values.dtype)
    if x.positions.size:
        slots = xp.searchsorted(x.positions, positions) % x.positions.size
        found = x.positions[slots] == positions
        values[found] = x.values[slots[found]]
    return values


def _put(xp: ModuleType, x: Array, positions: Array, values: Array) -> None:
    if not isinstance(x, Coo):
        x.reshape(-1)[positions] = values
        return
    union = xp.unique(xp.concatenate([x.positions, positions]))
    merged = _take(xp, x, union)
    merged[xp.searchsorted(union, positions)] = values
    x.positions, x.values = union, merged
