"""Applying `@gt.checked` to each method of a class that has shapes in its signature."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from typing import Any

from gradten._annotations.checked import nestings
from gradten._annotations.checked.decorator import wrap_checked
from gradten._annotations.checked.reading import resolve_hint
from gradten._annotations.hints import ANY_TENSOR

_LOOKS_SHAPED = re.compile(r"""Tensor\s*(\[|,\s*\\?["'])""")


def check_methods(cls: type, scope: Mapping[str, object]) -> bool:
    """Wrap the methods of `cls` that have shapes, and return whether every annotation was readable.

    `scope` has the local variables around the class statement. An annotation is unreadable if it
    names something that is defined later, and the caller then tries again.
    """
    members = dict(vars(cls))
    aliases = {name: value for name, value in members.items() if not hasattr(value, "__get__")}
    namespace = {**scope, **aliases, cls.__name__: cls}
    complete = True
    for name, member in members.items():
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if not inspect.isfunction(function) or hasattr(function, "_gradten_checked"):
            continue
        inner = inspect.unwrap(function)
        hints = getattr(inner, "__annotations__", {}).values()
        verdicts = {_has_shapes(hint, inner, namespace) for hint in hints}
        if True in verdicts:
            setattr(cls, name, wrap_checked(member, namespace))
        elif None in verdicts:
            complete = False
    return complete


def _has_shapes(annotation: object, function: Any, namespace: dict[str, object]) -> bool | None:
    """Whether an annotation has shapes, or `None` if it cannot be evaluated yet."""
    try:
        layout, _ = nestings.read(resolve_hint(annotation, function, namespace))
    except Exception:
        # An annotation is arbitrary code. If it has shapes, the first call reports the failure.
        return True if _LOOKS_SHAPED.search(str(annotation)) else None
    return layout is not None and any(leaf.pattern is not ANY_TENSOR for leaf in layout.leaves())
