"""How modules print."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gradten._core.storage import is_tensor

if TYPE_CHECKING:
    from gradten.nn._module import Module


def show_module(module: Module, members: Iterable[tuple[str, object]]) -> str:
    """The class and its settings, then a line for each submodule."""
    title, extra = type(module).__name__, module.extra_repr()
    lines = [f"({name}): {member!r}" for name, member in members if not is_tensor(member)]
    if not lines:
        return f"{title}({extra})"
    body = "\n".join([extra, *lines] if extra else lines).replace("\n", "\n  ")
    return f"{title}(\n  {body}\n)"


def show_arguments(module: Module) -> str:
    """Show those of a layer's constructor arguments that differ from their defaults."""
    shown = []
    for name, parameter in inspect.signature(module._library_class).parameters.items():
        value = vars(module).get(name, parameter.default)
        if name == "bias":
            value = value is not None and value is not False
        if is_tensor(value):
            shown.append(f"{name}={value._describe()}")
        elif any(x != parameter.default for x in (value if isinstance(value, tuple) else [value])):
            shown.append(f"{name}={value!r}")
    return ", ".join(shown)
