"""The classes that stand for gradients, layouts, devices and shapes in a tensor's type."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVarTuple

from typing_extensions import TypeVar

from gradten.errors import DeviceError

__all__ = [
    "CPU",
    "CUDA",
    "Dense",
    "Dim",
    "Shape",
    "Sparse",
    "Unchecked",
    "WithGradient",
    "WithoutGradient",
    "device",
]

Unchecked: TypeAlias = Any
"""A kind that the checker does not follow. The run time still checks it."""


class WithGradient:
    """The tensor is differentiable: it has `requires_grad`."""


class WithoutGradient:
    """No gradient flows to the tensor."""


class Dense:
    """Every element is stored."""


class Sparse:
    """Only some elements are stored; the others are zero."""


Layout: TypeAlias = type[Dense] | type[Sparse]


class device:
    """A device, from a string such as "cuda:1". It equals that string, which serves in its place.

    >>> gt.device("cuda", 1) == "cuda:1", gt.device("cpu").type
    (True, 'cpu')
    """

    __slots__ = ()

    if TYPE_CHECKING:
        index: int | None

    def __new__(cls, type: str | int | device, index: int | None = None) -> device:
        name = f"cuda:{type}" if isinstance(type, int) else type
        return parse_device(name if index is None else f"{name}:{index}")

    @property
    def type(self) -> str:
        """Either "cpu" or "cuda"."""
        return str(self).partition(":")[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device | str) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class CPU(device):
    """The host."""

    __slots__ = ()

    if not TYPE_CHECKING:
        index = None

    # Devices are keys of caches, so there is one object, which is quick to hash and to compare.
    def __new__(cls) -> CPU:
        return _HOST

    def __repr__(self) -> str:
        return "cpu"

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other == "cpu")

    def __hash__(self) -> int:
        return hash("cpu")


_HOST = object.__new__(CPU)


_Index = TypeVar("_Index", covariant=True, default=Any)


class CUDA(device, Generic[_Index]):
    """A GPU: `CUDA[Literal[0]]` is the first, and bare `CUDA` leaves unchecked which."""

    __slots__ = ("index",)

    # Python would run an `__init__` again on the result of `device(...)`, with other arguments.
    def __new__(cls, index: int | None = None) -> Self:
        self = object.__new__(cls)
        self.index = index
        return self

    def __repr__(self) -> str:
        return "cuda" if self.index is None else f"cuda:{self.index}"


Device: TypeAlias = CPU | CUDA


def parse_device(device: object) -> Device:
    """The device that "cpu", "cuda", "cuda:1" or a tensor's `device` stands for."""
    if isinstance(device, CPU | CUDA):
        return device
    if isinstance(device, str):
        if device == "cpu":
            return CPU()
        if match := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", device):
            return CUDA(None if match[1] is None else int(match[1]))
    remedy = "use 'cpu', 'cuda' or 'cuda:1'"
    if isinstance(device, str) and device == "meta":
        remedy = "leave this out, or use `with gt.dry_run():` for tensors without values"
    raise DeviceError(f"{device!r} is no device", remedy=remedy)


_Name = TypeVar("_Name", covariant=True, default=Any)
_Size = TypeVar("_Size", covariant=True, default=Any)
_Dims = TypeVarTuple("_Dims")


class Dim(Generic[_Name, _Size]):
    """One dim: `Dim[Literal["batch"], Literal[32]]`, or `Dim[None, ...]` if it has no name."""


class Shape(Generic[*_Dims]):
    """A tensor's dims, in order: `Shape[Dim[...], Dim[...]]`."""
