"""The wrapper that `@checked` puts around a function.

Tensors go through our own matcher, whose verdicts are cached by type. beartype checks the rest.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

from gradten._annotations.checked.reloading import Wrapped
from gradten._annotations.checked.signature import CheckedFunction, name_of
from gradten._annotations.sizes import record, sizes_given
from gradten._core.boundary import trim
from gradten._ops.convert.checked import running
from gradten.errors import ArgumentError, TensorError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def checked(function: _Function) -> _Function:
    """Verify a function's arguments and result on each call, with dims agreeing across them.

    In the body, dims carry the signature's words as their names.

    >>> @gt.checked
    ... def pool(x: gt.Float[gt.Tensor, "batch seq"]) -> gt.Float[gt.Tensor, "batch"]:
    ...     return x.mean("seq")
    >>> pool(gt.zeros(sample=2, time=3)).names
    ('sample',)
    """
    return wrap_checked(function, sys._getframe(1).f_locals)


def wrap_checked(function: _Function, namespace: Mapping[str, object]) -> _Function:
    """`checked`, with the local names by which annotations that are strings are resolved."""
    if isinstance(function, staticmethod | classmethod):
        return cast(_Function, type(function)(wrap_checked(function.__func__, namespace)))
    if not inspect.isfunction(function):
        raise ArgumentError(
            f"expected a function, got {type(function).__name__}",
            remedy="put @gt.checked directly above the def",
        ).during("checked")
    if getattr(function, "_gradten_checked", None) is function:
        return function
    if getattr(function, "_gradten_verified", None) is function:
        function = vars(function)["__wrapped__"]  # The import hook's wrapper would verify twice.
    quoted = any(isinstance(hint, str) for hint in function.__annotations__.values())
    local = dict(namespace) if quoted and namespace is not function.__globals__ else {}
    wrapped = CheckedFunction(function, local)

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            signature = wrapped.signature or wrapped.read()
            values, verdict, undo = signature.enter(arguments, keywords)
            token = running.set(verdict.scope)
            try:
                result = signature.target(*values, **keywords)
            finally:
                running.reset(token)
                while undo:
                    undo.pop()()
            return signature.leave(result, verdict) if signature.result else result
        except TensorError as error:
            trim(error.during(name_of(function)))
            raise

    async def call_async(*arguments: Any, **keywords: Any) -> Any:
        try:
            signature = wrapped.signature or wrapped.read()
            values, verdict, undo = signature.enter(arguments, keywords)
            try:
                result = await signature.target(*values, **keywords)
            finally:
                while undo:
                    undo.pop()()
            return signature.leave(result, verdict) if signature.result else result
        except TensorError as error:
            trim(error.during(name_of(function)))
            raise

    wrapper: Any = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    wrapper._gradten_checked = wrapper
    return cast(_Function, wrapper)


class _Constructor(Wrapped):
    def forget(self) -> None:
        self.signature = inspect.signature(self.function)


def record_sizes(constructor: _Function) -> _Function:
    """Make `__init__` note its `Size` and `Config` arguments as the object's variables."""
    wrapped = _Constructor(constructor, {})

    @wraps(constructor)
    def call(self: object, /, *arguments: Any, **keywords: Any) -> None:
        signature = wrapped.signature
        try:
            bound = signature.bind(self, *arguments, **keywords)
        except TypeError:
            pass  # The call below says what is wrong.
        else:
            bound.apply_defaults()
            for name, value in bound.arguments.items():
                record(self, sizes_given(name, signature.parameters[name].annotation, value))
        wrapped.function(self, *arguments, **keywords)

    return cast(_Function, call)
