"""Arguments and results, taken apart into their tensors and all the rest."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Sequence
from operator import itemgetter
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from gradten._core.storage import Handle
from gradten._watching.allowed import is_constant, is_library, is_scalar, module_of

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

_EXACT = frozenset([int, bool, str, bytes, type(None)])

Builder = Callable[[Sequence[object]], object]


class NoReplay(Exception):
    """A replay would not do what the function does. The text says why."""


class Parts(NamedTuple):
    """What `form` leaves out, and the containers that it has looked into."""

    tensors: list[Tensor]
    objects: list[object]
    containers: list[object]


def form(value: Any, parts: Parts) -> Any:
    """Equal for two values if only their tensors' data differs. It tells 1 from 1.0 and True.

    Another object counts by its address, so that a form keeps nothing alive.
    """
    kind = type(value)
    if issubclass(kind, Handle):
        parts.tensors.append(value)
        return value._meta
    if kind in _EXACT:
        return kind, value
    if kind is tuple:
        return kind, *[form(item, parts) for item in value]
    if kind is list or kind is dict or kind is OrderedDict:
        parts.containers.append(value)
        return kind, *[form(item, parts) for item in (value if kind is list else value.items())]
    if is_scalar(value):
        # The text tells the zeros apart, and makes NaN equal to itself.
        return kind, repr(value)
    if kind is slice:
        return kind, form((value.start, value.stop, value.step), parts)
    if _is_named_tuple(kind) or _is_record(value):
        parts.containers.append(value)
        parts.objects.append(kind)
        return id(kind), form(
            (*(value if _is_named_tuple(kind) else _fields(value).items()),), parts
        )
    parts.objects.append(value)
    # Each look at `model.forward` makes a new method.
    return (id(value.__func__), id(value.__self__)) if kind is MethodType else id(value)


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__


def _is_record(value: object) -> bool:
    plain = not (callable(value) or isinstance(value, dict | list | tuple | set))
    return plain and dataclasses.is_dataclass(value)


def _fields(record: Any) -> dict[str, object]:
    names = [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]
    return {name: getattr(record, name) for name in names} | getattr(record, "__dict__", {})


def holds_tensor(value: object) -> bool:
    """Whether there is a tensor in `value`, which may be a nest of tuples."""
    return any(map(holds_tensor, value)) if isinstance(value, tuple) else isinstance(value, Handle)


def builder(value: Any, place: Callable[[object], int | None]) -> Builder:
    """A function that makes a copy of `value` from a list of the objects that have a `place`."""
    kind = type(value)
    if is_scalar(value):
        return lambda _: value
    if kind is not tuple and (index := place(value)) is not None:
        return itemgetter(index)
    if kind is tuple or kind is list or _is_named_tuple(kind):
        items = [builder(item, place) for item in value]
        new = list if kind is list else lambda parts: tuple.__new__(kind, parts)
        return lambda given: new([item(given) for item in items])
    if kind is dict or kind is OrderedDict:
        pairs: Any = builder((*value.items(),), place)
        return lambda given: kind(pairs(given))
    if kind is slice:
        bounds: Any = builder((value.start, value.stop, value.step), place)
        return lambda given: slice(*bounds(given))
    if _is_record(value):
        fields = builder((*_fields(value).items(),), place)
        return lambda given: _record(kind, fields(given))
    if isinstance(value, type) and (is_constant(value) or is_library(module_of(value))):
        return lambda _: value
    raise NoReplay(f"it returns a new {kind.__name__}")


def _record(kind: type, fields: Any) -> object:
    record: object = object.__new__(kind)
    for name, item in fields:
        object.__setattr__(record, name, item)
    return record
