"""The rule of `buffer`."""

from dataclasses import replace

from gradten._rules.common.table import Rule, register
from gradten._spec import dtypes
from gradten._spec.spec import Spec


def _buffer(input: Spec) -> Spec:
    """A module may move or convert its state, so the device and exact float dtype are unchecked."""
    floats = dtypes.FLOATS if input.dtype & dtypes.FLOATS else frozenset()
    return replace(input, gradient=False, device=None, dtype=input.dtype | floats)


buffer: Rule[Spec] = register("buffer", _buffer)
