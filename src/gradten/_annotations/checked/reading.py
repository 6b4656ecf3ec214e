"""Annotations as objects, and beartype on those that are not about tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, cast, get_type_hints

from gradten._annotations.checked.namesakes import lasting
from gradten.errors import ArgumentError


def resolved(function: Any, namespace: dict[str, object]) -> dict[str, Any]:
    """The annotations as objects. One that names a type imported only for checkers is skipped."""
    hints: dict[str, Any] = {}
    local = {
        parameter.__name__: parameter for parameter in getattr(function, "__type_params__", ())
    }
    for name, annotation in function.__annotations__.items():
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        try:
            hints |= get_type_hints(
                holder, function.__globals__, namespace | local, include_extras=True
            )
        except NameError as error:
            if "Tensor" in str(annotation):
                raise ArgumentError(
                    f"the annotation of {name} cannot be read: {error}",
                    remedy="import what it names outside `if TYPE_CHECKING:`",
                ) from None
    return hints


def through_beartype(function: Any, hints: dict[str, object]) -> Callable[..., Any]:
    """`function`, with beartype checking `hints` in place of its annotations."""
    hints = {name: lasting(hint) for name, hint in hints.items() if not _says_nothing(hint)}
    if not hints:
        return cast("Callable[..., Any]", function)
    from beartype import BeartypeConf, beartype

    inner = inspect.unwrap(function)
    twin = type(inner)(
        inner.__code__, inner.__globals__, None, inner.__defaults__, inner.__closure__
    )
    twin.__kwdefaults__, twin.__qualname__ = inner.__kwdefaults__, inner.__qualname__
    twin.__annotations__ = hints
    if inner is not function:
        # Another decorator stands between. beartype reads the parameters from `__wrapped__`.
        twin = wraps(twin)(lambda *arguments, **keywords: function(*arguments, **keywords))
    checker: Callable[..., Any] = beartype(conf=BeartypeConf(is_pep484_tower=True))(twin)
    return checker


def _says_nothing(hint: object) -> bool:
    """beartype can check `Self` only when it decorates the class."""
    return hint in (Any, object) or "typing.Self" in repr(hint)
