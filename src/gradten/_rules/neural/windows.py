"""The arithmetic of sliding windows, on sizes that may be symbolic."""

from typing import NamedTuple

from gradten._rules.common.values import Repeated, Unknown
from gradten._spec.printing import count, show_item
from gradten._spec.sizes import (
    Poly,
    Quotient,
    Size,
    add,
    floor_divide,
    is_python_int,
    multiply,
    subtract,
)
from gradten._spec.spec import Axis
from gradten.errors import ArgumentError, ShapeError

SPATIAL = {1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}
"""What messages call the dims that windows slide along."""


class Slide(NamedTuple):
    """How a window moves along one dim. `padding` is added at each end."""

    kernel: Size
    stride: Size
    padding: Size
    dilation: Size

    @property
    def span(self) -> Size:
        """The distance that one window covers."""
        return add(multiply(self.dilation, subtract(self.kernel, 1)), 1)


def whole_number(name: str, value: object, least: int) -> Size:
    if isinstance(value, Unknown | Repeated):
        return None
    if isinstance(value, Poly):
        return value
    if not is_python_int(value):
        raise ArgumentError(f"{name} takes whole numbers, got {value!r}")
    if value < least:
        raise ArgumentError(f"{name} must be at least {least}, got {value}")
    return value


def spread(name: str, value: object, rank: int) -> tuple[object, ...]:
    """An argument that is given once for all of `rank` dims, or once for each."""
    values = value if isinstance(value, tuple) else (value,)
    if any(isinstance(item, Repeated) for item in values):
        return (Unknown(),) * rank
    if len(values) not in (1, rank):
        raise ArgumentError(f"{name} has {count(len(values), 'value')} for {count(rank, 'dim')}")
    return values * (rank // len(values))


def per_dim(name: str, value: object, rank: int, least: int = 1) -> list[Size]:
    return [whole_number(name, item, least) for item in spread(name, value, rank)]


def slides(kernels: list[Size], stride: object, padding: object, dilation: object) -> list[Slide]:
    rank = len(kernels)
    strides = per_dim("stride", stride, rank)
    paddings = per_dim("padding", padding, rank, 0)
    dilations = per_dim("dilation", dilation, rank)
    return [Slide(*sizes) for sizes in zip(kernels, strides, paddings, dilations, strict=True)]


def _slack(slide: Slide) -> Size:
    """The padding at both ends, less the span.

    With `padding=k//2` it depends on whether `k` is odd, while the algebra takes `k` to be even.
    """
    slack = subtract(multiply(2, slide.padding), slide.span)
    if isinstance(slack, Poly) and any(
        isinstance(atom, Quotient) for monomial, _ in slack.terms for atom in monomial
    ):
        return None
    return slack


def window_count(axis: Axis, slide: Slide, ceil_mode: bool | None = False) -> Axis:
    """The dim of the windows' positions. With `ceil_mode`, the last may reach past the end."""
    if ceil_mode is None:
        most = window_count(axis, slide, True)
        return most if slide.stride == 1 else Axis(axis.name, None)
    slack = _slack(slide)
    if ceil_mode and slide.stride != 1:
        # Round up, but let no window start in the padding at the end.
        spare = subtract(add(slack, slide.stride), slide.padding)
        slack = add(slide.padding, min(spare, 0) - 1) if isinstance(spare, int) else None
    size = add(floor_divide(add(axis.size, slack), slide.stride), 1)
    if isinstance(size, int) and size < 1:
        raise ShapeError(
            f"a window that spans {slide.span} does not fit {show_item(axis)} "
            f"with padding {slide.padding}"
        )
    return Axis(axis.name, size)


def covered_axis(axis: Axis, slide: Slide, extra: Size) -> Axis:
    """The dim that has `axis.size` window positions, and `extra` entries after the last."""
    size = add(subtract(multiply(subtract(axis.size, 1), slide.stride), _slack(slide)), extra)
    if axis.size == 0 or (isinstance(size, int) and size < 1):
        raise ShapeError(f"{show_item(axis)} with padding {slide.padding} leaves no output")
    return Axis(axis.name, size)


def requested_sizes(output_size: object, rank: int) -> list[Size]:
    """The last `rank` sizes of `output_size`, which may be a whole shape."""
    if isinstance(output_size, Unknown | Repeated):
        return [None] * rank
    if isinstance(output_size, tuple) and any(isinstance(n, Repeated) for n in output_size):
        return [None] * rank
    if not isinstance(output_size, tuple) or not rank <= len(output_size) <= rank + 2:
        raise ArgumentError(
            f"output_size must be the result's shape, or its last {rank}, got {output_size!r}"
        )
    return per_dim("output_size", output_size[-rank:], rank)
