"""The variance and the standard deviation, with or without the mean."""

from __future__ import annotations

from functools import partial
from typing import Any

from gradten._backend.protocol import Kernel
from gradten._core.arguments import as_float, freeze, number
from gradten._core.dispatch import Op, apply_several, check
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._formulas.expr import equal, where
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse, reduction_op
from gradten._ops.pointwise.complex_numbers import complex
from gradten._ops.pointwise.primitives import imaginary_part, real_part
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import Span
from gradten._ops.reduce.spread import around_mean, spread_kernel
from gradten._rules.reduce import variance as rules

__all__ = ["std", "std_mean", "var", "var_mean"]

_scaled_distance = fuse(
    formula("var_grad", lambda g, x, centre, residual: g * (x - centre - residual))
)
_scaled_direction = fuse(
    formula(
        "std_grad",
        lambda g, x, centre, residual, y: where(equal(y, 0), 0, g * ((x - centre - residual) / y)),
    )
)


def _freedom(span: Span, correction: float | None, unbiased: bool | None) -> float:
    lost = float(unbiased is not False) if correction is None else as_float(correction)
    return max(span.terms - lost, 0.0)


def _moments(root: bool, x: Tensor, span: Span, *options: bool | None) -> list[Tensor]:
    centre, residual, spread = around_mean(x, span, _freedom(span, *options), root)
    return [spread, centre, residual]


def _variance_gradient(
    g: Tensor, x: Tensor, centre: Tensor, residual: Tensor, span: Span, *options: bool | None
) -> Tensor:
    return _scaled_distance(g / (_freedom(span, *options) / 2), x, centre, residual)


def _deviation_gradient(
    g: Tensor, x: Tensor, y: Tensor, centre: Tensor, residual: Tensor, span: Span, *options: Any
) -> Tensor:
    return _scaled_direction(g / _freedom(span, *options), x, centre, residual, y)


def _at_once(
    root: bool, x: Meta, span: Span, shape: tuple[int, ...], *options: bool | None
) -> Kernel | None:
    return spread_kernel(x, span, shape, True, _freedom(span, *options), root)


_VAR = reduction_op(
    rules.var,
    partial(_moments, False),
    _variance_gradient,
    statistics=2,
    needs_result=False,
    direct=partial(_at_once, False),
)
_STD = reduction_op(
    rules.std,
    partial(_moments, True),
    _deviation_gradient,
    statistics=2,
    direct=partial(_at_once, True),
)


def _spread(op: Op, input: Tensor, options: tuple[object, ...]) -> Tensor:
    """The variance or the deviation. That of a complex tensor is made of those of its parts."""
    if not (is_tensor(input) and input._meta.dtype.is_complex):
        return apply_several(op, (input,), options)[0]
    parts = real_part(input), imaginary_part(input)
    across, upward = (apply_several(op, (part,), options)[0] for part in parts)
    return across + upward if op is _VAR else complex(across, upward).abs()


@pure
def var(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> Tensor:
    """`sum((x - mean(x)) ** 2) / (n - correction)` over `dim`, or over everything.

    The correction is 1 unless it is given; `unbiased=False` is another way to make it 0.

    >>> gt.var(gt.tensor([1.0, 3.0])).item(), gt.var(gt.tensor([1.0, 3.0]), correction=0).item()
    (2.0, 1.0)
    """
    return _spread(_VAR, input, (freeze(dim), keepdim, number(correction), unbiased))


@pure
def std(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> Tensor:
    """The square root of `var`. Its gradient is 0 where it is 0.

    >>> gt.std(gt.tensor([1.0, 3.0, 5.0])).item()
    2.0
    """
    return _spread(_STD, input, (freeze(dim), keepdim, number(correction), unbiased))


@pure
def var_mean(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` over the same dims.

    >>> [x.item() for x in gt.var_mean(gt.tensor([1.0, 5.0]))]
    [8.0, 3.0]
    """
    options = (freeze(dim), keepdim, number(correction), unbiased)
    check(rules.var_mean, (input,), *options)
    return _spread(_VAR, input, options), input.mean(dim, keepdim)


@pure
def std_mean(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over the same dims.

    >>> [x.item() for x in gt.std_mean(gt.tensor([1.0, 3.0, 5.0]))]
    [2.0, 3.0]
    """
    check(rules.std_mean, (input,), freeze(dim), keepdim, number(correction), unbiased)
    spread = input.std(dim, correction=correction, keepdim=keepdim, unbiased=unbiased)
    return spread, input.mean(dim, keepdim)


class Methods:
    __slots__ = ()

    std = std
    var = var
