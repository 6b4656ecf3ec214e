"""Tensors of one value: `zeros`, `ones`, `full`, `empty`, their `_like` and `new_` forms, `eye`."""

from __future__ import annotations

from functools import partial

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.protocol import Kernel
from gradten._core.arguments import as_element, freeze, pairs, scalar
from gradten._core.batching import leading
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta, pin_device
from gradten._core.type_aliases import DeviceLike, NewTensor, SizesLike, Tensor
from gradten._ops.create.primitives import upload_array
from gradten._rules.create import constants as rules
from gradten._spec import memory_formats as formats
from gradten._spec.dtypes import DType

__all__ = [
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def _filler(result: Meta) -> Kernel:
    """`kernel(value)`, for a number that the rule has accepted."""
    fill, dtype = result.backend.filler(result.array_type), result.dtype
    return lambda value: fill(as_element(dtype, value))


def _lower_constant(value: float, result: Meta, *_: object) -> Plan:
    return Plan(partial(result.backend.filler(result.array_type), value))


_ZEROS = Op(rules.zeros, partial(_lower_constant, 0))
_EMPTY = Op(rules.empty, partial(_lower_constant, 0))
_ONES = Op(rules.ones, partial(_lower_constant, 1))
_FULL = Op(rules.full, lambda result, *_: Plan(_filler(result)))


@public
def zeros(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """Zeros. Sizes by position have no name, and keywords name theirs.

    >>> gt.zeros(2, feature=3).names
    (None, 'feature')
    """
    return apply(_ZEROS, (), (freeze(size), pairs(named), dtype, pin_device(device), requires_grad))


@public
def ones(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """Ones, with dims given as for `zeros`."""
    return apply(_ONES, (), (freeze(size), pairs(named), dtype, pin_device(device), requires_grad))


@public
def full(
    size: SizesLike,
    fill_value: complex,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`fill_value` everywhere. `size` is a tuple of sizes, or a mapping from names to sizes.

    >>> gt.full({"row": 1, "column": 2}, 7).tolist()
    [[7, 7]]
    """
    options = (freeze(size), dtype, pin_device(device), requires_grad)
    return apply(_FULL, (scalar(fill_value),), options)


@operation(rules.eye)
def _EYE(result: Meta, *_: object) -> Plan:
    rows, columns = result.shape
    # A GPU is sent the fewest bytes, and converts them itself.
    dtype = numpy_dtype(result.array_type.dtype) if result.device == "cpu" else np.dtype(np.bool)
    return Plan(lambda: upload_array(result, np.eye(rows, columns, dtype=dtype)))


@public
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """The `n` by `m` identity matrix; square without `m`."""
    return apply(_EYE, (), (freeze(n), freeze(m), dtype, pin_device(device), requires_grad))


@public
def empty(
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """A tensor for an initialiser to fill. It holds zeros, so that no run reads stale memory.

    >>> gt.empty(2, feature=3).shape
    (2, 3)
    """
    return apply(_EMPTY, (), (freeze(size), pairs(named), dtype, pin_device(device), requires_grad))


def _lower_fill(value: float, result: Meta, *_: object) -> Plan:
    fill = result.backend.filler(result.array_type)
    return Plan(lambda model: fill(value), batch=leading())


def _lower_full(result: Meta, *_: object) -> Plan:
    fill = _filler(result)
    return Plan(lambda model, value: fill(value), batch=leading())


_ZEROS_LIKE = Op(rules.zeros_like, partial(_lower_fill, 0))
_EMPTY_LIKE = Op(rules.empty_like, partial(_lower_fill, 0))
_ONES_LIKE = Op(rules.ones_like, partial(_lower_fill, 1))
_FULL_LIKE = Op(rules.full_like, _lower_full)
_NEW_ZEROS = Op(rules.new_zeros, partial(_lower_fill, 0))
_NEW_EMPTY = Op(rules.new_empty, partial(_lower_fill, 0))
_NEW_ONES = Op(rules.new_ones, partial(_lower_fill, 1))
_NEW_FULL = Op(rules.new_full, _lower_full)


@public
def zeros_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """Zeros with the dims, dtype and device of `input`, and no gradient unless asked.

    >>> gt.zeros_like(gt.ones(batch=2))
    float32[batch=2]
    [0., 0.]
    """
    return apply(_ZEROS_LIKE, (input,), (dtype, pin_device(device), requires_grad))


@public
def ones_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """Ones, made as by `zeros_like`.

    >>> gt.ones_like(gt.tensor([4, 5])).tolist()
    [1, 1]
    """
    return apply(_ONES_LIKE, (input,), (dtype, pin_device(device), requires_grad))


@public
def full_like(
    input: Tensor,
    fill_value: complex,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """`fill_value` everywhere, made as by `zeros_like`. A float needs a float dtype.

    >>> gt.full_like(gt.ones(2), 7).tolist()
    [7.0, 7.0]
    """
    options = (dtype, pin_device(device), requires_grad)
    return apply(_FULL_LIKE, (input, scalar(fill_value)), options)


@public
def new_zeros(
    x: Tensor,
    /,
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """Zeros of this tensor's dtype and device, with dims given as for `gt.zeros`.

    >>> gt.tensor([5]).new_zeros(2).tolist()
    [0, 0]
    """
    options = (freeze(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_NEW_ZEROS, (x,), options)


@public
def new_ones(
    x: Tensor,
    /,
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """Ones of this tensor's dtype and device, with dims given as for `gt.zeros`.

    >>> gt.tensor([5]).new_ones(2).tolist()
    [1, 1]
    """
    options = (freeze(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_NEW_ONES, (x,), options)


@public
def new_full(
    x: Tensor,
    /,
    size: SizesLike,
    fill_value: complex,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`gt.full` with this tensor's dtype and device.

    >>> gt.ones(1).new_full((2,), 7).tolist()
    [7.0, 7.0]
    """
    options = (freeze(size), dtype, pin_device(device), requires_grad)
    return apply(_NEW_FULL, (x, scalar(fill_value)), options)


@public
def empty_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: formats.memory_format | None = None,
) -> NewTensor:
    """A tensor to be filled, made as by `zeros_like`. It holds zeros, as `empty` does.

    >>> gt.empty_like(gt.ones(batch=2)).names
    ('batch',)
    """
    return apply(_EMPTY_LIKE, (input,), (dtype, pin_device(device), requires_grad))


@public
def new_empty(
    x: Tensor,
    /,
    *size: SizesLike,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    **named: int,
) -> NewTensor:
    """`gt.empty` with this tensor's dtype and device.

    >>> gt.tensor([5]).new_empty(2).dtype
    gradten.int64
    """
    options = (freeze(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_NEW_EMPTY, (x,), options)


class Methods:
    __slots__ = ()

    new_empty = new_empty
    new_full = new_full
    new_ones = new_ones
    new_zeros = new_zeros
