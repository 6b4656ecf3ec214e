"""What the option `inplace=True` of an activation or of dropout does."""

from __future__ import annotations

from typing import Any

from gradten._core.dispatch import require_tensor
from gradten._core.places import locate
from gradten._core.type_aliases import TensorT
from gradten._core.writing import update
from gradten.errors import ArgumentError


def overwrite_input(
    function: Any,
    input: TensorT,
    *options: object,
    out: object = None,
    caller: str | None = None,
    **named: object,
) -> TensorT:
    """Write `function(input, ...)` to `input`, and return `input`.

    Messages name the `caller`, which by default is the function. With a `Callable` as the
    annotation of a generic `function`, mypy would infer no result.
    """
    writer = f"{caller or function.__name__}(inplace=True)"
    try:
        require_tensor(input, "input")
        if out is not None:
            raise ArgumentError("a write in place takes no out")
    except ArgumentError as error:
        raise error.during(writer) from None
    update(locate(input, writer, keeps_result=True), function, *options, **named)
    return input
