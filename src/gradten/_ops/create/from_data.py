"""Tensors from Python's numbers and lists, or from arrays: `tensor`, `as_tensor`, `from_numpy`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend import dlpack
from gradten._backend.cpu import buffers
from gradten._backend.cpu.copying import copy_into
from gradten._core.arguments import foreign, freeze, number
from gradten._core.batching import leading
from gradten._core.boundary import public
from gradten._core.dispatch import Host, Op, Plan, apply
from gradten._core.storage import Meta, is_tensor, pin_device
from gradten._core.type_aliases import DeviceLike, NewTensor, Tensor
from gradten._ops.convert.dtype_device import copier
from gradten._ops.convert.other_libraries import borrow_array, is_of_torch, of_torch
from gradten._ops.create.primitives import dtype_of_array, host_meta, upload_array
from gradten._rules.common.values import as_flag, check_fits, is_dtype
from gradten._rules.create import from_data as rules
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.kinds import CPU
from gradten.errors import ArgumentError, DTypeError, TensorError

__all__ = ["as_tensor", "from_numpy", "tensor"]


Names = Sequence[str | None]

_ON_HOST = frozenset({np.ndarray, list, float, int})
_ARRAYS = np.ndarray, np.generic
_DEFAULT_DTYPES: dict[str, DType] = {
    "b": dtypes.bool,
    "i": dtypes.int64,
    "u": dtypes.int64,
    "c": dtypes.complex64,
}


def _host_array(array: NDArray[Any], dtype: DType | None = None) -> Host:
    """An array as an operand, which rules see as a tensor of `dtype` or of its own."""
    dtype = dtype or dtype_of_array(array.dtype)
    if dtype is None:
        raise DTypeError(
            f"NumPy's {array.dtype} is no gradten dtype",
            remedy="convert the array first, as with .astype('float32') or .astype('int64')",
        )
    return Host(array, host_meta(dtype, array.shape))


def _private_copy(array: NDArray[Any]) -> NDArray[Any]:
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if array.nbytes < buffers.MIN_BYTES or dtype.hasobject:
        return np.array(array, dtype, order="C")
    copy: NDArray[Any] = copy_into(buffers.lasting(array.shape, dtype), array)
    return copy


def _lower_copy(result: Meta, *_: object) -> Plan:
    return Plan(lambda array: upload_array(result, _private_copy(array)))


_FROM_DATA = Op(rules.tensor, _lower_copy)
_FROM_TENSOR = Op(
    rules.tensor, lambda result, source, *_: Plan(copier(source, result), batch=leading())
)
_FROM_NUMPY = Op(rules.from_numpy, _lower_copy)
_SHARING_NUMPY = Op(
    rules.from_numpy, lambda result, *_: Plan(partial(upload_array, result), view=True)
)


@public
def tensor(
    data: object,
    *,
    names: Names | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A copy of a number, nested lists of numbers, an array or a tensor, outside any graph.

    Python floats become float32, ints int64 and complex numbers complex64; an array or a tensor
    keeps its dtype. An array of CuPy or a tensor of PyTorch stays on its device, unless `device`
    names another.

    >>> gt.tensor([[1.0, 2.0]], names=("row", None))
    float32[row=1, 2]
    [[1., 2.]]
    """
    options = (freeze(names), dtype, pin_device(device), requires_grad)
    if is_tensor(data):
        return apply(_FROM_TENSOR, (data,), options)
    try:
        if type(data) not in _ON_HOST and (adopted := _borrow_foreign(data)) is not None:
            return apply(_FROM_TENSOR, (adopted,), options)
        return apply(_FROM_DATA, (_data_operand(data, dtype),), options)
    except TensorError as error:
        raise error.during("tensor") from None


def _borrow_foreign(data: Any) -> Tensor | None:
    """A tensor on the memory of `data`, if that is a PyTorch or GPU array, and else `None`."""
    if not hasattr(data, "__dlpack_device__") or isinstance(data, np.ndarray) or is_tensor(data):
        return None
    if is_of_torch(data):
        return of_torch(data, None)
    on_gpu = data.__dlpack_device__()[0] in (dlpack.CUDA, dlpack.MANAGED)
    return borrow_array(data, None) if on_gpu else None


def _readable(data: object) -> object:
    """Nested lists with each array that NumPy cannot read replaced by a tensor."""
    if isinstance(data, list | tuple):
        return [_readable(item) for item in data]
    adopted = _borrow_foreign(data)
    return data if adopted is None else adopted


def _data_operand(data: object, dtype: object) -> Host:
    if isinstance(data, _ARRAYS) or hasattr(data, "__dlpack__"):
        array = _refuse_masked(data)
        if array.dtype.kind == "u" and array.dtype.itemsize > 1 and dtype is not None:
            return _host_array(array, dtypes.int64)
        return _host_array(array)
    try:
        try:
            array = np.array(data)
        except (TypeError, RuntimeError):
            # CuPy's and PyTorch's arrays raise these. Searching for them first would be slow.
            array = np.array(data := _readable(data))
    except TensorError:
        raise
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "bifc" and array.dtype.name not in dtypes.BY_NAME:
        rules.describe(_as_nested_tuples(data))
        raise ArgumentError("data holds an integer that does not fit int64")
    if array.dtype.kind in "iu" and array.size and is_dtype(dtype) and dtype in dtypes.INTEGERS:
        for extreme in (array.min(), array.max()):
            check_fits(int(extreme), frozenset({dtype}))
    return _host_array(array, _DEFAULT_DTYPES.get(array.dtype.kind, dtypes.float32))


def _as_nested_tuples(data: object) -> object:
    """`data` as the rule reads it, to find what is wrong with it."""
    if is_tensor(data) or isinstance(data, np.ndarray):
        return _as_nested_tuples(data.tolist())
    if isinstance(data, list | tuple | range):
        return tuple(map(_as_nested_tuples, data))
    return foreign(data) if data is None else number(data)


def _refuse_masked(array: object) -> NDArray[Any]:
    if type(array) is np.ndarray:
        return array
    if hasattr(array, "mask") and np.any(array.mask):
        raise ArgumentError("the array has masked values", remedy="fill them with .filled(value)")
    return np.asarray(array)


@public
def from_numpy(
    array: NDArray[Any],
    *,
    names: Names | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    copy: bool = True,
) -> NewTensor:
    """A tensor with the values and dtype of a NumPy array.

    With `copy=False` it reads the array's own memory, and never writes there. Then a change to
    the array changes the tensor and its views, but no snapshot or gradient.

    >>> gt.from_numpy(np.zeros((2, 3)), names=("batch", "feature")).dtype
    gradten.float64
    """
    try:
        if not isinstance(array, _ARRAYS):
            raise ArgumentError(
                f"array must be a NumPy array, got {type(array).__name__}", remedy="use gt.tensor"
            )
        source = _host_array(_refuse_masked(array))
        as_flag("copy", copy)
    except TensorError as error:
        raise error.during("from_numpy") from None
    shares = not copy and array.dtype.isnative and array.flags.aligned
    op = _SHARING_NUMPY if shares else _FROM_NUMPY
    result = apply(op, (source,), (freeze(names), pin_device(device), requires_grad))
    if shares and isinstance(result._meta.device, CPU):
        result._value.lend()
    return result


@public
def as_tensor(data: object, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """As `gt.tensor`, but a tensor is only converted, and stays in its graph.

    >>> gt.as_tensor(np.zeros(2), dtype=gt.float32).dtype is gt.float32
    True
    """
    if not is_tensor(data):
        return tensor(data, dtype=dtype, device=device)
    moved = data if device is None else data.to(device)
    return moved if dtype is None else moved.to(dtype)


@public
def new_tensor(
    x: Tensor, /, data: object, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """`gt.tensor` with this tensor's dtype and device.

    >>> gt.ones(1).new_tensor([1, 2]).tolist()
    [1.0, 2.0]
    """
    dtype = x.dtype if dtype is None else dtype
    return tensor(data, dtype=dtype, device=x.device if device is None else device)


class Methods:
    __slots__ = ()

    new_tensor = new_tensor
