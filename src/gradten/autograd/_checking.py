"""`gt.testing`'s checks of gradients, for functions with any number of results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import gradten as gt
from gradten._core.boundary import public


def _with_one_result(func: Callable[..., Any]) -> Callable[..., gt.Tensor]:
    def joined(*inputs: object) -> gt.Tensor:
        returned = func(*inputs)
        if isinstance(returned, gt.Tensor):
            return returned
        # A result that is marked as a constant may change with the inputs all the same.
        results = [y for y in returned if isinstance(y, gt.Tensor) and y._meta.requires_grad]
        return gt.cat([y.to_dense().unnamed().reshape(y.numel()) for y in results], 0)

    return joined


@public
def gradcheck(
    func: Callable[..., Any],
    inputs: gt.Tensor | Sequence[object],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
) -> bool:
    """`gt.testing.gradcheck` of all results of `func`. `fast_mode` has no effect.

    >>> x = gt.randn(3, dtype=gt.float64, requires_grad=True)
    >>> gt.autograd.gradcheck(lambda x: (x.sin(), x.cos()), x)
    True
    """
    return gt.testing.gradcheck(
        _with_one_result(func),
        inputs,
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
    )


@public
def gradgradcheck(
    func: Callable[..., Any],
    inputs: gt.Tensor | Sequence[object],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
) -> bool:
    """`gt.testing.gradgradcheck` of all results of `func`. `fast_mode` has no effect.

    >>> x = gt.randn(3, dtype=gt.float64, requires_grad=True)
    >>> gt.autograd.gradgradcheck(lambda x: (x.sin(), x.cos()), x)
    True
    """
    return gt.testing.gradgradcheck(
        _with_one_result(func),
        inputs,
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
    )
