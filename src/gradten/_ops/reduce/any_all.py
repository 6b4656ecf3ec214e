"""`any` and `all`: whether some or all elements along dims are true."""

from __future__ import annotations

from functools import partial

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.dispatch import Op, apply
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._ops.reduce.min_max import lower_fold
from gradten._rules.reduce import any_all as rules

__all__ = ["all", "any"]

_ANY = Op(rules.any_, partial(lower_fold, "any"))
_ALL = Op(rules.all_, partial(lower_fold, "all"))


@public
def any(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """Whether some element over `dim`, or over everything, is not zero, as a bool tensor.

    >>> gt.any(gt.tensor([[True, False], [False, False]]), 1).tolist()
    [True, False]
    """
    return apply(_ANY, (input,), (freeze(dim), keepdim))


@public
def all(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """Whether no element over `dim`, or over everything, is zero, as a bool tensor.

    >>> gt.all(gt.tensor([1.0, 2.0]) > 0).item()
    True
    """
    return apply(_ALL, (input,), (freeze(dim), keepdim))


class Methods:
    __slots__ = ()

    all = all
    any = any
