"""The rule of `buffer`."""

from dataclasses import replace

from gradten._rules.common.table import rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec


@rule
def buffer(input: Spec) -> Spec:
    """A module may move or convert its state, so the device and exact float dtype are unchecked."""
    floats = dtypes.FLOATS if input.dtype & dtypes.FLOATS else frozenset()
    return replace(input, gradient=False, device=None, dtype=input.dtype | floats)
