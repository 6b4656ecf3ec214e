"""Rules for `flip`, `roll` and `rot90`."""

from contextlib import suppress

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, axis_at, positions
from gradten._rules.common.shapes import as_int, as_items
from gradten._rules.common.table import rule, shape_rule
from gradten._rules.common.values import UNKNOWN, Repeated
from gradten._spec.printing import count
from gradten._spec.spec import ANY_NAME, Axis, Dims, Spec
from gradten.errors import ArgumentError


def _same(shape: Dims, dims: object) -> Dims:
    """Check that `dims` select dims of `shape`, and return `shape`."""
    with suppress(Undecided):
        positions(shape, dims)
    return shape


@rule
def flip(input: Spec, each: object = (), dims: object = None) -> Spec:
    require_dense(input)
    if each != () and dims is not None and dims != UNKNOWN and each != UNKNOWN:
        raise ArgumentError("the dims are given twice")
    dims = each if each not in ((), UNKNOWN) or dims is None else (dims,)
    if dims == ():
        raise ArgumentError("expected the dims to reverse")
    chosen = dims[0] if isinstance(dims, tuple) and len(dims) == 1 else dims
    return input.shaped(_same(input.shape, chosen))


@rule
def roll(input: Spec, shifts: object, dims: object = None) -> Spec:
    require_dense(input)
    amounts, chosen = (value if isinstance(value, tuple) else (value,) for value in (shifts, dims))
    open_ended = any(isinstance(item, Repeated) or item == UNKNOWN for item in (*amounts, *chosen))
    for amount in amounts:
        if not isinstance(amount, Repeated):
            as_int("a shift", amount)
    if not open_ended and len(amounts) != len(chosen):
        raise ArgumentError(f"got {count(len(amounts), 'shift')} for {count(len(chosen), 'dim')}")
    return input if dims is None else input.shaped(_same(input.shape, chosen))


@shape_rule
def rot90(input: Spec, k: object = 1, dims: object = (0, 1)) -> Dims:
    turns, pair = as_int("k", k), as_items("dims", dims)
    if len(pair) != 2:
        raise ArgumentError(f"dims must be two dims, got {len(pair)}")
    shape = list(input.shape)
    first, second = positions(input.shape, pair)
    height, width = (axis_at(input.shape, index).size for index in (first, second))
    if not isinstance(turns, int):
        shape[first] = shape[second] = Axis(ANY_NAME, height if height == width else None)
    elif turns % 2:
        shape[first], shape[second] = Axis(None, width), Axis(None, height)
    return tuple(shape)
