"""`dropout`, and its forms that drop whole channels."""

from __future__ import annotations

from typing import cast

from gradten._core.arguments import number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Operand, apply, check
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.expr import where
from gradten._formulas.formula import formula
from gradten._ops.compose import drop_names, finish, fuse
from gradten._ops.create.generators import Generator, stream
from gradten._ops.create.primitives import UNIFORM
from gradten._rules.common.table import Rule
from gradten._rules.neural import dropout as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec

__all__ = ["dropout", "dropout1d", "dropout2d"]

_mask_and_scale = fuse(
    formula(
        "dropout",
        # A product, so that a NaN stays visible, as in PyTorch.
        lambda x, kept, scale: x * where(kept, scale, 0),
        x=lambda g, kept, scale: g * where(kept, scale, 0),
    )
)


def survivors(
    like: Tensor, shape: tuple[int, ...], p: float, generator: Generator | None
) -> Tensor:
    """A mask that is true where `dropout` keeps an entry, on the device of `like`."""
    return _draws(stream(generator, "dropout"), like, shape) >= p


def _draws(source: Operand, like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return apply(UNIFORM, (source,), (like._meta.device, dtypes.float32, shape))


def drop(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """`x`, which has no names, with zeros outside the mask and divided by `1 - p` inside."""
    return _mask_and_scale(x, kept, operand(0.0 if p == 1 else 1 / (1 - p), x))


def _dropout(
    rule: Rule[Spec], x: TensorT, p: float, training: bool, generator: Generator | None, whole: int
) -> TensorT:
    """Dropout in which the last `whole` dims share one draw."""
    p = number(p)
    result = check(rule, (x,), p, number(training))
    source = stream(generator, rule.name)
    if not training or p == 0:
        return x
    shape = result.shape[: len(result.shape) - whole] + (1,) * whole
    return cast("TensorT", finish(drop(drop_names(x), _draws(source, x, shape) >= p, p), result))


@public
def dropout(
    input: TensorT, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> TensorT:
    """While `training`, zero each entry with probability `p`, and divide the others by `1 - p`.

    >>> sorted(set(gt.dropout(gt.ones(100), 0.5, generator=gt.Generator(0)).tolist()))
    [0.0, 2.0]
    """
    return _dropout(rules.dropout, input, p, training, generator, 0)


@public
def dropout1d(
    input: TensorT, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, length]` or `[channel, length]`.

    >>> gt.dropout1d(gt.ones(1, 3), 1.0).tolist()
    [[0.0, 0.0, 0.0]]
    """
    return _dropout(rules.dropout1d, input, p, training, generator, 1)


@public
def dropout2d(
    input: TensorT, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> TensorT:
    """`dropout` of whole channels of `[batch, channel, height, width]`.

    >>> len(set(gt.dropout2d(gt.ones(1, 1, 4, 4)).flatten().tolist()))
    1
    """
    return _dropout(rules.dropout2d, input, p, training, generator, 2)
