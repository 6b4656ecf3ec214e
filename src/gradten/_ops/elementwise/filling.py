"""Constant tensors after the model of another, and evenly spaced ones."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gradten._core.arguments import as_float, frozen, number, pairs, scalar
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta, pin_device
from gradten._rules import templates as rules
from gradten._spec.dtypes import DType

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DeviceLike, NewTensor, SizesLike, Tensor


def _lower_fill(value: float, result: Meta, *_: object) -> Plan:
    return Plan(lambda model: result.backend.full(result.array_type, value))


def _lower_full(result: Meta, *_: object) -> Plan:
    convert = as_float if result.dtype.is_floating_point else int
    return Plan(lambda model, value: result.backend.full(result.array_type, convert(value)))


_ZEROS_LIKE = Op(rules.zeros_like, partial(_lower_fill, 0))
_ONES_LIKE = Op(rules.ones_like, partial(_lower_fill, 1))
_FULL_LIKE = Op(rules.full_like, _lower_full)
_NEW_ZEROS = Op(rules.new_zeros, partial(_lower_fill, 0))
_NEW_ONES = Op(rules.new_ones, partial(_lower_fill, 1))
_NEW_FULL = Op(rules.new_full, _lower_full)


@public
def zeros_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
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
) -> NewTensor:
    """Ones, made as by `zeros_like`.

    >>> gt.ones_like(gt.tensor([4, 5])).tolist()
    [1, 1]
    """
    return apply(_ONES_LIKE, (input,), (dtype, pin_device(device), requires_grad))


@public
def full_like(
    input: Tensor,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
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
    options = (frozen(size), pairs(named), dtype, pin_device(device), requires_grad)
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
    options = (frozen(size), pairs(named), dtype, pin_device(device), requires_grad)
    return apply(_NEW_ONES, (x,), options)


@public
def new_full(
    x: Tensor,
    /,
    size: SizesLike,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`gt.full` with this tensor's dtype and device.

    >>> gt.ones(1).new_full((2,), 7).tolist()
    [7.0, 7.0]
    """
    options = (frozen(size), dtype, pin_device(device), requires_grad)
    return apply(_NEW_FULL, (x, scalar(fill_value)), options)


@operation(rules.linspace)
def _LINSPACE(result: Meta, start: float, end: float, steps: int, *_: object) -> Plan:
    backend, dtype = result.backend, result.array_type.dtype
    ends = float(start), float(end)
    return Plan(lambda: backend.astype(backend.from_host(np.linspace(*ends, steps)), dtype))


@public
def linspace(
    start: float,
    end: float,
    steps: int,
    *,
    name: str | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> NewTensor:
    """`steps` evenly spaced floats from `start` to `end`, both included, along a dim `name`.

    >>> gt.linspace(0, 1, 3).tolist()
    [0.0, 0.5, 1.0]
    """
    bounds = (number(start), number(end), frozen(steps))
    return apply(_LINSPACE, (), (*bounds, frozen(name), dtype, pin_device(device), requires_grad))
