"""Weighted sums of the slices along one dim, for the devices that have a kernel for them."""

from __future__ import annotations

from gradten._backend.fused import Blending, Taps
from gradten._core.batching import leading
from gradten._core.dispatch import Derivative, Plan, apply, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec


def _blended(x: Spec, axis: int, count: int, taps: Taps, adjoint: bool) -> Spec:
    return x.shaped((*x.shape[:axis], *unnamed_axes((count,)), *x.shape[axis:][1:]))


@operation(Rule("resample", _blended))
def _BLEND(result: Meta, x: Meta, axis: int, count: int, taps: Taps, adjoint: bool) -> Plan:
    kernel = x.backend.fused.blend(Blending(x.array_type, axis, count, taps, adjoint))
    if kernel is None:
        return declined_plan()
    backward = axis, x.shape[axis], taps, not adjoint
    return Plan(kernel, Derivative(lambda g: apply(_BLEND, (g,), backward)), batch=leading())


def blend(x: Tensor, axis: int, count: int, taps: Taps) -> Tensor | None:
    """`x` with `count` sums along `axis`, or `None` if the caller must compose those itself."""
    options = axis - x.ndim, count, taps, False
    is_wide = x._meta.array_type.dtype in ("float32", "float64")
    if not (is_wide and x._meta.size and count and is_offered(_BLEND, (x,), options)):
        return None
    y: Tensor = apply(_BLEND, (x,), options)
    return y
