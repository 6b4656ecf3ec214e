"""Copying elements along dims: `repeat`, `tile` and `repeat_interleave`."""

from __future__ import annotations

from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import check, reveal
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish, relabel
from gradten._ops.create.primitives import wrap_array
from gradten._ops.index.primitives import Lookup
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import stretch, to_shape
from gradten._rules.common.selection import position
from gradten._rules.shape import repeat as rules
from gradten._spec import dtypes
from gradten.errors import AllocationError, TensorError

__all__ = ["repeat_interleave", "tile"]

_LOOKUP = Lookup("repeat_interleave")
_CHECK_REPEATS = SizedByValues(rules.repeat_interleave)


def _tile(x: Tensor, result: Meta) -> Tensor:
    sizes = (1,) * (len(result.shape) - len(x._meta.shape)) + x._meta.shape
    single: list[int] = []
    copies: list[int] = []
    for size, total in zip(sizes, result.shape, strict=True):
        single += [1, size] if total != size else [size]
        copies += [total // size, size] if total != size else [size]
    spaced = to_shape(x, tuple(single))
    return finish(to_shape(stretch(spaced, tuple(copies)), result.shape), result)


@pure
def repeat(x: Tensor, /, *sizes: int | Sequence[int]) -> Tensor:
    """Whole copies side by side, so many along each dim. Further numbers add dims in front.

    >>> gt.tensor([1, 2]).repeat(2, 2).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return _tile(x, check(rules.repeat, (x,), freeze(sizes)))


@pure
def tile(input: Tensor, *dims: int | Sequence[int]) -> Tensor:
    """Like `Tensor.repeat`, but fewer numbers than dims stand for the last dims.

    >>> gt.tile(gt.zeros(row=2, column=3), (2,)).shape
    (2, 6)
    """
    return _tile(input, check(rules.tile, (input,), freeze(dims)))


@pure
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: DimLike | None = None) -> Tensor:
    """Each element along `dim`, `repeats` times in a row. Without `dim`, flatten first.

    A tensor may hold one number for each element.

    >>> gt.repeat_interleave(gt.tensor([7, 8]), gt.tensor([1, 3])).tolist()
    [7, 8, 8, 8]
    """
    selector = freeze(dim)
    if is_tensor(repeats):
        check(_CHECK_REPEATS, (input, repeats), selector)
    else:
        result = check(rules.repeat_interleave, (input,), freeze(repeats), selector)
    x = to_shape(input, (input._meta.size,)) if dim is None else input
    axis = 0 if dim is None else position(x._meta.spec.shape, selector)
    if is_tensor(repeats):
        indices = _run_indices(stretch(repeats, (x._meta.shape[axis],)))
        return relabel(_LOOKUP.take(x, [indices], axis), x._meta.names)
    before, after = x._meta.shape[: axis + 1], x._meta.shape[axis + 1 :]
    copies = stretch(to_shape(x, (*before, 1, *after)), (*before, int(repeats), *after))
    return finish(to_shape(copies, result.shape), result)


def _run_indices(counts: Tensor) -> Tensor:
    data = reveal(counts, "repeat_interleave", sizing=True)
    try:
        indices = counts._meta.backend.slicing.run_indices(data)
    except TensorError as error:
        raise error.during("repeat_interleave", [("repeats", counts._describe())]) from None
    except MemoryError:
        raise AllocationError("cannot allocate so many repeats").during(
            "repeat_interleave"
        ) from None
    return wrap_array(counts._meta, indices, dtypes.int64)


class Methods:
    __slots__ = ()

    repeat = repeat
    repeat_interleave = repeat_interleave
    tile = tile
