"""`Size` and `Config`: ints that are variables of a whole class."""

from __future__ import annotations

import dataclasses
import operator
from functools import cache
from inspect import get_annotations
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, get_args

import numpy as np

from gradten._core.boundary import public
from gradten._spec.printing import did_you_mean
from gradten.errors import ArgumentError

__all__ = ["Config", "Size"]

if TYPE_CHECKING:
    Size: TypeAlias = int
    """An `int` that is a variable in shapes: of its function, or of a constructor's class."""
else:

    class _Size(type(Annotated[int, ""]), _root=True):
        """Other libraries read `Size` as an annotated int. A call is meant as PyTorch's `Size`."""

        def __call__(self, sizes=()):
            return tuple(map(operator.index, sizes))

    # No other annotation has this text, so the object in the cache of `typing` is ours to change.
    Size = Annotated[int, "gradten.Size"]
    object.__setattr__(Size, "__class__", _Size)

Sizes: TypeAlias = tuple[tuple[str, int], ...]

RECORDED = "_gradten_sizes"
"""The attribute that holds the `Sizes` which an object's constructors were given."""


class Config:
    """The base of a dataclass whose `Size` fields are variables of each class that is given one.

    >>> from dataclasses import dataclass
    >>> @dataclass
    ... class Small(gt.Config):
    ...     width: gt.Size = 64
    >>> Small().replace(width=8)
    Small(width=8)
    """

    @public
    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        instance: Any = self
        if not dataclasses.is_dataclass(type(self)):
            raise ArgumentError(
                f"{type(self).__name__} is no dataclass", remedy="decorate it with @dataclass"
            ).during("replace")
        fields = [field.name for field in dataclasses.fields(instance)]
        for name in changes:
            if name not in fields:
                raise ArgumentError(
                    f"{type(self).__name__} has no field {name!r}",
                    remedy=did_you_mean(name, fields),
                ).during("replace")
        copy: Self = dataclasses.replace(instance, **changes)
        return copy


def is_size(annotation: object) -> bool:
    """Whether an annotation, perhaps still a string, is `Size` or an optional one."""
    if isinstance(annotation, str):
        return annotation.removesuffix("| None").strip().rpartition(".")[2] == "Size"
    return annotation == Size or get_args(annotation) in ((Size, NoneType), (NoneType, Size))


@cache
def _size_attributes(cls: type) -> tuple[str, ...]:
    annotated = [item for base in cls.__mro__ for item in get_annotations(base).items()]
    return tuple(dict.fromkeys(name for name, annotation in annotated if is_size(annotation)))


def sizes_given(name: str, annotation: object, value: object) -> Sizes:
    """The size variables that one argument binds: itself, or the `Size` fields of a config."""
    if isinstance(value, Config):
        return sizes_of(value)
    if isinstance(value, int | np.integer) and is_size(annotation):
        return ((name, int(value)),)
    return ()


def sizes_of(instance: object) -> Sizes:
    """The variables of an object: its `Size` attributes, and what its constructors were given."""
    recorded: Sizes = getattr(instance, RECORDED, ())
    cls: type = type(instance)
    names = _size_attributes(cls)
    if not names:
        return recorded
    values = [(name, getattr(instance, name, None)) for name in names]
    attributes = {name: int(value) for name, value in values if isinstance(value, int | np.integer)}
    return tuple((attributes | dict(recorded)).items())


def record(instance: object, sizes: Sizes) -> None:
    """Note the sizes that a constructor was given. A subclass's come first, and are kept."""
    if sizes and hasattr(instance, "__dict__"):
        vars(instance)[RECORDED] = tuple(
            (dict(sizes) | dict(getattr(instance, RECORDED, ()))).items()
        )
