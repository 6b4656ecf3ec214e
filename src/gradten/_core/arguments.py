"""Turning what users pass into the plain, hashable values that rules and caches take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradten._core.dispatch import Host, Operand
from gradten._core.storage import Handle, is_tensor
from gradten._rules.common.values import Entries, Foreign, UncheckedDim, Unknown
from gradten._spec.dtypes import DType

_SEQUENCES = (tuple, list)
_SOME_NUMBER: dict[type, complex] = {float: 0.5, complex: 0.5j}


class _SomeNumber(Unknown):
    """A key for plans that is hashed by its address, which is much quicker than by its fields."""

    __slots__ = ()
    __hash__ = object.__hash__


_SOME_INT = _SomeNumber(int)


def number(value: Any) -> Any:
    """`value` as a Python number, or else as `Foreign`. A NumPy scalar would change dtypes."""
    kind = type(value)
    if kind is float or kind is int or kind is bool or value is None:
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biufc":
        return value.item()
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, complex):
        return complex(value)
    return foreign(value)


def foreign(value: object) -> Foreign:
    """A hashable stand-in for an argument of a wrong type, which the rule then refuses."""
    text = repr(value)
    return Foreign(text if len(text) <= 40 and "\n" not in text else type(value).__name__)


def freeze(value: Any) -> object:
    """Sizes, names or dim selectors, alone or in containers, in a form that caches can hash.

    Anything else becomes `Foreign`: within a tuple, a cache would take `True` and `1.0` for `1`.
    """
    kind = type(value)
    if kind is tuple:
        # These are loops because a comprehension would cost a function call.
        for item in value:
            if type(item) is not int and type(item) is not str and item is not None:
                break
        else:
            return value
    elif kind is int or kind is str or value is None:
        return value
    elif kind is dict:
        return Entries(pairs(value))
    if isinstance(value, _SEQUENCES):
        items = []
        for item in value:
            items.append(item if type(item) is int else freeze(item))
        return tuple(items)
    if isinstance(value, UncheckedDim):
        return foreign(None) if value.dim is None else freeze(value.dim)
    if isinstance(value, np.integer | int) and kind is not bool:
        return int(value)
    if isinstance(value, str):
        return str.__str__(value)[:]
    if isinstance(value, Mapping):
        return Entries(pairs(value))
    return foreign(value)


def pairs(mapping: Mapping[Any, object]) -> tuple[tuple[object, object], ...]:
    if not mapping:
        return ()
    for key, value in mapping.items():
        if type(key) is not str or (type(value) is not int and type(value) is not str):
            return tuple([(freeze(key), freeze(value)) for key, value in mapping.items()])
    return tuple(mapping.items())


def operand(value: object, beside: object) -> Operand:
    """A tensor, or a number as a `Host`. `beside` is the other operand of the operation.

    Rules treat all floats alike, and all ints beside a float tensor, so one plan serves them all.
    """
    if type(value) is float:
        return Host(value, 0.5)
    if type(value) is not int:
        if is_tensor(value):
            return value
        value = number(value)
    if type(value) is int and isinstance(beside, Handle) and beside._meta.dtype.is_inexact:
        return Host(as_float(value), _SOME_INT)
    return Host(value, _SOME_NUMBER.get(type(value), value))


def scalar(value: object) -> Operand:
    """A number as a `Host`, for an argument that must not be a tensor."""
    return Host(value, 0.5) if type(value) is float else operand(number(value), None)


def as_float(value: float) -> float:
    try:
        return float(value)
    except OverflowError:
        return float("inf") if value > 0 else float("-inf")


def as_element(dtype: DType, value: Any) -> Any:
    """A number that fits `dtype`, as the kind of Python number that kernels of that dtype take."""
    if not dtype.is_inexact:
        return int(value)
    return value if type(value) is float or type(value) is complex else as_float(value)
