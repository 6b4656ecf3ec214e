"""`rearrange`, `reduce` and `replicate`, which take patterns in the grammar of einops."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Literal, NamedTuple

from gradten._backend.protocol import Array
from gradten._core.aliases import view
from gradten._core.arguments import freeze, pairs
from gradten._core.batching import composed
from gradten._core.dispatch import Derivative, Op, Plan, apply, check
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._core.view_shortcuts import public_view
from gradten._ops.compose import conform
from gradten._ops.recipes import pure
from gradten._ops.reduce.any_all import all, any
from gradten._ops.reduce.min_max import amax, amin
from gradten._ops.reduce.primitives import sum_to
from gradten._ops.reduce.prod import prod
from gradten._ops.reduce.sum_mean import mean, sum
from gradten._ops.shape.primitives import Ints, permute_axes, sized_spec, stretch, to_shape
from gradten._rules.common.shape_arguments import Pairs
from gradten._rules.common.table import Rule
from gradten._rules.shape import einops as rules
from gradten._spec.spec import Axis, Item

__all__ = ["rearrange", "reduce", "replicate"]


class Regrouping(NamedTuple):
    """Reshape to `split`, permute by `order`, broadcast to `stretched`, and reshape to `shape`."""

    split: Ints
    order: Ints
    stretched: Ints
    shape: Ints


def plan_regrouping(split: Ints, order: Ints, shape: Ints) -> Regrouping:
    """A regrouping that broadcasts nothing."""
    return Regrouping(split, order, tuple(split[axis] for axis in order), shape)


def _lower_regrouping(result: Meta, x: Meta, steps: Regrouping) -> Plan:
    split, order, stretched, shape = steps
    permuted = tuple(split[axis] for axis in order)
    back = plan_regrouping(permuted, tuple(map(order.index, range(len(order)))), x.shape)
    backend = x.backend

    def kernel(data: Array) -> Array:
        data = backend.permute(backend.reshape(data, split), order)
        if stretched != permuted:
            data = backend.broadcast(data, stretched)
        return backend.reshape(data, shape)

    moves = stretched != permuted or order != tuple(range(len(order)))

    def derivative(gradient: Tensor) -> Tensor:
        if stretched != permuted:
            gradient = sum_to(to_shape(gradient, stretched), permuted)
        return regroup(gradient, back)

    def write_back(whole: Array, copy: Array) -> None:
        restored = backend.permute(backend.reshape(copy, back.split), back.order)
        backend.write(whole, backend.reshape(restored, x.shape))

    def in_steps(x: Tensor) -> Tensor:
        return to_shape(stretch(permute_axes(to_shape(x, split), order), stretched), shape)

    return Plan(
        kernel if moves else backend.reshaper(shape),
        Derivative(derivative),
        view=True,
        write_back=write_back,
        batch=composed(in_steps),
    )


REGROUP = Op(
    Rule("rearrange", lambda input, steps: sized_spec(input, steps.shape)), _lower_regrouping
)


def regroup(x: Tensor, steps: Regrouping) -> Tensor:
    """Move elements without names or checks. It copies only if the strides demand that."""
    return apply(REGROUP, (x,), (steps,))


def _length(item: Item) -> int:
    assert isinstance(item, Axis)
    assert isinstance(item.size, int)
    return item.size


def _steps(resolved: rules.Resolution, result: Meta) -> Regrouping:
    """The steps that make the result from the axes that the pattern does not reduce."""
    if not result.size:
        return plan_regrouping((0,), (0,), result.shape)
    # Each axis of the result, as its place in the input and its length before and after.
    axes = [
        (part, _length(resolved.axes[part]), _length(resolved.axes[part]))
        if isinstance(part, int)
        else (len(resolved.axes) + index, 1, _length(part))
        for index, part in enumerate(resolved.order)
    ]
    # Axes of length 1 move nothing, and might be more than an array can have.
    axes = [axis for axis in axes if axis[2] != 1]
    sources = sorted(axes)
    return Regrouping(
        tuple(before for _, before, _ in sources),
        tuple(map(sources.index, axes)),
        tuple(after for _, _, after in axes),
        result.shape,
    )


def _lower(kind: rules.Kind, result: Meta, x: Meta, pattern: str, lengths: Pairs) -> Plan:
    if x.size and not result.size:
        steps = Regrouping((x.size, 1), (0, 1), (x.size, 0), result.shape)
    else:
        steps = _steps(rules.resolve_pattern(kind, x.spec, pattern, lengths), result)
    return _lower_regrouping(result, x, steps)


_REARRANGE = Op(rules.rearrange, partial(_lower, "rearrange"))
_REPLICATE = Op(rules.replicate, partial(_lower, "replicate"))


@public_view
def rearrange(input: Tensor, /, pattern: str, **lengths: int) -> Tensor:
    """Split, reorder and merge dims by a pattern in einops' grammar.

    Parentheses group the axes of one dim, `...` stands for any dims, and `1` or `()` for a dim of
    size 1. Keywords give axes' lengths. A moved dim keeps its name, a split one takes the
    pattern's word unless that is a single letter, and a merged one has none.

    >>> x = gt.rearrange(gt.zeros(batch=2, seq=5, width=6), "b t (head c) -> b head t c", head=3)
    >>> x.shape, x.names
    ((2, 3, 5, 2), ('batch', 'head', 'seq', None))
    """
    return view(_REARRANGE, (input,), (freeze(pattern), pairs(lengths)))


@pure
def replicate(input: Tensor, /, pattern: str, **lengths: int) -> Tensor:
    """As `rearrange`, but copies the elements along axes that are only on the right.

    This is einops' `repeat`. A new axis has no name, and is a number or a word with a length.

    >>> gt.replicate(gt.tensor([1, 2]), "n -> (n copy)", copy=2).tolist()
    [1, 1, 2, 2]
    """
    return apply(_REPLICATE, (input,), (freeze(pattern), pairs(lengths)))


_REDUCTIONS = {
    "sum": sum,
    "mean": mean,
    "max": amax,
    "min": amin,
    "prod": prod,
    "any": any,
    "all": all,
}


@lru_cache(1024)
def _reduction_steps(
    x: Meta, result: Meta, pattern: str, lengths: Pairs
) -> tuple[Ints, Ints, Regrouping]:
    """The input's shape once it is split, the dims to reduce there, and what follows."""
    resolved = rules.resolve_pattern("reduce", x.spec, pattern, lengths)
    axes = [index for index, item in enumerate(resolved.axes) if _length(item) != 1]
    split = tuple(_length(resolved.axes[index]) for index in axes)
    dims = tuple(axes.index(index) for index in resolved.dropped if index in axes)
    if not dims:
        # Even a reduction of nothing gives its own dtype.
        split, dims = (*split, 1), (len(split),)
    return split, dims, _steps(resolved, result)


@pure
def reduce(
    input: Tensor,
    /,
    pattern: str,
    reduction: Literal["sum", "mean", "max", "min", "prod", "any", "all"],
    **lengths: int,
) -> Tensor:
    """As `rearrange`, but reduces the axes that are only on the left. Ties share a gradient.

    >>> gt.reduce(gt.tensor([1, 5, 3, 2]), "(n 2) -> n", "max").tolist()
    [5, 3]
    """
    text, given = freeze(pattern), pairs(lengths)
    result: Meta = check(rules.reduce, (input,), text, freeze(reduction), given)
    split, dims, steps = _reduction_steps(input._meta, result, text, given)
    reduced = _REDUCTIONS[reduction](to_shape(input, split), dims)
    return conform(regroup(reduced, steps), result)
