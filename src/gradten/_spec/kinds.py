"""The classes that stand for gradients, layouts, devices and shapes in a tensor's type."""

from __future__ import annotations

import re
from typing import Any, Generic, TypeAlias, TypeVarTuple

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


class _Device:
    """A device compares equal to its string: `x.device == "cpu"`."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Device | str) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class CPU(_Device):
    """The host."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "cpu"


_Index = TypeVar("_Index", covariant=True, default=Any)


class CUDA(_Device, Generic[_Index]):
    """A GPU: `CUDA[Literal[0]]` is the first, and bare `CUDA` leaves unchecked which."""

    __slots__ = ("index",)

    def __init__(self, index: int | None = None) -> None:
        self.index = index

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
    raise DeviceError(f"{device!r} is no device", remedy="use 'cpu', 'cuda' or 'cuda:1'")


_Name = TypeVar("_Name", covariant=True, default=Any)
_Size = TypeVar("_Size", covariant=True, default=Any)
_Dims = TypeVarTuple("_Dims")


class Dim(Generic[_Name, _Size]):
    """One dim: `Dim[Literal["batch"], Literal[32]]`, or `Dim[None, ...]` if it has no name."""


class Shape(Generic[*_Dims]):
    """A tensor's dims, in order: `Shape[Dim[...], Dim[...]]`."""
