"""Rules for the functions that make tensors."""

from collections.abc import Iterator
from dataclasses import replace

from gradten._rules.arithmetic import default_dtype
from gradten._rules.casts import with_names
from gradten._rules.operands import require_dtype
from gradten._rules.selection import or_unchecked
from gradten._rules.shape_arguments import Pairs, as_item, as_name, requested_items
from gradten._rules.table import register, rule
from gradten._rules.values import (
    Entries,
    Repeated,
    Unknown,
    as_device,
    as_dtype,
    as_flag,
    as_size,
    check_fits,
    check_number,
    number_type,
)
from gradten._spec import dtypes, sizes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.printing import show_dtype, show_shape
from gradten._spec.sizes import Poly, Size, Var
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Spec, join
from gradten.errors import ArgumentError, GradientError, ShapeError

_FLOAT32 = dtypes.only(dtypes.float32)
_INT64 = dtypes.only(dtypes.int64)


def new(shape: Dims, dtype: DTypes, device: object, requires_grad: object) -> Spec:
    """A dense tensor, on the CPU unless a device is given."""
    gradient = as_flag("requires_grad", requires_grad)
    if gradient and not dtype & dtypes.FLOATS:
        raise GradientError(f"only a float tensor can have a gradient, got {show_dtype(dtype)}")
    return Spec(gradient, Dense, as_device(device, CPU()), dtype, shape)


@or_unchecked
def _shape(size: tuple[object, ...], named: Pairs) -> Dims:
    return tuple(as_item(name, value) for name, value in requested_items(size, named))


def _filled(
    size: tuple[object, ...] = (),
    named: Pairs = (),
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    return new(_shape(size, named), as_dtype(dtype, _FLOAT32), device, requires_grad)


def _sampled(
    size: tuple[object, ...] = (),
    named: Pairs = (),
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    result = _filled(size, named, dtype, device, requires_grad)
    require_dtype(result, dtypes.FLOATS, "the result", remedy="use gt.randint for integers")
    return result


zeros = register("zeros", _filled)
ones = register("ones", _filled)
rand = register("rand", _sampled)
randn = register("randn", _sampled)


@rule
def full(
    fill_value: object,
    size: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_number("fill_value", fill_value)
    allowed = as_dtype(dtype, default_dtype(fill_value))
    check_fits(fill_value, allowed)
    return new(_shape((size,), ()), allowed, device, requires_grad)


@rule
def randint(
    low: object,
    high: object = None,
    size: tuple[object, ...] = (),
    named: Pairs = (),
    dtype: object = None,
    device: object = None,
) -> Spec:
    if high is None:
        low, high = 0, low
    elif size == () and isinstance(high, tuple | Entries | Repeated):
        low, high, size = 0, low, (high,)
    elif size == () and high == Unknown():
        size = (high,)
    for name, bound in (("low", low), ("high", high)):
        if number_type(bound) is not int and not isinstance(bound, Unknown):
            raise ArgumentError(f"{name} must be an int, got {bound!r}")
    result = new(_shape(size, named), as_dtype(dtype, _INT64), device, False)
    require_dtype(result, dtypes.INTEGERS, "the result")
    if isinstance(low, int | Poly) and isinstance(high, int | Poly):
        room = sizes.subtract(high, low)
        # Variables are never negative, so a sum of them with no positive factor is not positive.
        if room is not None and all(
            factor <= 0 and all(isinstance(atom, Var) for atom in monomial)
            for monomial, factor in sizes.terms_of(room)
        ):
            raise ArgumentError(f"low must be less than high, got {low} and {high}")
    if isinstance(low, int) and isinstance(high, int):
        check_fits(low, result.dtype)
        check_fits(high - 1, result.dtype)
    return result


@rule
def arange(
    start: object,
    end: object = None,
    step: object = 1,
    name: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    if end is None:
        start, end = 0, start
    for label, value in (("start", start), ("end", end), ("step", step)):
        check_number(label, value)
    allowed = as_dtype(dtype, default_dtype(start, end, step))
    length = _arange_length(start, end, step)
    result = new((Axis(as_name(name), length),), allowed, device, requires_grad)
    require_dtype(result, dtypes.NUMBERS, "the result")
    if length and isinstance(start, int | float) and isinstance(step, int | float):
        check_fits(start, allowed)
        check_fits(start + (length - 1) * step if isinstance(length, int) else start, allowed)
    return result


def _arange_length(start: object, end: object, step: object) -> Size:
    if step == 0:
        raise ArgumentError("step cannot be 0")
    if not isinstance(step, int | float):
        return None
    if isinstance(start, int | float) and isinstance(end, int | float):
        if (end - start) * step < 0:
            raise ArgumentError(f"a step of {step} does not lead from {start} to {end}")
        if all(isinstance(value, int) for value in (start, end, step)):
            return int(-((start - end) // step))
        steps = (end - start) / step
        if steps - steps != 0:
            raise ArgumentError(f"the range from {start} to {end} by {step} is not finite")
        return int(-(-steps // 1))
    if isinstance(start, int | Poly) and isinstance(end, int | Poly) and type(step) is int:
        span = sizes.subtract(end, start) if step > 0 else sizes.subtract(start, end)
        return sizes.floor_divide(sizes.add(span, abs(step) - 1), abs(step))
    return None


@rule
def eye(
    n: object,
    m: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    shape = (Axis(None, as_size(n)), Axis(None, as_size(n if m is None else m)))
    return new(shape, as_dtype(dtype, _FLOAT32), device, requires_grad)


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
        if number_type(data):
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
