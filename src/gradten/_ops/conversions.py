"""Changing a tensor's dtype or device, reading its values, and writing them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from gradten._autograd import leaf
from gradten._ops.dispatch import Derivative, Plan, apply, check, operation
from gradten._rules import conversions as rules
from gradten._storage import Meta, pin_device
from gradten._tensor import Tensor
from gradten.backend.protocol import Array, Kernel
from gradten.errors import GradientError

if TYPE_CHECKING:
    from numpy.typing import NDArray


def copier(source: Meta, result: Meta) -> Kernel:
    """A kernel that copies data to the dtype and device of `result`."""
    dtype = result.array_type.dtype
    if source.device == result.device:
        backend = source.backend
        return partial(backend.sparse.astype if source.sparse else backend.astype, dtype=dtype)

    def move(array: Array, dtype: str) -> Array:
        # The conversion copies, so that the two devices' arrays never share memory.
        return result.backend.astype(result.backend.from_host(source.backend.to_host(array)), dtype)

    def move_sparse(array: Array) -> Array:
        coordinates, values = source.backend.sparse.entries(array)
        return result.backend.sparse.from_entries(
            move(coordinates, "int64"), move(values, dtype), result.shape
        )

    return move_sparse if source.sparse else partial(move, dtype=dtype)


@operation(rules.to)
def _TO(result: Meta, x: Meta, *_: object) -> Plan:
    return Plan(copier(x, result), Derivative(lambda g: g.to(dtype=x.dtype, device=x.device)))


def to(x: Tensor, targets: tuple[object, ...], dtype: object, device: object) -> Tensor:
    options = (tuple(map(pin_device, targets)), dtype, pin_device(device))
    if check(rules.to, (x,), *options) is x._meta:
        return x
    result: Tensor = apply(_TO, (x,), options)
    if x._value.is_parameter and result.requires_grad:
        # It stays a parameter, with a `.grad` of its own, and still passes gradients back to `x`.
        value = result._value
        value.node = value.leaf = value.node or leaf()
        value.node.keeps = value.is_parameter = True
    return result


def to_numpy(x: Tensor) -> NDArray[Any]:
    """A read-only array that keeps today's values, whatever is written to `x` later."""
    check(rules.numpy, (x,))
    array = x._meta.backend.to_host(x._value.data).view()
    array.flags.writeable = False
    x._value.shared = True
    return array


def read(x: Tensor) -> NDArray[Any]:
    """The values, for use at once."""
    return x._meta.backend.to_host(x._value.data)


def assign(target: Tensor, source: Tensor) -> None:
    check(rules.assign, (target, source))
    value, meta = target._value, target._meta
    if value.node is not None and value.leaf is None:
        raise GradientError(
            f"the target is a result of {value.node.operation}, and would lose its gradient",
            remedy="assign to the tensor that was created with requires_grad=True",
        ).during("assign", rules.assign.operands(meta.spec, source._meta.spec))
    if meta.sparse:
        value.data = source._value.data
    elif value.shared:
        value.data, value.shared = copier(meta, meta)(source._value.data), False
    else:
        meta.backend.write(value.data, source._value.data)
    value.overwritten_by("assign")
    if value.leaf is not None:
        value.node = value.leaf
        value.leaf.edges = []
