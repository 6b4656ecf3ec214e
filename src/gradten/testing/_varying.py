"""Choosing the inputs to vary, and giving them other values that the model can take."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gradten._spec import dtypes
from gradten._spec.printing import did_you_mean
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, ShapeError
from gradten.testing._positions import MASKING, as_number
from gradten.testing._subject import Numbers, Subject, tensor_like, values_of


class VariedInput(NamedTuple):
    """An input, and which of its `axes` are the dims of the positions."""

    tensor: Tensor
    axes: tuple[int, ...]
    values: Numbers
    is_rolled: bool = False
    """Whether a position only takes the values of its neighbour, which keeps a mask a mask."""

    def spread(self, positions: Numbers) -> Numbers:
        """A mask over the positions as one over the elements."""
        ordered = positions.transpose(np.argsort(self.axes))
        sizes = iter(ordered.shape)
        shape = [next(sizes) if axis in self.axes else 1 for axis in range(self.values.ndim)]
        return np.broadcast_to(ordered.reshape(shape), self.values.shape)

    def varied_at(self, positions: Numbers, seed: int, is_sequence: bool) -> Tensor:
        """The input with other values at these positions.

        A negative `seed` keeps what the values have in common, such as an order or a sum of 1.
        """
        values, where = self.values, self.spread(positions)
        if self.is_rolled or (seed < 0 and not is_sequence):
            other = np.roll(values, 1, self.axes[-1])
        elif seed < 0 and values.dtype.kind not in "biu":
            other = values * (0.9 if np.abs(as_number(values)).max() <= 1 else 1.1)
        else:
            other = _other_values(values, np.random.default_rng(abs(seed)), 1 + 3 * (seed % 2))
        return tensor_like(self.tensor, np.where(where, other.astype(values.dtype), values))


def _other_values(values: Numbers, rng: np.random.Generator, strength: float) -> Numbers:
    """Values from the same range: tokens that occur anyway, or floats of the signs that occur."""
    if values.dtype.kind == "c":
        return np.asarray(values * rng.uniform(0.5, 1 + strength, values.shape) + 0.1)
    known = np.unique(values.astype(np.float64) if values.dtype.kind not in "biu" else values)
    known = known[np.isfinite(known)]
    if values.dtype.kind in "biu" or (len(known) > 1 and (known == known.round()).all()):
        if len(known) == 1:
            known = np.unique([int(known[0]), abs(int(known[0]) - 1)])
        shift = rng.integers(1, len(known), values.shape)
        return np.asarray(
            known[(np.searchsorted(known, values.astype(known.dtype)) + shift) % len(known)]
        )
    if not known.any():
        return rng.normal(size=values.shape)
    # Some values exceed the old ones, or a maximum over the positions might not change.
    other = rng.choice(known, values.shape) * rng.uniform(0.5, 1 + strength, values.shape)
    is_bounded = len(known) > 1 and np.abs(known).max() <= 1
    inside = np.sign(other) * rng.random(values.shape)
    return np.asarray(np.where(is_bounded & (np.abs(other) > 0.999), inside, other))


def _is_mask(values: Numbers) -> bool:
    """Whether all values are 0 or 1, or else are those of an additive mask."""
    if values.dtype.kind == "c":
        return False
    numbers = values.astype(np.float64)
    return bool(((numbers == 0) | (numbers == 1) | (numbers <= -MASKING)).all())


def find_axis(x: Tensor | Sequence[str | None], dim: int | str) -> int | None:
    names = tuple(x.names if isinstance(x, Tensor) else x)
    if isinstance(dim, str):
        return names.index(dim) if dim in names else None
    return dim % len(names) if -len(names) <= dim < len(names) else None


def inputs_along(subject: Subject, dim: object, is_sequence: bool) -> dict[str, VariedInput]:
    """The inputs that have `dim` with the size that it has in the first. Masks keep their form."""
    arguments = subject.positional()
    dims: list[Any] = list(dim) if isinstance(dim, list | tuple) else [dim] * len(arguments)
    if len(dims) != len(arguments) or not all(d is None or type(d) in (int, str) for d in dims):
        raise ArgumentError(
            f"dim must be a name, an int, or a list with one of those or None for each of the "
            f"{len(arguments)} inputs, got {dim!r}"
        )
    found: dict[str, VariedInput] = {}
    count = None
    for tensors, wanted in zip(arguments, dims, strict=True):
        for label, x in tensors.items():
            if wanted is None or (axis := find_axis(x, wanted)) is None:
                continue
            values, count = values_of(x), count or x.shape[axis]
            if x.shape[axis] != count:
                if not isinstance(dim, int):
                    raise ShapeError(f"the dim has size {x.shape[axis]} in {label}, not {count}")
            elif not found or not (_is_mask(values) or values.dtype.kind in "iu"):
                found[label] = VariedInput(x, (axis,), values)
            elif is_sequence:
                if not _is_mask(values) and values.min() != values.max():
                    found[label] = VariedInput(x, (axis,), values)
            elif type(dim) is not int or (axis == 0 and x.shape != (count, count)):
                found[label] = VariedInput(x, (axis,), values, is_rolled=True)
    if not found:
        names = [name for x in subject.tensors.values() for name in x.names if name]
        raise ShapeError(f"no input has the dim {dim!r}", remedy=did_you_mean(str(dim), names))
    if not count or count < 2:
        raise ShapeError(f"the dim {dim!r} has size {count}", remedy="give it at least 2 positions")
    return found


def inputs_under(subject: Subject, mask: Tensor) -> dict[str, VariedInput]:
    """The inputs that have the dims of the mask, without masks and labels for padding."""
    found: dict[str, VariedInput] = {}
    hidden = values_of(mask)
    for tensors in subject.positional():
        for label, x in tensors.items():
            if (axes := _axes_of_mask(x, mask)) is None:
                continue
            each = VariedInput(x, axes, values_of(x))
            under = each.values[each.spread(hidden)]
            is_marker = (under == under[:1]).all() and (
                under.dtype.kind in "biu" or _is_mask(each.values)
            )
            if x is not mask and not (is_marker and (found or x.dtype is dtypes.bool)):
                found[label] = each
    if not found:
        raise ShapeError(
            f"no input has the dims of the mask, {mask._describe()}",
            remedy="name the dims of both, or give masked the input's dims that it has, in order",
        )
    return found


def _axes_of_mask(x: Tensor, mask: Tensor) -> tuple[int, ...] | None:
    """Where the mask's dims are in `x`: by name, else in order, else in reverse order."""
    in_order = list(combinations(range(x.ndim), mask.ndim))
    for axes in *in_order, *(each[::-1] for each in in_order):
        if all(
            x.shape[axis] == size and (name not in x.names or not name or x.names[axis] == name)
            for axis, size, name in zip(axes, mask.shape, mask.names, strict=True)
        ):
            return axes
    return None
