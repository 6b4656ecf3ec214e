"""Sizes that depend on the data, and the numbers that they could equal only by accident.

An opaque size may equal any number, so most uses of one are accepted. The exceptions are here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from gradten._checker import integers, joining
from gradten._checker.run import Run
from gradten._spec import dtypes, sizes
from gradten._spec.sizes import Poly, Size
from gradten._spec.spec import Axis, Spec

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application
    from gradten._checker.libraries.tensors.tensor import Tensor

_SELECTING = ("indexing", "masked_select", "nonzero", "argwhere")
_THRESHOLDS = ("ne", "lt", "le", "gt")
_MEASURING = ("tensor", "as_tensor", "from_numpy", "cat", "repeat_interleave")


class _Varying(NamedTuple):
    """What is known of a size that is expected to change with the data."""

    total: Size = None
    """For the count of a mask, the number of the mask's elements."""
    may_be_one: bool = False


def _varying(run: Run) -> dict[Size, _Varying]:
    return {}


def count_of(run: Run, mask: Tensor) -> Size:
    """How many elements of a mask are true."""
    own = mask.now(run)
    if own.number is not None:
        return own.number
    total = sizes.product(_sizes_of(own.made_spec))
    count = integers.some_int(run, 0, total, "selected")
    # `x[ids == 3]` may be meant to select one row, which then broadcasts.
    run.state(_varying)[count] = _Varying(total, may_be_one=own.operation not in _THRESHOLDS)
    own.number = None if own.is_joined or own.fields else count
    return count


def _sizes_of(spec: Spec) -> list[Size]:
    return [item.size if isinstance(item, Axis) else None for item in spec.shape]


def with_measured_sizes(call: Application, spec: Spec) -> Spec:
    """Give each size that an operation takes from the data a variable, which equals itself."""
    if call.name not in (*_SELECTING, *_MEASURING, "pad_sequence"):
        return spec
    unknown = [item for item in spec.shape if isinstance(item, Axis) and item.size is None]
    if not unknown or (len(unknown) > 1 and call.name not in _MEASURING):
        return spec
    return spec.shaped(
        replace(item, size=_measure(call)) if isinstance(item, Axis) and item.size is None else item
        for item in spec.shape
    )


def _measure(call: Application) -> Size:
    run = call.run
    if call.name in _MEASURING:
        return integers.some_int(run)
    shapes = [_sizes_of(each.spec(run)) for each in call.tensors]
    if call.name == "pad_sequence":
        bounds = [integers.interval(run, shape[0]) for shape in shapes if shape]
        high = max(high for _, high in bounds) if bounds and not call.unknowns else inf
        longest = integers.some_int(run, 0, integers.as_bound(high), "longest")
        run.state(_varying)[longest] = _Varying()
        return longest
    candidates = call.tensors[call.name in ("indexing", "masked_select") :]
    masks = [each for each in candidates if each.spec(run).dtype == dtypes.BOOLS]
    has_gaps = call.unknowns or any(None in shape for shape in shapes)
    is_spread = call.name == "masked_select" and shapes[0] != shapes[-1]
    return count_of(run, masks[0]) if len(masks) == 1 and not (has_gaps or is_spread) else None


class Judge:
    """Says whether an opaque size may equal another size, in a call with these operands.

    A rule that broadcasts asks about the other operand's size first, and then about 1.
    """

    def __init__(self, run: Run, operands: Sequence[Spec]) -> None:
        self._run = run
        self._operands = operands
        self._refuted: set[Size] = set()

    def __call__(self, a: int | Poly, b: int | Poly) -> bool:
        if any(var.scope.startswith(sizes.LENIENT) for x in (a, b) for var in sizes.variables(x)):
            return True
        for size, other in ((a, b), (b, a)):
            varying = self._run.state(_varying).get(size)
            if varying and varying.total == other != 1:
                # The mask would have to select everything.
                self._refuted |= set() if varying.may_be_one else {size}
                return False
            # A size that was meant for another place is not meant to be broadcast either.
            if self._is_accident(size, other) or (other == 1 and size in self._refuted):
                self._refuted.add(size)
                return False
        return integers.may_equal(self._run, a, b)

    def _is_accident(self, size: Size, other: Size) -> bool:
        if not isinstance(other, int) or len(self._operands) < 2:
            return False
        if not sizes.variables(size).isdisjoint(self._run.state(joining.joined_variables)):
            return False  # The call may be reached only on the path on which the sizes are equal.
        # In `[edges] * [edges, 8]`, the two dims of one operand have been mixed up.
        holders = [shape for shape in map(_sizes_of, self._operands) if size in shape]
        is_apart = len(holders) > 1 or (size in self._run.state(_varying) and other != 1)
        return is_apart and any(other in shape for shape in holders)
