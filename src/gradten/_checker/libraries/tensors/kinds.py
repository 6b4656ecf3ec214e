"""Dtypes, devices and layouts as values."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from gradten._checker import functions
from gradten._checker.joining import Joiner
from gradten._checker.run import Run, Site
from gradten._checker.values import Condition, Items, Opaque, Value
from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import CUDA, Device, Layout


def undecided() -> Condition:
    """A test of a kind that is not known."""
    return Condition(hushes=True)


class Kind(Value):
    """A value that a rule takes as it is. `known` is `None` if the kind is unchecked."""

    is_singleton = True

    def __init__(self, known: object) -> None:
        self.known = known

    def is_equal(self, other: object) -> bool | None:
        if isinstance(other, Opaque) or self.known is None:
            return None
        return isinstance(other, Kind) and (
            None if other.known is None else self.known == other.known
        )

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if operator not in ("eq", "ne"):
            return NotImplemented
        is_equal = self.is_equal(other)
        return undecided() if is_equal is None else is_equal == (operator == "eq")

    def attribute(self, run: Run, name: str) -> object:
        unknown = Opaque()
        unknown.hushes = unknown.is_harmless = True
        return unknown

    def join(self, other: object, joiner: Joiner) -> object:
        is_same = (
            type(other) is type(self) and isinstance(other, Kind) and other.known == self.known
        )
        return self if is_same else NotImplemented

    def memo_key(self, run: Run) -> Hashable:
        return type(self), self.known

    def replay(self, since: int, arguments: Items) -> Callable[[Items, Site], object]:
        return lambda *_: self


_FAMILIES = ("is_floating_point", "is_complex", "is_inexact")


class DTypeValue(Kind):
    """One of the `allowed` dtypes."""

    type_names = ("gradten.DType",)

    def __init__(self, allowed: DTypes) -> None:
        super().__init__(allowed)
        self.allowed = allowed

    def is_equal(self, other: object) -> bool | None:
        if not isinstance(other, DTypeValue):
            return None if isinstance(other, Opaque) else False
        is_sure = len(self.allowed) == len(other.allowed) == 1 or not self.allowed & other.allowed
        return self.allowed == other.allowed if is_sure else None

    def attribute(self, run: Run, name: str) -> object:
        answers = {getattr(dtype, name, None) for dtype in self.allowed}
        if name in (*_FAMILIES, "itemsize", "__name__") and len(answers) == 1:
            return answers.pop()
        if name in ("to_real", "to_complex"):
            other = DTypeValue(frozenset(getattr(dtype, name)() for dtype in self.allowed))
            return functions.Native(f"gradten.DType.{name}", lambda run: other)
        return undecided() if name in _FAMILIES else super().attribute(run, name)


class DeviceValue(Kind):
    type_names = ("gradten.Device",)
    is_singleton = False

    def __init__(self, device: Device | None) -> None:
        super().__init__(device)
        self.device = device

    def attribute(self, run: Run, name: str) -> object:
        return self.device.type if name == "type" and self.device else super().attribute(run, name)

    def is_equal(self, other: object) -> bool | None:
        if isinstance(self.device, CUDA) or (
            isinstance(other, DeviceValue) and other.device != "cpu"
        ):
            return None
        return (
            self.device == other
            if self.device and isinstance(other, str)
            else super().is_equal(other)
        )


class LayoutValue(Kind):
    type_names = ("gradten.Layout",)

    def __init__(self, layout: Layout | None) -> None:
        super().__init__(layout)


DTYPES = {name: DTypeValue(dtypes.only(dtype)) for name, dtype in dtypes.BY_NAME.items()}
DTYPES |= {"cfloat": DTYPES["complex64"], "cdouble": DTYPES["complex128"]}
