"""Turning the recording of gradients off and on: `no_grad` and its kin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

from gradten._core.autograd import Recording, recording
from gradten._core.boundary import during, public
from gradten._rules.common.values import as_flag

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


@overload
def no_grad() -> Recording: ...
@overload
def no_grad(function: _Function, /) -> _Function: ...
def no_grad(function: _Function | None = None, /) -> Recording | _Function:
    """Stop recording in this thread, as a `with` block or a decorator.

    Results are constants, and their `requires_grad` is false. Their types keep the gradient kind,
    which says what the same code gives outside the block.

    >>> with gt.no_grad():
    ...     y = gt.ones(2, requires_grad=True) * 2
    """
    return Recording(False) if function is None else Recording(False)(function)


@overload
def enable_grad() -> Recording: ...
@overload
def enable_grad(function: _Function, /) -> _Function: ...
def enable_grad(function: _Function | None = None, /) -> Recording | _Function:
    """Record again within `no_grad`, as a `with` block or a decorator.

    >>> x = gt.tensor(3.0, requires_grad=True)
    >>> with gt.no_grad(), gt.enable_grad():
    ...     gt.grad(x * x, x).item()
    6.0
    """
    return Recording(True) if function is None else Recording(True)(function)


@overload
def inference_mode(mode: bool = True) -> Recording: ...
@overload
def inference_mode(mode: _Function) -> _Function: ...
@public
def inference_mode(mode: bool | _Function = True) -> Recording | _Function:
    """`no_grad`, or `enable_grad` if `mode` is false. The results may be used in later training.

    >>> with gt.inference_mode():
    ...     gt.is_grad_enabled()
    False
    """
    if callable(mode):
        return no_grad(mode)
    with during("inference_mode"):
        return Recording(not as_flag("mode", mode))


class _AlreadySet(Recording):
    """A mode that is set at once. A `with` block or a decorator limits the mode to its own code."""

    def __init__(self, enabled: bool) -> None:
        super().__init__(enabled)
        self._earlier: bool | None = recording.get()
        recording.set(enabled)

    def _undo(self) -> None:
        if self._earlier is not None:
            recording.set(self._earlier)
            self._earlier = None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self._undo()
        return super().__call__(function)


@public
def set_grad_enabled(mode: bool) -> Recording:
    """Record gradients or not from now on, or only within a `with` block or a decorated function.

    >>> with gt.set_grad_enabled(False):
    ...     gt.is_grad_enabled()
    False
    """
    with during("set_grad_enabled"):
        return _AlreadySet(bool(as_flag("mode", mode)))


def is_grad_enabled() -> bool:
    """Whether operations are being recorded."""
    return recording.get()
