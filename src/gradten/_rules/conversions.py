"""Rules for conversions of dtype, device and layout, and for reading and writing values."""

from collections.abc import Iterator
from dataclasses import replace

from gradten._rules.operands import (
    SPARSE_DTYPES,
    common_device,
    common_dtype,
    require_dense,
    require_dtype,
)
from gradten._rules.table import Rule, register, rule
from gradten._rules.values import UNKNOWN, Repeated, Unknown, as_device, as_dtype, is_dtype
from gradten._spec import dtypes
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.matching import check_kinds, unify_shapes
from gradten._spec.printing import show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, ShapeError


def _spelled_out(targets: tuple[object, ...]) -> Iterator[object]:
    """A tensor stands for its dtype and its device."""
    for target in targets:
        if isinstance(target, Spec):
            yield from (target.dtype, target.device or Unknown(str))
        else:
            yield target


@rule
def to(
    input: Spec, targets: tuple[object, ...] = (), dtype: object = None, device: object = None
) -> Spec:
    given = {"dtype": dtype, "device": device}
    for target in _spelled_out(targets):
        if target == UNKNOWN or isinstance(target, Repeated):
            given = {key: value or UNKNOWN for key, value in given.items()}
            continue
        key = "dtype" if is_dtype(target) or isinstance(target, type) else "device"
        if given[key] not in (None, UNKNOWN):
            raise ArgumentError(f"the {key} is given twice")
        given[key] = target
    result = replace(
        input,
        dtype=as_dtype(given["dtype"], input.dtype),
        device=as_device(given["device"], input.device),
    )
    if input.layout is Sparse:
        require_dtype(result, SPARSE_DTYPES, "a sparse tensor", remedy="use .to_dense() first")
    if not result.dtype & dtypes.FLOATS or not input.dtype & dtypes.FLOATS:
        return replace(result, gradient=False)
    if input.gradient and given["dtype"] and not result.dtype <= dtypes.FLOATS:
        return replace(result, gradient=None)
    return result


def converted(input: Spec, dtype: object) -> Spec:
    """The input of an operation that first converts it to its `dtype=`, if that is given."""
    return input if dtype is None else to.function(input, (), dtype)


@rule
def to_sparse(input: Spec) -> Spec:
    require_dtype(input, SPARSE_DTYPES, "a sparse tensor")
    return replace(input, layout=Sparse)


@rule
def to_dense(input: Spec) -> Spec:
    return replace(input, layout=Dense)


def _readable(input: Spec) -> None:
    require_dense(input)


numpy = register("numpy", _readable)
tolist = register("tolist", _readable)


@rule
def item(input: Spec) -> None:
    require_dense(input)
    if any(isinstance(a, Axis) and not agree(a.size, 1) for a in input.shape):
        raise ShapeError(
            f"expected exactly one element, got {show_shape(input.shape)}",
            remedy="reduce it first, as with .sum() or .mean(), or use .tolist()",
        )


def _truth(tensor: Spec) -> None:
    if any(isinstance(a, Axis) and not agree(a.size, 1) for a in tensor.shape):
        raise ShapeError(
            "only a tensor of one element is true or false",
            remedy="reduce it first, as with .any() or .all(), or test `is None`",
        )


truth = Rule("bool", _truth)


def _assign(input: Spec, value: Spec) -> None:
    check_kinds(Spec(layout=input.layout), value)
    common_device([input, value])
    common_dtype([input, value])
    unify_shapes(input.shape, value.shape)


assign = register("assign", _assign, "target")
