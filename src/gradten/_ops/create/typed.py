"""PyTorch's older ways to make and convert tensors: `LongTensor` and its kin, `new` and `type`."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast, overload

from gradten._core.arguments import freeze, number
from gradten._core.boundary import during, public
from gradten._core.dispatch import check
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import DeviceLike, Tensor
from gradten._ops.convert.dtype_device import to
from gradten._ops.create.constants import zeros
from gradten._ops.create.from_data import as_tensor
from gradten._rules.create import typed as rules
from gradten._spec.dtypes import DType
from gradten._spec.kinds import CUDA

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
]


def construct(
    name: str, arguments: tuple[object, ...], dtype: DType, device: DeviceLike | None
) -> Tensor:
    """Zeros of the sizes in `arguments`, or else their only item as a tensor."""
    with during(name):
        sizes = tuple([x if type(x) is int or is_tensor(x) else number(x) for x in arguments])
        if rules.holds_sizes(sizes):
            return zeros(cast("tuple[int, ...]", sizes) or 0, dtype=dtype, device=device)
        (data,) = arguments
        # PyTorch tells a shape from data by its class, but a shape is a plain tuple here.
        if isinstance(data, tuple) and all(type(item) is int for item in data):
            raise rules.ambiguous_tuple()
        return as_tensor(data, dtype, device)


class _TensorType(type):
    """A class that stands for the tensors of one dtype on one kind of device."""

    def __repr__(cls) -> str:
        return f"{cls.__module__}.{cls.__name__}"

    @public
    def __call__(cls, *arguments: object, device: DeviceLike | None = None) -> Tensor:
        dtype, usual = rules.read_type_name(repr(cls))
        return construct(cls.__name__, arguments, dtype, device or usual)

    def __instancecheck__(cls, value: object) -> bool:
        return is_tensor(value) and _type_name(value) == repr(cls)


def tensor_type(name: str, module: str = "gradten") -> type:
    """The class that `module` exports as `name`."""
    dtype, device = rules.read_type_name(f"{module}.{name}")
    summary = (
        f'Calling it makes a {dtype.__name__} tensor on "{device}", as calling `Tensor` does. As an'
        " annotation it stands for any tensor."
    )
    return _TensorType(name, (), {"__module__": module, "__doc__": summary})


if TYPE_CHECKING:
    BoolTensor = Tensor
    ByteTensor = Tensor
    DoubleTensor = Tensor
    FloatTensor = Tensor
    HalfTensor = Tensor
    IntTensor = Tensor
    LongTensor = Tensor
else:
    BoolTensor = tensor_type("BoolTensor")
    ByteTensor = tensor_type("ByteTensor")
    DoubleTensor = tensor_type("DoubleTensor")
    FloatTensor = tensor_type("FloatTensor")
    HalfTensor = tensor_type("HalfTensor")
    IntTensor = tensor_type("IntTensor")
    LongTensor = tensor_type("LongTensor")


def _type_name(x: Tensor) -> str:
    names = (name for name, dtype in rules.TYPE_NAMES.items() if dtype is x.dtype)
    module = "gradten.cuda" if isinstance(x.device, CUDA) else "gradten"
    return f"{module}.{next(names, x.dtype.__name__)}"


@overload
def type_(x: Tensor, /, dtype: None = None, non_blocking: bool = False) -> str: ...
@overload
def type_(
    x: Tensor, /, dtype: DType | type[Tensor] | str, non_blocking: bool = False
) -> Tensor: ...
@public
def type_(
    x: Tensor, /, dtype: DType | type[Tensor] | str | None = None, non_blocking: bool = False
) -> Tensor | str:
    """The tensor in a dtype. A class such as `gt.FloatTensor`, or its name, sets the device too.

    Without an argument, the result is the name of this tensor's class.

    >>> gt.ones(2).type(gt.int64).type()
    'gradten.LongTensor'
    """
    if dtype is None:
        return _type_name(x)
    target = repr(dtype) if isinstance(dtype, _TensorType) else dtype
    target = "gradten.FloatTensor" if target is type(x) else target
    check(rules.type_, (x,), freeze(target) if not isinstance(target, type) else target)
    if not isinstance(target, str):
        return to(x, dtype=cast("DType", target))
    element, device = rules.read_type_name(target)
    return to(x, element, x.device if x.device.type == device.type else device)


@public
def new(x: Tensor, /, *arguments: object, device: DeviceLike | None = None) -> Tensor:
    """What calling `Tensor` makes of these sizes or this data, in this tensor's dtype and device.

    >>> gt.tensor([5]).new(2).tolist(), gt.ones(1).new([2, 3]).tolist()
    ([0, 0], [2.0, 3.0])
    """
    return construct("new", arguments, x.dtype, device or x.device)


class Methods:
    __slots__ = ()

    new = new
    type = type_
