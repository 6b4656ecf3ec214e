"""Rules for `searchsorted`, `bucketize` and `isin`."""

from dataclasses import replace

from gradten._rules.common.fitting import around, exactly, match_shapes
from gradten._rules.common.operands import (
    as_indices,
    combine,
    require_dense,
    require_dtype,
    require_ordered,
)
from gradten._rules.common.table import rule
from gradten._rules.common.values import Unknown, as_choice, as_flag, check_fits, check_number
from gradten._spec import dtypes
from gradten._spec.spec import ANY_SHAPE, Axis, Spec
from gradten.errors import ArgumentError


@rule
def searchsorted(
    sorted_sequence: Spec, input: object, right: object = False, side: object = None
) -> Spec:
    require_ordered(sorted_sequence, input)
    after = as_flag("right", right)
    if side is not None and as_choice("side", side, ("left", "right")) == "left" and after:
        raise ArgumentError("side is 'left', but right is True")
    _, rows, _ = around(sorted_sequence.shape, 0, 1, "sorted_sequence")
    if not isinstance(input, Spec):
        check_number("input", input)
        check_fits(input, sorted_sequence.dtype)
        shape = ANY_SHAPE if input == Unknown() else ()
        input = sorted_sequence.shaped(shape)
    result = as_indices(combine(sorted_sequence, input))
    if any(isinstance(item, Axis) for item in rows):
        _, batch, _ = around(input.shape, 0, 1, "with several rows to search, input")
        match_shapes(batch, rows, "the dims before the last differ: {1} and {0}")
    return result.shaped(input.shape)


@rule
def isin(
    elements: Spec, test_elements: object, assume_unique: object = False, invert: object = False
) -> Spec:
    require_dense(elements)
    require_dtype(elements, dtypes.ORDERED, "elements")
    as_flag("assume_unique", assume_unique)
    as_flag("invert", invert)
    kinds = elements
    if isinstance(test_elements, Spec):
        kinds = combine(elements, test_elements)
    else:
        check_number("test_elements", test_elements)
        check_fits(test_elements, elements.dtype)
    return replace(kinds, gradient=False, dtype=dtypes.BOOLS, shape=elements.shape)


@rule
def bucketize(input: object, boundaries: Spec, right: object = False) -> Spec:
    vector = boundaries.shaped(exactly(boundaries.shape, 1, "boundaries"))
    return searchsorted.function(vector, input, right)
