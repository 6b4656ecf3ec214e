"""Rules for the activations. All but `glu` give the type of their input back."""

from contextlib import suppress

from gradten._rules.common.broadcasting import broadcast, refuse_stretching
from gradten._rules.common.fitting import fits, floats
from gradten._rules.common.operands import (
    combine,
    float_function,
    inexact_function,
    require_dense,
    require_dtype,
)
from gradten._rules.common.pointwise import number_function
from gradten._rules.common.selection import Undecided, axis_at, find_axis, or_unchecked
from gradten._rules.common.shapes import replace_item
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import as_choice, as_flag, check_fits, check_number
from gradten._spec import dtypes
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import floor_divide
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import ArgumentError, ShapeError


def _piecewise(input: Spec, **numbers: object) -> Spec:
    """An activation that only selects values, and so serves integers too."""
    require_dense(input)
    require_dtype(input, dtypes.NUMBERS)
    for name, value in numbers.items():
        check_number(name, value)
        # Whole floats pass, or hardtanh's default limits would refuse an integer tensor.
        whole = isinstance(value, float) and value.is_integer()
        check_fits(int(value) if isinstance(value, float) and whole else value, input.dtype)
    return input


gelu_new = register("gelu_new", float_function)
hardswish = register("hardswish", float_function)
selu = register("selu", float_function)
sigmoid = register("sigmoid", inexact_function)
tanh = register("tanh", inexact_function)


@rule
def threshold(input: Spec, threshold: object, value: object) -> Spec:
    return _piecewise(input, threshold=threshold, value=value)


@rule
def relu(input: Spec, inclusive: object = False) -> Spec:
    as_flag("inclusive", inclusive)
    return _piecewise(input)


@rule
def hardtanh(
    input: Spec, min_val: object = -1.0, max_val: object = 1.0, inclusive: object = False
) -> Spec:
    as_flag("inclusive", inclusive)
    _piecewise(input, min_val=min_val, max_val=max_val)
    if isinstance(min_val, int | float) and isinstance(max_val, int | float) and min_val > max_val:
        raise ArgumentError(f"min_val is greater than max_val: {min_val} > {max_val}")
    return input


@rule
def gelu(input: Spec, approximate: object = "none") -> Spec:
    as_choice("approximate", approximate, ("none", "tanh"))
    return float_function(input)


@rule
def elu(input: Spec, alpha: object = 1.0) -> Spec:
    check_number("alpha", alpha)
    return float_function(input)


@rule
def celu(input: Spec, alpha: object = 1.0) -> Spec:
    check_number("alpha", alpha)
    if alpha == 0:
        raise ArgumentError("alpha cannot be 0")
    return float_function(input)


@rule
def leaky_relu(input: Spec, negative_slope: object = 0.01) -> Spec:
    check_number("negative_slope", negative_slope)
    return float_function(input)


@rule
def prelu(input: Spec, weight: Spec, dim: object = None) -> Spec:
    float_function(input)
    result = combine(input, weight).shaped(input.shape)
    if dim is None:
        _check_stretches_to(weight, input)
        return result
    if weight.rank not in (1, None):
        raise ShapeError(f"with dim, weight must have 1 dim, got {show_shape(weight.shape)}")
    with suppress(Undecided):
        _, channels = find_axis(input.shape, dim)
        slopes = axis_at(weight.shape, -1)
        if not fits(slopes, channels) and slopes.size not in (1, None):
            raise ShapeError(
                f"weight does not fit dim {dim!r}: {show_item(slopes)} and {show_item(channels)}"
            )
    return result


def _check_stretches_to(weight: Spec, input: Spec) -> None:
    remedy = "for one slope per channel, pass dim="
    if weight.rank is not None and input.rank is not None and weight.rank > input.rank:
        raise ShapeError(f"weight has {count(weight.rank, 'dim')}, more than the input")
    try:
        broadcast(input.shape, weight.shape)
    except ShapeError as error:
        raise ShapeError(error.reason, remedy=remedy) from None
    refuse_stretching(input.shape, weight.shape, "weight", remedy)


silu = register("silu", float_function)
logsigmoid = register("logsigmoid", float_function)
mish = register("mish", float_function)
hardsigmoid = register("hardsigmoid", float_function)
softsign = register("softsign", float_function)
relu6 = register("relu6", number_function)


@rule
def softplus(input: Spec, beta: object = 1.0, threshold: object = 20.0) -> Spec:
    check_number("beta", beta)
    check_number("threshold", threshold)
    if beta == 0:
        raise ArgumentError("beta cannot be 0")
    return float_function(input)


@rule
def glu(input: Spec, dim: object) -> Spec:
    return floats(input).shaped(_halved_shape(input.shape, dim))


@or_unchecked
def _halved_shape(shape: Dims, dim: object) -> Dims:
    index, axis = find_axis(shape, dim)
    if isinstance(axis.size, int) and axis.size % 2:
        raise ShapeError(f"{show_item(axis)} is odd, so it cannot be split in halves")
    return replace_item(shape, index, Axis(axis.name, floor_divide(axis.size, 2)))
