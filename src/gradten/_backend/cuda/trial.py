"""A library's kernel is compared with ours before it is trusted."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence

from gradten._backend.cuda.device import Device, type_of
from gradten._backend.cuda.nvidia import Declined
from gradten._backend.cuda.pointwise import pointwise
from gradten._backend.cuda.reduce import reduce
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.formula import formula

SQUARED_GAP = formula("squared_gap", lambda a, b: (a - b) * (a - b))

_OF_ITSELF, _OF_ALL = 0.1, 1e-3
"""How far a result may be off, by its own norm and by that of all. Rounding is far below this."""


def _squared_distance(device: Device, a: Array, b: Array | float) -> float:
    own = type_of(a)
    gaps = ArrayType(own.shape, "float32")
    gap = pointwise(
        device, SQUARED_GAP, [own, None if isinstance(b, float) else own], "float32", gaps
    )
    total = reduce(device, "sum", gaps, tuple(range(a.ndim)), ArrayType((), "float32"))
    return float(total(gap(a, b)).get())


def on_trial(
    device: Device,
    name: str,
    theirs: Kernel,
    own: Kernel,
    compared: Callable[[Array], Sequence[Array]] = tuple,
) -> Kernel:
    """`theirs`, once it has agreed with `own` on operands of the same strides. That waits, once.

    It raises `Declined` where the two have differed. `compared` picks the arrays from a result.
    """
    verdicts: dict[object, bool] = {}

    def kernel(*arrays: Array | None) -> Array:
        layout = tuple(None if x is None else x.strides for x in arrays)
        if verdicts.get(layout):
            return theirs(*arrays)
        if layout in verdicts or device.capture.key is not None:
            raise Declined(f"{name} has not passed its trial")
        actual, expected = theirs(*arrays), own(*arrays)
        pairs = list(zip(compared(actual), compared(expected), strict=True))
        norms = [math.sqrt(_squared_distance(device, b, 0.0)) for _, b in pairs]
        if not 0 < sum(norms) < math.inf:
            return expected  # Zeros prove nothing, nor does a gradient that overflowed.
        verdicts[layout] = all(
            math.sqrt(_squared_distance(device, *pair)) <= _OF_ITSELF * norm + _OF_ALL * sum(norms)
            for pair, norm in zip(pairs, norms, strict=True)
        )
        if verdicts[layout]:
            return actual
        message = f"{name} is not used for these sizes, because it disagrees with gradten's own"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return expected

    return kernel
