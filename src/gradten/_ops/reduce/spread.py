"""The mean and the spread around it, from which variances, norms and normalizations are made.

A mean that is rounded to the dtype is not exact enough to subtract from data far from the origin.
So the mean is kept as two numbers: the rounded `centre`, and the `residual` that rounding lost.
The deviations are `x - centre - residual`, in that order. The residual is never larger than the
standard deviation, so a product with it can also be corrected for afterwards.
"""

from __future__ import annotations

import math
from dataclasses import replace

from gradten._backend.fused import Spread
from gradten._backend.protocol import Array, Kernel
from gradten._core.dispatch import Plan, apply, apply_several, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._formulas.expr import where
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse
from gradten._ops.reduce.min_max import amax
from gradten._ops.reduce.primitives import Span, over
from gradten._rules.common.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

_squared_gap = fuse(formula("deviation", lambda x, centre: (x - centre) * (x - centre)))
_squared_ratio = fuse(formula("norm_terms", lambda x, unit: (x / unit) * (x / unit)))
as_unit = fuse(formula("unit", lambda size: where((size > 0) & (size < math.inf), size, 1)))
"""A magnitude that is safe to divide by: 1 takes the place of zero, infinity and NaN."""


def _results(x: Spec, span: Span, centred: bool, *_: object) -> Spec | tuple[Spec, ...]:
    result = replace(x.shaped(unnamed_axes(span.kept)), gradient=False)
    return (result, result, result) if centred else result


@operation(Rule("spread", _results))
def _SPREAD(results: object, x: Meta, span: Span, *options: bool) -> Plan:
    # The kernel has no derivative, so a pass that is being recorded composes other operations.
    if not (x.size and span.axes) or x.requires_grad:
        return declined_plan()
    kernel = x.backend.fused.spread(Spread(x.array_type, span.axes, *options))
    return Plan(kernel, batch=over(span)) if kernel else declined_plan()


def spread_kernel(
    x: Meta, span: Span, shape: tuple[int, ...], centred: bool, divisor: float, root: bool
) -> Kernel | None:
    """A kernel that gives the spread in `shape`, and if `centred`, the centre and the residual."""
    if not (x.size and span.axes and x.dtype in dtypes.WIDE_FLOATS):
        return None
    spread = x.backend.fused.spread(Spread(x.array_type, span.axes, centred, divisor, root))
    if spread is None:
        return None
    reshape = x.backend.reshaper(shape)

    def kernel(data: Array) -> Array:
        centre, residual, y = spread(data)
        return reshape(y), centre, residual

    return kernel if centred else lambda data: reshape(spread(data))


def around_mean(x: Tensor, span: Span, divisor: float, root: bool) -> list[Tensor]:
    """The centre, the residual, and the sum of squared deviations over `divisor` or its root."""
    options = span, True, divisor, root
    if is_offered(_SPREAD, (x,), options):
        return apply_several(_SPREAD, (x,), options)
    centre = x.detach().mean(span.dim, True)
    near_origin = x - centre
    residual = near_origin.mean(span.dim, True)
    variance = _squared_gap(near_origin, residual).sum(span.dim, True) / divisor
    nearest = centre + residual.detach()
    return [nearest, residual - (nearest - centre), variance.sqrt() if root else variance]


def around_zero(x: Tensor, span: Span, divisor: float) -> Tensor:
    """`sqrt(sum(x * x) / divisor)`, even where the squares would overflow or underflow."""
    options = span, False, divisor, True
    if is_offered(_SPREAD, (x,), options):
        return apply(_SPREAD, (x,), options)
    if not span.terms:
        return x.sum(span.dim, True) / divisor
    unit = as_unit(amax(x.detach().abs(), span.dim, True))
    return (_squared_ratio(x, unit).sum(span.dim, True) / divisor).sqrt() * unit
