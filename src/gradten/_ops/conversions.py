"""Changing a tensor's dtype or device, and reading its values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from gradten._backend.protocol import Array, Kernel
from gradten._core.aliases import ancestry
from gradten._core.arguments import foreign
from gradten._core.autograd import leaf
from gradten._core.boundary import public
from gradten._core.dispatch import (
    Derivative,
    Plan,
    apply,
    check,
    is_small_part,
    kept,
    operation,
    reveal,
)
from gradten._core.storage import Meta, is_tensor, pin_device, role_of
from gradten._rules import conversions as rules
from gradten._spec.kinds import CPU, CUDA

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gradten._spec.dtypes import DType
    from gradten._tensor.type_aliases import DeviceLike, Tensor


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


def _target(value: object) -> object:
    known = value is None or isinstance(value, type | str | CPU | CUDA)
    if known:
        return pin_device(value)
    return value._meta.spec if is_tensor(value) else foreign(value)


@public
def to(
    x: Tensor,
    /,
    *targets: DType | DeviceLike | Tensor,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    non_blocking: bool = False,
) -> Tensor:
    """The tensor in another dtype, on another device, or both. Itself if nothing changes.

    A tensor as the target stands for its dtype and device. `non_blocking` has no effect.

    >>> gt.tensor([1, 2]).to(gt.float64).dtype
    gradten.float64
    """
    options = (tuple(map(_target, targets)), _target(dtype), _target(device))
    if check(rules.to, (x,), *options) is x._meta:
        return x
    result: Tensor = apply(_TO, (x,), options)
    value = result._value
    value.__class__ = role_of(x._value)
    if x._value.is_parameter and result._meta.requires_grad:
        value.is_parameter = True
        if x._value.node is not None:
            # Unless frozen, it has a `.grad` of its own, and still passes gradients back to `x`.
            value.node = value.leaf = value.node or leaf()
            value.node.keeps = True
    return result


@public
def numpy(x: Tensor, /) -> NDArray[Any]:
    """A read-only array that keeps today's values, whatever is written to `x` later."""
    check(rules.numpy, (x,))
    array = read(x, "numpy")
    if isinstance(x._meta.device, CPU):
        root, steps = ancestry(x)
        array = array.copy() if steps and is_small_part(x.numel(), root.numel()) else kept(x)
    array = array.view()
    array.flags.writeable = False
    return array


def read(x: Tensor, operation: str = "read", sizing: bool = False) -> NDArray[Any]:
    """The values, for use at once."""
    data = reveal(x, operation, sizing)
    return x._meta.backend.to_host(data)


@public
def item(x: Tensor, /) -> float:
    """The only element, as a Python number: a float, an int or a bool, as the dtype is."""
    check(rules.item, (x,))
    number: float = read(x, "item").item()
    return number


@public
def tolist(x: Tensor, /) -> Any:
    """The values as nested lists of Python numbers."""
    check(rules.tolist, (x,))
    return read(x, "tolist").tolist()


class Methods:
    __slots__ = ()

    item = item
    numpy = numpy
    to = to
    tolist = tolist
