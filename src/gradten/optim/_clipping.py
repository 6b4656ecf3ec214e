"""Limiting gradients, without reading them on the host."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import gradten as gt
from gradten._ops import state
from gradten._ops.updates import sum_of_squares, wide_dtype
from gradten._public import public
from gradten._rules.values import as_flag
from gradten._spec.kinds import Dense, WithoutGradient
from gradten._storage import is_tensor
from gradten._tensor import Tensor
from gradten.errors import GradientError
from gradten.optim import _groups
from gradten.optim._arguments import during, real

Norm = gt.Float[Tensor[WithoutGradient, Dense], ""]


def total_norm(gradients: Sequence[Tensor], order: float = 2) -> Tensor:
    """The norm of all elements together, on the first one's device and in at least float32."""
    if not gradients:
        return gt.zeros()
    if order == 2:
        alike: dict[object, list[Tensor]] = {}
        for g in gradients:
            alike.setdefault((g._meta.device, g._meta.dtype), []).append(g)
        parts = [sum_of_squares(each) for each in alike.values()]
    else:
        elements = (g.values() if g._meta.sparse else g for g in gradients)
        parts = [gt.norm(x.to(wide_dtype(x.dtype)), order) for x in elements if x.numel()]
        parts = parts or [gt.zeros(device=gradients[0].device)]
    if len(parts) > 1:
        dtype = gt.float64 if any(x.dtype is gt.float64 for x in parts) else gt.float32
        parts = [x.to(dtype, parts[0].device) for x in parts]
    return gt.sqrt(reduce(gt.add, parts)) if order == 2 else gt.norm(gt.stack(parts), order)


def clipping_factor(norm: Tensor, max_norm: float) -> Tensor:
    return gt.clamp_max(max_norm / (norm + 1e-6), 1.0)


def _with_gradients(parameters: Tensor | Iterable[Tensor]) -> list[tuple[Tensor, Tensor]]:
    items = [parameters] if is_tensor(parameters) else _groups.listed(parameters, "parameters")
    _groups.require_some(items, "parameters")
    found = (_groups.named_parameter(item, f"parameters[{i}]")[1] for i, item in enumerate(items))
    distinct = {state.identity(p): p for p in found}.values()
    return [(p, g) for p in distinct if (g := _groups.gradient_of(p)) is not None]


def _with_values(gradient: Tensor, values: Tensor) -> Tensor:
    return gt.sparse_coo_tensor(gradient.indices(), values, gradient.shape)


@public
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Norm:
    """Scale the gradients down until their joint norm is at most `max_norm`; return the old norm.

    `optimizer.step(max_norm=...)` does the same within the update, which spares a pass.

    >>> w = gt.zeros(2, requires_grad=True)
    >>> w.grad = gt.tensor([30.0, 40.0])
    >>> gt.optim.clip_grad_norm_([w], 5.0).item(), w.grad.round().tolist()
    (50.0, [3.0, 4.0])
    """
    with during("clip_grad_norm_"):
        pairs = _with_gradients(parameters)
        limit = real("max_norm", max_norm, ends="[]")
        norm = total_norm([g for _, g in pairs], real("norm_type", norm_type, ends="(]"))
        if as_flag("error_if_nonfinite", error_if_nonfinite) and not math.isfinite(norm.item()):
            raise GradientError(f"the norm of the gradients is {norm.item()}")
    factor, clipped = clipping_factor(norm, limit), []
    for _, g in pairs:
        x, wide = g.values() if g._meta.sparse else g, wide_dtype(g.dtype)
        x = (x.to(wide) * factor.to(wide, g.device)).to(g.dtype)
        clipped.append(_with_values(g, x) if g._meta.sparse else x)
    for (p, _), g in zip(pairs, clipped, strict=True):
        p.grad = g
    return norm


@public
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keep each element of the gradients between `-clip_value` and `clip_value`.

    >>> w = gt.zeros(2, requires_grad=True)
    >>> w.grad = gt.tensor([-3.0, 0.5])
    >>> gt.optim.clip_grad_value_([w], 1.0)
    >>> w.grad.tolist()
    [-1.0, 0.5]
    """
    with during("clip_grad_value_"):
        pairs, limit = _with_gradients(parameters), real("clip_value", clip_value, ends="[]")
    for p, g in pairs:
        x = gt.clamp(g.values() if g._meta.sparse else g, -limit, limit)
        p.grad = _with_values(g, x) if g._meta.sparse else x
