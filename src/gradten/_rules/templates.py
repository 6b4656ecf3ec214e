"""Rules for the tensors that are made or converted after the model of another."""

from dataclasses import replace

from gradten._rules import conversions, creation
from gradten._rules.elementwise import joined
from gradten._rules.operands import require_dense, require_dtype
from gradten._rules.shape_arguments import Pairs, as_name
from gradten._rules.table import Rule, register, rule
from gradten._rules.values import UNKNOWN, Unknown, as_dtype, as_size, check_fits, check_number
from gradten._spec import dtypes
from gradten._spec.dtypes import DType
from gradten._spec.kinds import CPU, CUDA, parse_device
from gradten._spec.printing import show_dtype
from gradten._spec.sizes import Poly
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, DeviceError, DTypeError

_PRECISION: dict[DType, int] = {
    dtypes.bfloat16: 8,
    dtypes.float16: 11,
    dtypes.float32: 24,
    dtypes.float64: 53,
}


def _kinds(model: Spec, dtype: object, device: object) -> tuple[object, object]:
    """The `dtype` and `device` arguments, or else the model's."""
    own = model.device or UNKNOWN
    return model.dtype if dtype is None else dtype, own if device is None else device


def _like(
    input: Spec, dtype: object = None, device: object = None, requires_grad: object = False
) -> Spec:
    require_dense(input)
    dtype, device = _kinds(input, dtype, device)
    return creation.new(input.shape, as_dtype(dtype, dtypes.ALL), device, requires_grad)


def _sampled_like(
    input: Spec, dtype: object = None, device: object = None, requires_grad: object = False
) -> Spec:
    result = _like(input, dtype, device, requires_grad)
    require_dtype(result, dtypes.FLOATS, "the result", remedy="pass dtype=gt.float32")
    return result


zeros_like = register("zeros_like", _like)
ones_like = register("ones_like", _like)
rand_like = register("rand_like", _sampled_like)
randn_like = register("randn_like", _sampled_like)


@rule
def full_like(
    input: Spec,
    fill_value: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_number("fill_value", fill_value)
    result = _like(input, dtype, device, requires_grad)
    check_fits(fill_value, result.dtype)
    return result


@rule
def randint_like(
    input: Spec, low: object, high: object = None, dtype: object = None, device: object = None
) -> Spec:
    result = _like(input, dtype, device)
    require_dtype(result, dtypes.NUMBERS, "the result", remedy="pass dtype=gt.int64")
    drawn = dtypes.int64 if result.dtype & dtypes.FLOATS else result.dtype
    bounds = (0, low) if high is None else (low, high)
    creation.randint.function(*bounds, dtype=drawn)
    exact = max(2 ** _PRECISION.get(each, 64) for each in result.dtype)
    if any(isinstance(bound, int) and abs(bound) > exact for bound in bounds):
        raise DTypeError(
            f"{show_dtype(result.dtype)} does not hold every whole number beyond {exact}",
            remedy="pass dtype=gt.int64",
        )
    return result


def _new_filled(
    input: Spec,
    size: tuple[object, ...] = (),
    named: Pairs = (),
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    return creation.zeros.function(size, named, *_kinds(input, dtype, device), requires_grad)


new_zeros = register("new_zeros", _new_filled)
new_ones = register("new_ones", _new_filled)


@rule
def new_full(
    input: Spec,
    fill_value: object,
    size: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    dtype, device = _kinds(input, dtype, device)
    return creation.full.function(
        fill_value=fill_value, size=size, dtype=dtype, device=device, requires_grad=requires_grad
    )


# Sequences and samples


@rule
def linspace(
    start: object,
    end: object,
    steps: object,
    name: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    for label, value in (("start", start), ("end", end)):
        check_number(label, value)
        if isinstance(value, int | float) and not abs(value) < 2**1024:
            raise ArgumentError(f"{label} must be finite, got {value}")
    allowed = as_dtype(dtype, dtypes.only(dtypes.float32))
    result = creation.new((Axis(as_name(name), as_size(steps)),), allowed, device, requires_grad)
    require_dtype(result, dtypes.FLOATS, "the result", remedy="convert it afterwards, with .long()")
    return result


@rule
def randperm(n: object, name: object = None, dtype: object = None, device: object = None) -> Spec:
    allowed = as_dtype(dtype, dtypes.only(dtypes.int64))
    result = creation.new((Axis(as_name(name), as_size(n)),), allowed, device, False)
    require_dtype(result, dtypes.INTEGERS, "the result")
    if isinstance(n, int) and n:
        check_fits(n - 1, allowed & dtypes.INTEGERS)
    return result


@rule
def bernoulli(input: Spec) -> Spec:
    return replace(joined(input, allowed=dtypes.FLOATS), gradient=False)


@rule
def normal(
    mean: object, std: object, size: object = None, dtype: object = None, device: object = None
) -> Spec:
    if isinstance(std, int | float) and not std >= 0:
        raise ArgumentError(f"std cannot be negative, got {std}")
    given = [value for value in (size, dtype, device) if value is not None]
    if any(isinstance(x, Spec) and x != Spec() for x in (mean, std)):
        if any(value != UNKNOWN for value in given):
            raise ArgumentError("a tensor as mean or std sets the size, dtype and device")
    elif UNKNOWN in given and any(isinstance(x, Spec) or x == UNKNOWN for x in (mean, std)):
        return Spec(gradient=False)
    elif size is not None:
        for label, value in (("mean", mean), ("std", std)):
            check_number(label, UNKNOWN if isinstance(value, Spec) else value)
        return creation.randn.function((size,), (), dtype, device)
    elif not any(isinstance(x, Spec) or x == UNKNOWN for x in (mean, std)):
        raise ArgumentError("size is needed when mean and std are numbers")
    return replace(joined(mean, std, allowed=dtypes.FLOATS), gradient=False)


# Copies and conversions


@rule
def clone(input: Spec) -> Spec:
    return input


@rule
def contiguous(input: Spec) -> Spec:
    require_dense(input)
    return input


def _conversion(name: str, dtype: DType) -> Rule[Spec]:
    return register(name, lambda input: conversions.to.function(input, dtype=dtype))


CONVERSIONS = {
    dtype: _conversion(name, dtype)
    for name, dtype in {
        "half": dtypes.float16,
        "bfloat16": dtypes.bfloat16,
        "float": dtypes.float32,
        "double": dtypes.float64,
        "int": dtypes.int32,
        "long": dtypes.int64,
        "bool": dtypes.bool,
    }.items()
}


@rule
def type_as(input: Spec, other: Spec) -> Spec:
    return conversions.to.function(input, (), *_kinds(other, None, None))


@rule
def cpu(input: Spec) -> Spec:
    return replace(input, device=CPU())


@rule
def cuda(input: Spec, device: object = None) -> Spec:
    if device is None or isinstance(device, Unknown | Poly):
        return replace(input, device=CUDA())
    target = parse_device(f"cuda:{device}" if type(device) is int else device)
    if not isinstance(target, CUDA):
        raise DeviceError(f"expected a CUDA device, got {target}", remedy="use .to(device)")
    return replace(input, device=target)
