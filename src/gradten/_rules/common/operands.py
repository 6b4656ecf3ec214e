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

_WORDS = {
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
    """Whether any operand has a gradient, or `None` if that is unchecked. Only floats have one."""
    gradients = {x.gradient for x in operands if x.dtype & dtypes.FLOATS}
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
        any_gradient(operands) if dtype & dtypes.FLOATS else False,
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


def as_indices(x: Spec) -> Spec:
    """Indices or counts in the shape of `x`."""
    return replace(x, gradient=False, dtype=dtypes.only(dtypes.int64))
