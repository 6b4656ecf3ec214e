"""The rule of `tensordot`."""

from gradten._rules.common.fitting import around, require_fit
from gradten._rules.common.operands import ARITHMETIC, combine, require_dtype
from gradten._rules.common.selection import Undecided, axis_at, or_unchecked, positions
from gradten._rules.common.shapes import as_count, as_items, one_group
from gradten._rules.common.table import rule
from gradten._spec.printing import count
from gradten._spec.spec import Dims, Spec
from gradten.errors import ArgumentError

_SUMMED = "the dims to sum over"


@rule
def tensordot(a: Spec, b: Spec, dims: object = 2) -> Spec:
    result = combine(a, b)
    require_dtype(result, ARITHMETIC, "the operands")
    return result.shaped(_remaining(a.shape, b.shape, dims))


def summed_places(a: Dims, b: Dims, dims: object) -> tuple[list[int], list[int]]:
    """The places of the dims that two lists select, one in each shape."""
    lists = as_items("dims", dims)
    if len(lists) != 2:
        raise ArgumentError(f"dims must be a count or two lists of dims, got {dims!r}")
    left, right = (positions(shape, each) for shape, each in zip((a, b), lists, strict=True))
    if len(left) != len(right):
        raise ArgumentError(f"dims lists {count(len(left), 'dim')} of a, and {len(right)} of b")
    return left, right


@or_unchecked
def _remaining(a: Dims, b: Dims, dims: object) -> Dims:
    if isinstance(dims, tuple):
        left, right = summed_places(a, b, dims)
        for i, j in zip(left, right, strict=True):
            require_fit(_SUMMED, axis_at(a, i), axis_at(b, j))
        kept = [item for i, item in enumerate(a) if i not in left]
        return one_group(kept + [item for j, item in enumerate(b) if j not in right])
    number = as_count("dims", dims)
    if not isinstance(number, int):
        raise Undecided
    (_, front, last), (first, back, _) = around(a, 0, number, "a"), around(b, number, 0, "b")
    for pair in zip(last, first, strict=True):
        require_fit(_SUMMED, *pair)
    return one_group((*front, *back))
