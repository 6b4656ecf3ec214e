"""The elements that a mask marks, as in `masked_fill`, `masked_select` and `nonzero`."""

from __future__ import annotations

from functools import partial
from typing import Literal, overload

import numpy as np

from gradten._core.arguments import operand
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Op, apply, check, reveal
from gradten._core.interception import validate
from gradten._core.type_aliases import Constant, Tensor, TensorT
from gradten._formulas.index import masks as formulas
from gradten._ops.compose import finish
from gradten._ops.create.primitives import wrap_array
from gradten._ops.index.primitives import Lookup, as_vector, coordinates
from gradten._ops.pointwise.lowering import lower_selection
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, stretch, to_shape
from gradten._rules.index import masks as rules
from gradten._spec import dtypes
from gradten.errors import ShapeError

__all__ = ["argwhere", "masked_fill", "masked_scatter", "masked_select", "nonzero"]

_MASKED_FILL = Op(rules.masked_fill, partial(lower_selection, formulas.MASKED_FILL))


@overload
def masked_fill(input: TensorT, mask: Tensor, value: complex) -> TensorT: ...
@overload
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | complex) -> Tensor: ...
@pure
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | complex) -> Tensor:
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
    x, chosen = stretch(input, shape), stretch(mask, shape)
    if input._meta.size == x._meta.size:
        # One index for each element is quicker to find and to follow than one for each dim.
        x, chosen = to_shape(x, (x._meta.size,)), to_shape(chosen, (x._meta.size,))
    return _MASKED_SELECT.take(x, coordinates(chosen, "masked_select"), 0)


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
    found = mask._meta.backend.slicing.nonzero(data)[: input.ndim].transpose((1, 0))
    indices = wrap_array(mask._meta, found, dtypes.int64)
    indices._value.counts_as_packed = True
    return indices


@public
def argwhere(input: Tensor) -> Constant:
    """The indices of the elements that are not zero, as a row for each.

    >>> gt.argwhere(gt.tensor([0, 5, 7])).tolist()
    [[1], [2]]
    """
    return nonzero(input)


@pure
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input` with the elements of `source`, in their order, at the places where `mask` holds.

    The mask broadcasts to the input. `source` must have an element for each place.

    >>> gt.zeros(3).masked_scatter(gt.tensor([True, False, True]), gt.tensor([1.0, 2.0])).tolist()
    [1.0, 0.0, 2.0]
    """
    result = check(rules.masked_scatter, (input, mask, source))
    chosen = to_shape(stretch(mask, result.shape), (result.size,))
    available = source._meta.size

    def refuse_too_few(count: Tensor) -> None:
        if count.item() > available:
            reason = f"the mask marks {count.item()} places, but source has {available} elements"
            raise ShapeError(reason).during("masked_scatter")

    # A source with an element for every place needs no check.
    if available < result.size:
        validate(refuse_too_few, chosen.sum())
    if not available:
        # The places that the mask leaves alone still look up an element.
        source = concatenate([to_shape(source, (0,)), source.new_zeros(1)], 0)
    places = (chosen.cumsum(0) - 1).clamp(min=0)
    spread = to_shape(source, (source._meta.size,)).index_select(0, places)
    return finish(where(chosen, spread, to_shape(input, chosen.shape)), result)


class Methods:
    __slots__ = ()

    argwhere = argwhere
    masked_fill = masked_fill
    masked_scatter = masked_scatter
    masked_select = masked_select
    nonzero = nonzero
