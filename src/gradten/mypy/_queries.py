"""The values of a tensor's attributes, and of the builtins that sizes pass through."""

from __future__ import annotations

from contextlib import suppress

from gradten._rules.common.selection import Undecided, axis_at, position
from gradten._rules.common.values import UNKNOWN, UncheckedDim
from gradten._spec import sizes
from gradten._spec.spec import Axis, Spec
from gradten.errors import TensorError
from gradten.mypy import _operators
from gradten.mypy._values import SOME_INT, as_size, for_rule, is_exact, join, of_size


def attribute(spec: Spec, name: str) -> object:
    if name == "shape":
        return _operators.shape_of(spec)
    if name == "names" and spec.rank is not None:
        names = [axis.name for axis in spec.shape if isinstance(axis, Axis)]
        return tuple(own if own is None or isinstance(own, str) else UNKNOWN for own in names)
    known = {
        "dtype": spec.dtype,
        "device": spec.device,
        "layout": spec.layout,
        # Under `no_grad`, or once it is frozen, a tensor keeps the gradient in its type.
        "requires_grad": False if spec.gradient is False else None,
        "ndim": spec.rank,
    }.get(name)
    return UNKNOWN if known is None else known


def method(spec: Spec, name: str, arguments: list[object]) -> object:
    if name == "size" and arguments and arguments[0] is not None:
        with suppress(Undecided, TensorError):
            return of_size(axis_at(spec.shape, position(spec.shape, for_rule(arguments[0]))).size)
        return SOME_INT
    if name == "numel":
        return of_size(sizes.product(map(as_size, _operators.shape_of(spec))))
    return attribute(spec, {"size": "shape", "dim": "ndim"}.get(name, ""))


def function(name: str, first: object, rest: list[object]) -> object:
    if name == "len":
        if isinstance(first, Spec):
            return method(first, "size", [0])
        if isinstance(first, str) or (isinstance(first, tuple) and is_exact(first)):
            return len(first)
    if name == "int" and not rest:
        if isinstance(first, float) and abs(first) < 1e18:
            return int(first)
        return of_size(as_size(first))
    if name in ("min", "max") and rest:
        numbers = [value for value in (first, *rest) if isinstance(value, int)]
        if len(numbers) == 1 + len(rest):
            return min(numbers) if name == "min" else max(numbers)
        return join((first, *rest))
    if name == "prod" and isinstance(first, tuple) and is_exact(first):
        return of_size(sizes.product(map(as_size, first)))
    if name == "unchecked":
        return UncheckedDim(UNKNOWN)
    return first if name == "deepcopy" else UNKNOWN
