"""Constants that other operations make for their own use. They check nothing and have no names."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradten._backend import retention
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._core.arguments import as_element
from gradten._core.batching import elementwise
from gradten._core.dispatch import Host, Op, Plan, apply, operation, wrap
from gradten._core.fusing import declined_plan
from gradten._core.storage import Meta, meta_of, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import Input, replace_nodes
from gradten._formulas.formula import Formula
from gradten._ops.shape.primitives import Ints, stretch
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.kinds import CPU, Dense, Device
from gradten._spec.spec import Spec


def upload_array(result: Meta, array: NDArray[Any]) -> Array:
    """Move an array that nobody else holds to the result's device, and convert it to its dtype."""
    data = result.backend.from_host(array)
    is_converted = dtype_of_array(array.dtype) is result.dtype
    return data if is_converted else result.backend.astype(data, result.array_type.dtype)


# A dataset makes a tensor of each item. Uncached, these two would take most of that time.
@lru_cache(64)
def dtype_of_array(dtype: np.dtype[Any]) -> DType | None:
    return dtypes.BY_NAME.get(dtype.name)


@lru_cache(256)
def host_meta(dtype: DType, shape: tuple[int, ...]) -> Meta:
    return meta_of(constant_spec(CPU(), dtype, shape))


def constant_spec(device: Device, dtype: DType, shape: tuple[int, ...], *_: object) -> Spec:
    return Spec(False, Dense, device, dtypes.only(dtype), unnamed_axes(shape))


def _table_spec(
    device: Device, dtype: DType, make: Callable[..., NDArray[Any]], *arguments: object
) -> Spec:
    return constant_spec(device, dtype, make(*arguments).shape)


@operation(Rule("table", _table_spec))
def _TABLE(
    result: Meta, device: Device, dtype: DType, make: Callable[..., NDArray[Any]], *given: object
) -> Plan:
    def upload() -> Array:
        return result.backend.from_host(make(*given).astype(result.array_type.dtype))

    return Plan(retention.constant(upload, result.size * dtype.itemsize))


def constant_table(
    beside: Tensor, dtype: DType, make: Callable[..., NDArray[Any]], *arguments: object
) -> Tensor:
    """The array `make(*arguments)`, which nobody may write to. A small one stays on the device."""
    return apply(_TABLE, (), (beside._meta.device, dtype, make, *arguments))


def wrap_array(like: Meta, data: Array, dtype: dtypes.DType) -> Tensor:
    """A back end's own array as a tensor on the device of `like`."""
    return wrap(_constant_meta(like.device, dtype, data.shape), data)


@lru_cache(256)
def _constant_meta(device: Device, dtype: DType, shape: tuple[int, ...]) -> Meta:
    return meta_of(constant_spec(device, dtype, shape))


FORMULA_FROM = 1 << 17
"""From this length on, a range is worth a compiled formula."""

_ROW = 4096


@cache
def _of_two_terms(formula: Formula) -> Formula:
    first, *others = formula.inputs
    body = replace_nodes(formula.body, {Input(first): Input("(row)") + Input("(column)")})
    return Formula(formula.name, ("(row)", "(column)", *others), body)


def of_positions(
    formula: Formula, backend: Backend, result: ArrayType, compute: str, *numbers: float
) -> Kernel:
    """A kernel for the vector whose element `i` is `formula(i, *numbers)`.

    Each position is the sum of a row's start and a column, so the positions take no memory.
    """
    (size,), width = result.shape, min(result.shape[0], _ROW)
    terms = np.arange(0, size, width, dtype=compute)[:, None], np.arange(width, dtype=compute)
    types = [*[ArrayType(each.shape, compute) for each in terms], *[None] * len(numbers)]
    table = ArrayType((len(terms[0]), width), result.dtype)
    kernel = backend.pointwise(_of_two_terms(formula), types, compute, table)
    rows, columns = (backend.from_host(retention.retain(each)) for each in terms)
    return lambda: kernel(rows, columns, *numbers).reshape(-1)[:size]


def _lower_positions(result: Meta, *_: object) -> Plan:
    def positions() -> Array:
        return result.backend.from_host(np.arange(result.size).reshape(result.shape))

    return Plan(retention.constant(positions, 8 * result.size))


_FILLED = Op(
    Rule("full", constant_spec),
    lambda result, *_: Plan(result.backend.filler(result.array_type)),
)
_UPLOADED = Op(Rule("tensor", constant_spec), lambda result, *_: Plan(result.backend.from_host))
_POSITIONS = Op(Rule("arange", constant_spec), _lower_positions)


def repeat_number(like: Tensor, shape: Ints, value: complex) -> Tensor:
    """`value` throughout `shape`, in one element's memory, in the dtype of `like`."""
    options = like._meta.device, like._meta.dtype, ()
    return stretch(apply(_FILLED, (Host(as_element(like._meta.dtype, value)),), options), shape)


def upload_indices(like: Meta, indices: ArrayLike) -> Tensor:
    """Ints on the host as a tensor on the device of `like`."""
    array = np.array(indices, np.int64)
    return apply(_UPLOADED, (Host(array),), (like.device, dtypes.int64, array.shape))


def positions_along(like: Meta, shape: Ints, axis: int) -> Tensor:
    """The positions along one axis of `shape`, on the device of `like`, ready to broadcast."""
    column = (shape[axis], *(1,) * (len(shape) - 1 - axis))
    return apply(_POSITIONS, (), (like.device, dtypes.int64, column))


@operation(Rule("rand", constant_spec))
def UNIFORM(result: Meta, *_: object) -> Plan:
    return Plan(partial(result.backend.uniform, result.array_type), batch=elementwise)


@operation(Rule("dropout", constant_spec))
def SURVIVORS(result: Meta, *_: object) -> Plan:
    """Whether each float32 of `UNIFORM` would reach the second operand, if the device offers it."""
    kernel = result.backend.fused.survivors(result.shape)
    return declined_plan() if kernel is None else Plan(kernel, batch=elementwise)
