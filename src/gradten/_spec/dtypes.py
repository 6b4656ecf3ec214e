"""The dtypes. Each is a class, so that it serves as a value and as a type argument."""

from __future__ import annotations

import builtins
from typing import ClassVar, TypeAlias

__all__ = [
    "DType",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
]


class _DTypeMeta(type):
    def __repr__(cls) -> str:
        # jaxtyping takes a dtype's name from what follows the last dot.
        return f"gradten.{cls.__name__}"


class DTypeBase(metaclass=_DTypeMeta):
    """The base of every dtype. `itemsize` is the size of an element in bytes."""

    itemsize: ClassVar[int]
    is_floating_point: ClassVar[builtins.bool] = False


class _Float(DTypeBase):
    is_floating_point = True


class float16(_Float):
    """IEEE half precision. It is storage: arithmetic runs in float32."""

    itemsize = 2


class bfloat16(_Float):
    """The upper half of a float32. It is storage: arithmetic runs in float32."""

    itemsize = 2


class float32(_Float):
    """Single precision, the default for floats."""

    itemsize = 4


class float64(_Float):
    """Double precision."""

    itemsize = 8


class int8(DTypeBase):
    """A signed 8-bit integer."""

    itemsize = 1


class int16(DTypeBase):
    """A signed 16-bit integer."""

    itemsize = 2


class int32(DTypeBase):
    """A signed 32-bit integer."""

    itemsize = 4


class int64(DTypeBase):
    """A signed 64-bit integer, the default for integers."""

    itemsize = 8


class uint8(DTypeBase):
    """A byte. It takes no `+`, `-` or `*`, which would wrap around."""

    itemsize = 1


class bool(DTypeBase):
    """A truth value."""

    itemsize = 1


DType: TypeAlias = type[DTypeBase]
"""The annotation of a dtype as a value, such as `gt.float32`."""

DTypes: TypeAlias = frozenset[DType]
"""The dtypes that a tensor may have: one if it is checked, all of them if it is unchecked."""

FLOATS: DTypes = frozenset({float16, bfloat16, float32, float64})
"""The float dtypes."""
SIGNED: DTypes = frozenset({int8, int16, int32, int64})
BYTES: DTypes = frozenset({uint8})
BOOLS: DTypes = frozenset({bool})
"""Just `bool`."""
INDICES: DTypes = frozenset({int32, int64})
"""The dtypes of a tensor of indices."""
INTEGERS: DTypes = SIGNED | BYTES
"""The integer dtypes, signed or not."""
NUMBERS: DTypes = FLOATS | INTEGERS
ALL: DTypes = NUMBERS | BOOLS

BY_NAME: dict[str, DType] = {dtype.__name__: dtype for dtype in ALL}

SPELLINGS: dict[str, DTypes] = {
    "Shaped": ALL,
    "Bool": BOOLS,
    "Float": FLOATS,
    "Float16": frozenset({float16}),
    "BFloat16": frozenset({bfloat16}),
    "Float32": frozenset({float32}),
    "Float64": frozenset({float64}),
    "Int": SIGNED,
    "Int8": frozenset({int8}),
    "Int16": frozenset({int16}),
    "Int32": frozenset({int32}),
    "Int64": frozenset({int64}),
    "UInt8": BYTES,
    "Integer": INTEGERS,
    "Num": NUMBERS,
    "UInt": BYTES,
    "Inexact": FLOATS,
    "Real": NUMBERS,
}
"""What each of jaxtyping's names allows."""


def only(dtype: DType) -> DTypes:
    """The set of dtypes of a tensor that is known to have `dtype`."""
    return frozenset({dtype})


def integer_range(dtype: DType) -> range:
    """The values of an integer or bool dtype."""
    if dtype in SIGNED:
        limit = 1 << (8 * dtype.itemsize - 1)
        return range(-limit, limit)
    return range(256 if dtype is uint8 else 2)
