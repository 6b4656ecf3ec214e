"""Varying some positions of the inputs, and comparing the outputs where they must not change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gradten._tensor import Tensor
from gradten.errors import ArgumentError, ShapeError, StructureError
from gradten.testing import _positions
from gradten.testing._blame import find_culprit
from gradten.testing._keepers import MaskKeeper, NoiseKeeper
from gradten.testing._positions import Placement, Reading, change, exposed, merged, resampled
from gradten.testing._sandbox import Sandbox, StepKey
from gradten.testing._subject import ModelOutput, Numbers, Subject, tensor_like, values_of
from gradten.testing._varying import VariedInput, find_axis


class _Leak(NamedTuple):
    """An `element` of an output that has changed, when these `positions` of the inputs had."""

    output: str
    element: tuple[int, ...]
    positions: Numbers
    seed: int


class Experiment:
    """The outputs for the original inputs, and the ways in which to read their positions."""

    def __init__(
        self,
        subject: Subject,
        varied: dict[str, VariedInput],
        is_sequence: bool,
        keeps_masks: bool = False,
    ) -> None:
        self._subject, self._varied, self._is_sequence = subject, varied, is_sequence
        self._keeps_masks, self._is_guessing = keeps_masks, False
        self._kept: dict[StepKey, object] = {}
        first = next(iter(varied.values()))
        self._sizes = [first.values.shape[axis] for axis in first.axes]
        self._name = first.tensor.names[first.axes[-1]]
        self.count = self._sizes[-1]
        self.placements: dict[str, list[Placement]] = {}
        self._original = self._call({})[1]
        if _count_nans(self._original) == sum(y.values.size for y in self._original.values()):
            raise ArgumentError(
                "the outputs are all NaN", remedy="find the cause with gt.detect_anomaly()"
            )

    def _call(
        self, replaced: Mapping[str, Tensor], traces: bool = False
    ) -> tuple[Sandbox, dict[str, ModelOutput]]:
        inputs = [replaced.get(label, each.tensor) for label, each in self._varied.items()]
        sandbox = (
            MaskKeeper(inputs, self._kept, traces)
            if self._keeps_masks
            else NoiseKeeper(self._kept, traces)
        )
        return sandbox, self._subject.outputs(sandbox, replaced)

    def _inputs(
        self, positions: Numbers, seed: int, labels: Iterable[str] = ()
    ) -> dict[str, Tensor]:
        return {
            label: self._varied[label].varied_at(positions, seed, self._is_sequence)
            for label in labels or self._varied
        }

    def place_outputs(
        self, output_dim: int | str | None, visible: Callable[[int], int] | None = None
    ) -> None:
        """Work out where the outputs have the positions. One without them is not compared.

        But with a mask, such an output is a summary of the positions, and must not change at all.
        """
        if not (output_dim is None or type(output_dim) in (int, str)):
            raise ArgumentError(f"output_dim must be a name or an int, got {output_dim!r}")
        for label, readings in self._read_outputs(output_dim).items():
            shape = self._original[label].values.shape
            if visible is not None:
                readings = [_with_visible(reading, visible, self.count) for reading in readings]
            leading = [
                [r for a, n in enumerate(shape) for r in merged(a, n, size)]
                for size in self._sizes[:-1]
            ]
            found = list(_positions.placements([*leading, readings]))
            if found or self._keeps_masks:
                self.placements[label] = found or [()]
        if not self.placements:
            raise ShapeError(
                f"no output has the dim of size {self.count}",
                remedy="give output_dim, or test the model before it reduces the dim",
            )

    def _read_outputs(self, output_dim: int | str | None) -> dict[str, list[Reading]]:
        """For each output, the readings of the axes that may be the positions."""
        dim, count = self._name if output_dim is None else output_dim, self.count
        axes = {
            k: None if dim is None else find_axis(y.names, dim) for k, y in self._original.items()
        }
        shapes = {label: y.values.shape for label, y in self._original.items()}
        if all(axis is not None and shapes[k][axis] == count for k, axis in axes.items()):
            return {k: merged(axis or 0, count, count) for k, axis in axes.items()}
        other_count, others = self._resize()
        self._is_guessing = not others and output_dim is None and len(shapes) > 1
        has_exact = any(count in shape for shape in shapes.values())
        usual = next(iter(self._varied.values())).axes[-1]
        found: dict[str, list[Reading]] = {}
        for label, shape in shapes.items():
            if axes[label] is not None or output_dim is not None:
                candidates = [axis for axis in [axes[label]] if axis is not None]
            elif others:
                candidates = [a for a, size in enumerate(shape) if size != others[label][a]]
            else:
                # The model takes only one size, so only the sizes of the axes can tell.
                candidates = [a for a, size in enumerate(shape) if size == count or not has_exact]
            found[label] = []
            for axis in sorted(candidates, key=lambda axis: axis != usual):
                size = shape[axis]
                growth = Fraction(size - others[label][axis], count - other_count) if others else 0
                if size and (growth == Fraction(size, count) or not growth):
                    found[label] += merged(axis, size, count)
                is_guess = not growth and axes[label] is None and axis != usual
                if self._is_sequence and size not in (0, count) and not is_guess:
                    stride = _positions.stride_between(
                        *(growth.as_integer_ratio()[::-1] if growth > 0 else (count, size))
                    )
                    if not growth and count < 2 * size < 4 * count - 1:
                        stride = Fraction(1)
                    found[label].append(resampled(axis, size, count, stride))
                elif size == count and not found[label]:
                    found[label] += merged(axis, size, count)
        return found

    def _resize(self) -> tuple[int, dict[str, tuple[int, ...]]]:
        """Call the model with another number of positions. Give that, and the outputs' shapes."""
        count = self.count
        for other in [count // 2] * (count > 3) + [2 * count]:
            tensors = self._subject.tensors
            own = {label: each.axes[-1:] for label, each in self._varied.items()}
            alike = {
                k: tuple(a for a, n in enumerate(x.shape) if n == count) for k, x in tensors.items()
            }
            for axes in own, {k: found for k, found in alike.items() if found} | own:
                replaced = {k: _resized(tensors[k], each, other) for k, each in axes.items()}
                try:
                    with self._subject.call(Sandbox(), replaced) as outputs:
                        shapes = {label: y.shape for label, y in outputs.items()}
                except Exception:  # A model may refuse another size in any way.
                    continue
                before = {label: y.values.shape for label, y in self._original.items()}
                ranks = [{k: len(shape) for k, shape in each.items()} for each in (before, shapes)]
                if ranks[0] == ranks[1]:
                    return other, shapes
        return count, {}

    def _leak(
        self, label: str, placement: Placement, positions: Numbers, found: Mapping[str, ModelOutput]
    ) -> tuple[int, ...] | None:
        """The element of an output that has changed most, among those that must not."""
        a, b = self._original[label].values, found[label].values if label in found else None
        if b is None or a.ndim != b.ndim:
            return None
        # A size may follow from the values, as does the length of the longest sequence.
        common = tuple(slice(min(m, n)) for m, n in zip(a.shape, b.shape, strict=True))
        gap = change(a[common], b[common])
        gap = np.where(exposed(positions, placement, a.ndim)[common], 0, gap)
        return tuple(map(int, np.unravel_index(gap.argmax(), gap.shape))) if gap.any() else None

    def run(self, name: str, trials: list[Numbers]) -> None:
        """Vary each set of positions in turn, until some output has failed under all placements."""
        leaks: dict[str, dict[int, _Leak]] = {label: {} for label in self.placements}
        for trial, positions in enumerate(trials):
            seed, found = self._try(name, positions, trial)
            for label, choices in self.placements.items():
                for number, placement in enumerate(choices):
                    if (element := self._leak(label, placement, positions, found)) is not None:
                        leaks[label].setdefault(number, _Leak(label, element, positions, seed))
                if len(leaks[label]) == len(choices):
                    # The placement that has lasted longest is most likely the true one.
                    leak = max(
                        (leaks[label][n] for n in range(len(choices))), key=lambda x: abs(x.seed)
                    )
                    raise self._explain(name, leak)

    def _try(self, name: str, positions: Numbers, trial: int) -> tuple[int, dict[str, ModelOutput]]:
        """The outputs for varied inputs. If the model cannot take those, they are varied less."""
        with suppress(Exception):
            found = self._call(self._inputs(positions, trial + 1))[1]
            if _count_nans(found) <= _count_nans(self._original):
                return trial + 1, found
        try:
            return -trial - 1, self._call(self._inputs(positions, -trial - 1))[1]
        except Exception as error:
            error.add_note(f"{name} had varied some values of {', '.join(self._varied)}")
            raise

    def _explain(self, name: str, leak: _Leak) -> Exception:
        (first, before), (second, after) = (
            self._call(inputs, traces=True)
            for inputs in ({}, self._inputs(leak.positions, leak.seed))
        )
        y, place = before[leak.output], leak.element
        if self._has_changed(leak, before):
            return ArgumentError(
                f"two calls with the same inputs give different values of {leak.output}",
                remedy="keep the model's state in its modules, and draw its noise with gradten",
            ).during(name)
        is_apart = partial(
            _positions.keeps_positions_apart, varied=leak.positions, is_sequence=self._is_sequence
        )
        flat = int(np.ravel_multi_index(place, y.values.shape)) if place else 0
        culprit = find_culprit(first, second, y.array, flat, is_apart)
        values = (
            f"{_positions.as_number(each[leak.output].values)[place]:.6g}"
            for each in (before, after)
        )
        rows = [
            *(self._subject.describe(culprit) if culprit else ()),
            ("change", " to ".join(values)),
        ]
        is_batch_norm = culprit is not None and "batch_norm" in culprit.operation
        return StructureError(
            f"{_index_text(leak.output, y.names, place)} depends on {self._narrow(leak)}",
            remedy=_BATCH_NORM if is_batch_norm else _GUESSED if self._is_guessing else None,
        ).during(name, rows)

    def _has_changed(self, leak: _Leak, found: Mapping[str, ModelOutput]) -> bool:
        a, b = self._original[leak.output].values, found[leak.output].values
        return a.shape != b.shape or bool(change(a, b)[leak.element])

    def _narrow(self, leak: _Leak) -> str:
        """Name an input, and as few of its positions as still change the element."""

        def leaks(chosen: Numbers, labels: Iterable[str]) -> bool:
            positions = np.zeros(leak.positions.shape, bool)
            positions.flat[chosen] = True
            return self._has_changed(
                leak, self._call(self._inputs(positions, leak.seed, labels))[1]
            )

        chosen, labels = np.flatnonzero(leak.positions), list(self._varied)
        if len(labels) > 1:
            labels = next(([label] for label in labels if leaks(chosen, [label])), labels)
        while len(chosen) > 1:
            half = next((x for x in np.array_split(chosen, 2) if leaks(x, labels)), None)
            if half is None:
                break
            chosen = half
        each = self._varied[labels[0]]
        index = dict(
            zip(each.axes, map(int, np.unravel_index(chosen[0], leak.positions.shape)), strict=True)
        )
        text = _index_text(
            labels[0], each.tensor.names, [index.get(a, ":") for a in range(each.values.ndim)]
        )
        text += f", with {len(chosen) - 1} more of its positions" * (len(chosen) > 1)
        return " and ".join([text, *labels[1:]])


_GUESSED = "if this output lacks the dim, and has another of that size, leave the output out"
_BATCH_NORM = "in training mode it mixes all positions; if that is meant, test after model.eval()"


def _count_nans(outputs: Mapping[str, ModelOutput]) -> int:
    return sum(int(np.isnan(_positions.as_number(y.values)).sum()) for y in outputs.values())


def _index_text(label: str, names: Sequence[str | None], index: Sequence[object]) -> str:
    parts = (
        f"{name}={i}" if name and i != ":" else str(i) for name, i in zip(names, index, strict=True)
    )
    return f"{label} at [{', '.join(parts)}]" if names else label


def _resized(x: Tensor, axes: Sequence[int], size: int) -> Tensor:
    values = values_of(x)
    for axis in axes:
        values = values.take(np.arange(size), axis, mode="wrap")
    return tensor_like(x, values)


def _with_visible(reading: Reading, visible: Callable[[int], int], count: int) -> Reading:
    last = [visible(i) for i in range(len(reading.last))]
    if not all(isinstance(each, int | np.integer) for each in last):
        raise ArgumentError(f"visible must give an int, got {last[0]!r}")
    return Reading(reading.axis, np.zeros(len(last), int), np.clip(last, -1, count - 1))
