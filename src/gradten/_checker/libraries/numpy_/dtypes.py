"""NumPy's dtypes and their promotion. A dtype is its name, or `None` if it is not known."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
FLOATS = ("float16", "float32", "float64")
ALL = ("bool", *INTEGERS, *FLOATS, "complex64", "complex128")

OF_PYTHON = {"bool": "bool", "int": "int64", "float": "float64", "complex": "complex128"}
"""The dtype that NumPy gives each type of Python's numbers."""

ALIASES = {
    **{"bool_": "bool", "int_": "int64", "intp": "int64", "intc": "int32", "uint": "uint64"},
    **{"half": "float16", "single": "float32", "double": "float64", "ubyte": "uint8"},
    **{"long": "int64", "longlong": "int64", "short": "int16"},
}
SPELLINGS = {
    **{name: name for name in ALL},
    **{"f": "float32", "d": "float64", "f2": "float16", "f4": "float32", "f8": "float64"},
    **{"i1": "int8", "i2": "int16", "i4": "int32", "i8": "int64", "u1": "uint8"},
    **OF_PYTHON,
    **ALIASES,
}
"""The dtype for each string that can be given as one."""

_BOOL, _INTEGER, _FLOAT, _COMPLEX = range(4)


def _level(dtype: str) -> int:
    return next(n for n, word in enumerate(("bool", "int", "float", "complex")) if word in dtype)


def _bits(dtype: str) -> int:
    return int("".join(filter(str.isdigit, dtype)) or 8)


def _precision(dtype: str) -> int:
    """The bits of the least float that NumPy takes to hold the dtype's values."""
    level = _level(dtype)
    if level <= _INTEGER:
        return min(2 * _bits(dtype), 64)
    return _bits(dtype) // (2 if level == _COMPLEX else 1)


def promote(a: str | None, b: str | None) -> str | None:
    if a is None or b is None:
        return None
    low, high = sorted((a, b), key=lambda dtype: (_level(dtype), _bits(dtype)))
    if low == "bool" or low == high:
        return high
    if _level(high) > _INTEGER:
        bits = max(_precision(a), _precision(b))
        return f"float{bits}" if _level(high) == _FLOAT else f"complex{2 * bits}"
    if a[0] == b[0]:
        return high
    signed, unsigned = sorted((a, b))
    bits = max(_bits(signed), 2 * _bits(unsigned))
    return f"int{bits}" if bits <= 64 else "float64"


def promote_all(dtypes: Iterable[str | None]) -> str | None:
    """Floats go first, since `int8` and `uint8` together need a larger float than each alone."""
    ordered = sorted(dtypes, key=lambda dtype: -_level(dtype or "bool"))
    return reduce(promote, ordered) if ordered else "float64"


def promote_weakly(dtype: str | None, number: str | None) -> str | None:
    """The dtype of an array together with a Python number, which adapts to the array if it can."""
    if dtype is None or number is None:
        return None
    if _level(number) <= _level(dtype):
        return dtype
    return promote(dtype, "complex64") if _level(dtype) == _FLOAT else number


def inexact(dtype: str | None) -> str | None:
    """The dtype of `sqrt` and the like."""
    return promote(dtype, "float16")


def of_mean(dtype: str | None) -> str | None:
    return "float64" if dtype and _level(dtype) <= _INTEGER else dtype


def of_sum(dtype: str | None) -> str | None:
    if dtype and _level(dtype) <= _INTEGER:
        return "uint64" if dtype.startswith("u") else "int64"
    return dtype


def real(dtype: str | None) -> str | None:
    return f"float{_precision(dtype)}" if dtype and _level(dtype) == _COMPLEX else dtype


def can_store(target: str, dtype: str) -> bool:
    """Whether an in-place operator may put a result of this dtype into the target."""
    is_signed_into_unsigned = target.startswith("u") and dtype.startswith("int")
    return _level(dtype) <= _level(target) and not is_signed_into_unsigned


def holds(dtype: str | None, low: int, high: int) -> bool:
    """Whether the dtype is one of integers, and has room for these."""
    if dtype is None or dtype not in INTEGERS:
        return False
    count = 1 << _bits(dtype)
    least = 0 if dtype.startswith("u") else -count // 2
    return least <= low and high < least + count
