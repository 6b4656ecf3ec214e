"""`checkpoint` and `checkpoint_sequential`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from gradten._core.boundary import public
from gradten._extending.recomputing import run_without_saving
from gradten._tensor import Tensor
from gradten.errors import ArgumentError

_Result = TypeVar("_Result")


@public
def checkpoint(
    function: Callable[..., _Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> _Result:
    """`function(*args, **kwargs)`, whose activations the backward pass computes again.

    Results and gradients are those of a plain call, random draws included. The Python code runs
    once, and only its kernels run again. So PyTorch's options have no effect.

    >>> block, x = gt.nn.Sequential(gt.nn.Linear(4, 4), gt.nn.Tanh()), gt.ones(4)
    >>> gt.utils.checkpoint.checkpoint(block, x).sum().backward()
    >>> block[0].weight.grad.shape
    (4, 4)
    """
    if not callable(function):
        reason = f"function must be a function or a module, got {type(function).__name__}"
        raise ArgumentError(reason, remedy="pass it uncalled, and then its arguments").during(
            "checkpoint"
        )
    result: _Result = run_without_saving(function, *args, **kwargs)
    return result


@public
def checkpoint_sequential(
    functions: Iterable[Callable[..., Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Tensor | Any:
    """Call the `functions` in turn, in `segments` parts, with a `checkpoint` for all but the last.

    >>> net = gt.nn.Sequential(*[gt.nn.Linear(4, 4) for _ in range(6)])
    >>> gt.utils.checkpoint.checkpoint_sequential(net, 3, gt.ones(4)).shape
    (4,)
    """
    layers = list(functions)
    if not isinstance(segments, int) or not 1 <= segments <= len(layers):
        reason = f"segments must be an int from 1 to {len(layers)}, got {segments!r}"
        raise ArgumentError(reason).during("checkpoint_sequential")
    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = run_without_saving(_in_turn, layers[start : start + size], input)
    return _in_turn(layers[last:], input)


def _in_turn(layers: Sequence[Callable[..., Any]], input: object) -> Any:
    for layer in layers:
        input = layer(input)
    return input
