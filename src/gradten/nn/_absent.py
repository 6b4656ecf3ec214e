"""PyTorch's names that `gt.nn` lacks on purpose, each with advice on what to write instead."""

from typing import NoReturn

_CONVERSIONS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}

METHODS = {
    "register_buffer": "write self.name = gt.buffer(x), which a checker can follow",
    "register_parameter": "write self.name = gt.parameter(x), which a checker can follow",
    **{name: f"call to(gt.{dtype})" for name, dtype in _CONVERSIONS.items()},
}

NAMES = {
    "Parameter": "write gt.parameter(x)",
    "Buffer": "write gt.buffer(x)",
    "ParameterList": "a module owns the parameters in a plain list",
    "ParameterDict": "a module owns the parameters in a plain dict",
    "utils": "use gt.optim.clip_grad_norm_, gt.optim.clip_grad_value_ or gt.pad_sequence",
    "functional": "its operations are at the top level, as gt.relu is",
}


class Absent:
    """A descriptor for a missing method, which raises an `AttributeError` with the advice.

    A `__getattr__` would also catch, and misreport, an `AttributeError` from within a property.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        name = self._name
        raise AttributeError(f"{owner.__name__} has no attribute {name!r}: {METHODS[name]}")
