"""The negative log likelihood, from the kernels that every back end has."""

from __future__ import annotations

from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._formulas.losses.classification import PICKED_LOSS
from gradten._formulas.pointwise.arithmetic import DIV, MUL
from gradten._formulas.pointwise.comparison import NE


def compose(
    backend: Backend, x: ArrayType, axis: int, ignore_index: int, mean: bool, operation: str
) -> Kernel:
    """See `Backend.negative_log_likelihood`. It never waits for a device."""
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    index, mask, values = (ArrayType(shape, dtype) for dtype in ("int64", "bool", x.dtype))
    scalar, axes = ArrayType((), x.dtype), tuple(range(len(shape)))
    differs = backend.pointwise(NE, [index, None], "int64", mask)
    keep = backend.pointwise(MUL, [index, mask], "int64", index)
    pick = backend.gather(x, index, axis, operation)
    losses = backend.pointwise(PICKED_LOSS, [mask, values], x.dtype, values)
    total = backend.reduce("sum", values, axes, scalar)
    count_type = ArrayType((), "int64")
    count = backend.reduce("sum", mask, axes, count_type)
    divide = backend.pointwise(DIV, [scalar, count_type], x.dtype, scalar)

    def kernel(x: Array, labels: Array) -> Array:
        labels = backend.reshape(labels, shape)
        counted = differs(labels, ignore_index)
        loss = total(losses(counted, pick(x, keep(labels, counted))))
        return divide(loss, count(counted)) if mean else loss

    return kernel
