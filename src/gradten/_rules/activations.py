"""Rules for the activations and softmax: each gives its input's type back."""

from contextlib import suppress

from gradten._rules.broadcasting import broadcast
from gradten._rules.conversions import converted
from gradten._rules.operands import combine, require_dense, require_dtype
from gradten._rules.selection import Undecided, axis_at, position
from gradten._rules.table import register, rule
from gradten._rules.values import (
    UncheckedDim,
    as_choice,
    as_flag,
    check_fits,
    check_number,
)
from gradten._spec import dtypes
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_SHAPE, Spec, trailing
from gradten._spec.unify import names_clash
from gradten.errors import ArgumentError, ShapeError


def float_function(input: Spec) -> Spec:
    """The rule of a pointwise function of floats."""
    require_dense(input)
    require_dtype(input, dtypes.FLOATS)
    return input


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
sigmoid = register("sigmoid", float_function)
tanh = register("tanh", float_function)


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
        channels = axis_at(input.shape, position(input.shape, dim))
        slopes = axis_at(weight.shape, -1)
        fits = agree(slopes.size, channels.size) and not names_clash(slopes.name, channels.name)
        if not fits and slopes.size not in (1, None):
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
    ends = [reversed(trailing(x.shape)) for x in (input, weight)]
    for own, slopes in zip(*ends, strict=False):
        if own.size == 1 and slopes.size not in (1, None):
            raise ShapeError(
                f"weight would stretch the input: {show_item(slopes)} and {show_item(own)}",
                remedy=remedy,
            )


def _normalise(input: Spec, dim: object, dtype: object = None) -> Spec:
    """hasktorch's SoftmaxF."""
    input = converted(input, dtype)
    float_function(input)
    try:
        position(input.shape, dim, scalar_ok=True)
    except Undecided:
        if isinstance(dim, UncheckedDim):
            return input.shaped(ANY_SHAPE)
    return input


softmax = register("softmax", _normalise)
log_softmax = register("log_softmax", _normalise)
