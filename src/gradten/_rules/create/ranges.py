"""Rules for the operations in `_ops/create/ranges.py`."""

from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.selection import axis_at
from gradten._rules.common.shape_arguments import as_name
from gradten._rules.common.shapes import Pieces, as_int, members, of_rank
from gradten._rules.common.table import rule
from gradten._rules.common.values import (
    Repeated,
    Unknown,
    as_choice,
    as_dtype,
    as_size,
    check_fits,
    check_number,
    default_dtype,
)
from gradten._rules.create.constants import FLOAT32, new
from gradten._spec import dtypes, sizes
from gradten._spec.printing import show_shape
from gradten._spec.sizes import Poly, Size, is_python_int
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, UNCHECKED, Axis, Spec, join
from gradten.errors import ArgumentError, ShapeError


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
            count = -((start - end) // step)
            return count if isinstance(count, int) else int(count)
        steps = (end - start) / step
        if steps - steps != 0:
            raise ArgumentError(f"the range from {start} to {end} by {step} is not finite")
        return int(-(-steps // 1))
    if isinstance(start, int | Poly) and isinstance(end, int | Poly) and is_python_int(step):
        span = sizes.subtract(end, start) if step > 0 else sizes.subtract(start, end)
        return sizes.floor_divide(sizes.add(span, abs(step) - 1), abs(step))
    return None


@rule
def meshgrid(tensors: object = (), indexing: object = "ij") -> Pieces:
    order = as_choice("indexing", indexing, ("ij", "xy"))
    only = tensors[0] if isinstance(tensors, tuple) and len(tensors) == 1 else None
    listed = isinstance(only, tuple | Unknown) or only == UNCHECKED
    specs, counted = members(only if listed else tensors)
    combine(*specs)
    for x in specs:
        if x.shape == () or sum(isinstance(item, Axis) for item in x.shape) > 1:
            raise ShapeError(f"expected vectors, got {show_shape(x.shape)}")
    if not counted:
        return Repeated(join(specs).shaped(ANY_SHAPE))
    axes = [axis_at(of_rank(x.shape, 1), 0) for x in specs]
    if order != "ij" and len(axes) > 1:
        axes[:2] = [axes[1], axes[0]] if order else [ANY_AXIS] * 2
    return tuple(x.shaped(axes) for x in specs)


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
    allowed = as_dtype(dtype, FLOAT32)
    result = new((Axis(as_name(name), as_size(steps)),), allowed, device, requires_grad)
    require_dtype(result, dtypes.FLOATS, "the result", remedy="convert it afterwards, with .long()")
    return result


@rule
def logspace(
    start: object,
    end: object,
    steps: object,
    base: object = 10.0,
    name: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_number("base", base)
    return linspace.function(start, end, steps, name, dtype, device, requires_grad)


def _triangle(
    is_lower: bool, row: object, col: object, offset: object, dtype: object, device: object
) -> Spec:
    rows, columns, shift = as_size(row), as_size(col), as_int("offset", offset)
    count: Size = None
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(shift, int):
        below = _count_up_to_diagonal(rows, columns, shift if is_lower else shift - 1)
        count = below if is_lower else rows * columns - below
    allowed = as_dtype(dtype, dtypes.only(dtypes.int64))
    result = new((Axis(None, 2), Axis(None, count)), allowed, device, False)
    require_dtype(result, dtypes.INDICES, "the result")
    return result


def _count_up_to_diagonal(rows: int, columns: int, diagonal: int) -> int:
    """How many elements lie on or below a diagonal: a triangle, less the corners that stick out."""

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    side = rows + diagonal
    corners = triangle(diagonal) + triangle(side - columns) - triangle(diagonal - columns)
    return triangle(side) - corners


@rule
def tril_indices(
    row: object, col: object, offset: object = 0, dtype: object = None, device: object = None
) -> Spec:
    return _triangle(True, row, col, offset, dtype, device)


@rule
def triu_indices(
    row: object, col: object, offset: object = 0, dtype: object = None, device: object = None
) -> Spec:
    return _triangle(False, row, col, offset, dtype, device)
