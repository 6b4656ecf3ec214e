"""The boundary of the library: a refusal's traceback ends at the user's line."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gradten.errors import TensorError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def public(function: _Function) -> _Function:
    """Drop the library's frames from the traceback of a `TensorError`."""

    @wraps(function)
    def call(*arguments: object, **keywords: object) -> object:
        try:
            return function(*arguments, **keywords)
        except TensorError as error:
            trim(error)
            raise  # A bare `raise` does not add this frame again.

    return cast(_Function, call)


def trim(error: TensorError) -> None:
    """Keep only the frames from the first one of the user's, as in a callback, if there is one."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith(
        ("gradten.", "contextlib")
    ):
        traceback = traceback.tb_next
    error.__traceback__ = traceback
