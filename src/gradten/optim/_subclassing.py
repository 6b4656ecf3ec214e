"""Letting gradten act before the `step` of a user's optimiser or schedule."""

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any


def is_of_user(cls: type) -> bool:
    return not cls.__module__.startswith("gradten.")


def precede_step(cls: type[Any], prepare: Callable[..., None]) -> None:
    """Make a `step` that a user's class defines call `prepare` first, with the same arguments."""
    step = vars(cls).get("step")
    if not (isinstance(step, FunctionType) and is_of_user(cls)):
        return

    @wraps(step)
    def prepared_step(*arguments: object, **keywords: object) -> object:
        prepare(*arguments, **keywords)
        return step(*arguments, **keywords)

    cls.step = prepared_step
