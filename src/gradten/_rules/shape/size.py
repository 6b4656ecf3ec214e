"""The rule of `size`."""

from contextlib import suppress

from gradten._rules.common.selection import Undecided, position
from gradten._rules.common.table import rule
from gradten._spec.spec import Spec


@rule
def size(input: Spec, dim: object = None) -> None:
    if dim is not None:
        with suppress(Undecided):
            position(input.shape, dim)
