"""`softmax`, `log_softmax` and `gumbel_softmax`."""

from __future__ import annotations

from functools import partial
from typing import cast

from gradten._core.arguments import freeze, number, operand
from gradten._core.batching import along
from gradten._core.boundary import public
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor, TensorT
from gradten._formulas.expr import log, maximum, where
from gradten._formulas.formula import formula
from gradten._ops.compose import ensure_shape, finish, fuse, prepare
from gradten._ops.create.generators import Generator, stream
from gradten._ops.create.primitives import UNIFORM
from gradten._ops.create.ranges import arange
from gradten._ops.pointwise.lowering import like_first
from gradten._ops.recipes import pure
from gradten._ops.reduce.min_max import argmax
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.reduce import softmax as rules
from gradten._spec.dtypes import DType

__all__ = ["gumbel_softmax", "log_softmax", "softmax", "softmin"]


def _lower(log: bool, result: Meta, x: Meta, dim: object) -> Plan:
    axis = position(x.spec.shape, dim, scalar_ok=True)
    return Plan(
        x.backend.softmax(x.array_type, axis, log),
        Derivative(lambda gradient, y: apply(_BACKWARD, (gradient, y), (axis, log)), (RESULT,)),
        packed=True,
        batch=along(axis),
    )


@operation(Rule("backward", lambda gradient, y, *_: like_first(gradient, y)))
def _BACKWARD(result: Meta, gradient: Meta, y: Meta, axis: int, log: bool) -> Plan:
    """`y * (g - sum(g * y))` for softmax, and `g - exp(y) * sum(g)` for its logarithm."""

    def of_gradient(h: Tensor, y: Tensor) -> Tensor:
        return h - (h * y.exp()).sum(axis, True) if log else apply(_BACKWARD, (h, y), (axis, log))

    def of_result(h: Tensor, g: Tensor, y: Tensor) -> Tensor:
        if log:
            return -h * y.exp() * g.sum(axis, True)
        return h * (g - (g * y).sum(axis, True)) - g * (h * y).sum(axis, True)

    return Plan(
        y.backend.softmax_backward(y.array_type, axis, log),
        Derivative(of_gradient, (1,)),
        Derivative(of_result, (0, 1)),
        batch=along(axis),
    )


def softmax_gradient(gradient: Tensor, y: Tensor, axis: int) -> Tensor:
    """The gradient at the input of a softmax whose result is `y`."""
    return apply(_BACKWARD, (gradient, y), (axis, False))


_SOFTMAX = Op(rules.softmax, partial(_lower, False))
_LOG_SOFTMAX = Op(rules.log_softmax, partial(_lower, True))


def _convert_input(op: Op, input: TensorT, dim: DimLike, dtype: DType) -> TensorT:
    """The input in `dtype`, for an operation that was given one.

    The checker corrects the declared type. Overloads would obscure the error for a missing `dim`.
    """
    check(op.rule, (input,), freeze(dim), dtype)
    return cast("TensorT", input.to(dtype))


@public
def softmax(
    input: TensorT, dim: DimLike, *, dtype: DType | None = None, out: TensorT | None = None
) -> TensorT:
    """`exp(x) / sum(exp(x))` along `dim`, a name or an index.

    With `dtype`, the input is converted to that first.

    >>> gt.softmax(gt.zeros(batch=1, feature=4), "feature").tolist()
    [[0.25, 0.25, 0.25, 0.25]]
    """
    if dtype is not None:
        input = _convert_input(_SOFTMAX, input, dim, dtype)
    return apply(_SOFTMAX, (input,), (freeze(dim),), out)


@pure
def softmin(input: TensorT, dim: DimLike, *, dtype: DType | None = None) -> TensorT:
    """`softmax(-x, dim)`.

    >>> gt.softmin(gt.tensor([0.0, 200.0]), 0).tolist()
    [1.0, 0.0]
    """
    check(rules.softmin, (input,), freeze(dim), dtype)
    return cast("TensorT", softmax(-input.to(dtype or input.dtype), dim))


@public
def log_softmax(
    input: TensorT, dim: DimLike, *, dtype: DType | None = None, out: TensorT | None = None
) -> TensorT:
    """`log(softmax(x, dim))`, without the underflow.

    >>> gt.log_softmax(gt.tensor([0.0, -200.0]), 0).tolist()
    [0.0, -200.0]
    """
    if dtype is not None:
        input = _convert_input(_LOG_SOFTMAX, input, dim, dtype)
    return apply(_LOG_SOFTMAX, (input,), (freeze(dim),), out)


_add_gumbel = fuse(
    formula(
        "gumbel",
        # A uniform draw may be 0, whose logarithm is infinite.
        lambda x, draw, tau: (x - log(-log(maximum(draw, 1e-30)))) / tau,
        x=lambda g, tau: g / tau,
    )
)
_straight_through = fuse(
    formula("one_hot", lambda soft, chosen: where(chosen, 1, 0) + 0 * soft, soft=lambda g: g)
)


@pure
def gumbel_softmax(
    logits: TensorT,
    tau: float = 1.0,
    hard: bool = False,
    *,
    dim: DimLike,
    generator: Generator | None = None,
) -> TensorT:
    """A relaxed sample of the classes along `dim`, at temperature `tau`.

    With `hard` it is one-hot, but has the relaxed sample's gradient.

    >>> gt.gumbel_softmax(gt.tensor([0.0, 100.0]), hard=True, dim=0).tolist()
    [0.0, 1.0]
    """
    selector, tau = freeze(dim), number(tau)
    result = check(rules.gumbel_softmax, (logits,), tau, number(hard), selector)
    axis = position(result.spec.shape, selector, scalar_ok=True)
    x = ensure_shape(prepare(logits), result.shape or (1,))
    source = stream(generator, "gumbel_softmax")
    draws: Tensor = apply(UNIFORM, (source,), (result.device, x.dtype, x.shape))
    noisy = _add_gumbel(x, draws, operand(tau, x))
    sample = softmax(noisy, axis)
    if hard and result.size:
        along = tuple(size if index == axis else 1 for index, size in enumerate(x.shape))
        places = ensure_shape(arange(x.shape[axis], device=result.device), along)
        sample = _straight_through(sample, places == argmax(noisy, axis, keepdim=True))
    return cast("TensorT", finish(sample, result))


class Methods:
    __slots__ = ()

    log_softmax = log_softmax
    softmax = softmax
