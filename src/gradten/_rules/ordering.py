"""Rules for sorting, for picking by rank, and for counting and drawing values."""

from dataclasses import replace

from gradten._rules.activations import float_function
from gradten._rules.alignment import around, exactly
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import combine, require_dense, require_dtype
from gradten._rules.selection import Undecided, axis_at, position
from gradten._rules.statistics import as_indices, extreme, require_one_dim, shape_along
from gradten._rules.table import register, rule
from gradten._rules.values import (
    UncheckedDim,
    Unknown,
    as_choice,
    as_flag,
    as_size,
    check_fits,
    check_number,
)
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import ArgumentError, ShapeError

Pair = tuple[Spec, Spec]

_DEPENDS_ON_VALUES = (Axis(None, None),)


def _with_indices(values: Spec) -> Pair:
    return values, as_indices(values)


def _whole_or_along(input: Spec, dim: object, keepdim: object) -> Spec | Pair:
    if dim is None:
        if as_flag("keepdim", keepdim):
            raise ArgumentError("keepdim needs a dim")
        return extreme(input)
    require_one_dim(dim)
    return _with_indices(extreme(input, dim, keepdim))


def _largest(
    input: Spec, other: object = None, dim: object = None, keepdim: object = False
) -> Spec | Pair | None:
    if isinstance(dim, Spec) and other is None:
        other, dim = dim, None
    if other is None:
        return _whole_or_along(input, dim, keepdim)
    if dim is not None or as_flag("keepdim", keepdim):
        raise ArgumentError("a second tensor takes neither dim nor keepdim")
    if not isinstance(other, Spec):
        return None
    return combine(input, other).shaped(broadcast(input.shape, other.shape))


max_ = register("max", _largest)
min_ = register("min", _largest)


@rule
def median(input: Spec, dim: object = None, keepdim: object = False) -> Spec | Pair:
    require_dtype(input, dtypes.NUMBERS)
    if dim is None and input.dtype & dtypes.FLOATS:
        # The median of no floats is NaN.
        input = input.shaped(ANY_SHAPE)
    return _whole_or_along(input, dim, keepdim)


@rule
def sort(input: Spec, dim: object, descending: object = False, stable: object = True) -> Pair:
    require_dense(input)
    as_flag("descending", descending)
    as_flag("stable", stable)
    return _with_indices(input.shaped(shape_along(input.shape, dim)))


@rule
def argsort(input: Spec, dim: object, descending: object = False, stable: object = True) -> Spec:
    return sort.function(input, dim, descending, stable)[1]


@rule
def topk(
    input: Spec, k: object, dim: object, largest: object = True, sorted: object = True
) -> Pair:
    require_dense(input)
    as_flag("largest", largest)
    as_flag("sorted", sorted)
    return _with_indices(input.shaped(_shortened(input.shape, k, dim)))


def _shortened(shape: Dims, k: object, dim: object) -> Dims:
    size = as_size(k)
    try:
        index = position(shape, dim)
        axis = axis_at(shape, index)
    except Undecided:
        if isinstance(dim, UncheckedDim) or not all(isinstance(item, Axis) for item in shape):
            return ANY_SHAPE
        return tuple(Axis(item.name, None) for item in shape if isinstance(item, Axis))
    if isinstance(size, int) and isinstance(axis.size, int) and size > axis.size:
        raise ShapeError(f"k is {size}, but the dim holds only {show_item(axis)}")
    return (*shape[:index], Axis(axis.name, size), *shape[index + 1 :])


@rule
def searchsorted(
    sorted_sequence: Spec, input: object, right: object = False, side: object = None
) -> Spec:
    after = as_flag("right", right)
    if side is not None and as_choice("side", side, ("left", "right")) == "left" and after:
        raise ArgumentError("side is 'left', but right is True")
    _, rows, _ = around(sorted_sequence.shape, 0, 1, "sorted_sequence")
    if not isinstance(input, Spec):
        check_number("input", input)
        check_fits(input, sorted_sequence.dtype)
        shape = ANY_SHAPE if input == Unknown() else ()
        input = sorted_sequence.shaped(shape)
    result = as_indices(combine(sorted_sequence, input))
    if any(isinstance(item, Axis) for item in rows):
        _, batch, _ = around(input.shape, 0, 1, "with several rows to search, input")
        try:
            unify_shapes(batch, rows)
        except ShapeError:
            raise ShapeError(
                f"the dims before the last differ: {show_shape(rows)} and {show_shape(batch)}"
            ) from None
    return result.shaped(input.shape)


@rule
def bincount(input: Spec, weights: object = None, minlength: object = 0) -> Spec:
    require_dense(input)
    require_dtype(input, dtypes.INTEGERS)
    as_size(minlength)
    dims = exactly(input.shape, 1, "input", remedy="flatten it first")
    if weights is None:
        return as_indices(input).shaped(_DEPENDS_ON_VALUES)
    if not isinstance(weights, Spec):
        return Spec(device=input.device, shape=_DEPENDS_ON_VALUES)
    require_dtype(weights, dtypes.FLOATS, "weights")
    unify_shapes(dims, exactly(weights.shape, 1, "weights"))
    kinds = combine(as_indices(input), weights, dtype=weights.dtype)
    return kinds.shaped(_DEPENDS_ON_VALUES)


@rule
def unique(
    input: Spec,
    sorted: object = True,
    return_inverse: object = False,
    return_counts: object = False,
) -> Spec | tuple[Spec, ...] | None:
    require_dense(input)
    as_flag("sorted", sorted)
    wanted = as_flag("return_inverse", return_inverse), as_flag("return_counts", return_counts)
    if None in wanted:
        return None
    values = replace(input, gradient=False, shape=_DEPENDS_ON_VALUES)
    extras = [as_indices(x) for x, flag in zip((input, values), wanted, strict=True) if flag]
    return (values, *extras) if extras else values


@rule
def multinomial(input: Spec, num_samples: object, replacement: object = False) -> Spec:
    float_function(input)
    samples = as_size(num_samples)
    _, batch, (classes,) = around(input.shape, 0, 1, "input")
    if classes.size == 0:
        raise ShapeError("there are no categories to draw from")
    once = as_flag("replacement", replacement) is False
    size = classes.size
    if once and isinstance(samples, int) and isinstance(size, int) and samples > size:
        raise ShapeError(
            f"cannot draw {count(samples, 'sample')} from a dim of {show_item(classes)}",
            remedy="pass replacement=True",
        )
    return as_indices(input).shaped((*batch, Axis(None, samples)))
