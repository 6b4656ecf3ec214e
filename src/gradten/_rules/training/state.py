"""The rule of `buffer`, and what a module's `to` does to the dtype of its state."""

from dataclasses import replace

from gradten._rules.common.table import rule
from gradten._spec import dtypes
from gradten._spec.dtypes import DType, DTypes
from gradten._spec.spec import Spec


def after_conversion(own: DType, target: DType) -> DType:
    """The dtype of a module's tensor after `to(target)`. A complex one takes only the precision."""
    if own.is_complex:
        return target.to_complex()
    return target if own.is_floating_point else own


def converted(own: DTypes, targets: DTypes) -> DTypes:
    """`after_conversion`, for dtypes that are not fully known."""
    return frozenset(after_conversion(each, target) for each in own for target in targets)


AS_BUFFER = "wrap it in gt.buffer(...), with persistent=False if the state dict should not hold it"


@rule
def buffer(input: Spec) -> Spec:
    """A module may move or convert its state, so the device and exact float dtype are unchecked."""
    dtype = converted(input.dtype, dtypes.INEXACT)
    return replace(input, gradient=False, device=None, dtype=dtype)
