"""`dropout`, its forms that drop whole channels or that suit `selu`, and the random `rrelu`."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from gradten._core.arguments import number, operand
from gradten._core.dispatch import Host, Operand, apply, check
from gradten._core.fusing import is_offered
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.expr import where
from gradten._formulas.formula import formula
from gradten._ops.compose import drop_names, finish, fuse, prepare
from gradten._ops.create.generators import Generator, stream
from gradten._ops.create.primitives import SURVIVORS, UNIFORM
from gradten._ops.pointwise.activations import leaky_relu
from gradten._ops.recipes import pure
from gradten._ops.write.overwriting import overwrite_input
from gradten._rules.common.table import Rule
from gradten._rules.neural import dropout as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "rrelu",
]

_mask_and_scale = fuse(
    formula(
        "dropout",
        # A product, so that a NaN stays visible, as in PyTorch.
        lambda x, kept, scale: x * where(kept, scale, 0),
        x=lambda g, kept, scale: g * where(kept, scale, 0),
    )
)
_mask_and_shift = fuse(
    formula(
        "alpha_dropout",
        lambda x, kept, scale, shift, fill: x * where(kept, scale, 0) + where(kept, shift, fill),
        x=lambda g, kept, scale: g * where(kept, scale, 0),
    )
)
# What `selu` tends to, far below zero.
_SATURATION = -1.7580993408473766


def survivors(
    like: Tensor, shape: tuple[int, ...], p: float, generator: Generator | None
) -> Tensor:
    """A mask that is true where `dropout` keeps an entry, on the device of `like`."""
    return _survivors(stream(generator, "dropout"), like, shape, p)


def _survivors(source: Operand, like: Tensor, shape: tuple[int, ...], p: float) -> Tensor:
    operands, options = (source, Host(p)), (like._meta.device, dtypes.bool, shape)
    if is_offered(SURVIVORS, operands, options):
        return apply(SURVIVORS, operands, options)
    return _draws(source, like, shape) >= p


def _draws(source: Operand, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return apply(UNIFORM, (source,), (like._meta.device, dtypes.float32, shape))


def drop(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """`x`, which has no names, with zeros outside the mask and divided by `1 - p` inside."""
    return _mask_and_scale(x, kept, operand(0.0 if p == 1 else 1 / (1 - p), x))


def _saturate(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """`x` with `_SATURATION` outside the mask, mapped back to a mean of 0 and a variance of 1."""
    scale = 0.0 if p == 1 else ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5
    shift = -scale * p * _SATURATION
    numbers = scale, shift, shift + scale * _SATURATION
    return _mask_and_shift(x, kept, *[operand(each, x) for each in numbers])


def _dropout(
    rule: Rule[Spec],
    x: TensorT,
    p: float,
    training: bool,
    generator: Generator | None,
    shared_from: int | None,
    mask: Callable[[Tensor, Tensor, float], Tensor] = drop,
) -> TensorT:
    """Dropout in which the dims from `shared_from` on share one draw."""
    p = number(p)
    result = check(rule, (x,), p, number(training))
    source = stream(generator, rule.name)
    if not training or p == 0:
        return x
    drawn = result.shape[:shared_from]
    shape = drawn + (1,) * (len(result.shape) - len(drawn))
    return cast("TensorT", finish(mask(drop_names(x), _survivors(source, x, shape, p), p), result))


@pure
def dropout(
    input: TensorT,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """While `training`, zero each entry with probability `p`, and divide the others by `1 - p`.

    >>> sorted(set(gt.dropout(gt.ones(100), 0.5, generator=gt.Generator(0)).tolist()))
    [0.0, 2.0]
    """
    if inplace:
        return overwrite_input(dropout, input, p, training, generator=generator)
    return _dropout(rules.dropout, input, p, training, generator, None)


@pure
def dropout1d(
    input: TensorT,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, length]` or `[channel, length]`.

    >>> gt.dropout1d(gt.ones(1, 3), 1.0).tolist()
    [[0.0, 0.0, 0.0]]
    """
    if inplace:
        return overwrite_input(dropout1d, input, p, training, generator=generator)
    return _dropout(rules.dropout1d, input, p, training, generator, -1)


@pure
def dropout2d(
    input: TensorT,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, height, width]`.

    >>> len(set(gt.dropout2d(gt.ones(1, 1, 4, 4)).flatten().tolist()))
    1
    """
    if inplace:
        return overwrite_input(dropout2d, input, p, training, generator=generator)
    return _dropout(rules.dropout2d, input, p, training, generator, -2)


@pure
def dropout3d(
    input: TensorT,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, depth, height, width]`, or of one volume.

    >>> len(set(gt.dropout3d(gt.ones(1, 1, 2, 4, 4)).flatten().tolist()))
    1
    """
    if inplace:
        return overwrite_input(dropout3d, input, p, training, generator=generator)
    return _dropout(rules.dropout3d, input, p, training, generator, -3)


@pure
def alpha_dropout(
    input: TensorT,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """The dropout for `selu`, which keeps a mean of 0 and a variance of 1.

    As in PyTorch, `training` is off by default.

    >>> round(gt.alpha_dropout(gt.randn(100_000), 0.2, training=True).std().item(), 1)
    1.0
    """
    if inplace:
        return overwrite_input(alpha_dropout, input, p, training, generator=generator)
    return _dropout(rules.alpha_dropout, input, p, training, generator, None, _saturate)


@pure
def feature_alpha_dropout(
    input: TensorT,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """`alpha_dropout` of whole channels of `[batch, channel, ...]`.

    >>> len(set(gt.feature_alpha_dropout(gt.ones(1, 1, 9), training=True).flatten().tolist()))
    1
    """
    if inplace:
        return overwrite_input(feature_alpha_dropout, input, p, training, generator=generator)
    return _dropout(rules.feature_alpha_dropout, input, p, training, generator, 2, _saturate)


@pure
def rrelu(
    input: TensorT,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> TensorT:
    """`leaky_relu` with a uniform draw as each entry's slope while `training`, and else the mean.

    >>> gt.rrelu(gt.tensor([-4.0, 2.0]), 0.0, 0.5).tolist()
    [-1.0, 2.0]
    """
    if inplace:
        return overwrite_input(rrelu, input, lower, upper, training, generator=generator)
    lower, upper = number(lower), number(upper)
    result = check(rules.rrelu, (input,), lower, upper, number(training))
    if not training:
        return leaky_relu(input, (lower + upper) / 2)
    x = prepare(input)
    draws = _draws(stream(generator, "rrelu"), x, x.shape).to(x.dtype)
    slopes = (lower + (upper - lower) * draws).masked_fill(x > 0, 1)
    return cast("TensorT", finish(x * slopes, result))
