"""Helpers that the rules of all layers share, and the functions that enter those rules."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

from gradten._rules.common.table import Rule, alias
from gradten._rules.common.values import Unknown, as_flag, as_size
from gradten._spec import dtypes
from gradten._spec.kinds import Dense
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, agree
from gradten._spec.spec import UNCHECKED, Axis, Spec
from gradten.errors import ArgumentError, ShapeError


@dataclass(frozen=True)
class Made:
    """One of the library's layers as an argument of another: its class, and what it was given."""

    name: str
    settings: tuple[tuple[str, object], ...]


ANY_STATE = Spec(True, Dense, None, dtypes.INEXACT)

STATE: ContextVar[Spec] = ContextVar("STATE", default=ANY_STATE)
"""The kinds of the parameters of the layer whose rule is running. The checker sets them."""


def parameter(*sizes: Size) -> Spec:
    """The spec of a parameter with these sizes, in the layer whose rule is running."""
    return STATE.get().shaped(Axis(None, size) for size in sizes)


def optional(wanted: object, spec: Spec) -> Spec | None:
    """The spec of an optional attribute, or `None` unless the flag `wanted` is known to be set."""
    return spec if wanted is True else None


def perhaps(wanted: object, spec: Spec) -> Spec | None:
    """An optional parameter as an operand. If `wanted` is unknown, its gradient is unchecked."""
    return replace(spec, gradient=None) if isinstance(wanted, Unknown) else optional(wanted, spec)


def operand(name: str, value: object) -> Spec | None:
    """An optional tensor argument. A value that the checker does not know counts as absent."""
    if value is None or isinstance(value, Unknown):
        return None
    if not isinstance(value, Spec):
        raise ArgumentError(f"{name} must be a tensor", remedy="make one with gt.tensor")
    return value


def size(name: str, value: object) -> Size:
    """A constructor argument that is a size."""
    try:
        return as_size(value)
    except ShapeError as error:
        raise ShapeError(error.reason.replace("a size", name)) from None


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        as_flag(name, value)


def check_multiple(name: str, value: Size, divisor_name: str, divisor: Size) -> None:
    if isinstance(value, int) and isinstance(divisor, int) and value % divisor:
        raise ShapeError(f"{name}={value} is no multiple of {divisor_name}={divisor}")


def require_size(what: str, axis: Axis, name: str, wanted: Size) -> None:
    """Refuse a dim, called `what`, that lacks the size that the argument `name` gave it."""
    if not agree(axis.size, wanted):
        raise ShapeError(f"{what} must be {name}={wanted}, got {show_item(axis)}")


def layer(name: str, forward: Callable[..., object], **members: Callable[..., object]) -> None:
    """Enter the rules of one layer: of a call, of `__init__`, and of its attributes."""
    alias(f"nn.{name}", Rule(f"nn.{name}", forward))
    for member, function in members.items():
        alias(f"nn.{name}.{member}", Rule(f"nn.{name}", function))


def functional(name: str, rule: Rule[object], inputs: int = 1, buffers: Sequence[str] = ()) -> None:
    """Enter the rules of a layer that passes its constructor's arguments on to an operation.

    The first `inputs` parameters of `rule` are those of `forward`. The layer keeps the tensors
    that `buffers` names as buffers.
    """

    def held(arguments: dict[str, object]) -> dict[str, object]:
        given = {key: operand(key, arguments.get(key)) for key in buffers}
        return arguments | {key: x and replace(x, gradient=False) for key, x in given.items()}

    def call(**arguments: object) -> object:
        return rule(**held(arguments))

    def construct(**arguments: object) -> None:
        rule.function(**dict.fromkeys(rule.parameters[:inputs], UNCHECKED), **held(arguments))

    for key, function, skipped in ((name, call, 0), (f"{name}.__init__", construct, inputs)):
        entry = Rule(f"nn.{name}", function)
        entry.parameters = rule.parameters[skipped:]
        alias(f"nn.{key}", entry)
