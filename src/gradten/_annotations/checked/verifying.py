"""The wrapper that the import hook puts around a function: `@checked`, less the renaming."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache, wraps
from typing import Any

from gradten._annotations.checked import braces, verdicts
from gradten._annotations.checked.layouts import Found
from gradten._annotations.checked.reloading import Wrapped
from gradten._annotations.checked.signature import Signature, keep, name_of
from gradten._core.boundary import trim
from gradten._core.namesakes import renamed
from gradten._core.storage import meta_of, unnamed_axes
from gradten._spec.patterns import Scoping
from gradten.errors import ArgumentError, TensorError


def verified(function: Any) -> Any:
    """The wrapper is of the function's own kind, since other decorators ask for that."""
    if inspect.isasyncgenfunction(function):
        return function
    frame = sys._getframe(1)
    quoted = any(isinstance(hint, str) for hint in function.__annotations__.values())
    local = dict(frame.f_locals) if quoted and frame.f_locals is not frame.f_globals else {}
    wrapped = _Verified(function, local)

    def start(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[[Any], Any]:
        """Verify the arguments, and give a function that verifies the result."""
        signature = wrapped.read()
        if signature is None or not signature.binds:
            return lambda result: result
        entry = signature.enter(arguments, dict(keywords))[1]
        return lambda result: _left(signature, result, entry)

    def target() -> Any:
        return signature.target if (signature := wrapped.read()) else wrapped.function

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return start(arguments, keywords)(target()(*arguments, **keywords))
        except TensorError as error:
            trim(error.during(name_of(function)))
            raise

    def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from call(*arguments, **keywords))

    async def wait(*arguments: Any, **keywords: Any) -> Any:
        try:
            return start(arguments, keywords)(await target()(*arguments, **keywords))
        except TensorError as error:
            trim(error.during(name_of(function)))
            raise

    later = generate if inspect.isgeneratorfunction(function) else call
    wrapper: Any = wraps(function)(wait if inspect.iscoroutinefunction(function) else later)
    wrapper._gradten_verified = wrapper
    return wrapper


class _Verified(Wrapped):
    def forget(self) -> None:
        self.read = cache(lambda: _signature(self.function, self.namespace))


def _signature(function: Any, namespace: dict[str, object]) -> Signature | None:
    """One annotation that cannot be read must not stop a whole package."""
    try:
        return Signature(function, namespace)
    except Exception as error:
        if isinstance(error, TensorError) and not isinstance(error, ArgumentError):
            raise  # A malformed shape string.
        code, reason = function.__code__, str(error).partition("\n")[0]
        message = f"{name_of(function)} is not verified: {reason}"
        warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)
        return None


def _left(signature: Signature, result: Any, entry: verdicts.Entry) -> Any:
    """The result has the caller's names and not the signature's words, so those do not count."""
    if signature.result:
        found: Found = []
        signature.result.collect(result, ("result",), found)
        filled = braces.filled(found, entry.arguments)
        key = (filled, *[(leaf, x is None or x._meta) for leaf, _, x in found])
        if key not in entry.exits:
            for index, (leaf, path, x) in enumerate(found):
                if x is not None and leaf.pattern.scoping is Scoping.LOCAL:
                    spec = replace(x._meta.spec, shape=unnamed_axes(x.shape))
                    found[index] = leaf, path, renamed(meta_of(spec), x)
            keep(entry.exits, key, verdicts.leave(signature.name, found, entry, filled))
    return result
