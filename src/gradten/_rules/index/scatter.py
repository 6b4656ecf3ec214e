"""Rules for `scatter`, `scatter_add`, `index_put`, and `index_add` with its kin."""

from dataclasses import replace

from gradten._rules.common.fitting import exactly, match_shapes
from gradten._rules.common.operands import (
    ARITHMETIC,
    combine,
    common_device,
    require_dense,
    require_dtype,
)
from gradten._rules.common.selection import axis_at, or_unchecked, position
from gradten._rules.common.shapes import index_kinds, members, replace_item
from gradten._rules.common.table import comparing_sizes, rule
from gradten._rules.common.values import Unknown, as_flag, check_fits, check_scalar
from gradten._rules.index.gather import gathered_shape, selected_shape
from gradten._rules.index.getitem import indexed_shape
from gradten._rules.shape.expand import stretched_to
from gradten._spec.spec import UNCHECKED, Dims, Spec


def _kinds_after_write(input: Spec, source: object, role: str) -> Spec:
    """The kinds of `input` with the tensor or number `source` in it."""
    if source == UNCHECKED or source == Unknown():
        return replace(input, gradient=combine(input, UNCHECKED).gradient)
    if isinstance(source, Spec):
        return combine(input, source).shaped(input.shape)
    check_scalar(role, source)
    check_fits(source, input.dtype)
    return input


@rule
def scatter(input: Spec, dim: object, index: Spec, src: object) -> Spec:
    result = _kinds_after_write(index_kinds(input, index), src, "src")
    gathered_shape(input.shape, dim, index.shape, stretch=False)
    if isinstance(src, Spec):
        match_shapes(src.shape, index.shape, "src must have the index's shape {1}, got {0}")
    return result


@rule
def scatter_add(input: Spec, dim: object, index: Spec, src: object) -> Spec:
    require_dtype(input, ARITHMETIC)
    return scatter.function(input, dim, index, src)


@comparing_sizes
@rule
def index_add(input: Spec, dim: object, index: Spec, source: Spec, alpha: object = 1) -> Spec:
    require_dtype(input, ARITHMETIC)
    check_scalar("alpha", alpha)
    check_fits(alpha, input.dtype)
    return index_copy.function(input, dim, index, source)


@rule
def index_fill(input: Spec, dim: object, index: Spec, value: object) -> Spec:
    selected_shape(input.shape, dim, index.shape)
    if isinstance(value, Spec):
        exactly(value.shape, 0, "value")
    return _kinds_after_write(index_kinds(input, index), value, "value")


@comparing_sizes
@rule
def index_copy(input: Spec, dim: object, index: Spec, source: Spec) -> Spec:
    result = _kinds_after_write(index_kinds(input, index), source, "source")
    wanted = _source_shape(input.shape, dim, index.shape)
    match_shapes(source.shape, wanted, "source must have the shape {1}, got {0}")
    return result


@or_unchecked
def _source_shape(shape: Dims, dim: object, index: Dims) -> Dims:
    """The shape that `source` must have. Its indexed dim may have any name."""
    picked = selected_shape(shape, dim, index)
    place = position(shape, dim)
    return replace_item(picked, place, replace(axis_at(picked, place), name=None))


@rule
def index_put(input: Spec, indices: object, values: object, accumulate: object = False) -> Spec:
    if as_flag("accumulate", accumulate):
        require_dtype(input, ARITHMETIC)
    specs, counted = members(indices)
    require_dense(input, *specs)
    result = _kinds_after_write(
        replace(input, device=common_device([input, *specs])), values, "values"
    )
    if counted:
        check_values(values, indexed_shape(input.shape, tuple(specs)))
    return result


def check_values(values: object, picked: Dims) -> None:
    """The `values` must broadcast to the shape of the elements that they replace."""
    if isinstance(values, Spec):
        stretched_to(values.shape, picked)
