"""Sizes that depend on the data, and the numbers that they could equal only by accident.

An opaque size may equal any number, so most uses of one are accepted. The exceptions are here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gradten._checker import integers
from gradten._checker.run import Run
from gradten._spec import dtypes, sizes
from gradten._spec.sizes import Poly, Size
from gradten._spec.spec import Axis, Spec

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application
    from gradten._checker.libraries.tensors.tensor import Tensor

_SELECTING = ("indexing", "masked_select", "nonzero", "argwhere", "where")
_VARYING = {"pad_sequence": "longest", "unique": "distinct"}
_READING = ("tensor", "as_tensor", "from_numpy")


def _varying(run: Run) -> dict[Size, Size]:
    """The sizes that are expected to change with the data. A mask's count maps to its total."""
    return {}


def count_of(run: Run, mask: Tensor) -> Size:
    """How many elements of a mask are true."""
    own = mask.now(run)
    if own.number is not None:
        return own.number
    total = sizes.product(getattr(item, "size", None) for item in own.made_spec.shape)
    count = integers.some_int(run, 0, total, "selected")
    run.state(_varying)[count] = total
    own.number = None if own.is_joined or own.fields else count
    return count


def with_measured_sizes(call: Application, spec: Spec) -> Spec:
    """Give each size that an operation takes from the data a variable, which equals itself."""
    run, name = call.run, call.name
    unknown = [item for item in spec.shape if isinstance(item, Axis) and item.size is None]
    if not unknown or name not in (*_SELECTING, *_VARYING, *_READING):
        return spec
    masks = [each for each in call.tensors if each.spec(run).dtype == dtypes.BOOLS]
    masks = [each for each in masks if each is not call.first or len(call.tensors) == 1]
    has_gaps = any(
        getattr(x, "size", None) is None for t in call.tensors for x in t.spec(run).shape
    )

    def measure() -> Size:
        if name in _SELECTING:
            is_plain = len(masks) == len(unknown) == 1 and not (has_gaps or call.unknowns)
            is_index = name != "indexing" or masks != [call.first]
            return count_of(run, masks[0]) if is_plain and is_index else None
        size = integers.some_int(run, name=_VARYING.get(name, ""))
        if name in _VARYING:
            run.state(_varying)[size] = None
        return size

    return spec.shaped(
        replace(item, size=measure()) if item in unknown and isinstance(item, Axis) else item
        for item in spec.shape
    )


class Judge:
    """Says whether an opaque size may equal another size, in a call with these operands."""

    def __init__(self, run: Run, operands: Sequence[Spec]) -> None:
        self._run = run
        self._operands = operands
        self._refuted: set[Size] = set()

    def __call__(self, a: int | Poly, b: int | Poly) -> bool:
        if any(var.scope.startswith(sizes.LENIENT) for x in (a, b) for var in sizes.variables(x)):
            return True
        if integers.compare(self._run, "eq", a, b) is False:
            return False
        for size, other in ((a, b), (b, a)):
            # A size that was meant for another place is not meant to be broadcast either.
            if self._is_accident(size, other) or (other == 1 and size in self._refuted):
                self._refuted.add(size)
                return False
        return True

    def _is_accident(self, size: Size, other: Size) -> bool:
        varying = self._run.state(_varying)
        if varying.get(size) == other != 1:
            return True  # The mask would have to select everything.
        if not isinstance(other, int) or len(self._operands) < 2:
            return False
        # In `[edges] * [edges, 8]`, the two dims of one operand have been mixed up.
        shapes = [[getattr(item, "size", None) for item in x.shape] for x in self._operands]
        holders = [shape for shape in shapes if size in shape]
        is_apart = len(holders) > 1 or (size in varying and other != 1)
        return is_apart and any(other in shape for shape in holders)
