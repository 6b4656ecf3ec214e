"""The dtypes. Each is a class, so that it serves as a value and as a type argument."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, ClassVar, TypeAlias

__all__ = [
    "DType",
    "bfloat16",
    "bool",
    "cdouble",
    "cfloat",
    "complex64",
    "complex128",
    "dtype",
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
    """The class of the dtypes, for annotations and for `isinstance`."""

    def __repr__(cls) -> str:
        # jaxtyping takes a dtype's name from what follows the last dot.
        return f"gradten.{cls.__name__}"


class DTypeBase(metaclass=_DTypeMeta):
    """The base of every dtype. `itemsize` is the size of an element in bytes."""

    itemsize: ClassVar[int]
    is_floating_point: ClassVar[builtins.bool] = False
    is_complex: ClassVar[builtins.bool] = False
    is_inexact: ClassVar[builtins.bool] = False
    """Whether the dtype is float or complex, as a tensor with a gradient must be."""

    @classmethod
    def to_real(cls) -> DType:
        """The dtype of a complex dtype's parts. Any other dtype gives itself."""
        return PARTS.get(cls, cls)

    @classmethod
    def to_complex(cls) -> DType:
        """complex128 for double precision, and complex64 for any other dtype."""
        return complex128 if cls in (float64, complex128) else complex64


class _Float(DTypeBase):
    is_floating_point = is_inexact = True


class _Complex(DTypeBase):
    is_complex = is_inexact = True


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


class complex64(_Complex):
    """A complex number whose two parts are float32."""

    itemsize = 8


class complex128(_Complex):
    """A complex number whose two parts are float64."""

    itemsize = 16


cfloat: TypeAlias = complex64
cdouble: TypeAlias = complex128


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

if TYPE_CHECKING:
    dtype: TypeAlias = DType
    """PyTorch's name for `DType`. `isinstance` takes this one."""
else:
    dtype = _DTypeMeta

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
COMPLEX: DTypes = frozenset({complex64, complex128})
"""The complex dtypes."""
INEXACT: DTypes = FLOATS | COMPLEX
"""The dtypes that can have a gradient."""
NUMBERS: DTypes = FLOATS | INTEGERS
"""The dtypes of real numbers."""
ORDERED: DTypes = NUMBERS | BOOLS
"""The dtypes whose values can be sorted."""
ALL: DTypes = ORDERED | COMPLEX

PARTS: dict[DType, DType] = {complex64: float32, complex128: float64}
"""The dtype of each complex dtype's real and imaginary parts."""
WIDE_FLOATS: DTypes = frozenset(PARTS.values())
"""The float dtypes that have a complex counterpart."""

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
    "Num": NUMBERS | COMPLEX,
    "UInt": BYTES,
    "Inexact": INEXACT,
    "Real": NUMBERS,
    "Complex": COMPLEX,
    "Complex64": frozenset({complex64}),
    "Complex128": frozenset({complex128}),
}
"""What each of jaxtyping's names allows."""


def only(dtype: DType) -> DTypes:
    """The set of dtypes of a tensor that is known to have `dtype`."""
    return frozenset({dtype})


def real_of(allowed: DTypes) -> DTypes:
    """The dtypes of the parts, or of the magnitudes. An unchecked dtype stays unchecked."""
    return allowed if allowed == ALL else frozenset(each.to_real() for each in allowed)


def complex_of(allowed: DTypes) -> DTypes:
    """The complex dtypes that have the precision of one of `allowed`."""
    return frozenset(each.to_complex() for each in allowed & (WIDE_FLOATS | COMPLEX))


def presumed(allowed: DTypes) -> DTypes:
    """`allowed` without the complex dtypes that only stand beside the dtype of their parts.

    A float32 tensor plus an unchecked one is float32, unless that one is complex. Rules allow for
    both outcomes, and whatever is shown to the user names the usual one.
    """
    return frozenset(d for d in allowed if PARTS.get(d) not in allowed)


def integer_range(dtype: DType) -> range:
    """The values of an integer or bool dtype."""
    if dtype in SIGNED:
        limit = 1 << (8 * dtype.itemsize - 1)
        return range(-limit, limit)
    return range(256 if dtype is uint8 else 2)
