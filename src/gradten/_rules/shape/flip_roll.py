"""Rules for `flip` and `roll`."""

from contextlib import suppress

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, positions
from gradten._rules.common.shapes import as_int
from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, Repeated
from gradten._spec.printing import count
from gradten._spec.spec import Dims, Spec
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
