"""Dropout, and sampling that can be differentiated."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, cast

from gradten._core.arguments import frozen, number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Operand, Plan, apply, check, operation
from gradten._core.storage import Meta
from gradten._formulas.expr import log, maximum, where
from gradten._formulas.formula import formula
from gradten._ops.creation import arange
from gradten._ops.movement import nameless
from gradten._ops.neural.parts import constant_spec, finish, fused, shaped, wide
from gradten._ops.sampling import Generator, stream
from gradten._ops.softmax import softmax
from gradten._ops.statistics import argmax
from gradten._rules.neural import noise as rules
from gradten._rules.selection import position
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor, TensorT

_DROP = fused(
    formula(
        "dropout",
        # A product, so that a NaN stays visible, as in PyTorch.
        lambda x, kept, scale: x * where(kept, scale, 0),
        x=lambda g, kept, scale: g * where(kept, scale, 0),
    )
)
_ADD_GUMBEL = fused(
    formula(
        "gumbel",
        # A draw may be 0.
        lambda x, draw, tau: (x - log(-log(maximum(draw, 1e-30)))) / tau,
        x=lambda g, tau: g / tau,
    )
)
_STRAIGHT_THROUGH = fused(
    formula("one_hot", lambda soft, chosen: where(chosen, 1, 0) + 0 * soft, soft=lambda g: g)
)


@operation(Rule("rand", constant_spec))
def _UNIFORM(result: Meta, *_: object) -> Plan:
    return Plan(partial(result.backend.uniform, result.array_type))


def survivors(
    like: Tensor, shape: tuple[int, ...], p: float, generator: Generator | None
) -> Tensor:
    """A mask that is true where `dropout` keeps an entry, on the device of `like`."""
    return _draws(stream(generator, "dropout"), like, shape) >= p


def _draws(source: Operand, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return apply(_UNIFORM, (source,), (like._meta.device, dtypes.float32, shape))


def drop(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """`x`, which has no names, with zeros outside the mask and divided by `1 - p` inside."""
    return apply(_DROP, (x, kept, operand(0.0 if p == 1 else 1 / (1 - p), x)))


def _dropped(
    rule: Rule[Spec], x: TensorT, p: float, training: bool, generator: Generator | None, whole: int
) -> TensorT:
    """Dropout in which the last `whole` dims share one draw."""
    p = number(p)
    result = check(rule, (x,), p, number(training))
    source = stream(generator, rule.name)
    if not training or p == 0:
        return x
    shape = result.shape[: len(result.shape) - whole] + (1,) * whole
    return cast("TensorT", finish(drop(nameless(x), _draws(source, x, shape) >= p, p), result))


@public
def dropout(
    input: TensorT, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> TensorT:
    """While `training`, zero each entry with probability `p`, and divide the others by `1 - p`.

    >>> sorted(set(gt.dropout(gt.ones(100), 0.5, generator=gt.Generator(0)).tolist()))
    [0.0, 2.0]
    """
    return _dropped(rules.dropout, input, p, training, generator, 0)


@public
def dropout1d(
    input: TensorT, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, length]` or `[channel, length]`.

    >>> gt.dropout1d(gt.ones(1, 3), 1.0).tolist()
    [[0.0, 0.0, 0.0]]
    """
    return _dropped(rules.dropout1d, input, p, training, generator, 1)


@public
def dropout2d(
    input: TensorT, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, height, width]`.

    >>> len(set(gt.dropout2d(gt.ones(1, 1, 4, 4)).flatten().tolist()))
    1
    """
    return _dropped(rules.dropout2d, input, p, training, generator, 2)


@public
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
    selector, tau = frozen(dim), number(tau)
    result = check(rules.gumbel_softmax, (logits,), tau, number(hard), selector)
    axis = position(result.spec.shape, selector, scalar_ok=True)
    x = shaped(wide(logits), result.shape or (1,))
    source = stream(generator, "gumbel_softmax")
    draws: Tensor = apply(_UNIFORM, (source,), (result.device, x.dtype, x.shape))
    noisy: Tensor = apply(_ADD_GUMBEL, (x, draws, operand(tau, x)))
    sample = softmax(noisy, axis)
    if hard and result.size:
        along = tuple(size if index == axis else 1 for index, size in enumerate(x.shape))
        places = shaped(arange(x.shape[axis], device=result.device), along)
        sample = apply(_STRAIGHT_THROUGH, (sample, places == argmax(noisy, axis, keepdim=True)))
    return cast("TensorT", finish(sample, result))
