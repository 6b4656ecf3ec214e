"""Slices along one dim: `select` and `narrow`."""

from __future__ import annotations

from gradten._core.aliases import view
from gradten._core.arguments import freeze
from gradten._core.dispatch import Plan, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor
from gradten._core.view_shortcuts import public_view
from gradten._ops.shape.primitives import plan_window, window_along
from gradten._rules.common.selection import position
from gradten._rules.index import slicing as rules

__all__ = ["narrow", "select"]


@operation(rules.select)
def _SELECT(result: Meta, x: Meta, dim: object, index: int) -> Plan:
    axis = position(x.spec.shape, dim)
    return plan_window(x, window_along(x.shape, axis, index % x.shape[axis]))


@public_view
def select(input: Tensor, dim: DimLike, index: int) -> Tensor:
    """The slice at `index` along `dim`, without that dim.

    >>> gt.select(gt.zeros(batch=2, seq=5, feature=3), "seq", -1).names
    ('batch', 'feature')
    """
    return view(_SELECT, (input,), (freeze(dim), freeze(index)))


@operation(rules.narrow)
def _NARROW(result: Meta, x: Meta, dim: object, start: int, length: int) -> Plan:
    axis = position(x.spec.shape, dim)
    first = start + x.shape[axis] if start < 0 else start
    return plan_window(x, window_along(x.shape, axis, range(first, first + length)))


@public_view
def narrow(input: Tensor, dim: DimLike, start: int, length: int) -> Tensor:
    """Exactly `length` elements along `dim`, from `start` on, which may count from the end.

    >>> gt.narrow(gt.arange(5, name="seq"), "seq", 1, 3).tolist()
    [1, 2, 3]
    """
    return view(_NARROW, (input,), (freeze(dim), freeze(start), freeze(length)))


class Methods:
    __slots__ = ()

    narrow = narrow
    select = select
