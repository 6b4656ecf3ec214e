"""The arguments that are not tensors, as far as a rule's caller knows them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from gradten._spec import dtypes
from gradten._spec.dtypes import DTypeBase, DTypes
from gradten._spec.kinds import Device, parse_device
from gradten._spec.printing import did_you_mean, show_dtype
from gradten._spec.sizes import Poly, Size, is_python_int, type_of
from gradten._spec.spec import Group
from gradten.errors import ArgumentError, DTypeError, ShapeError


@dataclass(frozen=True, slots=True)
class Unknown:
    """A value of which only the type is known, or not even that."""

    type: type | None = None


UNKNOWN = Unknown()


@dataclass(frozen=True, slots=True)
class Repeated:
    """Any number of values like `item`: a list that is not written out, or `*values`.

    They are the sizes of the dims in `group`, if that is set, as in `*x.shape[:-1]`.
    """

    item: object
    group: Group | None = None


@dataclass(frozen=True, slots=True)
class Entries:
    """A mapping, as its pairs of key and value."""

    pairs: tuple[tuple[object, object], ...]


@dataclass(frozen=True, slots=True)
class Slice:
    """`start:stop:step` in an index. Python 3.11 cannot hash its own."""

    start: object = None
    stop: object = None
    step: object = None


@dataclass(frozen=True, slots=True)
class Foreign:
    """An object of a type that no rule takes, kept as its `repr`."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class UncheckedDim:
    """A name or an index that the checker does not follow; `gt.unchecked` makes one."""

    dim: object


def number_type(value: object) -> type | None:
    """`bool`, `int` or `float` for a Python number, known or not; else `None`."""
    if isinstance(value, Poly):
        return int
    kind = value.type if isinstance(value, Unknown) else type_of(value)
    return kind if kind in (bool, int, float) else None


def is_complex_number(value: object) -> bool:
    """Whether `value` is a Python complex number, known or not."""
    return type(value) is complex or (isinstance(value, Unknown) and value.type is complex)


def is_scalar(value: object) -> bool:
    """Whether `value` is a Python number, real or complex."""
    return number_type(value) is not None or is_complex_number(value)


def check_number(name: str, value: object) -> None:
    """Refuse what is no real number."""
    if type(value) is complex:
        raise ArgumentError(f"{name} must be a real number, got a complex one")
    if not isinstance(value, Unknown) and number_type(value) is None:
        raise ArgumentError(f"{name} must be a number, got {value!r}")


def check_scalar(name: str, value: object) -> None:
    """`check_number`, for an argument that may be complex too."""
    if not is_complex_number(value):
        check_number(name, value)


def check_fits(value: object, allowed: DTypes) -> DTypes:
    """The dtypes among `allowed` that can hold the Python number `value`, which must be some."""
    if is_complex_number(value):
        if allowed & dtypes.COMPLEX:
            return allowed & dtypes.COMPLEX
        raise DTypeError(
            f"a complex scalar needs a complex tensor, got {show_dtype(allowed)}",
            remedy="convert it first, as with .to(gt.complex64)",
        )
    if number_type(value) is float:
        # mypy lets an int pass for a float, so a float of unknown value may be either.
        if value == Unknown(float) or allowed & dtypes.INEXACT:
            return allowed if isinstance(value, Unknown) else allowed & dtypes.INEXACT
        raise DTypeError(
            f"a float scalar needs a float tensor, got {show_dtype(allowed)}",
            remedy="convert it first, as with .to(gt.float32)",
        )
    if not isinstance(value, int):
        return allowed
    if any(d.is_inexact or int(value) in dtypes.integer_range(d) for d in allowed):
        return allowed
    raise DTypeError(f"{value} does not fit {show_dtype(allowed)}")


def as_size(value: object) -> Size:
    """A size argument."""
    if isinstance(value, Poly):
        return value
    if isinstance(value, Unknown) and value.type is not bool:
        return None
    if not is_python_int(value):
        shown = "a bool" if number_type(value) is bool else repr(value)
        raise ShapeError(f"a size must be an int, got {shown}")
    if value < 0:
        raise ShapeError(f"a size cannot be negative, got {value}")
    return value


def as_flag(name: str, value: object) -> bool | None:
    """A bool argument, or `None` if its value is not known."""
    if isinstance(value, Unknown):
        return None
    if not isinstance(value, bool):
        raise ArgumentError(f"{name} must be True or False, got {value!r}")
    return value


def as_choice(name: str, value: object, choices: Collection[str]) -> str | None:
    """One of a few strings, or `None` if it is not known which."""
    if isinstance(value, Unknown):
        return None
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(
            f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}",
            remedy=did_you_mean(str(value), choices),
        )
    return value


def is_dtype(value: object) -> bool:
    """Whether `value` is a dtype. The checker passes the set of those that it may be."""
    return isinstance(value, frozenset) or (isinstance(value, type) and value in dtypes.ALL)


def as_dtype(value: object, default: DTypes) -> DTypes:
    """A `dtype=` argument."""
    if value is None:
        return default
    if isinstance(value, Unknown):
        return dtypes.ALL
    if isinstance(value, frozenset):
        return value
    if isinstance(value, type) and issubclass(value, DTypeBase) and value in dtypes.ALL:
        return dtypes.only(value)
    raise DTypeError(f"{value!r} is no gradten dtype", remedy="use one such as gt.float32")


def as_device(value: object, default: Device | None) -> Device | None:
    """A `device=` argument."""
    if value is None:
        return default
    return None if isinstance(value, Unknown) else parse_device(value)


def default_dtype(*numbers: object) -> DTypes:
    """The dtype of a tensor made from Python numbers: complex64, float32, int64 or else bool."""
    if any(map(is_complex_number, numbers)):
        return dtypes.only(dtypes.complex64)
    if any(isinstance(value, float) for value in numbers):
        return dtypes.only(dtypes.float32)
    kinds = {number_type(value) for value in numbers}
    if None in kinds:
        return dtypes.ALL
    if float in kinds or not kinds:
        return dtypes.only(dtypes.float32)
    return dtypes.only(dtypes.int64 if int in kinds else dtypes.bool)
