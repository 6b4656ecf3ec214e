"""Rules for `all_reduce`, `broadcast` and `shard`."""

from dataclasses import replace

from gradten._rules.common.operands import require_dense, require_dtype, require_ordered
from gradten._rules.common.selection import find_axis
from gradten._rules.common.shapes import as_count, replace_item
from gradten._rules.common.table import rule, shape_rule
from gradten._rules.common.values import as_choice
from gradten._spec import dtypes, sizes
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, Var
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import GradientError, ShapeError

# One variable in the whole program, so that the shards of equal dims are equal.
_RANKS = sizes.variable(Var("ranks", "gradten.distributed"))


@rule
def all_reduce(input: Spec, op: object = "sum") -> Spec:
    how = as_choice("op", op, ("sum", "mean", "max", "min"))
    if how in ("max", "min"):
        require_dense(input)
        require_ordered(input)
        if input.gradient:
            raise GradientError(f"{how!r} passes no gradient", remedy="use .detach() first")
    allowed = dtypes.INEXACT if how == "mean" else dtypes.INEXACT | dtypes.only(dtypes.int64)
    require_dtype(input, allowed, remedy="convert it with .to(...)")
    return input


@rule
def broadcast(input: Spec, src: object = 0) -> Spec:
    as_count("src", src)
    return replace(input, gradient=False)


@shape_rule
def shard(input: Spec, dim: object = 0, ranks: Size = _RANKS) -> Dims:
    place, axis = find_axis(input.shape, dim)
    if isinstance(axis.size, int) and isinstance(ranks, int) and axis.size % ranks:
        raise ShapeError(
            f"{show_item(axis)} is not a multiple of the {ranks} ranks",
            remedy="unequal parts would give some examples more weight than others",
        )
    part = Axis(axis.name, sizes.floor_divide(axis.size, ranks))
    return replace_item(input.shape, place, part)
