"""Arguments and results, taken apart into their tensors and a hashable form of all the rest."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Iterator
from enum import Enum
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradten._spec.kinds import CPU, CUDA
from gradten._storage import Handle

if TYPE_CHECKING:
    from gradten._aliases import Tensor

_EXACT = frozenset([int, bool, str, bytes, type(None), type(...), CPU, CUDA])
_NUMBERS = (float, complex, range, np.number, np.bool_)


class _Same:
    """An object that only itself is equal to."""

    __slots__ = ("object",)

    def __init__(self, held: object) -> None:
        self.object = held

    def __hash__(self) -> int:
        return id(self.object)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.object is self.object


class Parts(NamedTuple):
    """What `form` leaves out: the tensors, and the objects that it holds by identity."""

    tensors: list[Tensor]
    objects: list[object]


def is_module(value: object) -> bool:
    """Whether it is an `nn.Module`, which lies in a layer above this one."""
    return hasattr(type(value), "_library_class")


def is_scalar(value: object) -> bool:
    return type(value) in _EXACT or isinstance(value, (*_NUMBERS, Enum))


def form(value: Any, parts: Parts) -> Any:
    """Equal for two values if only their tensors' data differs. It tells 1 from 1.0 and True."""
    kind = type(value)
    if isinstance(value, Handle):
        parts.tensors.append(value)  # type: ignore[arg-type]  # `is_tensor` would cost a call.
        return value._meta
    if kind in _EXACT or isinstance(value, Enum):
        return kind, value
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return kind, *[form(item, parts) for item in value]
    if kind is dict or kind is OrderedDict:
        return kind, *[form(item, parts) for item in value.items()]
    if isinstance(value, _NUMBERS):
        # The text tells the zeros apart, and makes NaN equal to itself.
        return kind, repr(value)
    if kind is slice:
        return kind, form((value.start, value.stop, value.step), parts)
    if _is_record(value):
        return kind, form(_fields(value), parts)
    parts.objects.append(value)
    if kind is MethodType:
        # Each look at `model.forward` makes a new one.
        return _Same(value.__func__), _Same(value.__self__)
    return _Same(value)


def leaves(shape: object) -> Iterator[object]:
    """The classes and plain values in a `form`."""
    if type(shape) is tuple:
        for item in shape:
            yield from leaves(item)
    elif isinstance(shape, type | str):
        yield shape


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not callable(value)


def _fields(record: Any) -> dict[str, object]:
    declared = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return declared | getattr(record, "__dict__", {})


def rebuilt(value: Any, tensors: Iterator[object]) -> Any:
    """A copy of `value` with the next of `tensors` in the place of each of its own."""
    kind = type(value)
    if isinstance(value, Handle) or value is HOLE:
        return next(tensors)
    if kind is tuple or kind is list:
        return kind([rebuilt(item, tensors) for item in value])
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, [rebuilt(item, tensors) for item in value])
    if kind is dict or kind is OrderedDict:
        return kind([rebuilt(item, tensors) for item in value.items()])
    if kind is slice:
        return slice(*rebuilt((value.start, value.stop, value.step), tensors))
    if not is_scalar(value) and _is_record(value):
        record = object.__new__(kind)
        for name, item in rebuilt(_fields(value), tensors).items():
            object.__setattr__(record, name, item)
        return record
    return value


HOLE = object()
"""Stands for a tensor in a value that `rebuilt` is to fill."""
