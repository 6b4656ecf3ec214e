"""The elements that a mask marks: `masked_fill`, `masked_select` and `nonzero`."""

from __future__ import annotations

from functools import partial
from typing import Literal, overload

import numpy as np

from gradten._core.arguments import operand
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Op, apply, check, reveal
from gradten._core.type_aliases import Constant, Tensor, TensorT
from gradten._formulas.index import masks as formulas
from gradten._ops.create.primitives import wrap_array
from gradten._ops.index.primitives import Lookup, as_vector, coordinates
from gradten._ops.pointwise.lowering import lower_selection
from gradten._ops.shape.primitives import permute_axes, slice_axis, stretch
from gradten._rules.index import masks as rules
from gradten._spec import dtypes

__all__ = ["masked_fill", "masked_select", "nonzero"]

_MASKED_FILL = Op(rules.masked_fill, partial(lower_selection, formulas.MASKED_FILL))


@overload
def masked_fill(input: TensorT, mask: Tensor, value: float) -> TensorT: ...
@overload
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor: ...
@public
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """`input` with `value`, a number or a 0-d tensor, wherever the bool `mask` holds.

    The mask broadcasts to the input, never the reverse: the result has the input's dims.

    >>> gt.masked_fill(gt.ones(2, 2), gt.tensor([True, False]), 0.0).tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    return apply(_MASKED_FILL, (input, mask, operand(value, input)))


_MASKED_SELECT = Lookup("masked_select")
_CHECK_MASKED_SELECT = SizedByValues(rules.masked_select)
_CHECK_NONZERO = SizedByValues(rules.nonzero)


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` is true, as a vector. The two broadcast.

    >>> gt.masked_select(gt.tensor([[1, 2], [3, 4]]), gt.tensor([False, True])).tolist()
    [2, 4]
    """
    check(_CHECK_MASKED_SELECT, (input, mask))
    shape = np.broadcast_shapes(input._meta.shape, mask._meta.shape) or (1,)
    found = coordinates(stretch(mask, shape), "masked_select")
    return _MASKED_SELECT.take(stretch(input, shape), found, 0)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = ...) -> Constant: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Constant, ...]: ...
@overload
def nonzero(input: Tensor, *, as_tuple: bool) -> Constant | tuple[Constant, ...]: ...
@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Where the elements are not zero: a row for each, or with `as_tuple` a vector for each dim.

    >>> gt.nonzero(gt.tensor([[0, 5], [7, 0]])).tolist()
    [[0, 1], [1, 0]]
    """
    check(_CHECK_NONZERO, (input,), as_tuple)
    mask = as_vector(input.to(dtypes.bool))
    if as_tuple:
        return tuple(coordinates(mask, "nonzero"))
    data = reveal(mask, "nonzero", sizing=True)
    found = wrap_array(mask._meta, mask._meta.backend.slicing.nonzero(data), dtypes.int64)
    return permute_axes(slice_axis(found, 0, range(input.ndim)), (1, 0))


class Methods:
    __slots__ = ()

    masked_fill = masked_fill
    masked_select = masked_select
    nonzero = nonzero
