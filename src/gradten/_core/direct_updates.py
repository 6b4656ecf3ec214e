"""The usual case of `x += y` and its kin, in which one kernel can write straight to `x`."""

from __future__ import annotations

from gradten._core.aliases import SAME, View
from gradten._core.autograd import recording
from gradten._core.dispatch import Op, Operand
from gradten._core.interception import any_interceptor
from gradten._core.storage import Value
from gradten._core.type_aliases import Tensor
from gradten._core.writing import NO_ARRAYS
from gradten.errors import TensorError


def combine_directly(op: Op, target: Tensor, other: Operand, writer: str) -> bool:
    """Let the pointwise `op` of `target` and `other` write to `target`, if that is safe.

    The target may also be the `.data` of a tensor. If the result is false, nothing is written, and
    the caller goes on with `writing.update`.
    """
    value, given = target._value, other._value
    if any_interceptor:
        return False
    root = value if value.root is None else _owner_of_data(value)
    if root is None or root.origin is not None:
        return False
    if given.root is not None and (given.root is root or given.root is root.twin):
        return False
    try:
        if (value.node is not None or given.node is not None) and recording.get():
            return False
        plan = op.plan(target._meta, other._meta)
        if plan.meta is not target._meta or not plan.pointwise:
            return False
        # A claim that is left now is a loan, and the other library may share it with `other`.
        if not root.is_writable(root is not value) or root.pin is not None:
            return False
        data, array = root.data, given.data
        if isinstance(data, NO_ARRAYS) or isinstance(array, NO_ARRAYS):
            return False
        plan.kernel(data, array, out=data)
    except (TensorError, MemoryError):
        return False  # Nothing is written yet, and `update` explains the error.
    root.finish_write(writer)
    return True


def _owner_of_data(value: Value) -> Value | None:
    """The value of `x`, if `value` is that of `x.data` for a tensor `x` that is no view."""
    if not isinstance(value, View) or value.link[0] is not SAME or value.link[3] is not value.root:
        return None
    origin = value.root.origin
    owner = origin and origin.value()
    return owner if owner and owner.twin is value.root else None
