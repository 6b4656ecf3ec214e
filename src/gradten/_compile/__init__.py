"""`gt.compile`: a function's kernels, recorded once and replayed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from gradten._core.boundary import public

_Function = TypeVar("_Function", bound=Callable[..., Any])


@public
def compile(function: _Function, /) -> _Function:
    """`function` or a module, traced once for each set of argument types and then replayed.

    A replay runs only the kernels, with pointwise chains fused. It may be a whole training step,
    with `backward()`, the optimiser and the schedule. The function is traced again when a Python
    argument, or any state that it reads, has changed. One that a replay cannot stand in for, as
    when it prints or reads a tensor's values, runs plainly and warns once.

    >>> @gt.compile
    ... def swish(x: gt.Tensor) -> gt.Tensor:
    ...     return x * gt.sigmoid(2 * x)
    >>> [swish(gt.tensor([n])).item() for n in (0.0, 20.0)]
    [0.0, 20.0]
    """
    # Imported here, to keep start-up short.
    from gradten._compile.calling import compiled

    result: _Function = compiled(function)
    return result
