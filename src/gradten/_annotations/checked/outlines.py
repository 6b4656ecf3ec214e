"""Outlines: the types of the tensors in a value, in tuples like the value's own.

Two values with the same outline fit the same annotations, and get the same dim names. So an outline
is the key under which `@checked` remembers what it has done with such a value.
"""

from operator import is_
from typing import Any, TypeAlias

from gradten._core.handles import handle_as
from gradten._core.storage import Handle, Meta

Outline: TypeAlias = "Meta | tuple[Outline, ...] | None"


class NoOutline(Exception):
    """The value holds something other than tensors, plain tuples and `None`."""


def outline_of(value: object) -> Outline:
    if isinstance(value, Handle):
        return value._meta
    if type(value) is tuple:
        return tuple(map(outline_of, value))
    if value is None:
        return None
    raise NoOutline


def with_outline(value: Any, outline: Outline) -> Any:
    """The value with other dim names. Whatever keeps its names stays the same object."""
    if type(outline) is Meta:
        return value if value._meta is outline else handle_as(outline, value)
    if type(outline) is not tuple:
        return value
    items = tuple(map(with_outline, value, outline))
    return value if all(map(is_, items, value)) else items
