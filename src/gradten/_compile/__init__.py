"""`gt.compile`: run a function once while recording its kernel calls, and then replay those calls.

A call goes through these modules in order:

- `calling` looks for a trace that fits the call. It compares a key of the arguments (`structure`)
  and tests a guard on the Python state that the function reads (`guards/`).
- If no trace fits, `tracer` runs the function on real data and records a list of `steps`.
- `trace` turns that record into a `Trace`. Its part `inputs` describes the tensors that the call
  found (with `tied_views`), and `outcome` those that it left (with `backward`, for their graph).
- At the first replay, `program` writes the steps as one Python function. `fusion` merges its
  pointwise steps, and on a GPU `capture` makes it one CUDA graph.
- After many replays on the CPU, `taping` makes each run of small steps one native call.

An *outer* value is a `Value` that existed before the call. A *variable* is the number of one array
within the steps. A *slot* is a position in a call's list of values, which has the outer ones first.
"""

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
    # The import is delayed so that `import gradten` stays quick.
    from gradten._compile.calling import make_compiled

    result: _Function = make_compiled(function)
    return result
