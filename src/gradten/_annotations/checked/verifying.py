"""The import hook's wrapper. It checks calls as `@checked` does, but renames no dims."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache, wraps
from typing import Any

from gradten._annotations.checked import verdicts
from gradten._annotations.checked.reloading import Wrapped
from gradten._annotations.checked.signature import Signature, keep, name_of
from gradten._core.boundary import trim
from gradten._core.handles import handle_as
from gradten._core.storage import meta_of, unnamed_axes
from gradten._spec.patterns import Scoping
from gradten.errors import ArgumentError, TensorError


def verify_calls(function: Any) -> Any:
    """Wrap `function`. A generator or coroutine function stays one, as other decorators expect."""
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
        verdict = signature.enter(arguments, dict(keywords))[1]
        return lambda result: _check_result(signature, result, verdict)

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

    synchronous = generate if inspect.isgeneratorfunction(function) else call
    wrapper: Any = wraps(function)(wait if inspect.iscoroutinefunction(function) else synchronous)
    wrapper._gradten_verified = wrapper
    return wrapper


class _Verified(Wrapped):
    def forget(self) -> None:
        self.read = cache(lambda: _signature(self.function, self.namespace))


def _signature(function: Any, namespace: dict[str, object]) -> Signature | None:
    """The function's signature, or `None` and a warning: one bad hint must not stop a package."""
    try:
        return Signature(function, namespace)
    except Exception as error:
        if isinstance(error, TensorError) and not isinstance(error, ArgumentError):
            raise  # A malformed shape string is a mistake all the same.
        code, reason = function.__code__, str(error).partition("\n")[0]
        message = f"{name_of(function)} is not verified: {reason}"
        warnings.warn_explicit(message, UserWarning, code.co_filename, code.co_firstlineno)
        return None


def _check_result(signature: Signature, result: Any, verdict: verdicts.Verdict) -> Any:
    """Check a result. Its dim names are the caller's, not the signature's, so they are ignored."""
    if signature.result:
        found, filled, key = signature.find_in_result(result, verdict)
        if key not in verdict.exits:
            for index, (leaf, path, x) in enumerate(found):
                if x is not None and leaf.pattern.scoping is Scoping.LOCAL:
                    spec = replace(x._meta.spec, shape=unnamed_axes(x.shape))
                    found[index] = leaf, path, handle_as(meta_of(spec), x)
            keep(verdict.exits, key, verdicts.leave(signature.name, found, verdict, filled))
    return result
