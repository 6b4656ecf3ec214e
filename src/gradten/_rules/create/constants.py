"""Rules for the operations in `_ops/create/constants.py`."""

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import or_unchecked
from gradten._rules.common.shape_arguments import Pairs, as_item, requested_items
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import (
    UNKNOWN,
    as_device,
    as_dtype,
    as_flag,
    as_size,
    check_fits,
    check_scalar,
    default_dtype,
)
from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.printing import show_dtype
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import GradientError

FLOAT32 = dtypes.only(dtypes.float32)


def new(shape: Dims, dtype: DTypes, device: object, requires_grad: object) -> Spec:
    """A dense tensor, on the CPU unless a device is given."""
    gradient = as_flag("requires_grad", requires_grad)
    if gradient and not dtype & dtypes.INEXACT:
        raise GradientError(f"only a float tensor can have a gradient, got {show_dtype(dtype)}")
    return Spec(gradient, Dense, as_device(device, CPU()), dtype, shape)


@or_unchecked
def requested_shape(size: tuple[object, ...], named: Pairs) -> Dims:
    return tuple(as_item(name, value) for name, value in requested_items(size, named))


def constant(
    size: tuple[object, ...] = (),
    named: Pairs = (),
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    return new(requested_shape(size, named), as_dtype(dtype, FLOAT32), device, requires_grad)


zeros = register("zeros", constant)
ones = register("ones", constant)


@rule
def full(
    fill_value: object,
    size: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_scalar("fill_value", fill_value)
    allowed = as_dtype(dtype, default_dtype(fill_value))
    check_fits(fill_value, allowed)
    return new(requested_shape((size,), ()), allowed, device, requires_grad)


@rule
def eye(
    n: object,
    m: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    shape = (Axis(None, as_size(n)), Axis(None, as_size(n if m is None else m)))
    return new(shape, as_dtype(dtype, FLOAT32), device, requires_grad)


def kinds_like(model: Spec, dtype: object, device: object) -> tuple[object, object]:
    """The `dtype` and `device` arguments, or else the model's."""
    model_device = model.device or UNKNOWN
    return model.dtype if dtype is None else dtype, model_device if device is None else device


def like(
    input: Spec, dtype: object = None, device: object = None, requires_grad: object = False
) -> Spec:
    require_dense(input)
    dtype, device = kinds_like(input, dtype, device)
    return new(input.shape, as_dtype(dtype, dtypes.ALL), device, requires_grad)


zeros_like = register("zeros_like", like)
empty_like = register("empty_like", like)
ones_like = register("ones_like", like)


@rule
def full_like(
    input: Spec,
    fill_value: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_scalar("fill_value", fill_value)
    result = like(input, dtype, device, requires_grad)
    check_fits(fill_value, result.dtype)
    return result


def _new_constant(
    input: Spec,
    size: tuple[object, ...] = (),
    named: Pairs = (),
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    return zeros.function(size, named, *kinds_like(input, dtype, device), requires_grad)


new_zeros = register("new_zeros", _new_constant)
new_empty = register("new_empty", _new_constant)
new_ones = register("new_ones", _new_constant)


@rule
def new_full(
    input: Spec,
    fill_value: object,
    size: object,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    dtype, device = kinds_like(input, dtype, device)
    return full.function(
        fill_value=fill_value, size=size, dtype=dtype, device=device, requires_grad=requires_grad
    )


empty = register("empty", zeros.function)
