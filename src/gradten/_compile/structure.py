"""Splitting arguments and results into their tensors and the structure around those tensors."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Sequence
from operator import itemgetter
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from gradten._compile.guards.allowed import (
    derives_from,
    is_constant,
    is_library,
    is_scalar,
    module_of,
)
from gradten._core.storage import Handle
from gradten._tensor import Tensor

_EXACT = frozenset([int, bool, str, bytes, type(None)])

Builder = Callable[[Sequence[object]], object]


class NoReplay(Exception):
    """A replay would not do what the function does. The message tells the user why."""


class Contents(NamedTuple):
    """What `key_of` met: the tensors, the objects that it took by address, and the containers."""

    tensors: list[Tensor]
    objects: list[object]
    containers: list[object]


def key_of(value: Any, contents: Contents) -> Any:
    """A hashable key that is equal for two values if they differ only in their tensors' data.

    The key tells 1 from 1.0 and from True. An object of an unknown class counts by its address, so
    that a key keeps nothing alive. What is met on the way is added to `contents`.
    """
    kind = type(value)
    if issubclass(kind, Handle):
        contents.tensors.append(value)
        return value._meta
    if kind in _EXACT:
        return kind, value
    if kind is tuple:
        return kind, *[key_of(item, contents) for item in value]
    if kind is list or kind is dict or kind is OrderedDict:
        contents.containers.append(value)
        items = value if kind is list else value.items()
        return kind, *[key_of(item, contents) for item in items]
    if is_scalar(value):
        # Comparing the text tells 0.0 from -0.0, and makes NaN equal to itself.
        return kind, repr(value)
    if kind is slice:
        return kind, key_of((value.start, value.stop, value.step), contents)
    if _is_named_tuple(kind) or _is_plain_dataclass(value):
        contents.containers.append(value)
        contents.objects.append(kind)
        items = value if _is_named_tuple(kind) else _fields(value).items()
        return id(kind), key_of((*items,), contents)
    contents.objects.append(value)
    # Each evaluation of `model.forward` makes a new method object, with a new address.
    return (id(value.__func__), id(value.__self__)) if kind is MethodType else id(value)


def key_of_each(values: tuple[Any, ...], contents: Contents) -> tuple[object, ...]:
    """The key of each value. The tensors, which most arguments are, need no call of `key_of`."""
    keys = []
    for x in values:
        if type(x) is Tensor:
            contents.tensors.append(x)
            keys.append(x._meta)
        else:
            keys.append(key_of(x, contents))
    return tuple(keys)


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__


def _is_plain_dataclass(value: object) -> bool:
    plain = not (callable(value) or isinstance(value, dict | list | tuple | set))
    return plain and dataclasses.is_dataclass(value)


def _fields(record: Any) -> dict[str, object]:
    names = [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]
    return {name: getattr(record, name) for name in names} | getattr(record, "__dict__", {})


def is_rebuilt_by_attributes(kind: type) -> bool:
    """Whether a replay can make such a result anew: a distribution, a transform or a constraint."""
    return derives_from(kind, "gradten.distributions") and not hasattr(kind, "_library_class")


def holds_tensor(value: object) -> bool:
    """Whether there is a tensor in `value`, which may be a nest of tuples."""
    return any(map(holds_tensor, value)) if isinstance(value, tuple) else isinstance(value, Handle)


def make_builder(value: Any, index_of: Callable[[object], int | None]) -> Builder:
    """A function that rebuilds `value` from a list of objects, such as the tensors of a replay.

    `index_of` gives an object's index in that list, or `None` if the object is to be rebuilt too.
    """
    kind = type(value)
    if is_scalar(value):
        return lambda _: value
    if kind is not tuple and (index := index_of(value)) is not None:
        return itemgetter(index)
    if kind is tuple or kind is list or _is_named_tuple(kind):
        items = [make_builder(item, index_of) for item in value]
        new = list if kind is list else lambda contents: tuple.__new__(kind, contents)
        return lambda given: new([item(given) for item in items])
    if kind is dict or kind is OrderedDict:
        pairs: Any = make_builder((*value.items(),), index_of)
        return lambda given: kind(pairs(given))
    if kind is slice:
        bounds: Any = make_builder((value.start, value.stop, value.step), index_of)
        return lambda given: slice(*bounds(given))
    if _is_plain_dataclass(value):
        fields = make_builder((*_fields(value).items(),), index_of)
        return lambda given: _make_record(kind, fields(given))
    if is_rebuilt_by_attributes(kind):
        fields = make_builder((*vars(value).items(),), index_of)
        return lambda given: _make_record(kind, fields(given))
    if kind is FunctionType and module_of(value) == "gradten.distributions.constraints":
        return lambda _: value
    if isinstance(value, type) and (is_constant(value) or is_library(module_of(value))):
        return lambda _: value
    raise NoReplay(f"it returns a new {kind.__name__}")


def _make_record(kind: type, fields: Any) -> object:
    record: object = object.__new__(kind)
    for name, item in fields:
        object.__setattr__(record, name, item)
    return record
