"""Rules for the operations in `_ops/create/typed.py`."""

from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown, as_dtype, number_type
from gradten._rules.convert.dtype_device import cuda, to
from gradten._rules.create.constants import kinds_like, zeros
from gradten._rules.create.from_data import as_tensor
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.kinds import CPU, CUDA, Device
from gradten._spec.printing import did_you_mean
from gradten._spec.spec import ANY_SHAPE, Spec
from gradten.errors import ArgumentError, DTypeError

TYPE_NAMES: dict[str, DType] = {
    "FloatTensor": dtypes.float32,
    "DoubleTensor": dtypes.float64,
    "HalfTensor": dtypes.float16,
    "BFloat16Tensor": dtypes.bfloat16,
    "LongTensor": dtypes.int64,
    "IntTensor": dtypes.int32,
    "ShortTensor": dtypes.int16,
    "CharTensor": dtypes.int8,
    "ByteTensor": dtypes.uint8,
    "BoolTensor": dtypes.bool,
}


def read_type_name(name: str) -> tuple[DType, Device]:
    """The dtype and the device that a name such as "gradten.cuda.FloatTensor" stands for."""
    library, *place, short = name.split(".") if "." in name else ("", name)
    if (
        library not in ("gradten", "torch")
        or place not in ([], ["cuda"])
        or short not in TYPE_NAMES
    ):
        remedy = did_you_mean(name, [f"gradten.{each}" for each in TYPE_NAMES])
        raise DTypeError(f"{name!r} names no type of tensor", remedy=remedy or "pass a dtype")
    return TYPE_NAMES[short], CUDA() if place else CPU()


@rule
def type_(input: Spec, dtype: object = None) -> Spec | None:
    if dtype is None or dtype == UNKNOWN:
        return None
    if isinstance(dtype, Unknown):
        return to.function(input, (UNKNOWN,))
    if not isinstance(dtype, str):
        return to.function(input, dtype=as_dtype(dtype, input.dtype))
    element, device = read_type_name(dtype)
    converted = to.function(input, dtype=element)
    if device == CPU():
        return to.function(converted, device=device)
    return converted if isinstance(input.device, CUDA) else cuda.function(converted)


def holds_sizes(arguments: tuple[object, ...]) -> bool:
    """Whether the arguments of a class such as `FloatTensor` are sizes, as opposed to data."""
    return len(arguments) != 1 or number_type(arguments[0]) is not None


def construct(arguments: tuple[object, ...], dtype: object, device: object) -> Spec:
    """The rule of calling `Tensor`, or a class such as `LongTensor`."""
    if holds_sizes(arguments) or isinstance(arguments[0], Repeated):
        return zeros.function(arguments or (0,), (), dtype, device)
    if isinstance(arguments[0], Unknown):
        return zeros.function((), (), dtype, device).shaped(ANY_SHAPE)
    return as_tensor.function(arguments[0], dtype, device)


def ambiguous_tuple() -> ArgumentError:
    return ArgumentError(
        "a tuple of ints could be a shape or data",
        remedy="for a shape, unpack it with *; for data, pass a list",
    )


@rule
def new(input: Spec, arguments: tuple[object, ...] = (), device: object = None) -> Spec:
    return construct(arguments, *kinds_like(input, None, device))
