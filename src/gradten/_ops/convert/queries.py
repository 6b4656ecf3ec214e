"""Questions about a tensor's type and memory, whose answers are plain Python values."""

from __future__ import annotations

from typing_extensions import TypeIs

from gradten._core.aliases import counts_as_packed, packing_in_pytorch
from gradten._core.boundary import during, public
from gradten._core.dispatch import has_data, require_tensor
from gradten._core.interception import announce_bypass, any_interceptor
from gradten._core.storage import Handle, Meta
from gradten._core.type_aliases import Tensor
from gradten._spec import dtypes
from gradten._spec.dtypes import DType

__all__ = ["get_default_dtype", "is_floating_point", "is_tensor", "numel"]


def _meta_of(operation: str, input: Tensor) -> Meta:
    if not isinstance(input, Handle):
        with during(operation):
            require_tensor(input, "input")
    return input._meta


def is_tensor(obj: object, /) -> TypeIs[Tensor]:
    """Whether `obj` is a tensor of gradten's.

    >>> gt.is_tensor(gt.ones(1)), gt.is_tensor([1.0])
    (True, False)
    """
    return isinstance(obj, Handle)


@public
def is_floating_point(input: Tensor) -> bool:
    """Whether the tensor has one of the four float dtypes.

    >>> gt.arange(3).is_floating_point()
    False
    """
    return _meta_of("is_floating_point", input).dtype.is_floating_point


@public
def numel(input: Tensor) -> int:
    """The number of elements.

    >>> gt.numel(gt.ones(2, 3))
    6
    """
    return _meta_of("numel", input).size


def get_default_dtype() -> DType:
    """The dtype that Python's floats become. It is always float32, so that the checker knows it.

    >>> gt.get_default_dtype()
    gradten.float32
    """
    return dtypes.float32


def element_size(x: Tensor, /) -> int:
    """The size of one element in bytes.

    >>> gt.ones(3).element_size()
    4
    """
    return x._meta.dtype.itemsize


def is_contiguous(x: Tensor, /) -> bool:
    """Whether the elements count as lying in row-major order, so that `contiguous` copies nothing.

    >>> gt.ones(2, 3).is_contiguous(), gt.ones(2, 3).T.is_contiguous()
    (True, False)
    """
    if any_interceptor:
        announce_bypass("asks how a tensor lies in memory")
    value = x._value
    if x._meta.sparse or value.had_gaps:
        return False
    if packing := packing_in_pytorch(value):
        return packing.is_contiguous
    return not has_data(x) or value.data.flags.c_contiguous or counts_as_packed(value)


class Methods:
    __slots__ = ()

    element_size = element_size
    is_contiguous = is_contiguous
    is_floating_point = is_floating_point
