"""Rules for writing given values. No write changes a shape, dtype, device or layout."""

from gradten._rules.common.fitting import require_alike
from gradten._rules.common.operands import require_dense
from gradten._rules.common.table import register
from gradten._rules.common.values import Unknown, check_fits, is_scalar
from gradten._rules.convert.dtype_device import refuse_dropping_imaginary
from gradten._rules.shape.expand import stretched_to
from gradten._spec import dtypes
from gradten._spec.matching import check_kinds
from gradten._spec.printing import show_dtype
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import ArgumentError, DTypeError


def without_leading_ones(shape: Dims, rank: int | None) -> Dims:
    """A value may have more dims than the elements that it replaces, if those have size 1."""
    while rank is not None and len(shape) > rank:
        if not (isinstance(shape[0], Axis) and shape[0].size == 1):
            break
        shape = shape[1:]
    return shape


def copy_(target: Spec, src: object) -> None:
    """A number or a tensor of any dtype and device, which broadcasts to the target."""
    if not isinstance(src, Spec):
        require_dense(target)
        if not is_scalar(src) and not isinstance(src, Unknown):
            raise ArgumentError(
                f"the value must be a tensor or a number, got {src!r}",
                remedy="make a tensor with gt.tensor or gt.from_numpy",
            )
        check_fits(src, target.dtype)
    elif target.layout is not None and src.layout is not None:
        check_kinds(Spec(layout=target.layout), src)
    if isinstance(src, Spec):
        refuse_dropping_imaginary(src.dtype, target.dtype)
        stretched_to(without_leading_ones(src.shape, target.rank), target.shape)


def assigned(target: Spec, value: object) -> None:
    """`target` stands for the elements that an item assignment replaces.

    The value is converted, unless that would drop its fractions or its magnitude.
    """
    require_dense(target)
    copy_(target, value)
    if not isinstance(value, Spec) or target.dtype & value.dtype:
        return
    loses_fractions = value.dtype <= dtypes.INEXACT and not target.dtype & dtypes.INEXACT
    if loses_fractions or target.dtype == dtypes.BOOLS:
        raise DTypeError(
            f"{show_dtype(value.dtype)} values would be cut to fit {show_dtype(target.dtype)}",
            remedy="create the target with the values' dtype, or convert them with .to(dtype)",
        )


def _assign(input: Spec, value: Spec) -> None:
    check_kinds(Spec(layout=input.layout), value)
    require_alike(input, value)


assign = register("assign", _assign, "target")
