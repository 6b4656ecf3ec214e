"""Changing a tensor's dtype or device: `to`, and its short forms such as `float` and `cuda`."""

from __future__ import annotations

from functools import partial

from gradten._backend.protocol import Array, Kernel
from gradten._core.arguments import foreign
from gradten._core.autograd import leaf
from gradten._core.batching import leading
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Plan, apply, check, operation
from gradten._core.storage import Handle, Meta, is_tensor, pin_device, role_of
from gradten._core.type_aliases import DeviceLike, Tensor
from gradten._ops.pointwise.primitives import real_part
from gradten._rules.convert import dtype_device as rules
from gradten._spec import dtypes
from gradten._spec import memory_formats as formats
from gradten._spec.dtypes import DType
from gradten._spec.kinds import CPU, CUDA


def copier(source: Meta, result: Meta) -> Kernel:
    """A kernel that copies data to the dtype and device of `result`."""
    dtype = result.array_type.dtype
    if source.device == result.device:
        if source.sparse:
            return partial(source.backend.sparse.astype, dtype=dtype)
        return source.backend.converter(source.array_type, dtype)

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
    back = (), x.dtype, x.device

    def derivative(gradient: Tensor) -> Tensor:
        share = gradient if x.dtype.is_complex else real_part(gradient)
        return share if check(rules.to, (share,), *back) is share._meta else _converted(share, back)

    return Plan(copier(x, result), Derivative(derivative), batch=leading())


def _target(value: object) -> object:
    if value is None or isinstance(value, (type, CPU)):
        return value
    if isinstance(value, (str, CUDA)):
        return pin_device(value)
    return value._meta if is_tensor(value) else foreign(value)


@public
def to(
    x: Tensor,
    /,
    *targets: DType | DeviceLike | Tensor,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    non_blocking: bool = False,
    memory_format: formats.memory_format | None = None,
) -> Tensor:
    """The tensor in another dtype, on another device, or both. Itself if nothing changes.

    A tensor as the target stands for its dtype and device. `non_blocking` has no effect.

    >>> gt.tensor([1, 2]).to(gt.float64).dtype
    gradten.float64
    """
    if memory_format is formats.contiguous_format:
        x = x.contiguous()
    if len(targets) == 1 and dtype is None and device is None and isinstance(x, Handle):
        (target,) = targets
        if target is x._meta.dtype or target is x._meta.device:
            return x
    options = (
        (_target(targets[0]),) if len(targets) == 1 else tuple(map(_target, targets)),
        None if dtype is None else _target(dtype),
        None if device is None else _target(device),
    )
    if check(rules.to, (x,), options[0], options[1], options[2]) is x._meta:
        return x
    return _converted(x, options)


def _converted(x: Tensor, options: tuple[object, ...]) -> Tensor:
    """`to`, with `options` that the rule has accepted and that change the type."""
    result: Tensor = apply(_TO, (x,), options)
    value = result._value
    if x._value.is_buffer:
        value.__class__ = role_of(x._value)
    if x._value.is_parameter and result._meta.requires_grad and not x._value.stands_in:
        value.is_parameter = True
        if x._value.node is not None:
            # The converted parameter gets its own `.grad`, and still passes gradients back to `x`.
            value.node = value.leaf = value.node or leaf()
            value.node.keeps_grad = True
    return result


def _convert(x: Tensor, dtype: DType) -> Tensor:
    if check(rules.CONVERSIONS[dtype], (x,)) is x._meta:
        return x
    return _converted(x, ((), dtype, None))


@public
def to_float16(x: Tensor, /) -> Tensor:
    """`x.to(gt.float16)`."""
    return _convert(x, dtypes.float16)


@public
def to_bfloat16(x: Tensor, /) -> Tensor:
    """`x.to(gt.bfloat16)`."""
    return _convert(x, dtypes.bfloat16)


@public
def to_float32(x: Tensor, /) -> Tensor:
    """`x.to(gt.float32)`."""
    return _convert(x, dtypes.float32)


@public
def to_float64(x: Tensor, /) -> Tensor:
    """`x.to(gt.float64)`."""
    return _convert(x, dtypes.float64)


@public
def to_complex64(x: Tensor, /) -> Tensor:
    """`x.to(gt.complex64)`."""
    return _convert(x, dtypes.complex64)


@public
def to_complex128(x: Tensor, /) -> Tensor:
    """`x.to(gt.complex128)`."""
    return _convert(x, dtypes.complex128)


@public
def to_uint8(x: Tensor, /) -> Tensor:
    """`x.to(gt.uint8)`."""
    return _convert(x, dtypes.uint8)


@public
def to_int16(x: Tensor, /) -> Tensor:
    """`x.to(gt.int16)`."""
    return _convert(x, dtypes.int16)


@public
def to_int32(x: Tensor, /) -> Tensor:
    """`x.to(gt.int32)`."""
    return _convert(x, dtypes.int32)


@public
def to_int64(x: Tensor, /) -> Tensor:
    """`x.to(gt.int64)`."""
    return _convert(x, dtypes.int64)


@public
def to_bool(x: Tensor, /) -> Tensor:
    """`x.to(gt.bool)`."""
    return _convert(x, dtypes.bool)


@public
def type_as(x: Tensor, /, other: Tensor) -> Tensor:
    """The tensor in the dtype of `other`, and on its device.

    >>> gt.tensor([1, 2]).type_as(gt.ones(1)).dtype
    gradten.float32
    """
    if check(rules.type_as, (x, other)) is x._meta:
        return x
    return _converted(x, ((other._meta,), None, None))


@public
def cpu(x: Tensor, /) -> Tensor:
    """`x.to("cpu")`."""
    return x if isinstance(x, Handle) and type(x._meta.device) is CPU else to(x, "cpu")


@public
def cuda(
    x: Tensor, /, device: int | DeviceLike | None = None, non_blocking: bool = False
) -> Tensor:
    """The tensor on a GPU: the current one, or that with the index or name `device`."""
    return to(x, rules.cuda(x._meta.spec, device).device or "cuda")


class Methods:
    __slots__ = ()

    bfloat16 = to_bfloat16
    bool = to_bool
    byte = to_uint8
    cdouble = to_complex128
    cfloat = to_complex64
    cpu = cpu
    cuda = cuda
    double = to_float64
    float = to_float32
    half = to_float16
    int = to_int32
    long = to_int64
    short = to_int16
    to = to
    type_as = type_as
