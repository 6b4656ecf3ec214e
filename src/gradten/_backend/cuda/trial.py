"""A library's kernel is compared with ours before it is trusted."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence

from gradten._backend.cuda.device import Gpu, type_of
from gradten._backend.cuda.nvidia import Declined
from gradten._backend.cuda.pointwise import pointwise
from gradten._backend.cuda.reduce import reduce
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.formula import formula

SQUARED_GAP = formula("squared_gap", lambda a, b: (a - b) * (a - b))

_OF_ITSELF, _OF_ALL = 0.1, 1e-3
"""The error allowed, as shares of one result's norm and of all results'. Rounding is far less."""


def _squared_distance(device: Gpu, a: Array, b: Array | float) -> float:
    operand = type_of(a)
    gaps = ArrayType(operand.shape, "float32")
    operands = [operand, None if isinstance(b, float) else operand]
    gap = pointwise(device, SQUARED_GAP, operands, "float32", gaps)
    total = reduce(device, "sum", gaps, tuple(range(a.ndim)), ArrayType((), "float32"))
    return float(total(gap(a, b)).get())


def verify_first(
    device: Gpu,
    name: str,
    theirs: Kernel,
    ours: Kernel,
    compared: Callable[[Array], Sequence[Array]] = tuple,
) -> Kernel:
    """`theirs`, once it has agreed with `ours` on operands of the same strides.

    The comparison waits for the device. For strides on which the two have differed, the kernel
    raises `Declined`. `compared` picks the arrays to compare from a result.
    """
    verdicts: dict[object, bool] = {}

    def kernel(*arrays: Array | None) -> Array:
        layout = tuple(None if x is None else x.strides for x in arrays)
        if verdicts.get(layout):
            return theirs(*arrays)
        if layout in verdicts or device.capture.key is not None:
            raise Declined(f"{name} has not passed its trial")
        actual, expected = theirs(*arrays), ours(*arrays)
        pairs = list(zip(compared(actual), compared(expected), strict=True))
        norms = [math.sqrt(_squared_distance(device, b, 0.0)) for _, b in pairs]
        if not 0 < sum(norms) < math.inf:
            return expected  # Zeros or infinities would prove nothing, so try again next time.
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
