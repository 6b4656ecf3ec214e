"""Tensors to and from other libraries: `from_dlpack`, `from_torch`, `to_torch` and the protocols.

Memory that gradten shares with another library is called lent. The other library may write to lent
memory, so only one tensor and its views use it: a snapshot, a gradient or a backward pass takes a
copy. gradten itself never writes to lent memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gradten._backend import dlpack
from gradten._backend.protocol import Array
from gradten._core.aliases import ancestry, is_twin
from gradten._core.arguments import freeze
from gradten._core.autograd import Loan
from gradten._core.boundary import during, public
from gradten._core.dispatch import Op, apply, check, copy_of, handle, reveal, wrap
from gradten._core.interception import announce_bypass
from gradten._core.plans import lower_alias
from gradten._core.storage import backend_of, is_tensor, meta_of, unnamed_axes
from gradten._core.type_aliases import NewTensor, Tensor
from gradten._ops.convert.to_python import numpy
from gradten._ops.create.primitives import constant_spec
from gradten._rules.common.operands import SPARSE_DTYPES, require_dtype
from gradten._rules.common.values import as_flag
from gradten._rules.convert import other_libraries as rules
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, CUDA, Device, Sparse
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, DeviceError, GradientError, LayoutError, TensorError

__all__ = ["from_dlpack", "from_torch", "to_torch"]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, Any]: ...


class TorchTensor(Protocol):
    """Stands for `torch.Tensor`, as naming that class would make checkers read all of PyTorch."""

    def data_ptr(self) -> int: ...


def require_torch() -> Any:
    """The module `torch`."""
    try:
        return import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        reason = "this needs PyTorch, which is not installed: pip install torch"
        raise ModuleNotFoundError(reason, name="torch") from None


def _shares(copy: bool | None, obstacle: str | None) -> bool:
    """Whether to share memory. As in the array API, `copy=None` shares it if that is possible."""
    if copy is not None:
        as_flag("copy", copy)
    if obstacle and copy is not None and not copy:
        raise BufferError(f"copy=False, but {obstacle}")
    return not (copy or obstacle)


@public
def _dlpack(
    x: Tensor,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule of the values, without names or a gradient."""
    check(rules.to_dlpack, (x,))
    array = reveal(x, "to_dlpack")
    backend, current = x._meta.backend, _dlpack_device(x)
    wanted = current if dl_device is None else tuple(dl_device)
    if wanted not in (current, (dlpack.HOST, 0)):
        raise BufferError(f"a tensor on {x.device} cannot go to DLPack's device {wanted}")
    if wanted != current:
        _shares(copy, f"the tensor is on {x.device}")
        return dlpack.export(backend.to_host(array), max_version)
    on_host = current[0] == dlpack.HOST
    if on_host and stream not in (None, -1):
        raise BufferError("a tensor on the CPU has no stream")
    versioned = max_version is not None and max_version[0] >= 1
    if _shares(copy, _obstacle(array, on_host, versioned)):
        array = _lend(x)
        if on_host and versioned:
            array = array.view()
            array.flags.writeable = False
    else:
        array = np.array(array, order="C") if on_host else backend.astype(array, array.dtype.name)
    return backend.to_dlpack(array, stream, max_version)


def _lend(x: Tensor) -> Array:
    """The data of `x`, first moved to memory that only `x`, its root and their views use."""
    announce_bypass("lends memory to another library")
    root = ancestry(x)[0]
    value = root._value
    if value.origin is not None and is_twin(value):
        value = value.origin.value() or value
    if not isinstance(value.pin, Loan):
        # If `x` was the `.data` of a tensor, then views or graphs of that may still use the memory.
        if value.origin is not None or not value.is_writable(keep_saved=True):
            value.data = copy_of(handle(root._meta, value))._value.data
        value.lend()
    return x._value.data


def _obstacle(array: Array, on_host: bool, versioned: bool) -> str | None:
    """The reason why another library must not get this memory, if there is one."""
    if any(stride < 0 for stride in array.strides):
        return "the tensor has a negative stride"  # PyTorch would abort the process.
    if any(step == 0 and size > 1 for step, size in zip(array.strides, array.shape, strict=True)):
        return "the tensor is expanded" if array.size else None
    if on_host and not array.flags.writeable:
        return "the memory is read-only"  # PyTorch ignores the flag, and a write could crash it.
    if not versioned and not array.flags.c_contiguous:
        return "the tensor is not contiguous"  # JAX asks without a version, and refuses gaps.
    return None


def _dlpack_device(x: Tensor, /) -> tuple[int, int]:
    device = x._meta.device
    return (dlpack.CUDA, device.index or 0) if isinstance(device, CUDA) else (dlpack.HOST, 0)


@public
def _array(x: Tensor, /, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    if copy is False and isinstance(x._meta.device, CUDA):
        raise ArgumentError(f"copy=False, but the tensor is on {x.device}").during("asarray")
    if dtype is None and copy is not False and x.dtype is dtypes.bfloat16:
        dtype = np.float32  # NumPy sums bfloat16 wrongly, and what is built on NumPy refuses it.
    return np.array(numpy(x), dtype=dtype, copy=copy)


@public
def _array_wrap(
    x: Tensor, /, array: NDArray[Any], context: Any = None, return_scalar: bool = False
) -> Any:
    """NumPy passes the result of a function such as `np.log` through this."""
    if context and array.dtype.kind not in "biu":
        function, operands, _ = context
        for operand in operands:
            if is_tensor(operand) and operand._value.node is not None:
                raise GradientError(
                    "NumPy's result would have no gradient",
                    remedy="use gradten's function, or pass x.numpy()",
                ).during(f"np.{function.__name__}", [("tensor", operand._describe())])
    return array[()] if return_scalar else array


class _ForPlotting:
    """matplotlib knows an array of another library only by a method `to_numpy`.

    Without one it takes a matrix for a list of rows. Users have `numpy`, so the class hides this.
    """

    def __get__(self, x: Tensor | None, owner: object = None) -> Any:
        return self if x is None else partial(_array, x)


_FROM_DLPACK = Op(rules.from_dlpack, lower_alias)
_FROM_TORCH = Op(rules.from_torch, lower_alias)


def _device_of(source: SupportsDLPack) -> Device:
    if isinstance(source, np.ndarray):
        return CPU()
    kind, index = source.__dlpack_device__()
    if kind in (dlpack.HOST, dlpack.PINNED_HOST):
        return CPU()
    if kind in (dlpack.CUDA, dlpack.MANAGED):
        return CUDA(int(index))
    raise DeviceError(
        f"DLPack's device type {int(kind)} is neither the CPU nor CUDA", remedy="move it first"
    )


def borrow_array(source: SupportsDLPack, copy: bool | None) -> Tensor:
    """The dense array of another library, as a tensor."""
    announce_bypass("takes an array from another library")
    device = _device_of(source)
    backend = backend_of(device)
    array = backend.from_dlpack(source)
    if array.dtype.name not in dtypes.BY_NAME:
        raise dlpack.no_such_dtype(array.dtype.name)
    odd = isinstance(array, np.ndarray) and not (array.flags.aligned and array.dtype.isnative)
    if not _shares(copy, "the memory is misaligned or byte-swapped" if odd else None):
        return _dense(backend.astype(array, array.dtype.name), device)
    result = _dense(array, device)
    result._value.lend()
    return result


def _adopt(op: Op, source: Tensor, names: object, requires_grad: bool) -> Tensor:
    """Give `source`, which was just made from another library's array, its names and gradient."""
    value = source._value
    result = apply(op, (wrap(source._meta, value.data),), (freeze(names), requires_grad))
    if isinstance(value.pin, Loan):
        result._value.lend()
    return result


@public
def from_dlpack(
    source: SupportsDLPack,
    *,
    names: Sequence[str | None] | None = None,
    requires_grad: bool = False,
    copy: bool | None = None,
) -> NewTensor:
    """A tensor on the memory of an array of NumPy, JAX, CuPy or any library with DLPack.

    gradten never writes there. If the other library does, the tensor and its views change, but
    no snapshot or gradient does. `copy=True` takes a copy, and `copy=False` raises where one would
    be needed.

    >>> gt.from_dlpack(np.zeros((2, 3), np.float32), names=("batch", None)).names
    ('batch', None)
    """
    with during("from_dlpack"):
        if not (hasattr(source, "__dlpack__") and hasattr(source, "__dlpack_device__")):
            raise ArgumentError(
                f"source must be an array with __dlpack__, got {type(source).__name__}",
                remedy="pass the array itself and not a capsule, or use gt.tensor",
            )
        if hasattr(source, "mask") and isinstance(source, np.ndarray):
            raise ArgumentError("the array is masked", remedy="use .filled(value)")
        operand = of_torch(source, copy) if is_of_torch(source) else borrow_array(source, copy)
        if operand._meta.sparse:
            raise LayoutError("DLPack has no sparse tensors", remedy="use gt.from_torch")
        return _adopt(_FROM_DLPACK, operand, names, requires_grad)


def is_of_torch(value: object) -> bool:
    return any(f"{c.__module__}.{c.__name__}" == "torch.Tensor" for c in type(value).__mro__)


def of_torch(tensor: Any, copy: bool | None) -> Tensor:
    torch, tensor = require_torch(), tensor.detach()
    if tensor.device.type not in ("cpu", "cuda"):
        raise DeviceError(f"the tensor is on {tensor.device}", remedy="move it with .cpu()")
    if (name := str(tensor.dtype).removeprefix("torch.")) not in dtypes.BY_NAME:
        raise dlpack.no_such_dtype(name)
    if tensor.is_nested or tensor.is_mkldnn:
        raise LayoutError("the tensor is neither strided nor sparse", remedy="make it dense first")
    if tensor.layout != torch.strided:
        _shares(copy, "the tensor is sparse")
        return _of_sparse(tensor.to_sparse_coo().coalesce())
    if tensor.is_neg():
        # DLPack would give the values without the sign that PyTorch has yet to apply.
        _shares(copy, "the tensor is a lazy negation")
        tensor = tensor.resolve_neg()
    if tensor.is_conj():
        _shares(copy, "the tensor is a lazy conjugate")
        tensor = tensor.resolve_conj()
    # PyTorch exports only from its current device.
    with torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext():
        return borrow_array(tensor, copy)


def _of_sparse(tensor: Any) -> Tensor:
    if tensor.dense_dim():
        tensor = tensor.to_dense().to_sparse()
    coordinates, values = (from_torch(x, copy=True) for x in (tensor.indices(), tensor.values()))
    meta, shape = values._meta, tuple(tensor.shape)
    spec = Spec(False, Sparse, meta.device, meta.spec.dtype, unnamed_axes(shape))
    require_dtype(spec, SPARSE_DTYPES, "a sparse tensor", remedy="use .to_dense() first")
    # PyTorch does not check the coordinates of a sparse tensor.
    limits = tensor.indices().new_tensor(shape)[:, None]
    if ((tensor.indices() < 0) | (tensor.indices() >= limits)).any():
        raise ArgumentError(f"the sparse tensor has an entry outside its shape {shape}")
    data = meta.backend.sparse.from_entries(coordinates._value.data, values._value.data, shape)
    return wrap(meta_of(spec), data)


@public
def from_torch(
    tensor: TorchTensor,
    *,
    names: Sequence[str | None] | None = None,
    requires_grad: bool = False,
    copy: bool | None = True,
) -> Tensor:
    """A copy of a PyTorch tensor, on its device and outside its graph.

    With `copy=False` the memory is shared, as by `from_dlpack`, and with `copy=None` wherever that
    is possible. For gradients see `gradten.interop`.

    >>> import torch
    >>> gt.from_torch(torch.ones(2, 3), names=("batch", "feature")).size("feature")
    3
    """
    with during("from_torch"):
        if not is_of_torch(tensor):
            raise ArgumentError(
                f"tensor must be a torch.Tensor, got {type(tensor).__name__}",
                remedy="use gt.from_dlpack or gt.tensor",
            )
        return _adopt(_FROM_TORCH, of_torch(tensor, copy), names, requires_grad)


@public
def to_torch(input: Tensor, *, copy: bool | None = True) -> Any:
    """A copy as a `torch.Tensor` on the same device, without names or a gradient.

    With `copy=False` the memory is shared, and with `copy=None` wherever that is possible. A write
    by PyTorch then changes `input`, while a write by gradten moves `input` to new memory.

    >>> import torch
    >>> gt.to_torch(gt.ones(2, dtype=gt.bfloat16))
    tensor([1., 1.], dtype=torch.bfloat16)
    """
    check(rules.to_torch, (input,))
    data, torch, meta = reveal(input, "to_torch"), require_torch(), input._meta
    try:
        _shares(copy, "the tensor is sparse" if meta.sparse else None)
        if isinstance(meta.device, CUDA) and not torch.cuda.is_available():
            raise DeviceError(
                f"the tensor is on {meta.device}, and this PyTorch has no CUDA",
                remedy="move it with .cpu()",
            )
    except TensorError as error:
        raise error.during("to_torch", [("input", input._describe())]) from None
    if not meta.sparse:
        return torch.from_dlpack(input, copy=copy)
    parts = meta.backend.sparse.entries(data)
    coordinates, values = (to_torch(_dense(part, meta.device), copy=True) for part in parts)
    return torch.sparse_coo_tensor(
        coordinates, values, meta.shape, is_coalesced=True, check_invariants=False
    )


def _dense(array: Array, device: Device) -> Tensor:
    spec = constant_spec(device, dtypes.BY_NAME[array.dtype.name], array.shape)
    return wrap(meta_of(spec), array)


class Methods:
    __slots__ = ()

    # NumPy then leaves `array * tensor` to the tensor, which refuses it.
    __array_priority__ = 1000.0

    __array__ = _array
    __dlpack__ = _dlpack
    __dlpack_device__ = _dlpack_device

    if not TYPE_CHECKING:
        __array_wrap__ = _array_wrap
        to_numpy = _ForPlotting()
