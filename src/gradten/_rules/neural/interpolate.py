"""The rule of `interpolate`. Every dim keeps its name."""

from gradten._rules.common.fitting import check_positive, exact_axes, floats
from gradten._rules.common.table import rule
from gradten._rules.common.values import Repeated, Unknown, as_choice, as_flag
from gradten._rules.neural.pooling import require_entries
from gradten._rules.neural.windows import per_dim, spread
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Poly, Size, floor_divide, multiply
from gradten._spec.spec import ANY_AXIS, Axis, Group, Spec, split
from gradten.errors import ArgumentError, ShapeError

_MODES = {
    **dict.fromkeys(("nearest", "nearest-exact", "area")),
    **{"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3},
}
"""The modes of interpolation, and the number of dims that each works on if it is fixed."""

_LARGEST_SYMBOLIC_DIVISOR = 1024


@rule
def interpolate(
    input: Spec,
    size: object = None,
    scale_factor: object = None,
    mode: object = "nearest",
    align_corners: object = None,
    recompute_scale_factor: object = None,
    antialias: object = False,
) -> Spec:
    floats(input)
    how = as_choice("mode", mode, _MODES)
    aligned = align_corners is not None and as_flag("align_corners", align_corners)
    if aligned and how and _MODES[how] is None:
        raise ArgumentError(f"align_corners has no meaning with mode={how!r}")
    if as_flag("antialias", antialias) and how not in ("bilinear", "bicubic", None):
        raise ArgumentError(f"antialias needs the mode 'bilinear' or 'bicubic', got {how!r}")
    again = recompute_scale_factor is not None and as_flag(
        "recompute_scale_factor", recompute_scale_factor
    )
    if again and scale_factor is None:
        raise ArgumentError("recompute_scale_factor needs a scale_factor")
    # An argument of unknown value may be `None`.
    given = [value for value in (size, scale_factor) if value is not None]
    if not given or sum(not isinstance(value, Unknown) for value in given) == 2:
        raise ArgumentError("give either size or scale_factor")
    rank = _interpolated_rank(input, how, given)
    if rank is None:
        return input.shaped((*(*split(input.shape)[0], ANY_AXIS, ANY_AXIS)[:2], Group()))
    batch, channels, *axes = exact_axes(input, rank + 2, f"with mode={how!r}, input")
    require_entries(axes)
    if scale_factor is None or (size is not None and not isinstance(size, Unknown)):
        sizes = per_dim("size", size, rank)
    else:
        sizes = list(map(_scaled_size, axes, spread("scale_factor", scale_factor, rank)))
    return input.shaped((batch, channels, *map(Axis, [axis.name for axis in axes], sizes)))


def _interpolated_rank(input: Spec, mode: str | None, given: list[object]) -> int | None:
    if mode and _MODES[mode]:
        return _MODES[mode]
    if input.rank is not None:
        if not 3 <= input.rank <= 5:
            raise ShapeError(
                f"input must be [batch, channel] and 1 to 3 dims, got {show_shape(input.shape)}"
            )
        return input.rank - 2
    for value in given:
        if isinstance(value, tuple) and not any(isinstance(item, Repeated) for item in value):
            return len(value) if len(value) > 1 else None
    return None


def _scaled_size(axis: Axis, factor: object) -> Size:
    check_positive("scale_factor", factor)
    if not isinstance(factor, int | float):
        return multiply(axis.size, factor) if isinstance(factor, Poly) else None
    if factor == float("inf"):
        raise ArgumentError("scale_factor must be finite")
    if isinstance(axis.size, int):
        if axis.size * factor < 1:
            raise ShapeError(f"scale_factor={factor} leaves nothing of {show_item(axis)}")
        return int(axis.size * factor)
    # A float such as 1/3 is a ratio of huge numbers, and its products are rounded.
    numerator, denominator = float(factor).as_integer_ratio()
    if denominator > _LARGEST_SYMBOLIC_DIVISOR:
        return None
    return floor_divide(multiply(axis.size, numerator), denominator)
