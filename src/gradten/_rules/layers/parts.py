"""What the layers' rules are made of."""

from collections.abc import Callable

from gradten._rules.table import Rule, alias
from gradten._rules.values import as_flag, as_size
from gradten._spec import dtypes
from gradten._spec.kinds import Dense
from gradten._spec.sizes import Size
from gradten._spec.spec import Axis, Spec
from gradten.errors import ShapeError


def parameter(*sizes: Size) -> Spec:
    """A layer's parameter. `to` may move or convert it."""
    return Spec(True, Dense, None, dtypes.FLOATS, tuple(Axis(None, size) for size in sizes))


def optional(wanted: object, spec: Spec) -> Spec | None:
    """`spec` if the layer is known to have been made with it."""
    return spec if wanted is True else None


def size(name: str, value: object) -> Size:
    """A constructor argument that is a size."""
    try:
        return as_size(value)
    except ShapeError as error:
        raise ShapeError(error.reason.replace("a size", name)) from None


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        as_flag(name, value)


def layer(
    name: str, forward: Callable[..., object], **members: Callable[..., object]
) -> Rule[object]:
    """Enter the rules of one layer: of a call, of `__init__`, and of its attributes."""
    for member, function in members.items():
        alias(f"nn.{name}.{member}", Rule(f"nn.{name}", function))
    alias(f"nn.{name}", entry := Rule(f"nn.{name}", forward))
    return entry
