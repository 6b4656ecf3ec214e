"""Rules for the transforms of `gt.fft`. A transformed dim keeps its name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

from gradten._rules.common.operands import require_dense, require_dtype
from gradten._rules.common.selection import axes_of, axis_at, or_unchecked, positions
from gradten._rules.common.shapes import as_int, as_items, open_group, replace_item, require_rank
from gradten._rules.common.table import Rule, register
from gradten._rules.common.values import UNKNOWN, as_choice
from gradten._spec import dtypes
from gradten._spec.printing import count, show_item
from gradten._spec.sizes import Size, add, floor_divide, is_python_int, multiply, subtract
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import ArgumentError, ShapeError

Form: TypeAlias = Literal["whole", "from real", "to real"]
"""Whether a transform keeps all bins, or gives or takes the half spectrum of real numbers."""

TRANSFORMED = dtypes.WIDE_FLOATS | dtypes.COMPLEX


def half_spectrum(size: Size) -> Size:
    """How many bins describe so many real numbers."""
    return add(floor_divide(size, 2), 1)


def selected(shape: Dims, sizes: object, dims: object) -> list[tuple[object, Size]]:
    """Each dim that is transformed, with its number of points. -1 stands for the default."""
    given = None if sizes is None else [as_int("a size", n) for n in _listed("s", sizes)]
    if dims is None:
        dims = tuple(range(-len(axes_of(shape) if given is None else given), 0))
        require_rank(shape, max(len(dims), 1))
    chosen = _listed("dim", dims)
    if not chosen:
        raise ShapeError("no dim is selected")
    if given is not None and len(given) != len(chosen):
        raise ArgumentError(f"got {count(len(given), 'size')} for {count(len(chosen), 'dim')}")
    return list(zip(chosen, given or [-1] * len(chosen), strict=True))


def _listed(name: str, value: object) -> tuple[object, ...]:
    return as_items(name, value) if isinstance(value, tuple) or value == UNKNOWN else (value,)


def points(axis: Axis, size: Size, is_half: bool) -> Size:
    """The length of the signal along `axis`, which `is_half` of a spectrum or else the whole."""
    if size != -1:
        return size
    return multiply(2, subtract(axis.size, 1)) if is_half else axis.size


@or_unchecked
def _shape(form: Form, shape: Dims, sizes: object, dims: object) -> Dims:
    pairs = selected(shape, sizes, dims)
    if shape == ANY_SHAPE:
        return shape
    indices = [dim for dim, _ in pairs if is_python_int(dim)]
    shape = open_group(shape, max([0, *(i + 1 for i in indices)]), -min([0, *indices]))
    places = positions(shape, tuple(dim for dim, _ in pairs))
    for place, (_, size) in zip(places, pairs, strict=True):
        axis, is_last = axis_at(shape, place), place == places[-1]
        length = points(axis, size, is_last and form == "to real")
        if isinstance(length, int) and length < 1:
            raise ShapeError(
                f"a transform needs at least 1 point, got {length} for {show_item(axis)}",
                remedy="give the length of the signal" if size == -1 and axis.size == 1 else None,
            )
        bins = half_spectrum(length) if is_last and form == "from real" else length
        shape = replace_item(shape, place, Axis(axis.name, bins))
    return shape


def _transformed(form: Form, input: Spec, sizes: object, dims: object, norm: object) -> Spec:
    require_dense(input)
    if form == "from real":
        remedy = "gt.fft.fft takes complex numbers" if input.dtype <= dtypes.COMPLEX else None
        require_dtype(input, dtypes.WIDE_FLOATS, remedy=remedy)
    require_dtype(input, TRANSFORMED)
    if norm is not None:
        as_choice("norm", norm, ("backward", "ortho", "forward"))
    dtype = dtypes.complex_of(input.dtype)
    return replace(
        input,
        dtype=dtypes.real_of(dtype) if form == "to real" else dtype,
        shape=_shape(form, input.shape, sizes, dims),
    )


def _over_one(form: Form) -> Callable[..., Spec]:
    def function(input: Spec, n: object = None, dim: object = -1, norm: object = None) -> Spec:
        if isinstance(dim, tuple):
            raise ShapeError(
                f"dim must be one name or index, got {dim!r}", remedy="use fftn or the like"
            )
        if n == -1:
            raise ShapeError("a transform needs at least 1 point, got -1")
        return _transformed(form, input, None if n is None else (n,), (dim,), norm)

    return function


def _over_two(form: Form) -> Callable[..., Spec]:
    def function(
        input: Spec, s: object = None, dim: object = (-2, -1), norm: object = None
    ) -> Spec:
        return _transformed(form, input, s, dim, norm)

    return function


def _over_any(form: Form) -> Callable[..., Spec]:
    def function(input: Spec, s: object = None, dim: object = None, norm: object = None) -> Spec:
        return _transformed(form, input, s, dim, norm)

    return function


FORMS: dict[str, Form] = {
    "fft": "whole",
    "ifft": "whole",
    "rfft": "from real",
    "ihfft": "from real",
    "irfft": "to real",
    "hfft": "to real",
}
TRANSFORMS: dict[str, Rule[Spec]] = {
    name + ending: register(f"fft.{name}{ending}", over(form))
    for name, form in FORMS.items()
    for ending, over in {"": _over_one, "2": _over_two, "n": _over_any}.items()
}
