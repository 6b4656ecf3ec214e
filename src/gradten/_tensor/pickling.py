"""Pickling: a tensor's type, values and role, without the graph or the `.grad`.

A pickle holds only strings, numbers and NumPy arrays, and names two functions:
`gradten._unpickle_values` and `gradten._unpickle_tensor`. Pickles outlive any rearrangement of the
private modules as long as those two keep their names and go on accepting today's arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from gradten._core.autograd import leaf
from gradten._core.dispatch import handle, reveal, stable_data
from gradten._core.handles import register_handle
from gradten._core.storage import Meta, Value, meta_of, role_of
from gradten._core.type_aliases import Tensor
from gradten._ops.create.primitives import constant_spec
from gradten._ops.training.state import ROLES
from gradten._spec.dtypes import BY_NAME
from gradten._spec.kinds import Sparse, parse_device
from gradten._spec.spec import Axis

_Reduced: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]


class _Stored:
    """Stands for a tensor's `Value`. Pickle writes an object once, so tied tensors stay tied."""

    def __init__(self, meta: Meta, value: Value) -> None:
        self.meta, self.value = meta, value

    def __reduce__(self) -> _Reduced:
        meta, value = self.meta, self.value
        # With buffers out of band, the unpickled tensor is on the same memory as the original.
        data = stable_data(handle(meta, value))
        arrays = meta.backend.sparse.entries(data) if meta.sparse else (data,)
        role = next(name for name, kind in ROLES.items() if kind is role_of(value))
        is_parameter = value.is_parameter or (value.leaf is not None and value.node is None)
        is_leaf = None not in (value.leaf, value.node)
        described = str(meta.device), meta.shape, role, is_parameter, is_leaf
        return _unpickle_values, (*described, *map(meta.backend.to_host, arrays))


# An entry lasts as long as a pickler remembers it.
_STORED: WeakValueDictionary[int, _Stored] = WeakValueDictionary()


def _reduce(x: Tensor, /) -> _Reduced:
    reveal(x, "pickle")
    stored = _STORED.setdefault(id(x._value), _Stored(x._meta, x._value))
    return _unpickle_tensor, (stored, x._meta.names, x._meta.requires_grad)


def _unpickle_values(
    device: str,
    shape: tuple[int, ...],
    role: str,
    is_parameter: bool,
    is_leaf: bool,
    *arrays: NDArray[Any],
) -> Tensor:
    """A tensor without names, from one array, or from a sparse tensor's coordinates and values."""
    spec = constant_spec(parse_device(device), BY_NAME[arrays[-1].dtype.name], shape)
    meta = meta_of(replace(spec, layout=Sparse) if len(arrays) == 2 else spec)
    data = [meta.backend.from_host(array) for array in arrays]
    if meta.sparse:
        data = [meta.backend.sparse.from_entries(data[0], data[1], shape)]
    value = ROLES[role]()
    # Pickle may hand over memory that is read-only, or that another tensor has too.
    value.data, value.shared, value.is_parameter = data[0], True, is_parameter
    if is_leaf:
        value.node = value.leaf = leaf()
    return handle(meta, value)


def _unpickle_tensor(values: Tensor, names: tuple[str | None, ...], gradient: bool) -> Tensor:
    """One of the tensors that are tied to `values`."""
    shape = tuple(map(Axis, names, values.shape))
    meta = meta_of(replace(values._meta.spec, gradient=gradient, shape=shape))
    tensor = handle(meta, values._value)
    register_handle(tensor)
    return tensor


_unpickle_values.__module__ = _unpickle_tensor.__module__ = "gradten"


class Methods:
    __slots__ = ()

    __reduce__ = _reduce
