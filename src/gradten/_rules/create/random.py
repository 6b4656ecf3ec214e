"""Rules for the operations in `_ops/create/random.py`."""

from dataclasses import replace
from functools import partial

from gradten._rules.common.fitting import around
from gradten._rules.common.operands import as_indices, float_function, require_dtype
from gradten._rules.common.pointwise import broadcast_operands
from gradten._rules.common.shape_arguments import Pairs, as_name
from gradten._rules.common.shapes import as_int
from gradten._rules.common.table import refine, register, rule
from gradten._rules.common.values import (
    UNKNOWN,
    Entries,
    Repeated,
    Unknown,
    as_dtype,
    as_flag,
    as_size,
    check_fits,
    check_number,
)
from gradten._rules.create.constants import constant, like, new, requested_shape
from gradten._spec import dtypes, sizes
from gradten._spec.dtypes import DType
from gradten._spec.printing import count, show_dtype, show_item
from gradten._spec.sizes import Poly, Var
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, DTypeError, ShapeError

_INT64 = dtypes.only(dtypes.int64)


def _require_floats(remedy: str, result: Spec) -> Spec:
    require_dtype(result, dtypes.INEXACT, "the result", remedy=remedy)
    return result


rand = register("rand", refine(constant, partial(_require_floats, "use gt.randint for integers")))
randn = register("randn", rand.function)
rand_like = register("rand_like", refine(like, partial(_require_floats, "pass dtype=gt.float32")))
randn_like = register("randn_like", rand_like.function)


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
    as_int("low", low)
    as_int("high", high)
    result = new(requested_shape(size, named), as_dtype(dtype, _INT64), device, False)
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


_PRECISION: dict[DType, int] = {
    dtypes.bfloat16: 8,
    dtypes.float16: 11,
    dtypes.float32: 24,
    dtypes.float64: 53,
}


@rule
def randint_like(
    input: Spec, low: object, high: object = None, dtype: object = None, device: object = None
) -> Spec:
    result = like(input, dtype, device)
    require_dtype(result, dtypes.NUMBERS, "the result", remedy="pass dtype=gt.int64")
    drawn = dtypes.int64 if result.dtype & dtypes.FLOATS else result.dtype
    bounds = (0, low) if high is None else (low, high)
    randint.function(*bounds, dtype=drawn)
    exact = max(2 ** _PRECISION.get(each, 64) for each in result.dtype)
    if any(isinstance(bound, int) and abs(bound) > exact for bound in bounds):
        raise DTypeError(
            f"{show_dtype(result.dtype)} does not hold every whole number beyond {exact}",
            remedy="pass dtype=gt.int64",
        )
    return result


@rule
def randperm(n: object, name: object = None, dtype: object = None, device: object = None) -> Spec:
    allowed = as_dtype(dtype, _INT64)
    result = new((Axis(as_name(name), as_size(n)),), allowed, device, False)
    require_dtype(result, dtypes.INTEGERS, "the result")
    if isinstance(n, int) and n:
        check_fits(n - 1, allowed & dtypes.INTEGERS)
    return result


@rule
def bernoulli(input: Spec) -> Spec:
    return replace(broadcast_operands(input, allowed=dtypes.FLOATS), gradient=False)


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
        return float_function(randn.function((size,), (), dtype, device))
    elif not any(isinstance(x, Spec) or x == UNKNOWN for x in (mean, std)):
        raise ArgumentError("size is needed when mean and std are numbers")
    return replace(broadcast_operands(mean, std, allowed=dtypes.FLOATS), gradient=False)
