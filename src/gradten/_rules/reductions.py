"""Rules for reductions."""

from dataclasses import replace

from gradten._rules.conversions import converted
from gradten._rules.operands import require_dense, require_dtype
from gradten._rules.selection import Undecided, or_unchecked, positions
from gradten._rules.table import rule
from gradten._rules.values import as_flag
from gradten._spec import dtypes
from gradten._spec.spec import Axis, Dims, Group, Spec
from gradten.errors import ShapeError


@or_unchecked
def reduced_shape(shape: Dims, dim: object, keepdim: object) -> Dims:
    """`shape` without the selected dims, or with size 1 there. `None` selects all."""
    keep = as_flag("keepdim", keepdim)
    if dim == ():
        raise ShapeError("no dim is selected", remedy="leave dim out to reduce every dim")
    chosen = range(len(shape)) if dim is None else positions(shape, dim, scalar_ok=True)
    if keep is None:
        raise Undecided
    if not keep:
        return tuple(item for index, item in enumerate(shape) if index not in chosen)
    return tuple(
        item if index not in chosen else Axis(item.name, 1) if isinstance(item, Axis) else Group()
        for index, item in enumerate(shape)
    )


@rule
def sum_(input: Spec, dim: object = None, keepdim: object = False, dtype: object = None) -> Spec:
    require_dense(input)
    input = converted(input, dtype)
    total = input.dtype
    if dtype is None and total != dtypes.ALL:
        total = frozenset(d if d in dtypes.FLOATS else dtypes.int64 for d in total)
    return replace(input, dtype=total, shape=reduced_shape(input.shape, dim, keepdim))


@rule
def mean(input: Spec, dim: object = None, keepdim: object = False, dtype: object = None) -> Spec:
    require_dense(input)
    input = converted(input, dtype)
    require_dtype(input, dtypes.FLOATS)
    return input.shaped(reduced_shape(input.shape, dim, keepdim))
