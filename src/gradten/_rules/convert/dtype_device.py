"""Rules for `to`, `type_as`, `cpu` and `cuda`."""

from collections.abc import Iterator
from dataclasses import replace

from gradten._rules.common.operands import SPARSE_DTYPES, TAKE_PART, require_dtype
from gradten._rules.common.table import Rule, register, rule
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown, as_device, as_dtype, is_dtype
from gradten._rules.create.constants import kinds_like
from gradten._spec import dtypes
from gradten._spec.dtypes import DType, DTypes
from gradten._spec.kinds import CPU, CUDA, Sparse, parse_device
from gradten._spec.printing import show_dtype
from gradten._spec.sizes import Poly, is_python_int
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, DeviceError, DTypeError


def _expand_tensors(targets: tuple[object, ...]) -> Iterator[object]:
    """The targets of `to`, with each tensor replaced by its dtype and its device."""
    for target in targets:
        if isinstance(target, Spec):
            yield from (target.dtype, target.device or Unknown(str))
        else:
            yield target


def refuse_dropping_imaginary(source: DTypes, target: DTypes) -> None:
    """Refuse to convert complex values to real numbers. As bools they say whether they are zero."""
    if source <= dtypes.COMPLEX and target <= dtypes.NUMBERS:
        raise DTypeError(
            f"{show_dtype(source)} would lose its imaginary parts as {show_dtype(target)}",
            remedy=TAKE_PART,
        )


@rule
def to(
    input: Spec, targets: tuple[object, ...] = (), dtype: object = None, device: object = None
) -> Spec:
    given = {"dtype": dtype, "device": device}
    for target in _expand_tensors(targets):
        if target == UNKNOWN or isinstance(target, Repeated):
            given = {key: value or UNKNOWN for key, value in given.items()}
            continue
        key = "dtype" if is_dtype(target) or isinstance(target, type) else "device"
        if given[key] not in (None, UNKNOWN):
            raise ArgumentError(f"the {key} is given twice")
        given[key] = target
    result = replace(
        input,
        dtype=as_dtype(given["dtype"], input.dtype),
        device=as_device(given["device"], input.device),
    )
    if input.layout is Sparse:
        require_dtype(result, SPARSE_DTYPES, "a sparse tensor", remedy="use .to_dense() first")
    refuse_dropping_imaginary(input.dtype, result.dtype)
    if not result.dtype & dtypes.INEXACT or not input.dtype & dtypes.INEXACT:
        return replace(result, gradient=False)
    if input.gradient and given["dtype"] and not result.dtype <= dtypes.INEXACT:
        return replace(result, gradient=None)
    return result


def convert_input(input: Spec, dtype: object) -> Spec:
    """The input of an operation that first converts it to its `dtype=`, if that is given."""
    return input if dtype is None else to.function(input, (), dtype)


def _conversion(name: str, dtype: DType) -> Rule[Spec]:
    return register(name, lambda input: to.function(input, dtype=dtype))


CONVERSIONS = {
    dtype: _conversion(name, dtype)
    for name, dtype in {
        "half": dtypes.float16,
        "bfloat16": dtypes.bfloat16,
        "float": dtypes.float32,
        "double": dtypes.float64,
        "cfloat": dtypes.complex64,
        "cdouble": dtypes.complex128,
        "int": dtypes.int32,
        "long": dtypes.int64,
        "short": dtypes.int16,
        "byte": dtypes.uint8,
        "bool": dtypes.bool,
    }.items()
}


@rule
def type_as(input: Spec, other: Spec) -> Spec:
    return to.function(input, (), *kinds_like(other, None, None))


@rule
def cpu(input: Spec) -> Spec:
    return replace(input, device=CPU())


@rule
def cuda(input: Spec, device: object = None) -> Spec:
    if device is None or isinstance(device, Unknown | Poly):
        return replace(input, device=CUDA())
    target = parse_device(f"cuda:{device}" if is_python_int(device) else device)
    if not isinstance(target, CUDA):
        raise DeviceError(f"expected a CUDA device, got {target}", remedy="use .to(device)")
    return replace(input, device=target)
