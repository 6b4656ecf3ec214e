"""How the operands' gradients, layouts, devices and dtypes are checked and combined."""

from collections.abc import Iterable
from dataclasses import replace

from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import Dense, Device, Sparse
from gradten._spec.printing import show_dtype
from gradten._spec.spec import ANY_SHAPE, Spec
from gradten._spec.unify import devices_clash, unify_devices
from gradten.errors import DeviceError, DTypeError, LayoutError

SPARSE_DTYPES: DTypes = frozenset({dtypes.float32, dtypes.float64, dtypes.bool})
"""The dtypes that both SciPy and CuPy keep in a sparse matrix."""

CONVERT = "convert it first, as with .to(gt.float32)"

TAKE_PART = "take its .real, .imag or .abs() first"

ARITHMETIC: DTypes = dtypes.INEXACT | dtypes.SIGNED
"""The dtypes that are added and multiplied."""

_WORDS = {
    dtypes.INEXACT: "a float dtype",
    dtypes.COMPLEX: "a complex dtype",
    dtypes.ORDERED: "a real dtype",
    dtypes.WIDE_FLOATS: "float32 or float64",
    dtypes.WIDE_FLOATS | dtypes.COMPLEX: "float32, float64 or a complex dtype",
    dtypes.NUMBERS | dtypes.COMPLEX: "a float or integer dtype",
    ARITHMETIC: "a float or signed integer dtype",
    dtypes.FLOATS: "a float dtype",
    dtypes.NUMBERS: "a float or integer dtype",
    dtypes.FLOATS | dtypes.SIGNED: "a float or signed integer dtype",
    dtypes.INTEGERS: "an integer dtype",
    dtypes.INDICES: "int64 or int32",
    SPARSE_DTYPES: "float32, float64 or bool",
}


def require_dtype(
    x: Spec, allowed: DTypes, role: str = "input", *, remedy: str | None = None
) -> None:
    """Refuse `x`, which is called `role`, unless its dtype may be among `allowed`."""
    if not x.dtype & allowed:
        wanted = _WORDS.get(allowed) or show_dtype(allowed)
        if x.dtype <= dtypes.COMPLEX and allowed & dtypes.FLOATS:
            remedy = remedy or TAKE_PART
        raise DTypeError(
            f"{role} must have {wanted}, got {show_dtype(x.dtype)}",
            remedy=remedy or (CONVERT if dtypes.float32 in allowed else None),
        )


def require_dense(*operands: Spec) -> None:
    if any(x.layout is Sparse for x in operands):
        raise LayoutError(
            "expected a dense tensor, got a sparse one", remedy="convert it with .to_dense()"
        )


def any_gradient(operands: Iterable[Spec]) -> bool | None:
    """Whether any operand has a gradient, or `None` if that is unchecked. Integers have none."""
    gradients = {x.gradient for x in operands if x.dtype & dtypes.INEXACT}
    return True if True in gradients else None if None in gradients else False


def common_device(operands: Iterable[Spec]) -> Device | None:
    device = None
    for x in operands:
        if devices_clash(device, x.device):
            raise DeviceError(
                f"devices differ: {device} and {x.device}",
                remedy="move one with .to(device), or create it with device=",
            )
        device = unify_devices(device, x.device)
    return device


def common_dtype(operands: Iterable[Spec]) -> DTypes:
    dtype = dtypes.ALL
    for x in operands:
        if not dtype & x.dtype:
            raise dtypes_differ(dtype, x.dtype)
        dtype &= x.dtype
    return dtype


def dtypes_differ(a: DTypes, b: DTypes) -> DTypeError:
    return DTypeError(
        f"dtypes differ: {show_dtype(a)} and {show_dtype(b)}",
        remedy="nothing is promoted silently: convert one with .to(dtype)",
    )


def combine(*operands: Spec, dtype: DTypes | None = None) -> Spec:
    """The kinds of a result of dense operands; of their common dtype, unless one is given."""
    require_dense(*operands)
    device = common_device(operands)
    dtype = common_dtype(operands) if dtype is None else dtype
    return Spec(
        any_gradient(operands) if dtype & dtypes.INEXACT else False,
        Dense if any(x.layout for x in operands) else None,
        device,
        dtype,
        ANY_SHAPE,
    )


def float_function(input: Spec) -> Spec:
    """The rule of a pointwise function of floats."""
    require_dense(input)
    require_dtype(input, dtypes.FLOATS)
    return input


def inexact_function(input: Spec) -> Spec:
    """The rule of a pointwise function of floats that extends to complex numbers."""
    require_dense(input)
    require_dtype(input, dtypes.INEXACT)
    return input


def require_ordered(*operands: object) -> None:
    """Refuse complex tensors, for an operation that compares sizes."""
    if any(isinstance(x, Spec) and x.dtype <= dtypes.COMPLEX for x in operands):
        raise DTypeError("complex numbers have no order", remedy=TAKE_PART)


def as_real(x: Spec) -> Spec:
    """The type of a part of `x`, or of its magnitude."""
    return replace(x, dtype=dtypes.real_of(x.dtype))


def as_indices(x: Spec) -> Spec:
    """Indices or counts in the shape of `x`."""
    return replace(x, gradient=False, dtype=dtypes.only(dtypes.int64))
