"""Rules for `tensor`, `from_numpy`, `as_tensor` and `new_tensor`."""

from collections.abc import Iterator
from dataclasses import replace

from gradten._rules.common.operands import SPARSE_DTYPES, require_dtype
from gradten._rules.common.table import rule
from gradten._rules.common.values import Repeated, Unknown, as_dtype, default_dtype, is_scalar
from gradten._rules.convert.dtype_device import refuse_dropping_imaginary
from gradten._rules.convert.names import with_names
from gradten._rules.create.constants import kinds_like, new
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense, Sparse
from gradten._spec.printing import show_shape
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Spec, join
from gradten.errors import ArgumentError, ShapeError


@rule
def tensor(
    data: object,
    names: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    source = data if isinstance(data, Spec) else describe(data)
    if device is None and source.device != CPU():
        device = source.device or Unknown()
    result = new(source.shape, as_dtype(dtype, source.dtype), device, requires_grad)
    refuse_dropping_imaginary(source.dtype, result.dtype)
    if source.layout is Sparse:
        require_dtype(result, SPARSE_DTYPES, "a sparse tensor", remedy="use .to_dense() first")
    result = replace(result, layout=source.layout)
    return result if names is None else with_names(result, names)


@rule
def from_numpy(
    array: object, names: object = None, device: object = None, requires_grad: object = False
) -> Spec:
    source = array if isinstance(array, Spec) else Spec(shape=(Group(nameless=True),))
    result = new(source.shape, source.dtype, device, requires_grad)
    return result if names is None else with_names(result, names)


def describe(data: object) -> Spec:
    """The tensor that nested tuples of numbers make."""
    return Spec(False, Dense, CPU(), default_dtype(*_leaves(data)), _nested_shape(data))


def _leaves(data: object) -> Iterator[object]:
    if isinstance(data, tuple):
        for item in data:
            yield from _leaves(item)
    elif isinstance(data, Repeated):
        yield from _leaves(data.item)
    else:
        yield data


def _nested_shape(data: object) -> Dims:
    if isinstance(data, Repeated):
        return (Axis(None, None), *_nested_shape(data.item))
    if not isinstance(data, tuple):
        if is_scalar(data):
            return ()
        if isinstance(data, Unknown | Spec):
            return ANY_SHAPE
        raise ArgumentError(f"data must hold numbers, got {data!r}")
    if any(isinstance(item, Repeated) for item in data):
        return ANY_SHAPE
    rows = [_nested_shape(item) for item in data] or [()]
    known = [row for row in rows if all(isinstance(a, Axis) and a.size is not None for a in row)]
    for row in known:
        if row != known[0]:
            raise ShapeError(
                f"the rows of data differ in shape: {show_shape(known[0])} and {show_shape(row)}"
            )
    return (Axis(None, len(data)), *join(Spec(shape=row) for row in rows).shape)


@rule
def as_tensor(data: object, dtype: object = None, device: object = None) -> Spec:
    result = tensor.function(data, None, dtype, device)
    tracked = data.gradient if isinstance(data, Spec) else None if data == Unknown() else False
    if tracked is False or not result.dtype & dtypes.INEXACT:
        return result
    return replace(result, gradient=tracked if result.dtype <= dtypes.INEXACT else None)


@rule
def new_tensor(input: Spec, data: object, dtype: object = None, device: object = None) -> Spec:
    return tensor.function(data, None, *kinds_like(input, dtype, device))
