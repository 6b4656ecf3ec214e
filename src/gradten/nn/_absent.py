"""Stand-ins for the methods of PyTorch's modules that `nn.Module` lacks on purpose."""

from typing import NoReturn

from gradten._spec.absent import IN_MODULE


class Absent:
    """A descriptor for a missing method, which raises an `AttributeError` with the advice.

    A `__getattr__` would also catch, and misreport, an `AttributeError` from within a property.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        name = self._name
        raise AttributeError(f"{owner.__name__} has no attribute {name!r}: {IN_MODULE[name]}")
