"""Pickling: a tensor's type, values and role, without the graph or the `.grad`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakValueDictionary

from gradten._core.autograd import leaf
from gradten._core.dispatch import handle, reveal, stable_data
from gradten._core.handles import register_handle
from gradten._core.storage import Meta, Value, meta_of, role_of
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gradten._tensor.type_aliases import Tensor

_Reduced: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]


class _Stored:
    """Stands for a value. Pickle writes each object once, so tensors that are tied stay tied."""

    def __init__(self, meta: Meta, value: Value) -> None:
        self.meta, self.value = meta, value

    def __reduce__(self) -> _Reduced:
        meta, value = self.meta, self.value
        # With buffers out of band, the copy is on the same memory as the original.
        data = stable_data(handle(meta, value))
        arrays = meta.backend.sparse.entries(data) if meta.sparse else (data,)
        is_parameter = value.is_parameter or (value.leaf is not None and value.node is None)
        role = role_of(value), is_parameter, None not in (value.leaf, value.node)
        return _value, (meta.spec, *role, *map(meta.backend.to_host, arrays))


# An entry lasts as long as a pickler remembers it.
_STORED: WeakValueDictionary[int, _Stored] = WeakValueDictionary()


def _reduce(x: Tensor, /) -> _Reduced:
    reveal(x, "pickle")
    stored = _STORED.setdefault(id(x._value), _Stored(x._meta, x._value))
    return _tensor, (x._meta.spec, stored)


def _value(
    spec: Spec, kind: type[Value], is_parameter: bool, is_leaf: bool, *arrays: NDArray[Any]
) -> Value:
    meta = meta_of(spec)
    data = [meta.backend.from_host(array) for array in arrays]
    if meta.sparse:
        data = [meta.backend.sparse.from_entries(data[0], data[1], meta.shape)]
    value = kind()
    # Pickle may hand over memory that is read-only, or that another tensor has too.
    value.data, value.shared, value.is_parameter = data[0], True, is_parameter
    if is_leaf:
        value.node = value.leaf = leaf()
    return value


def _tensor(spec: Spec, value: Value) -> Tensor:
    tensor = handle(meta_of(spec), value)
    register_handle(tensor)  # It may be tied to others.
    return tensor


class Methods:
    __slots__ = ()

    __reduce__ = _reduce
